"""`refine_posterior`, against posteriors that are known exactly."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sdrplug

VARIANCE = 0.05**2


def simulate_square(y):
    """y0 is known up to its sign."""
    return np.c_[y[:, 0] ** 2, y[:, 1] + 0.5 * y[:, 0] ** 2, np.sin(2 * y[:, 1])]


@cache
def get_square_fit():
    random = np.random.default_rng(0)
    y = random.uniform(-1, 1, (1000, 2))
    X = simulate_square(y) + VARIANCE**0.5 * random.normal(size=(1000, 3))
    return sdrplug.run(
        "gllim", X, y, n_components=6, n_latent=0, max_iter=10, tol=0, y_weight=5, bounds=(-1, 1)
    )


def integrate_on_grid(x, variances, log_prior):
    axis = np.linspace(-1, 1, 401)[:-1] + 1 / 400
    grid = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2)
    weights = np.exp(log_prior(grid) - np.nansum((simulate_square(grid) - x) ** 2 / variances, axis=1) / 2)
    return grid, weights / weights.sum()


@pytest.mark.parametrize("slope", [0.0, 1.0])
def test_two_solutions_bounds_priors_and_missing_channels(slope):
    X = simulate_square(np.array([[0.7, 0.2], [1.0, -1.0], [0.1, 0.9], [0.6, 0.5]]))
    X[3, 1], variances = np.nan, VARIANCE * np.array([[1], [2], [0.5], [1]]) * np.ones(3)

    def compute_log_prior(y):
        return slope * y[:, 0]

    arguments = simulate_square, variances, compute_log_prior if slope else None
    refined = get_square_fit().refine_posterior(X, *arguments)
    assert (np.abs(refined.draws) <= 1).all()
    assert (refined.effective_sample_size > 4000 / 5).all()
    for i, x in enumerate(X):
        grid, weights = integrate_on_grid(x, variances[i], compute_log_prior)
        mean = weights @ grid
        std = np.sqrt(weights @ (grid - mean) ** 2)
        assert (np.abs(refined.mean[i] - mean) < 0.08 * std).all()
        assert_allclose(refined.std[i], std, rtol=0.06)
        assert_allclose(weights @ (grid < refined.quantile(0.9)[i]), 0.9, atol=0.03)
        assert (np.abs(refined[i].sample(4000)[0].mean(axis=0) - mean) < 0.12 * std).all()
    locations, masses = refined.find_modes(2)
    order = np.argsort(locations[0, :, 0])
    assert_allclose(locations[0, order], [[-0.7, 0.2], [0.7, 0.2]], atol=0.03)
    assert_allclose(masses[0, order[1]], 1 / (1 + np.exp(-1.4 * slope)), atol=0.03)


@pytest.mark.parametrize(("L", "sharpening", "bias"), [(1, 1, 0), (3, 30, 0), (3, 1, 6), (8, 2, 1)])
def test_a_linear_simulator_corrects_a_fit_that_is_too_wide_or_biased(L, sharpening, bias):
    random = np.random.default_rng(L)
    slopes, y = random.normal(size=(L, 20)), random.normal(size=(500, L))
    inverse = np.linalg.inv(slopes @ slopes.T)
    X = (y + bias * 0.3 * np.sqrt(inverse.diagonal())) @ slopes + 0.3 * random.normal(size=(500, 20))
    fit, variance = sdrplug.run("sllim", X, y.squeeze(), n_components=1, n_latent=0), (0.3 / sharpening) ** 2
    refined = fit.refine_posterior(X[:4], lambda y: y @ slopes, variance)
    means, covariance = X[:4] @ slopes.T @ inverse, variance * inverse
    assert (np.abs(refined.mean - means) < 0.15 * np.sqrt(covariance.diagonal())).all()
    assert np.median(refined.effective_sample_size) > refined.draws.shape[1] / 5
    draws = refined[0].sample(500)
    expected = stats.multivariate_normal(means[0], covariance).logpdf(draws[0])
    assert abs(np.mean(refined[0].logpdf(draws) - expected)) < 0.2


def test_impossible_parameters_get_no_weight_and_empty_rows_are_nan():
    def simulate_positive(y):
        assert (y[:, 1] > 0).all()
        return np.where(y[:, :1] > 0, simulate_square(y), np.nan)

    X, fit = np.vstack([simulate_square(np.array([[0.7, 0.2]])), np.full(3, np.nan)]), get_square_fit()
    refined = fit.refine_posterior(
        X, simulate_positive, VARIANCE, lambda y: np.where(y[:, 1] > 0, 0, -np.inf)
    )
    assert_allclose(refined.mean, [[0.7, 0.2], [np.nan] * 2], atol=0.02)
    assert refined.effective_sample_size[1] == 0
    assert np.isnan(refined.sample(2)[1]).all()
    assert np.isnan(refined.quantile(0.5)[1]).all()
    failed = fit.refine_posterior(X[:1], lambda y: np.full((len(y), 3), np.nan), VARIANCE, draw_count=200)
    assert failed.effective_sample_size == 0


def test_refinement_is_seeded_and_uses_draw_count_simulations():
    X, counts = simulate_square(np.array([[0.7, 0.2]])), []

    def simulate_and_overwrite(y):
        counts.append(len(y))
        output, y[:] = simulate_square(y), 0
        return output

    first, second, third = (
        get_square_fit().refine_posterior(X, simulator, VARIANCE, draw_count=500, random_state=seed).mean
        for simulator, seed in [(simulate_square, 0), (simulate_and_overwrite, 0), (simulate_square, 1)]
    )
    assert_array_equal(first, second)
    assert (first != third).all()
    assert sum(counts) == 500


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"noise": 0}, "positive variance"),
        ({"noise": None}, "positive variance"),
        ({"noise": [1, 0, 1]}, "positive variance"),
        ({"simulator": lambda y: y}, r"simulator must return shape \(\d+, 3\)"),
        ({"log_prior": lambda y: y}, "log_prior must return shape"),
        ({"log_prior": lambda y: y[:, 0] * np.nan}, "log_prior returned NaN"),
        ({"draw_count": 10}, "draw_count"),
        ({"draw_count": 10**9}, "GiB"),
        ({"X": np.zeros((2, 2, 3))}, "cube"),
    ],
)
def test_bad_arguments(arguments, message):
    defaults = {"X": np.zeros((2, 3)), "simulator": simulate_square, "noise": VARIANCE}
    with pytest.raises(ValueError, match=message):
        get_square_fit().refine_posterior(**defaults | arguments)
