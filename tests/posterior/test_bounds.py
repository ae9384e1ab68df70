"""Posteriors truncated to a box, against rejection sampling and scipy.stats."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from sdrplug import Posterior

pytestmark = pytest.mark.kernels


def make_posterior(weights, locations, shapes, bounds, df=np.inf):
    K = len(weights)
    arrays = np.array([weights]), np.array([locations], float), np.ones((1, K)), np.array(shapes, float)
    return Posterior(*arrays, np.full(K, df), None, np.array(bounds, float))


def make_correlated(df):
    shapes = 0.09 * np.array([[[1, 0.7, 0], [0.7, 1, -0.4], [0, -0.4, 1]], np.eye(3)])
    bounds = [[0, 0, -np.inf], [1, np.inf, 0.5]]
    return make_posterior([0.6, 0.4], [[0.1, 0.05, 0.4], [0.9, 1, -1]], shapes, bounds, df)


@pytest.mark.parametrize("location", [-6.0, -1.0, 0.5, 2.0, 9.0])
@pytest.mark.parametrize("high", [0.02, 3.0, np.inf])
def test_one_target_matches_the_truncated_normal(location, high):
    location = min(location, high + 7)
    posterior = make_posterior([1.0], [[location]], [[[1.0]]], [[0], [high]])
    expected, levels = stats.truncnorm(-location, high - location, location), [0.01, 0.5, 0.99]
    assert_allclose(posterior.quantile(levels).ravel(), expected.ppf(levels), rtol=1e-6)
    assert_allclose(posterior.logpdf([expected.median()]), expected.logpdf(expected.median()), atol=1e-6)
    assert_allclose(posterior.mean.item(), expected.mean(), rtol=1e-3)
    assert_allclose(posterior.std.item(), expected.std(), rtol=1e-3)
    assert_allclose(posterior.modes()[0].item(), np.clip(location, 0, high), atol=1e-5)
    assert posterior.logpdf([-1e-9]) == -np.inf


def test_a_very_narrow_box_gives_a_uniform_distribution():
    posterior = make_posterior([1.0], [[-2]], [[[1.0]]], [[0], [1e-5]])
    found = [posterior.mean.item(), posterior.std.item(), np.exp(-posterior.logpdf([2e-6]).item())]
    assert_allclose(found, 1e-5 * np.array([0.5, 12**-0.5, 1]), rtol=1e-3)


@pytest.mark.parametrize("df", [np.inf, 6.0])
def test_summaries_match_rejection_sampling(df):
    posterior, random, parts = make_correlated(df), np.random.default_rng(0), []
    for weight, location, shape in zip(
        posterior.weights[0], *posterior.locations, posterior.shapes, strict=True
    ):
        draws = stats.multivariate_t(location, shape, df, seed=random).rvs(200_000)
        inside = ((posterior.bounds[0] < draws) & (draws < posterior.bounds[1])).all(axis=1)
        parts.append(draws[inside][: int(weight * 80_000)])
    expected, levels = np.vstack(parts), [0.02, 0.5, 0.9]
    assert len(expected) == 80_000
    draws = posterior.sample(40_000)[0]
    assert ((posterior.bounds[0] < draws) & (draws < posterior.bounds[1])).all()
    for mean, covariance, quantiles in [
        (posterior.mean[0], posterior.covariance[0], posterior.quantile(levels)[:, 0]),
        (draws.mean(axis=0), np.cov(draws.T), np.quantile(draws, levels, axis=0)),
    ]:
        assert_allclose(mean, expected.mean(axis=0), atol=0.01)
        assert_allclose(covariance, np.cov(expected.T), atol=0.01)
        assert_allclose(quantiles, np.quantile(expected, levels, axis=0), atol=0.02)


@pytest.mark.parametrize("df", [np.inf, 4.0])
def test_the_density_integrates_to_one_within_the_bounds(df):
    shapes = 0.1 * np.array([[[1, 0.6], [0.6, 1]], [[1, -0.3], [-0.3, 0.5]]])
    posterior = make_posterior([0.5, 0.5], [[0, 0.1], [0.8, 1.2]], shapes, [[0, 0], [1, 1]], df)
    grid = np.linspace(0, 1, 41)
    density = np.exp(posterior.logpdf(np.dstack(np.meshgrid(grid, grid)).reshape(1, -1, 2))).reshape(41, 41)
    marginal = integrate.simpson(density, x=grid, axis=0)
    assert_allclose(integrate.simpson(marginal, x=grid), 1, atol=0.005)
    assert_allclose(posterior.compute_marginal_density(0, grid)[0], marginal, rtol=0.03)


def test_a_mode_on_a_bound_is_the_constrained_maximum():
    posterior = make_posterior([1.0], [[-1, 2]], [[[1, 0.8], [0.8, 1]]], [[0, 0], [9, 9]])
    assert_allclose(posterior.modes()[0], [[0, 2.8]], atol=1e-5)


@pytest.mark.parametrize("df", [np.inf, 6.0])
@pytest.mark.parametrize("shift", [3.0, -50.0, 1e9])
def test_components_far_outside_give_summaries_inside(shift, df):
    posterior = make_correlated(df)
    posterior = replace(posterior, locations=posterior.locations + shift * np.array([1, -1, 1]))
    for values in (
        posterior.mean,
        posterior.quantile([0.01, 0.99]),
        posterior.sample(50),
        *posterior.modes(),
    ):
        assert ((posterior.bounds[0] <= values) & (values <= posterior.bounds[1])).all()
    assert (posterior.std > 0).all()
    assert np.isfinite(posterior.logpdf(posterior.mean)).all()
