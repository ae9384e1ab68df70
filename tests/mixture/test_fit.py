"""What a fitted mixture reports besides its predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import sdrplug
from tests.mixture.draws import PARTS, curve, draw, random_theta, run_from, theta_of
from tests.naive import mixture as naive

KINDS = [{}, {"covariance": "iso"}, {"covariance": "full"}, {"n_scores": 3}]
both_methods = pytest.mark.parametrize("method", ["gllim", "sllim"])


def fitted(method, X, y, **options):
    return sdrplug.run(method, X, y, n_components=3, n_latent=1, max_iter=10, tol=0, **options)


def rows():
    random = np.random.default_rng(0)
    X, y = draw(random, random_theta(random, Lw=1), 150, 2)
    return X * np.linspace(0.5, 3, 5), y


@both_methods
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_reconstruct_is_dense_conditioning(method, options):
    X, y = rows()
    fit = fitted(method, X, y, **options)
    t, _, high = naive.coordinates(theta := theta_of(fit), 2)
    assert_allclose(
        fit.reconstruct(y[:5]), [naive.mean(*naive.condition(theta, high, t, row)) for row in y[:5]]
    )


@pytest.mark.parametrize(
    ("method", "options"), [("gllim", k) for k in KINDS] + [("sllim", k) for k in KINDS[:3]], ids=str
)
def test_outlier_score_and_likelihood_are_those_of_theta(method, options):
    X, y = rows()
    fit, new = fitted(method, X, y, **options), np.vstack([X[:5], X[:5] + 40])
    theta = theta_of(fit)
    logs = naive.log_joint(theta, naive.coordinates(theta, 2)[2], new)
    assert_allclose(fit.outlier_score(new), -special.logsumexp(logs, axis=0))
    assert_allclose(fit.log_likelihood, naive.log_likelihood(theta, X, y))


def test_row_weights_are_the_expected_scale_weights():
    random = np.random.default_rng(0)
    theta = random_theta(random, Lw=1, student=True)
    X, y = draw(random, theta, 150, 2)
    expected = sum(r * u for r, u, *_ in naive.expectations(theta, X, y))
    assert_allclose(run_from(theta, X, y).row_weights, expected, rtol=1e-6)


def test_outliers_get_the_least_weight():
    X, y = curve()
    X[:6] += 5 * np.random.default_rng(1).normal(size=(6, 6))
    weights = sdrplug.run("sllim", X, y, n_components=3, n_latent=0).row_weights
    assert weights[:6].max() < min(0.1, weights[6:].min())
    assert_allclose(weights.mean(), 1, atol=0.05)


@both_methods
def test_weightless_rows_have_no_row_weight(method):
    kept = np.arange(200) % 4 > 0
    assert_array_equal(fitted(method, *curve(), sample_weight=1.0 * kept).row_weights > 0, kept)


@both_methods
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_constant_columns(method, options):
    X, y = rows()
    padded, live = np.insert(X, 2, 0.1, axis=1), [0, 1, 3, 4, 5]
    fit, plain = fitted(method, padded, y, **options), fitted(method, X, y, **options)
    assert_allclose(fit.predict(padded), plain.predict(X))
    assert_allclose([fit.log_likelihood, fit.n_parameters], [plain.log_likelihood, plain.n_parameters])
    assert_allclose(fit.reconstruct(y)[:, 2], 0.1)
    theta, inverse = fit.theta, fit.theta.invert()
    assert not theta.A[:, 2].any()
    assert not theta.Sigma[:, 2].any()
    assert not inverse.A[:, :, 2].any()
    assert_allclose(inverse.A[:, :, live], plain.theta.invert().A, atol=1e-9)
    assert_allclose(inverse.Sigma, plain.theta.invert().Sigma, atol=1e-9)
    for part in PARTS[:-1]:
        assert_allclose(getattr(inverse.invert(), part), getattr(theta, part), atol=1e-9, err_msg=part)
    if "n_scores" not in options:
        assert_allclose(run_from(theta_of(fit), padded, y).predict(padded), plain.predict(X))


@pytest.mark.parametrize("D", [1, 2, 6])
@pytest.mark.parametrize("floor", [1e-4, 1e-9])
def test_inversion_of_a_nearly_noiseless_fit_in_uneven_units(D, floor):
    random = np.random.default_rng(0)
    y = random.normal(size=(100, 2))
    X = y @ random.normal(size=(2, D)) * np.logspace(-6, 6, D)
    fit = sdrplug.run("gllim", X, y * [1e-3, 1e3], n_components=1, n_latent=0, noise_floor=floor)
    theta, inverse = fit.theta, fit.theta.invert()
    assert_allclose(X @ inverse.A[0].T + inverse.b, fit.predict(X), rtol=1e-5)
    assert_allclose(inverse.invert().Sigma, theta.Sigma, rtol=1e-5)
    assert_allclose(inverse.invert().A, theta.A, rtol=1e-5)
