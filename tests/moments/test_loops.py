"""The compiled loops behind the moments, against their twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrplug.data.rows import Rows
from sdrplug.reduction import moments
from sdrplug.runtime.linear_algebra import compute_inverse_root
from tests.naive import moments as naive

pytestmark = pytest.mark.kernels


def grouped_rows(n):
    """Rows, and their groups and weights. Group 3 of 5 is empty."""
    random = np.random.default_rng(n)
    return (
        random.normal(5, 2, (n, 3)),
        random.choice([0, 1, 2, 4], n).astype(np.intp),
        random.uniform(0, 2, n),
    )


@pytest.mark.parametrize("n", [1, 50])
def test_group_places_are_those_of_a_stable_sort(n):
    _, groups, _ = grouped_rows(n)
    places, bounds = moments.compute_group_offsets(groups, 5)
    assert_array_equal(np.argsort(places), np.argsort(groups, kind="stable"))
    assert_array_equal(np.diff(bounds[:6]), np.bincount(groups, minlength=5))


@pytest.mark.parametrize("n", [1, 50, 9000])
def test_sums_and_products(n):
    X, groups, weights = grouped_rows(n)
    centre, values = np.array([4.0, 5.0, 7.0]), np.cos(np.arange(n))
    sums, products = naive.group_sums(X - centre, groups, 5, weights)
    grouped = moments.sum_grouped_moments(groups, 5, weights, Rows.of(X), centre, True)
    assert_allclose(grouped.sums, sums, atol=1e-9)
    assert_allclose(grouped.products, products, atol=1e-9)
    pooled = moments.sum_pooled_moments(groups, 5, weights, values, Rows.of(X), centre, True)
    assert_allclose(pooled.sums, sums, atol=1e-9)
    assert_allclose(pooled.products[0], products.sum(axis=0), atol=1e-9)
    assert_allclose(pooled.cross, (weights * values) @ (X - centre), atol=1e-9)


@pytest.mark.parametrize("p", [1, 2, 9])
def test_inverse_root_is_the_inverse_cholesky_factor(p):
    covariance = np.atleast_2d(
        np.cov(np.random.default_rng(p).normal(size=(p, 30)) * np.logspace(-3, 3, p)[:, None])
    )
    root, sound = compute_inverse_root(covariance, np.sqrt(covariance.diagonal()))
    assert sound
    assert_allclose(root.T @ np.linalg.cholesky(covariance), np.eye(p), atol=1e-12)


def test_inverse_root_leaves_out_constant_columns():
    covariance = np.array([[4.0, 0, 1], [0, 0, 0], [1, 0, 9]])
    root, sound = compute_inverse_root(covariance, np.array([2.0, 0, 3]))
    assert sound
    assert_array_equal(root[1], 0)
    assert_allclose(root.T @ covariance @ root, np.eye(2), atol=1e-14)


@pytest.mark.parametrize(("correlation", "expected"), [(0.999, True), (1 - 1e-7, False), (1.0, False)])
def test_inverse_root_reports_collinearity(correlation, expected):
    covariance = np.array([[1, correlation], [correlation, 1]])
    assert compute_inverse_root(covariance, np.ones(2))[1] == expected
