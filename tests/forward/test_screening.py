"""Variable screening for wide X."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sdrplug.data.validation import read_data
from sdrplug_plugins.forward.screening import count_factors, select_columns
from tests.cases import pinned, problem


def screen_columns(X, y, **arguments):
    standardized, sample = (X - X.mean(axis=0)) / X.std(axis=0), read_data(X, y, **arguments)
    left, singular_values, _ = np.linalg.svd(standardized, full_matrices=False)
    factor_count = count_factors(singular_values**2 / len(X), sample)
    return factor_count, list(select_columns(standardized, left[:, :factor_count], sample))


def test_a_weak_column_enters_after_a_strong_one_and_a_proxy_does_not():
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 400))
    X[:, 6] = X[:, 5] + 0.5 * X[:, 6]
    y = 5 * X[:, 5] + 0.5 * X[:, 9] ** 2 + 0.3 * random.normal(size=80)
    assert screen_columns(X, y) == (0, [5, 9])


def test_no_column_enters_in_place_of_a_factor():
    random = np.random.default_rng(0)
    factors = random.normal(size=(80, 3))
    X = factors @ random.normal(size=(3, 200)) + 2 * random.normal(size=(80, 200))
    assert screen_columns(X, factors[:, 0] + 0.5 * random.normal(size=80)) == (3, [])


def test_noise_selects_nothing_even_with_replicates():
    random = np.random.default_rng(0)
    X, y, groups = random.normal(size=(40, 300)), random.normal(size=40), np.arange(40).repeat(4)
    assert screen_columns(X, y)[1] == []
    assert (
        screen_columns(X[groups] + 0.01 * random.normal(size=(160, 300)), y[groups], groups=groups)[1] == []
    )


@pytest.mark.parametrize("name", ["gpsdr", "mave", "gp", "boost"])
def test_a_screened_fit_ignores_units_constant_columns_and_row_order(name):
    (X, y), random = problem(40, 60), np.random.default_rng(1)
    counts, order = random.integers(1, 3, 40), random.permutation(40)
    changed = np.insert(X * 10.0 ** random.integers(-6, 7, 60), 3, 0.1, axis=1)
    rows = order.repeat(counts[order])
    expected = pinned(name, X, y, sample_weight=counts, weight_type="frequency").predict(X)
    assert_allclose(pinned(name, changed[rows], y[rows]).predict(changed), expected, atol=1e-5)
