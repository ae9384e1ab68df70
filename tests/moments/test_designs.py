"""Tests and selectors under sampling weights, groups and rare levels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sdrplug
from sdrplug.datasets import make_bowl, make_linear, make_mars_like
from sdrplug.spectral.score_test import compute_score_p_value
from tests.benchmarks.designs import compute_null_dimension, compute_null_p_value
from tests.naive.moments import sign_flip_statistics

DESIGNS = ["weights on X", "weights on y", "Wages", "unequal clusters", "replicates"]


@pytest.mark.parametrize("width", [3, 12])
def test_score_test_matches_three_moments_of_all_sign_flips(width):
    scores = np.random.default_rng(0).normal(size=(10, width)) + 0.4
    statistics = sign_flip_statistics(scores)
    df = 8 / stats.skew(statistics) ** 2
    expected = stats.chi2.sf(df + statistics[0] / statistics.std() * np.sqrt(2 * df), df)
    assert_allclose(compute_score_p_value(scores), expected)


@pytest.mark.parametrize(
    ("name", "test"),
    [(name, "sequential") for name in ("sir", "save", "phd")]
    + [("sir", "coordinate"), ("save", "coordinate")],
)
def test_size_under_weights_and_groups(name, test):
    p_values = [compute_null_p_value(name, test, design, seed) for design in DESIGNS for seed in range(16)]
    assert np.mean(np.less_equal(p_values, 0.05)) <= 0.1
    assert np.median(p_values) < 0.75


@pytest.mark.parametrize(("name", "select"), [("sir", None), ("dr", None), ("psvm", None), ("sir", "ladle")])
def test_no_signal_under_weights_and_groups(name, select):
    dimensions = [
        compute_null_dimension(name, design, seed, select=select) for design in DESIGNS for seed in range(4)
    ]
    assert np.count_nonzero(dimensions) <= 2


@pytest.mark.parametrize("row_count", [1000, 30_000])
@pytest.mark.parametrize(("name", "make", "expected"), [("sir", make_linear, 1), ("dr", make_bowl, 2)])
def test_signal_is_found_under_weights_and_groups(name, make, expected, row_count):
    X, y = make(row_count, 5, noise=0.5)
    weights, groups = np.exp(0.7 * X[:, 0]), np.arange(row_count) // 5
    fits = [sdrplug.run(name, X, y, sample_weight=scale * weights, groups=groups) for scale in (1, 1e6)]
    assert fits[0].n_directions == fits[1].n_directions == expected
    assert_allclose(*([row["p_value"] for row in fit.selection.table] for fit in fits), rtol=1e-5, atol=1e-12)


@pytest.mark.parametrize("name", ["sir", "save"])
@pytest.mark.parametrize("class_share", [None, 0.1])
def test_size_with_rare_levels(name, class_share):
    coordinate_p_values, rank_p_values = [], []
    for seed in range(40):
        random = np.random.default_rng(seed)
        levels = np.arange(4).repeat([1, 2, 5, 12])[:, None] == np.arange(4)
        X = np.column_stack([random.normal(size=(300, 2)), np.vstack([levels, np.zeros((280, 4))])])
        y = random.normal(size=300) if class_share is None else random.random(300) < class_share
        fit = sdrplug.run(name, X, y, select="sequential", n_directions=1)
        rank_p_values.append(fit.selection.table[0]["p_value"])
        coordinate_p_values += [row["p_value"] for row in fit.coordinate_tests(X, y)[2:]]
    assert np.mean(np.less_equal(coordinate_p_values, 0.05)) <= 0.07
    assert np.mean(np.less_equal(rank_p_values, 0.05)) <= 0.1
    assert min(coordinate_p_values) > 1e-4


def test_score_test_of_counts_equals_that_of_repeated_rows():
    (X, y), counts = make_linear(100, 3), np.arange(100) % 3 + 1
    X[:, 2] = np.arange(100) < 5
    rows = X.repeat(counts, axis=0), y.repeat(counts)
    counted = sdrplug.run("sir", X, y, n_directions=1, sample_weight=counts, weight_type="frequency")
    tests = (
        counted.coordinate_tests(X, y, counts),
        sdrplug.run("sir", *rows, n_directions=1).coordinate_tests(*rows),
    )
    assert tests[0][2]["p_value"] != tests[0][2]["p_general"]
    assert_allclose(tests[0][2]["p_value"], tests[1][2]["p_value"])


def test_ridge_search_holds_out_whole_groups():
    (X, X_new), (y, y_new) = (np.split(values, [60]) for values in make_mars_like(560))
    noise = 0.1 * X.std(axis=0) * np.random.default_rng(0).normal(size=(5, *X.shape))
    errors = []
    for count in (1, 5):
        fit = sdrplug.run("sir", np.vstack(X + noise[:count]), np.tile(y[:, 0], count), n_directions=1)
        errors.append(np.std(fit.predict(X_new + np.resize(noise, X_new.shape)) - y_new[:, 0]))
    assert errors[1] < 1.1 * errors[0]
