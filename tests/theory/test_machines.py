"""The theorems behind the principal support vector machines."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sdrplug
from sdrplug_plugins.svm.loss import LOSSES
from tests.naive.moments import distance
from tests.svm.planes import worst_violation
from tests.theory.cases import assert_same_reduction, generators, mixing, regressions, require_gap

powers = st.sampled_from([1.0, 1.3, 2.0, 3.0])
costs = st.floats(-2, 5).map(lambda exponent: 10**exponent)
balances = st.sampled_from([0.0, 0.5, 1.0])


def elliptical(random, n, p, df=6):
    return random.normal(size=(n, p)) / np.sqrt(random.chisquare(df, (n, 1)) / df)


cut_options = st.fixed_dictionaries(
    {
        "balance": balances,
        "scheme": st.sampled_from(["lvr", "ova", "ovr"]),
        "n_weights": st.sampled_from([1, 3]),
    }
)


@given(generators, st.integers(1, 2), powers, costs, cut_options)
def test_normals_stay_in_the_central_subspace(random, d, q, cost, options):
    assert_in_central_subspace(random, d, "lqpsvm", q=q, cost=cost, **options)


@pytest.mark.parametrize("loss", [name for name in LOSSES if "hinge" not in name])
@settings(max_examples=15)
@given(generators, st.integers(1, 2), costs, cut_options)
def test_normals_of_other_losses_stay_in_the_central_subspace(loss, random, d, cost, options):
    assert_in_central_subspace(
        random, d, "psvm", loss=loss, cost=cost, **{} if LOSSES[loss].regression else options
    )


def assert_in_central_subspace(random, d, method, **options):
    """Reflecting every row in the central subspace makes E[X | β'X] exactly linear in the sample."""
    Z, matrix = elliptical(random, 60, 5), mixing(random, 5)
    y = Z[:, 0] + np.tanh(Z[:, d - 1]) * Z[:, 0] / 2 + 0.2 * random.normal(size=60)
    X = np.vstack([Z, Z * np.where(np.arange(5) < d, 1, -1)]) @ matrix + 3
    fit = sdrplug.run(method, X, np.tile(y, 2), n_directions=d, **options)
    normals = matrix @ fit.normals
    assert np.abs(normals[d:]).max() < 1e-6 * np.abs(normals).max()
    require_gap(fit)
    assert distance(matrix @ fit.directions, np.eye(5)[:, :d]) < 1e-5


@settings(max_examples=6)
@given(generators, st.sampled_from(["psvm", "lqpsvm"]))
def test_the_error_shrinks_with_the_sample(random, method):
    def error(n):
        X = elliptical(random, n, 8)
        y = np.sinh(X[:, 0]) + 0.5 * random.normal(size=n)
        return distance(sdrplug.run(method, X, y, n_directions=1).directions, np.eye(8)[:, :1])

    small, large = (np.mean([error(n) for _ in range(4)]) for n in (100, 2500))
    assert large < small / 2.5  # a fifth, at the rate of sqrt(n)


@settings(max_examples=60)
@given(regressions(), st.one_of(powers, st.floats(1, 5)), costs, balances, st.booleans())
def test_the_optimality_conditions_hold(case, q, cost, balance, discrete):
    _, X, y = case
    X, options = np.round(X) if discrete else X, {"q": q, "cost": cost, "balance": balance}
    fit = sdrplug.run("lqpsvm", X, y, n_directions=1, n_cuts=4, **options)
    assert worst_violation(fit, X, y, **options) < 1e-5  # the root of the certified duality gap is 3e-6


@given(regressions(), powers, st.integers(1, 2))
def test_affine_equivariance(case, q, d):
    random, X, y = case
    matrix, shift = mixing(random, X.shape[1]), 100 * random.normal(size=X.shape[1])
    fit, moved = (sdrplug.run("lqpsvm", rows, y, n_directions=d, q=q) for rows in (X, X @ matrix + shift))
    assert_same_reduction(fit, moved, matrix, 1e-5)


@given(regressions(), st.one_of(st.none(), costs))
def test_a_power_of_one_is_the_hinge(case, cost):
    _, X, y = case
    hinge = sdrplug.run("psvm", X, y, n_directions=1, cost=cost)
    assert_same_reduction(hinge, sdrplug.run("lqpsvm", X, y, n_directions=1, cost=cost, q=1))


@pytest.mark.parametrize(
    ("kernel", "linear", "options"),
    [("kpsvm", "psvm", {"q": 1}), ("kpsvm", "lqpsvm", {}), ("ksir", "sir", {})],
)
@given(regressions(), st.integers(1, 2))
def test_a_linear_kernel_gives_the_linear_method(kernel, linear, options, case, d):
    random, X, y = case
    fit = sdrplug.run(kernel, X, y, n_directions=d, kernel="linear", ridge=0, **options)
    plain, rows = sdrplug.run(linear, X, y, n_directions=d), random.normal(size=(20, X.shape[1]))
    require_gap(plain)
    assert_allclose(fit.eigenvalues, plain.eigenvalues, atol=1e-6 * plain.eigenvalues[0])
    assert distance(fit.transform(rows), plain.transform(rows)) < 1e-5


@pytest.mark.parametrize(("method", "options"), [("kpsvm", {"q": 1}), ("kpsvm", {}), ("ksir", {})])
@settings(max_examples=10)
@given(generators, st.sampled_from(["gaussian", "laplacian", "polynomial"]))
def test_kernel_scores_share_the_symmetry_of_the_data(method, options, random, kernel):
    """y is unchanged by a group of maps of X, so the scores are too, though X is not elliptical."""
    flips = [np.diag([a, b, 1.0]) for a, b in product([1, -1], repeat=2)]
    group = flips + [flip[[1, 0, 2]] for flip in flips]
    rows, new = random.exponential(size=(20, 3)), random.normal(size=(10, 3))
    y = rows[:, 0] ** 2 + rows[:, 1] ** 2 + rows[:, 2] + 0.1 * random.normal(size=20)
    X = np.vstack([rows @ g for g in group])
    fit = sdrplug.run(method, X, np.tile(y, len(group)), n_directions=2, kernel=kernel, **options)
    require_gap(fit)
    for g in group[1:]:
        assert_allclose(fit.transform(new @ g), fit.transform(new), atol=1e-5)
