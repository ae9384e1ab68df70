"""Replicate scans are found without `groups`, and nothing else is mistaken for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import datasets

import sdrplug
from sdrplug.data import replicate_kernels as kernels
from sdrplug.data.validation import read_data
from sdrplug.datasets import load_tecator
from tests.benchmarks.replicates import scan_samples
from tests.cases import problem
from tests.real_tables import TABLES, load_table


def scan_tecator(scan_count, relative_noise, size=70):
    X, y = load_tecator()
    random = np.random.default_rng(scan_count)
    order = random.permutation(np.unique(X, axis=0, return_index=True)[1])
    X, y, noise = X[order], y[order, 0], relative_noise * X.std(axis=0)
    scans = scan_samples(X[:size], y[:size], scan_count, noise, random)
    return scans, scan_samples(X[size:], y[size:], 1, noise, random)[:2]


@pytest.mark.parametrize("noise", [0.001, 0.02, 0.1])
@pytest.mark.parametrize("scan_count", [2, 10])
def test_every_scan_of_a_sample_is_in_one_group(scan_count, noise):
    (X, y, samples), _ = scan_tecator(scan_count, noise)
    data = read_data(X, y)
    assert len(set(zip(samples, data.groups, strict=True))) == 70
    assert 60 <= data.schema.group_count <= 70


def test_replicates_are_found_within_classes():
    X, y = datasets.load_wine(return_X_y=True)
    X, y, _ = scan_samples(X, y, 3, 0.02 * X.std(axis=0), np.random.default_rng(0))
    assert "Replicates were found: 178 groups" in sdrplug.run("sir", X, y, response="categorical").summary()
    assert "Replicates" not in sdrplug.run("sir", X, y, groups=np.arange(len(y))).summary()


def test_real_tables_have_no_replicates():
    loaders = datasets.load_iris, datasets.load_wine, datasets.load_breast_cancer, datasets.load_digits
    for X, y in [*map(load_table, TABLES), *(load(return_X_y=True) for load in loaders)]:
        for response in (y, y > y[:2000].mean(), np.round(4 * y / y.std())):
            assert read_data(X[:2000], response[:2000]).groups is None


@pytest.mark.parametrize("column_count", [1, 3, 6])
def test_tied_responses_compact_classes_and_designs_are_not_replicates(column_count):
    random = np.random.default_rng(0)
    X, labels = random.normal(size=(400, column_count)), random.integers(4, size=400)
    assert read_data(X, X.sum(axis=1).round(1)).groups is None
    assert read_data(0.01 * X + labels[:, None], labels).groups is None
    assert read_data(X.round(), (X.round().sum(axis=1) + random.normal(size=400)).round()).groups is None


@pytest.mark.parametrize("name", ["sir", "ksir", "sllim"])
def test_intervals_and_the_reported_error_hold_for_new_samples(name):
    (X, y, _), (X_new, y_new) = scan_tecator(3, 0.005)
    lower, upper = sdrplug.run(name, X, y).predict_interval(X_new)
    assert np.mean((lower <= y_new) & (y_new <= upper)) > 0.8


def test_compare_finds_no_signal_in_an_unrelated_response():
    (X, _, samples), _ = scan_tecator(3, 0.005)
    assert sdrplug.compare(["sir"], X, np.random.default_rng(0).normal(size=70)[samples])[0]["error"] > 0.9


def test_the_bootstrap_counts_a_sample_once():
    X, y = problem(150)
    scans = scan_samples(X, y, 5, 1e-3, np.random.default_rng(0))[:2]
    errors = [
        sdrplug.bootstrap(sdrplug.run("sir", *rows, n_directions=1), *rows).standard_errors
        for rows in ((X, y), scans)
    ]
    assert_allclose(*errors, rtol=0.35)


@pytest.mark.kernels
def test_the_kernels_match_their_definitions():
    random = np.random.default_rng(0)
    X, keys = np.insert(random.normal(size=(60, 4)), 1, 7.0, axis=1), random.integers(3, size=60) * 1.0
    X.flags.writeable = False
    columns, factors = kernels.select_columns(X, 8)
    assert_array_equal(columns, [0, 2, 3, 4])
    assert_allclose(factors, 1 / X[:, columns].std(axis=0))

    points = np.ascontiguousarray(X[:, columns] * factors)
    distances = np.where(keys == keys[:, None], cdist(points, points, "sqeuclidean"), np.inf)
    near = ((distances > 0) & (distances < 1.5)).any(axis=1)
    assert_array_equal(kernels.find_nearest_ties(X, keys, columns, factors, 1.5, 60), np.flatnonzero(near))

    order = np.lexsort((points[:, 0], keys))
    groups = kernels.link_near_rows(points, keys, points[:, 0].copy(), order, 1.5)
    for rank, row in enumerate(order[1:], 1):
        nearest = order[distances[row, order[:rank]].argmin()]
        linked = distances[row, nearest] < 1.5
        assert groups[row] == (groups[nearest] if linked else groups[order[:rank]].max() + 1)
