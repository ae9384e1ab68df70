"""The active-set method finds the minima on few rows, and falls back to Newton's method if it fails."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug_plugins.svm import chains, dual_solver
from tests.naive import svm
from tests.svm.planes import model_one, thetas, worst_violation

pytestmark = pytest.mark.kernels


def make_data(kind):
    X, y = model_one(np.random.default_rng(0), 40, 90 if kind == "wide" else 8)
    if kind == "duplicates":  # some of them on both sides of a cut
        X = X[np.arange(len(X)) % 25]
    return (1.0 * (X > 0.5) if kind == "discrete" else X), (X[:, 0] ** 2 if kind == "symmetric" else y)


@pytest.mark.parametrize("cost", [0.01, 1, 100, 1e3])
@pytest.mark.parametrize("kind", ["noisy", "wide", "duplicates", "discrete", "symmetric"])
def test_the_planes_are_optimal_without_the_fallback(monkeypatch, kind, cost):
    monkeypatch.delattr(chains, "solve")
    X, y = make_data(kind)
    options = {"cost": cost, "shrinkage": 0.5 if kind == "wide" else 0.0, "balance": 0.5}
    fit = sdrplug.run("psvm", X, y, n_directions=1, n_cuts=6, **options)
    assert worst_violation(fit, X, y, **options) < 1e-8


@pytest.mark.parametrize("max_steps_per_row", [0, 1, dual_solver.MAX_STEPS_PER_ROW])
@pytest.mark.parametrize("options", [{"loss": "quantile"}, {"scheme": "ova", "n_weights": 3}])
def test_the_normals_equal_those_of_newtons_method(monkeypatch, options, max_steps_per_row):
    X, y = make_data("noisy")
    options = options | {"n_directions": 1, "n_cuts": 3, "sample_weight": 1 + np.arange(len(X)) % 3}
    monkeypatch.setattr(dual_solver, "MAX_STEPS_PER_ROW", max_steps_per_row)
    normals = sdrplug.run("psvm", X, y, **options).normals
    monkeypatch.setattr(dual_solver, "MAX_ROWS_PER_COLUMN", 0)
    assert_allclose(normals, sdrplug.run("psvm", X, y, **options).normals, atol=1e-7)


@pytest.mark.parametrize("cost", [0.01, 10, 1e4])
@pytest.mark.parametrize("use_dual", [False, True])
def test_squared_hinge_planes_of_small_pairs_are_optimal(monkeypatch, use_dual, cost):
    if use_dual:
        monkeypatch.delattr(chains, "solve")
    else:
        monkeypatch.setattr(dual_solver, "MAX_STEPS_PER_ROW", 0)
    X, labels, weights = make_data("wide")[0], np.arange(40) % 6, 1 + np.arange(40) % 4
    X[1] = X[0]  # one row in two classes
    options = {"cost": cost, "shrinkage": 0.5, "weight_type": "frequency", "response": "categorical"}
    fit = sdrplug.run("lqpsvm", X, labels, n_directions=1, sample_weight=weights, **options)
    for theta, (low, high) in zip(thetas(fit), combinations(range(6), 2), strict=True):
        signs = 1 * (labels == high) - (labels == low)
        problem = svm.problem(X, signs, cost, q=2, shrinkage=0.5, weights=weights)
        assert np.linalg.norm(svm.gradient(theta, problem)) < 1e-8 * svm.objective(theta, problem)
