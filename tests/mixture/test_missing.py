"""Unobserved channels and known noise, against dense conditioning."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import sdrplug
from sdrplug_plugins.mixture import elimination
from tests.benchmarks.simulators import PHOTOMETRY_NOISE_SD, make_photometry, simulate_photometry
from tests.mixture.draws import draw, random_theta, theta_of
from tests.naive import mixture as naive

D = 24
OPTIONS = {
    "diag": {},
    "iso": {"covariance": "iso"},
    "full": {"covariance": "full"},
    "block": {"covariance": "block"},
    "scores": {"n_scores": 4},
    "full scores": {"n_scores": 4, "covariance": "full"},
}
RANDOM = np.random.default_rng(0)
X, Y = draw(RANDOM, random_theta(RANDOM, Lw=1, D=D), 300, 2)
X, Y = X * np.logspace(-1, 1, D), Y * [0.1, 30]
MISSING_COUNTS = [0, 1, 3, 9, 20, 22, 23]  # down to fewer channels than scores
IS_MISSING = RANDOM.permuted(np.arange(D) < np.c_[MISSING_COUNTS], axis=1)
INCOMPLETE = np.where(IS_MISSING, np.nan, X[: len(IS_MISSING)])
NOISES = {
    "none": None,
    "number": 0.3,
    "columns": RANDOM.random(D) * X.var(axis=0),
    "entries": RANDOM.random(IS_MISSING.shape) * X.var(axis=0),
}


@cache
def fit_mixture(method, kind):
    return sdrplug.run(method, X, Y, n_components=3, n_latent=1, max_iter=5, tol=0, **OPTIONS[kind])


@pytest.mark.parametrize(
    ("noise", "overhead"), [("none", -1e9), ("none", 1e9), ("number", 1e9), ("columns", -1e9), ("entries", 0)]
)
@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("method", ["gllim", "sllim"])
def test_results_equal_dense_conditioning(method, kind, noise, overhead, monkeypatch):
    """The overhead forces the correction of complete rows, or else the general solver."""
    monkeypatch.setattr("sdrplug_plugins.mixture.inverse.CORRECTION_OVERHEAD", overhead)
    fit, noise = fit_mixture(method, kind), NOISES[noise]
    theta, variances = theta_of(fit), np.broadcast_to(0.0 if noise is None else noise, INCOMPLETE.shape)
    t, _, high = naive.coordinates(theta, 2)
    predictions, posterior = fit.predict(INCOMPLETE, noise), fit.posterior(INCOMPLETE, noise)
    scores, densities = fit.outlier_score(INCOMPLETE, noise), posterior.logpdf(Y[: len(INCOMPLETE)])
    spreads = fit.map_measurements(INCOMPLETE, noise, type(fit).forecast_block)[:, 1]
    # In a complete row, only the scores of a Student component are Student.
    first_row = int(method == "sllim" and "scores" in kind)
    for i in range(first_row, len(INCOMPLETE)):
        given = high[~IS_MISSING[i]], X[i, ~IS_MISSING[i]], variances[i]
        expected = naive.condition(theta, t, *given)
        assert_allclose(predictions[i], naive.mean(*expected), rtol=1e-9)
        assert_allclose(posterior.covariance[i], naive.covariance(*expected), rtol=1e-8)
        assert_allclose(spreads[i] ** 2, naive.covariance(*expected).diagonal(), rtol=1e-8)
        assert_allclose(densities[i], naive.logpdf(*expected, Y[i])[0], atol=1e-8)
        assert_allclose(scores[i], -special.logsumexp(naive.log_joint(theta, *given)), atol=1e-8)


@pytest.mark.parametrize("kind", ["diag", "full", "scores"])
def test_every_form_of_noise_agrees_on_complete_rows(kind):
    fit, noise = fit_mixture("sllim", kind), NOISES["columns"]
    for method in (fit.predict, fit.outlier_score):
        assert_allclose(method(X[:40], np.tile(noise, (40, 1))), method(X[:40], noise))
        assert_allclose(method(X[:40], np.full((40, D), 1e-14)), method(X[:40]))
        assert_array_equal(method(X[:40], 0), method(X[:40]))


def test_a_row_with_nothing_observed_gives_nan():
    fit, rows = fit_mixture("sllim", "diag"), np.vstack([X[0], np.full(D, np.nan)])
    results = fit.predict(rows), *fit.predict_interval(rows), fit.posterior(rows).mean
    for values in (*results, fit.outlier_score(rows), fit.compute_outlier_pvalues(rows)):
        assert np.isfinite(values[0]).all()
        assert np.isnan(values[1]).all()


@pytest.mark.parametrize(("missing_rate", "noise_ratio"), [(0.3, 0.0), (0.0, 1.0), (0.3, 1.0)])
def test_outlier_pvalues_allow_for_noise_and_missing_channels(missing_rate, noise_ratio):
    random = np.random.default_rng(1)
    factors = random.standard_normal((2000, 3))
    rows = factors @ random.standard_normal((3, 30)) + 0.3 * random.standard_normal((2000, 30))
    fit = sdrplug.run("gllim", rows[:1000], factors[:1000, 0], n_components=1, n_latent=2)
    noise = noise_ratio * random.random((1000, 30))
    new = rows[1000:] + np.sqrt(noise) * random.standard_normal((1000, 30))
    new[random.random(new.shape) < missing_rate] = np.nan
    assert 0.02 < np.mean(fit.compute_outlier_pvalues(new, noise) < 0.05) < 0.08
    assert np.mean(fit.compute_outlier_pvalues(new + 2 * (-1) ** np.arange(30), noise) < 0.05) > 0.95


def test_rows_do_not_depend_on_their_block():
    fit, rows = fit_mixture("sllim", "scores"), np.tile(X, (40, 1))
    rows[-len(INCOMPLETE) :], unchanged = INCOMPLETE, INCOMPLETE.copy()
    assert_allclose(fit.predict(rows)[-7:], fit.predict(INCOMPLETE))
    assert_allclose(fit.predict(rows)[-300:-7], fit.predict(X[:-7]))
    assert_array_equal(INCOMPLETE, unchanged)


def test_posteriors_of_complete_and_incomplete_blocks_are_joined(monkeypatch):
    fit, rows = fit_mixture("sllim", "diag"), np.vstack([X[:20], INCOMPLETE])
    expected = fit.posterior(rows).covariance
    monkeypatch.setattr("sdrplug.posterior.fits.MAX_BLOCK_FLOATS", 400)
    assert_allclose(fit.posterior(rows).covariance, expected)


def test_noise_is_matched_by_name_and_ignored_where_x_is_missing():
    names = [f"band {j}" for j in range(D)]
    fit = sdrplug.run("gllim", pd.DataFrame(X, columns=names), Y, n_components=2, n_latent=0)
    noise = pd.DataFrame(np.where(IS_MISSING, np.nan, NOISES["entries"]), columns=names)
    assert_allclose(fit.predict(INCOMPLETE, noise[names[::-1]]), fit.predict(INCOMPLETE, NOISES["entries"]))


@pytest.mark.parametrize("noise", [-1.0, np.nan, np.inf, np.ones(3), np.ones((2, D)), -np.ones((7, D))])
def test_invalid_noise_is_refused(noise):
    with pytest.raises(ValueError, match="noise must be a variance"):
        fit_mixture("gllim", "diag").predict(INCOMPLETE, noise)


def test_infinity_in_x_is_refused():
    with pytest.raises(ValueError, match="infinite"):
        fit_mixture("gllim", "diag").predict(np.where(IS_MISSING[::-1], np.inf, INCOMPLETE))


def test_noiseless_simulations_invert_noisy_and_incomplete_rows():
    (noisy, y), (new, expected) = make_photometry(1500, 0), make_photometry(600, 1)
    fit, noise = sdrplug.run("gllim", simulate_photometry(y), y), PHOTOMETRY_NOISE_SD**2
    new[np.random.default_rng(0).random(new.shape) < 0.1] = np.nan
    reference = sdrplug.run("gllim", noisy, y, n_components=20, n_latent=2).predict(new)
    assert np.std(fit.predict(new, noise) - expected) < 1.05 * np.std(reference - expected)
    lower, upper = fit.predict_interval(new, 0.9, noise)
    assert 0.86 < np.mean((lower <= expected) & (expected <= upper)) < 0.96


@pytest.mark.kernels
@pytest.mark.parametrize(("b", "q"), [(0, 2), (1, 1), (85, 10)])
def test_eliminate_pivots(b, q):
    random = np.random.default_rng(0)
    roots, borders = random.normal(size=(b, q, q + 3)), random.normal(size=(b, 3, q))
    matrices = roots @ roots.transpose(0, 2, 1)
    packed, corners, log_determinants = matrices.T[np.tril_indices(q)], np.empty((3, 3, b)), np.empty(b)
    elimination.eliminate_pivots(packed.copy(), borders.transpose(1, 2, 0).copy(), corners, log_determinants)
    assert_allclose(corners.T, -borders @ np.linalg.solve(matrices, borders.transpose(0, 2, 1)))
    assert_allclose(log_determinants, np.linalg.slogdet(matrices)[1])


@pytest.mark.kernels
def test_eliminate_missing():
    random = np.random.default_rng(0)
    root, features, slopes, gains = (
        random.normal(size=shape) for shape in ((12, 20), (37, 5), (12, 5), (12, 3))
    )
    precision, counts = root @ root.T, random.integers(10, size=37)
    missing = np.c_[counts, random.permuted(np.tile(np.arange(12), (37, 1)), axis=1)].copy()
    corners, logs = np.empty((3, 3, 37)), np.empty(37)
    elimination.eliminate_missing(features, slopes, np.c_[precision, gains].copy(), missing, corners, logs)
    for i, columns in enumerate(row[1 : 1 + row[0]] for row in missing):
        matrix, border = precision[np.ix_(columns, columns)], gains[columns]
        border[:, 0] += slopes[columns] @ features[i]
        assert_allclose(corners[..., i], -border.T @ np.linalg.solve(matrix, border), atol=1e-10)
        assert_allclose(logs[i], np.linalg.slogdet(matrix)[1], atol=1e-10)
