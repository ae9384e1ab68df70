"""The planes are the minima of their objectives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.svm import SVC

import sdrplug
from sdrplug_plugins.svm import solver
from tests.naive import moments, svm
from tests.svm.planes import model_one, planes, thetas, worst_violation

pytestmark = pytest.mark.kernels

COSTS = [0.01, 1.0, 100.0, 1e5]


def draw(kind, n):
    X, y = model_one(np.random.default_rng(n), n, 3)
    if kind == "separable":
        return X, X[:, 0] - X[:, 1]
    if kind == "duplicates":  # some of them on both sides of a cut
        return X[np.arange(n) % (n // 2)], np.where(np.arange(n) < 0.8 * n, y[np.arange(n) % (n // 2)], y)
    return X, y


def libsvm(X, signs, costs, max_iter=200_000):
    Z, W = moments.whiten(X)
    machine = SVC(kernel="linear", C=0.5, tol=1e-10, max_iter=max_iter).fit(Z, signs, sample_weight=costs)
    return np.append(W @ machine.coef_[0], -machine.intercept_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("n", [10, 100, 1000])
@pytest.mark.parametrize("kind", ["noisy", "separable", "duplicates"])
def test_hinge_is_as_low_as_libsvm(kind, n, cost):
    X, y = draw(kind, n)
    fit = sdrplug.run("psvm", X, y, n_directions=1, cost=cost, n_cuts=3)
    for theta, problem in planes(fit, X, y, cost=cost):
        theirs = svm.objective(libsvm(X, -problem.rows[:, -1], problem.costs, 20_000), problem)
        assert svm.objective(theta, problem) <= theirs + 1e-6 * min(1, theirs)
        assert svm.violation(theta, problem) < 1e-6


@pytest.mark.parametrize("cost", COSTS)
@pytest.mark.parametrize("q", [1.01, 1.2, 1.5, 2.0, 3.0, 8.0])
@pytest.mark.parametrize("kind", ["noisy", "separable", "duplicates"])
def test_other_powers_agree_with_a_general_optimiser(kind, q, cost):
    X, y = draw(kind, 80)
    fit = sdrplug.run("lqpsvm", X, y, n_directions=1, q=q, cost=cost, n_cuts=2)
    for theta, problem in planes(fit, X, y, cost=cost, q=q):
        theirs = svm.minimise(problem)
        assert svm.objective(theta, problem) <= svm.objective(theirs, problem) * (1 + 1e-9)
        assert svm.violation(theta, problem) < 1e-5  # the root of the certified duality gap is 3e-6
        if q >= 1.5:  # nearer to the corner, it is the general optimiser that stops short
            assert_allclose(theta, theirs, atol=1e-5 * np.abs(theirs).max())


@pytest.mark.parametrize("m", [1, 2, 5, 6, 23])
def test_the_newton_step_solves_the_damped_system(m):
    root = np.random.default_rng(m).normal(size=(m, m))
    P, H, lower = np.diag(np.append(np.full(m - 1, 2.0), 0.0)), root @ root.T, np.zeros((m, m))
    step = np.empty(m)
    solver._solve_newton(P, H, 0.5, root[0], lower, step)
    assert_allclose((P + H + np.diag(0.5 * (np.arange(m) == m - 1))) @ step, -root[0], atol=1e-12)


def test_the_check_of_optimality_notices_a_wrong_plane():
    X, y = draw("noisy", 100)
    for theta, problem in planes(sdrplug.run("psvm", X, y, n_directions=1, n_cuts=3), X, y, cost=100):
        assert svm.violation(1.001 * theta, problem) > 1e-4


@pytest.mark.parametrize(("q", "cost"), [(1.0, 100), (2.0, 10)])
def test_default_cuts_and_costs_on_many_rows(q, cost):
    X, y = model_one(np.random.default_rng(0), 4200, 8)
    fit = sdrplug.run("lqpsvm", X, y, n_directions=2, q=q)
    assert_array_equal(fit.cuts, np.sort(y)[199:-1:200])
    assert worst_violation(fit, X, y, cost=cost, q=q) < 1e-6
    values, directions = svm.directions(X, fit.normals)
    assert_allclose(fit.eigenvalues, values, atol=1e-10 * values[0])
    assert moments.distance(fit.directions, directions[:, :2]) < 1e-8


@pytest.mark.parametrize("cost", COSTS)
def test_a_hinge_normal_can_be_exactly_zero(cost):
    X, y = np.array([[-3.0], [-1], [0], [1], [3]]), np.array([1.0, 0, 0, 0, 1])
    fit = sdrplug.run("psvm", X, y, n_directions=1, cost=cost, balance=0, n_weights=1)
    ((theta, problem),) = planes(fit, X, y, cost=cost, balance=0)
    assert_array_equal(fit.normals, 0)
    assert_allclose(svm.objective(theta, problem), 0.8 * cost)
    assert np.isfinite(fit.transform(X)).all()
    assert np.isfinite(fit.predict(X)).all()


@pytest.mark.parametrize("q", [1.0, 2.0])
def test_outer_cuts_do_not_penalise_the_offset(q):
    """At a tiny cost ψ vanishes, and t alone minimises the loss: a penalty would pull it to 0 too."""
    X, y = draw("noisy", 100)
    fit = sdrplug.run("lqpsvm", X, y, n_directions=1, q=q, cost=1e-4, n_cuts=9, balance=0)
    assert_allclose(thetas(fit)[[0, -1], -1], [-1, 1] if q == 1 else [-0.8, 0.8], atol=1e-3)


@pytest.mark.filterwarnings("ignore:The SVM solver stopped short")
@pytest.mark.parametrize("seed", range(3))
def test_an_extreme_cost_never_gives_a_plane_worse_than_zero(monkeypatch, seed):
    monkeypatch.setattr("sdrplug_plugins.svm.dual_solver.MAX_ROWS_PER_COLUMN", 0)
    X, y = model_one(np.random.default_rng(seed), 16, 12)
    fit = sdrplug.run("psvm", X, y, n_directions=1, cost=1e9, n_cuts=2, shrinkage=0.0)
    for theta, problem in planes(fit, X, y, cost=1e9):
        assert svm.objective(theta, problem) <= svm.objective(0 * theta, problem) * (1 + 1e-12)
