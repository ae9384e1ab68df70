"""L-BFGS on all cuts reaches the minima, and hands over to Newton's method where it does not."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug_plugins.svm import batched_solver, gradients
from sdrplug_plugins.svm import planes as solvers
from tests.naive import svm
from tests.svm.planes import model_one, planes, thetas

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("count", [0, 3, 6])
def test_the_step_follows_the_bfgs_formula(count, dense):
    random, pairs, diagonal = np.random.default_rng(0), np.empty((4, 2, 6)), np.arange(1.0, 7)
    initial = np.cov(random.normal(size=(6, 20))) if dense else np.diag(1 / diagonal)
    moves = random.normal(size=(count, 6))
    changes = moves * random.uniform(1, 3, moves.shape)
    for k, (move, change) in enumerate(zip(moves, changes, strict=True)):
        pairs[k % 4] = np.array([move, change]) / np.sqrt(move @ change)
    vector = random.normal(size=6)
    expected = svm.compute_bfgs_inverse(initial, moves[-4:], changes[-4:]) @ vector
    batched_solver._compute_step(pairs, count, diagonal, initial if dense else np.empty((0, 0)), vector)
    assert_allclose(vector, expected)


def assert_optimal(X, y, **options):
    fit = sdrplug.run("lqpsvm", X, y, n_directions=1, n_cuts=4, cost=10, **options)
    for theta, problem in planes(fit, X, y, cost=10, **options):
        assert np.linalg.norm(svm.gradient(theta, problem)) < 1e-7 * svm.objective(theta, problem)


@pytest.mark.parametrize("shrinkage", [0.0, 0.7])
@pytest.mark.parametrize("q", [2.0, 3.0])
@pytest.mark.parametrize("streamed", [False, True])
def test_it_reaches_the_minimum_alone(monkeypatch, streamed, q, shrinkage):
    for other in ("solve_chains", "refine"):
        monkeypatch.delattr(solvers, other)
    if streamed:
        monkeypatch.setattr("sdrplug.data.rows._CACHE_FLOATS", 100)
        monkeypatch.setattr(solvers, "MIN_PRECONDITIONED_ROWS", 100)
    X, y = model_one(np.random.default_rng(0), 2500, 7)
    assert_optimal(X + 30, y, q=q, shrinkage=shrinkage)


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("steps", [1, 3, 10])
def test_cuts_that_it_leaves_are_finished_by_the_other_solvers(monkeypatch, streamed, steps):
    monkeypatch.setattr(batched_solver, "MAX_PASSES", steps)
    if streamed:
        monkeypatch.setattr("sdrplug.data.rows._CACHE_FLOATS", 100)
    assert_optimal(*model_one(np.random.default_rng(0), 2500, 7), q=2.0)


@pytest.mark.parametrize("scale", [1e-60, 1.0, 1e60])
@pytest.mark.parametrize("underestimate", [1, 30])
def test_mixed_precision_reaches_the_minimum_in_few_exact_passes(monkeypatch, scale, underestimate):
    monkeypatch.delattr(solvers, "solve_chains")
    monkeypatch.setattr(gradients, "MIN_SINGLE_PRECISION_COLUMNS", 0)
    monkeypatch.setattr(gradients, "ROUNDING_FACTOR", gradients.ROUNDING_FACTOR / underestimate)
    evaluate, exact_flags = gradients.MixedPrecisionEvaluator.evaluate, []

    def record_pass(self, active, planes, exact):
        exact_flags.append(exact)
        return evaluate(self, active, planes, exact)

    monkeypatch.setattr(gradients.MixedPrecisionEvaluator, "evaluate", record_pass)
    X, y = model_one(np.random.default_rng(0), 1200, 12)
    X = X.cumsum(axis=1) + 1e4
    fit = sdrplug.run("lqpsvm", scale * X, y, n_directions=1, n_cuts=4)
    for theta, (_, problem) in zip(thetas(fit), planes(fit, X, y, cost=10, q=2), strict=True):
        theta[:-1] *= scale
        assert np.linalg.norm(svm.gradient(theta, problem)) < 1e-8 * svm.objective(theta, problem)
    assert 1 <= sum(exact_flags) <= 2
