"""The parts of `gp`, against plain formulas and finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime

from sdrplug.data.rows import Rows
from sdrplug_plugins.forward.process.covariance import TrainingRows
from sdrplug_plugins.forward.process.hyperparameters import TARGET_SEGMENT_COUNT, Objective
from sdrplug_plugins.forward.process.posterior import solve_exactly, solve_nystrom
from sdrplug_plugins.forward.process.warping import fit_ramp_basis
from tests.naive.gaussian_process import compute_held_out_residuals, compute_kernel

ROW_COUNT = 40


def make_objective(kind):
    random = np.random.default_rng(0)
    X = random.normal(size=(ROW_COUNT, 3))
    X[:, 2] = X[:, 2] > 0
    targets = np.column_stack([np.sin(X[:, 0]), X[:, 1]]) + 0.2 * random.normal(size=(ROW_COUNT, 2))
    if kind == "classes":
        targets = np.eye(3)[np.digitize(targets[:, 0], [-0.4, 0.4])] - 1 / 3
    rows = TrainingRows(
        X,
        targets[:, :1] if kind == "warped" else targets,
        random.uniform(0.5, 2, ROW_COUNT),
        np.arange(ROW_COUNT) // 4 if kind == "groups" else None,
        kind == "classes",
    )
    target_basis = (
        fit_ramp_basis(rows.targets, rows.weights, TARGET_SEGMENT_COUNT) if kind == "warped" else None
    )
    objective = Objective(rows, fit_ramp_basis(X, rows.weights, 4), target_basis)
    vector = 0.5 * random.normal(size=len(objective.steps))
    return objective, vector, objective.build_covariance(objective.unpack_vector(vector))


@pytest.mark.parametrize("kind", ["plain", "warped", "groups", "classes"])
def test_gradient_of_the_objective(kind):
    objective, vector, _ = make_objective(kind)
    blocks = [np.arange(0, ROW_COUNT, 2), np.arange(1, ROW_COUNT, 2)]
    expected = approx_fprime(vector, lambda trial: objective.evaluate_vector(trial, blocks)[0], 1e-7)
    assert_allclose(objective.evaluate_vector(vector, blocks)[1], expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["plain", "groups"])
def test_held_out_residuals_equal_those_of_refits(kind):
    objective, _, covariance = make_objective(kind)
    rows = objective.rows
    groups = np.arange(ROW_COUNT) if rows.groups is None else rows.groups
    points, features = covariance.embed_coordinates(rows.coordinates)
    matrix = compute_kernel("multiquadric", points, points) + features @ features.T
    matrix += np.diag(covariance.noise / rows.weights) + covariance.group_variance * (
        groups[:, None] == groups
    )
    expected = compute_held_out_residuals(matrix, rows.targets, groups)
    assert_allclose(solve_exactly(covariance, rows)[1], expected, atol=1e-8)


def test_nystrom_with_every_row_as_a_center_is_exact():
    objective, _, covariance = make_objective("plain")
    rows, new = objective.rows, np.random.default_rng(1).normal(size=(10, 3))
    exact, expected_residuals, _ = solve_exactly(covariance, rows)
    posterior, residuals = solve_nystrom(exact, Rows.of(rows.coordinates), rows.targets, rows.weights, rows)
    assert_allclose(posterior.compute_means(new), exact.compute_means(new), atol=1e-5)
    assert_allclose(residuals, expected_residuals, atol=1e-5)


def test_gradient_of_the_posterior_mean():
    objective, _, covariance = make_objective("plain")
    posterior = solve_exactly(covariance, objective.rows)[0]
    new = 2 * np.random.default_rng(1).normal(size=(10, 3))  # some lie beyond the outer knots
    differences = [
        posterior.compute_means(new + h) - posterior.compute_means(new - h) for h in 1e-6 * np.eye(3)
    ]
    assert_allclose(posterior.compute_gradients(new), np.transpose(differences) / 2e-6, atol=1e-6)
