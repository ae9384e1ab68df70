"""A single fit's posterior, against dense conditioning and scipy.stats."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

from sdrplug import Posterior
from tests.mixture.draws import draw, random_theta, run_from
from tests.naive import mixture as naive

KINDS = [
    {"student": s, "full": f, "Lw": Lw}
    for s in (False, True)
    for f, Lw in ((False, 0), (False, 2), (True, 1))
]


def fitted(Lt=2, **kind):
    random = np.random.default_rng(0)
    theta = random_theta(random, Lt=Lt, **kind)
    X, y = draw(random, theta, 60, Lt)
    return run_from(theta, X, y), theta, X[:4], y[:4]


@pytest.mark.parametrize("noise", [None, 0.5, np.array([0, 3, 0.1, 0, 1e3])], ids=["plain", "even", "uneven"])
@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_matches_dense_conditioning(kind, noise):
    fit, theta, X, y = fitted(**kind)
    found = fit.posterior(X, noise=noise)
    dense = [naive.posterior(theta, 2, x, 0.0 if noise is None else noise) for x in X]
    assert_allclose(found.weights, [weights for weights, _ in dense], atol=1e-12)
    assert_allclose(found.mean, [naive.mean(*row) for row in dense])
    assert_allclose(found.covariance, [naive.covariance(*row) for row in dense])
    assert_allclose(found.variance, found.covariance.diagonal(0, 1, 2))
    assert_allclose(found.logpdf(y), [naive.logpdf(*row, at)[0] for row, at in zip(dense, y, strict=True)])


@pytest.mark.parametrize("level", [1e-9, 0.05, 0.5, 0.9, 1 - 1e-6])
@pytest.mark.parametrize("student", [False, True])
def test_quantiles_invert_the_distribution_function(student, level):
    fit, theta, X, _ = fitted(student=student)
    for x, values in zip(X, fit.posterior(X).quantile(level), strict=True):
        below = np.array([naive.cdf(*naive.posterior(theta, 2, x), j, values[j]) for j in range(2)])
        assert_allclose([below, 1 - below], [[level] * 2, [1 - level] * 2], rtol=1e-6)


def test_quantiles_of_narrow_peaks_far_apart():
    weights, centres = np.array([[0.3, 0.5, 0.2]]), np.array([[[-1e4], [0.0], [3.0]]])
    posterior = Posterior(weights, centres, np.ones((1, 3)), np.full((3, 1, 1), 1e-8), np.full(3, np.inf))
    expected = [-1e4, 1e-4 * stats.norm.ppf(0.002), 0, 3]
    assert_allclose(posterior.quantile([0.15, 0.301, 0.55, 0.9])[:, 0, 0], expected, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("student", [False, True])
def test_the_density_integrates_to_its_moments(student):
    fit, _, X, _ = fitted(Lt=1, Lw=1, student=student)
    grid = np.linspace(-60, 60, 6001)
    density = np.exp(fit.posterior(np.tile(X[0], (len(grid), 1))).logpdf(grid))
    posterior = fit.posterior(X[:1])
    mean = posterior.mean.item()
    moments = integrate.trapezoid(density * [grid**0, grid, (grid - mean) ** 2], grid)
    assert_allclose(moments, [1, mean, posterior.covariance.item()], rtol=1e-6)


@pytest.mark.parametrize("student", [False, True])
def test_samples_follow_the_posterior(student):
    fit, _, X, _ = fitted(student=student)
    posterior, n = fit.posterior(X, noise=2.0), 40_000
    draws, levels = posterior.sample(n), np.array([0.01, 0.2, 0.5, 0.8, 0.99])
    assert draws.shape == (4, n, 2)
    for level, values in zip(levels, posterior.quantile(levels), strict=True):
        for half in np.split(draws, 2, axis=1):  # any part of the draws is a sample too
            assert_allclose(
                np.mean(half < values[:, None], axis=1), level, atol=4 * np.sqrt(level * (1 - level) * 2 / n)
            )
    for rows, covariance in zip(draws, posterior.covariance, strict=True):
        assert_allclose(np.cov(rows.T), covariance, atol=0.04 * covariance.max())


def test_samples_are_seeded():
    fit, _, X, _ = fitted()
    posterior = fit.posterior(X)
    assert_array_equal(posterior.sample(3), posterior.sample(3))
    assert not np.array_equal(posterior.sample(3), posterior.sample(3, random_state=1))


@pytest.mark.parametrize("student", [False, True])
def test_a_very_noisy_column_is_ignored(student):
    fit, _, X, _ = fitted(student=student)
    noise = [1e14, 0, 0, 0, 0]
    spoilt = X + np.array([100, 0, 0, 0, 0])
    assert_allclose(fit.posterior(spoilt, noise=noise).mean, fit.posterior(X, noise=noise).mean, atol=1e-6)


@pytest.mark.parametrize("student", [False, True])
def test_rows_far_from_every_component(student):
    fit, _, X, y = fitted(student=student)
    posterior = fit.posterior(1e8 * X)
    low, high = posterior.quantile([0.1, 0.9])
    assert (low < high).all()
    for values in (posterior.covariance, posterior.logpdf(y), posterior.sample(2), *posterior.modes()):
        assert np.isfinite(values).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda posterior: posterior.quantile(1.0), "q"),
        (lambda posterior: posterior.quantile([0.5, np.nan]), "q"),
        (lambda posterior: posterior.logpdf(np.zeros(4)), r"\(4, 2\)"),
        (lambda posterior: posterior.sample(0), "n"),
        (lambda posterior: posterior.sample(1, random_state=-1), "random_state"),
        (lambda posterior: posterior.modes(2), "least"),
    ],
)
def test_bad_arguments(call, message):
    fit, _, X, _ = fitted()
    with pytest.raises(ValueError, match=rf"{message} must|shape {message}"):
        call(fit.posterior(X))


@pytest.mark.parametrize("noise", [-1.0, np.ones(4), np.nan])
def test_bad_noise(noise):
    fit, _, X, _ = fitted()
    with pytest.raises(ValueError, match="noise"):
        fit.posterior(X, noise=noise)


def summarize_rows(posterior, y):
    moments = posterior.mean, posterior.std, posterior.covariance
    return *moments, posterior.quantile(0.8), posterior.logpdf(y), *posterior.find_modes(2)


@pytest.mark.parametrize("index", [2, -1, slice(1, 3), [3, 0, 0], np.array([True, False, False, True])])
def test_indexing_selects_rows(index):
    fit, _, X, y = fitted(student=True)
    posterior, rows = fit.posterior(X), np.atleast_1d(np.arange(4)[index])
    pairs = zip(summarize_rows(posterior[index], y[rows]), summarize_rows(posterior, y), strict=True)
    for found, expected in pairs:
        assert_allclose(found, expected[rows])
    with pytest.raises(IndexError):
        posterior[4]


def test_logpdf_takes_draws():
    fit, _, X, _ = fitted(student=True)
    posterior = fit.posterior(X)
    draws = posterior.sample(3)
    assert_allclose(posterior.logpdf(draws).T, [posterior.logpdf(y) for y in draws.swapaxes(0, 1)])
    assert_allclose(posterior.std**2, posterior.variance)


@pytest.mark.parametrize("bounds", [None, np.array([[-1.0, -np.inf], [3.0, 2.0]])])
def test_rows_may_have_their_own_shapes_or_be_missing(bounds):
    fit, _, X, y = fitted(student=True)
    parts = [replace(fit.posterior(X[[i]], noise=i), bounds=bounds) for i in range(4)]
    parts = [replace(part, df=part.df + i) for i, part in enumerate(parts)]
    shared = [
        np.vstack([getattr(part, name) for part in parts]) for name in ("weights", "locations", "stretches")
    ]
    shared[0][1] = shared[1][1] = np.nan
    own = [np.array([getattr(part, name) for part in parts]) for name in ("shapes", "df")]
    posterior = Posterior(*shared, *own, None, bounds)
    for i, part in enumerate(parts):
        for found, expected in zip(summarize_rows(posterior, y), summarize_rows(part, y[[i]]), strict=True):
            assert_allclose(found[i], np.nan if i == 1 else expected[0])
    assert np.isnan(posterior.logpdf(posterior.sample(2))).all(axis=1).tolist() == [False, True, False, False]
    mixed = Posterior.mix([posterior[2], parts[3]], np.array([0.25, 0.75]))
    assert_allclose(mixed.mean, 0.25 * parts[2].mean + 0.75 * parts[3].mean)
