"""Each option sets up the problem that it says it does."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from tests.naive import slicing, svm
from tests.svm.planes import model_one, thetas, worst_violation

pytestmark = pytest.mark.parametrize("q", [1.0, 2.0])
X, Y = model_one(np.random.default_rng(0), 120, 4)
X = X.cumsum(axis=1) + 3


def run(X, y, q, **options):
    return sdrplug.run("lqpsvm", X, y, n_directions=1, cost=30, q=q, **options)


@pytest.mark.parametrize("balance", [0, 0.5, 1])
def test_balance(q, balance):
    assert worst_violation(run(X, Y, q, balance=balance), X, Y, cost=30, q=q, balance=balance) < 1e-6


@pytest.mark.parametrize("classes", [False, True])
def test_one_slice_versus_another(q, classes):
    labels = slicing.labels(Y, 4)
    fit = run(X, np.array(list("abcd"))[labels], q) if classes else run(X, Y, q, scheme="ova", n_cuts=3)
    for theta, (low, high) in zip(thetas(fit), combinations(range(4), 2), strict=True):
        assert svm.violation(theta, svm.problem(X, 1 * (labels == high) - (labels == low), 30, q)) < 1e-6


def test_several_responses_pool_their_planes(q):
    both = np.column_stack([Y, np.round(X[:, 3] - X[:, 2])])
    fit, parts = run(X, both, q), [run(X, y, q) for y in both.T]
    assert_array_equal(fit.cuts, np.concatenate([part.cuts for part in parts]))
    assert_allclose(fit.normals, np.hstack([part.normals for part in parts]), atol=1e-6)
    assert_allclose(fit.eigenvalues, svm.directions(X, fit.normals)[0], atol=1e-9)


def test_whole_weights_equal_repeated_rows(q):
    counts = np.arange(len(X)) % 4
    fit, repeated = (
        run(X, Y, q, sample_weight=counts, weight_type="frequency"),
        run(X.repeat(counts, axis=0), Y.repeat(counts), q),
    )
    assert_array_equal(fit.cuts, repeated.cuts)
    assert_allclose(fit.normals, repeated.normals, atol=1e-6)


def test_fractional_weights(q):
    weights = np.random.default_rng(0).lognormal(0, 2, len(X))
    assert worst_violation(run(X, Y, q, sample_weight=weights), X, Y, cost=30, q=q, weights=weights) < 1e-6


def test_a_singular_covariance(q):
    padded = np.column_stack([X, X[:, 0] - 2 * X[:, 1], X[:, 2], np.full(len(X), 0.1)])
    fit, plain = run(padded, Y, q), run(X, Y, q)
    assert_allclose((padded - fit.mean) @ fit.normals, (X - plain.mean) @ plain.normals, atol=1e-6)
    assert_array_equal(fit.normals[-1], 0)


@pytest.mark.parametrize(("p", "shrinkage"), [(4, 0.3), (50, 0.3), (50, 0.0)])
def test_shrinkage_and_wide_data(q, p, shrinkage):
    X, y = model_one(np.random.default_rng(0), 30, p)
    X *= np.linspace(0.5, 3, p)
    fit = run(X, y, q, shrinkage=shrinkage, n_cuts=5)
    assert worst_violation(fit, X, y, cost=30, q=q, shrinkage=shrinkage) < 1e-6


@pytest.mark.parametrize("y", [np.minimum(Y, np.sort(Y)[6]), 1.0 * (np.sort(Y)[-7] < Y)])
def test_ties_leave_no_empty_or_repeated_cut(q, y):
    fit = run(X, y, q, n_weights=1)
    assert len(fit.cuts) >= 1
    assert (np.diff(np.append(fit.cuts, y.max())) > 0).all()
    assert worst_violation(fit, X, y, cost=30, q=q) < 1e-6
