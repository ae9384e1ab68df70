"""An averaged fit mixes its members."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.mixture.draws import draw, random_theta, theta_of
from tests.naive import mixture as naive

RANDOM = np.random.default_rng(0)
X, Y = draw(RANDOM, random_theta(RANDOM, Lw=1), 200, 2)


@pytest.fixture(scope="module", params=["gllim", "sllim"])
def fit(request):
    fit = sdrplug.run(request.param, X, Y, n_components=[2, 3], n_latent=[0, 1])
    assert len(fit.members) > 1
    return fit


def dense(fit, x, noise):
    parts = [naive.posterior(theta_of(member), 2, x, noise) for member in fit.members]
    shares = fit.member_weights.mean(axis=1)
    weights = np.concatenate([share * weights for share, (weights, _) in zip(shares, parts, strict=True)])
    return weights, [law for _, laws in parts for law in laws]


@pytest.mark.parametrize("noise", [0.0, 0.7])
def test_the_posterior_matches_dense_conditioning(fit, noise):
    posterior = fit.posterior(X[:3], noise=noise or None)
    for i, x in enumerate(X[:3]):
        twin = dense(fit, x, noise)
        assert_allclose(posterior.mean[i], naive.mean(*twin))
        assert_allclose(posterior.covariance[i], naive.covariance(*twin))
        assert_allclose(posterior.logpdf(Y[:3])[i], naive.logpdf(*twin, Y[i])[0])
        assert_allclose(naive.cdf(*twin, 1, posterior.quantile(0.1)[i, 1]), 0.1)
        nearby = posterior.modes()[i][0] + 1e-3 * np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1]])
        assert naive.logpdf(*twin, nearby).argmax() == 0


def test_samples_have_the_posterior_mean(fit):
    posterior = fit.posterior(X[:3])
    errors = posterior.sample(10_000).mean(axis=1) - posterior.mean
    assert (np.abs(errors) < 4 * np.sqrt(posterior.variance / 10_000)).all()


def test_predictions_weigh_the_members_target_by_target(fit):
    assert_allclose(fit.member_weights.sum(axis=0), 1)
    parts = [
        weights * member.predict(X) for weights, member in zip(fit.member_weights, fit.members, strict=True)
    ]
    assert_allclose(fit.predict(X), sum(parts))
    assert_allclose(fit.transform(X), fit.posterior(X).mean)


def test_reconstructions_are_averaged(fit):
    parts = [member.reconstruct(Y) for member in fit.members]
    assert_allclose(fit.reconstruct(Y), np.average(parts, axis=0, weights=fit.member_weights.mean(axis=1)))


def test_outliers_score_highest(fit):
    assert fit.outlier_score(X[:20] + np.array([30, 0, -30, 0, 0])).min() > fit.outlier_score(X).max()
