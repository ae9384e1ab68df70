"""Prediction intervals, bounds and outlier p-values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug.datasets import make_linear, make_mars_like
from tests.cases import METHODS, pinned
from tests.real_tables import load_table


def test_each_tail_of_a_skewed_response_is_calibrated():
    X, y = load_table("AER::NMES1988")
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:2000], order[2000:]
    lower, upper = sdrplug.run("sir", X[train], y[train]).predict_interval(X[test])
    assert_allclose([np.mean(y[test] < lower), np.mean(y[test] > upper)], 0.05, atol=0.02)


def test_rows_that_were_screened_out_count_in_the_calibration():
    X, y = make_linear(3000, 5, noise=0.3)
    random = np.random.default_rng(1)
    y += (random.random(len(y)) < 0.04) * random.normal(0, 30, len(y))
    fit = sdrplug.run("sllim", X[:600], y[:600], n_components=[1, 2], n_latent=[0, 2])
    lower, upper = fit.predict_interval(X[600:], 0.99)
    assert f"{len(fit.excluded_rows)} rows were left out" in fit.summary()
    assert np.mean((lower <= y[600:]) & (y[600:] <= upper)) > 0.975


def test_intervals_cover_the_population_that_sampling_weights_describe():
    random = np.random.default_rng(0)
    X, noisy = random.normal(size=(1500, 3)), random.random(1500) < 0.2
    y, weights = X[:, 0] + np.where(noisy, 3, 0.3) * random.normal(size=1500), np.where(noisy, 8, 1)
    lower, upper = sdrplug.run("sir", X[:700], y[:700], sample_weight=weights[:700]).predict_interval(X)
    assert 0.85 < np.average(((lower <= y) & (y <= upper))[700:], weights=weights[700:]) < 0.96


@pytest.mark.parametrize("name", METHODS)
def test_intervals_widen_away_from_the_data_and_respect_bounds(name):
    X, y = make_linear(200, 5)
    shifted, y = X + np.array([0, 0, 0, 0, 10]), np.clip(y, -1, None)
    fit, bounded = pinned(name, X, y), pinned(name, X, y, bounds=(-1, None))
    near, far = (np.mean(np.diff(fit.predict_interval(rows), axis=0)) for rows in (X, shifted))
    assert far > 1.5 * near
    assert min(np.min(bounded.predict_interval(3 * X)), bounded.predict(3 * X).min()) >= -1
    assert_array_equal(fit.compute_outlier_pvalues(shifted) < 0.01, True)


@pytest.mark.parametrize("row_count", [60, 500])
def test_outlier_pvalues_flag_their_share_of_clean_spectra_and_every_spike(row_count):
    X, y = make_mars_like(2000)
    starts = range(0, 1000, 500 if row_count == 500 else 125)
    fits = [pinned("gllim", X[start : start + row_count], y[start : start + row_count]) for start in starts]
    assert 0.02 < np.mean([fit.compute_outlier_pvalues(X[1000:]) <= 0.05 for fit in fits]) < 0.08
    spiked = X[1000:1100].copy()
    spiked[:, 90] += 0.3
    assert (fits[0].compute_outlier_pvalues(spiked) < 0.05).all()
