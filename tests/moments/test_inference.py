"""Tests of coordinates, and the null laws behind them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sdrplug
from sdrplug.data.validation import read_data
from sdrplug.datasets import make_linear
from sdrplug_plugins.moments import inference
from sdrplug_plugins.moments.inference import compute_square_traces
from tests.naive import moments as naive
from tests.naive import slicing

TWINS = {"sir": naive.sir_coordinate_test, "save": naive.save_coordinate_test}


def coordinate_tests(method, X, y, weights=None, **options):
    fit = sdrplug.run(method, X, y, n_directions=1, sample_weight=weights, weight_type="frequency", **options)
    return list(fit.coordinate_tests(X, y, weights))


def assert_same_rows(found, expected):
    for row, wanted in zip(found, expected, strict=True):
        for key in wanted.keys() - {"predictor"}:
            assert_allclose(row[key], wanted[key], rtol=1e-7, atol=1e-9, err_msg=key)


@pytest.mark.parametrize(("p", "n_slices"), [(6, 4), (3, 10)])
@pytest.mark.parametrize("method", TWINS)
def test_coordinate_tests_match_their_twins(method, p, n_slices):
    X, y = make_linear(200, p, noise=1.0)
    X = X.cumsum(axis=1) * np.logspace(-2, 2, p)
    expected = [TWINS[method](X, slicing.labels(y, n_slices), j) for j in range(p)]
    assert_same_rows(coordinate_tests(method, X, y, n_slices=n_slices), expected)


@pytest.mark.parametrize("method", TWINS)
def test_weights_equal_repeated_rows(method):
    (X, y), counts = make_linear(120, 4), np.arange(120) % 4
    repeated = coordinate_tests(method, X.repeat(counts, axis=0), y.repeat(counts))
    assert_same_rows(coordinate_tests(method, X, y, counts), repeated)


@pytest.mark.parametrize("method", TWINS)
def test_constant_and_repeated_columns_can_be_dropped(method):
    X, y = make_linear(200, 3)
    found = coordinate_tests(method, np.column_stack([X, X[:, 2], np.full(200, 0.1)]), y)
    assert_same_rows(found[:2], coordinate_tests(method, X, y)[:2])
    assert [row["p_value"] for row in found[2:]] == [1, 1, 1]


@pytest.mark.parametrize("method", TWINS)
def test_level_and_power(method):
    runs = [coordinate_tests(method, *make_linear(300, 4, random_state=seed)) for seed in range(200)]
    rejected = np.array([[row["p_value"] < 0.05 for row in rows] for rows in runs])
    assert rejected[:, 0].all()
    assert 0.02 <= rejected[:, 1:].mean() <= 0.08


@pytest.mark.parametrize("method", TWINS)
def test_a_ridge_has_no_null_law(method):
    with pytest.raises(ValueError, match="regularised"):
        coordinate_tests(method, *make_linear(100, 4), shrinkage=0.1)


@pytest.mark.parametrize(("n", "q"), [(40, 1), (40, 3), (12, 6)])
def test_square_traces(n, q):
    random = np.random.default_rng(0)
    U, factors, weights = random.normal(size=(n, q)), random.normal(size=n), random.uniform(1, 2, n)
    covariances = [naive.square_covariance(U[:, k:], factors, weights) for k in range(q)]
    expected = [(np.trace(C), np.trace(C @ C)) for C in covariances]
    data = read_data(U, factors, weights)
    assert_allclose(list(compute_square_traces(data, factors)), expected)


@pytest.mark.parametrize("q", [15, 30])
def test_square_traces_of_a_subsample_estimate_those_of_all_rows(q, monkeypatch):
    U, ones = np.random.default_rng(0).normal(size=(3000, q)), np.ones(3000)
    expected = next(compute_square_traces(read_data(U, U[:, 0]), ones))
    monkeypatch.setattr(inference, "MAX_FOURTH_MOMENT_WORK", 0)
    monkeypatch.setattr(inference, "MIN_FOURTH_MOMENT_ROWS", 300)
    shifted = (read_data(np.roll(U, shift, axis=0), U[:, 0]) for shift in range(20))
    assert_allclose(
        np.mean([next(compute_square_traces(data, ones)) for data in shifted], axis=0), expected, 0.03
    )


def test_general_p_value_of_save_uses_all_rows():
    X, y = np.split(np.random.default_rng(0).normal(size=(4000, 41)), [40], axis=1)
    row = sdrplug.run("save", X, y[:, 0], select="sequential").selection.table[0]
    Z = naive.whiten(X)[0]
    C = np.cov((Z[:, :, None] * Z[:, None, :]).reshape(4000, -1).T) / 2
    expected = stats.chi2.sf(row["statistic"] * C.trace() / np.sum(C**2), 4 * C.trace() ** 2 / np.sum(C**2))
    assert_allclose(row["p_general"], expected, rtol=1e-8)
