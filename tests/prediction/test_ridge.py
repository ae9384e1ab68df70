"""Ridge regression and the link's smoother, against regressions that really leave each row out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from sdrplug.prediction.ridge import RidgePath
from sdrplug.prediction.smoother import PENALTIES, ScoreTable, Smoother


def solve_ridge(design, targets, weights, penalty):
    return np.linalg.solve((weights * design.T) @ design + penalty, (weights * design.T) @ targets)


@pytest.mark.parametrize("L", [1, 40])
def test_smoother_coefficients_and_left_out_residuals(L):
    random = np.random.default_rng(0)
    points, shares = random.normal(size=(60, 2)), random.dirichlet(np.full(60, 5.0))
    targets, centers = np.sin(2 * points[:, :1]) + 0.1 * random.normal(size=(60, L)), points[:12]
    smoother = Smoother(points, ScoreTable(points, targets, shares), centers, 0.8)
    coefficients, residuals = smoother.solve_targets(targets, 5)

    values = np.exp(-cdist(points, centers, "sqeuclidean") / (2 * 0.8**2))
    design = np.column_stack([np.ones(60), points, values])
    penalty = PENALTIES[5] * np.pad(values[:12], (3, 0))
    assert_allclose(coefficients, solve_ridge(design, targets, shares, penalty), atol=1e-8)
    predictions = [
        design[i] @ solve_ridge(design, targets, shares * (np.arange(60) != i), penalty) for i in range(60)
    ]
    assert_allclose(residuals, targets - predictions, atol=1e-8)


@pytest.mark.parametrize("copy_count", [1, 3])
def test_errors_are_those_of_leaving_each_group_of_copies_out(copy_count):
    random = np.random.default_rng(1)
    groups, penalties = random.permutation(np.arange(20).repeat(copy_count)), np.array([1.0, 1e-3])
    features, targets = random.normal(size=(20, 6))[groups], random.normal(size=(20, 2))[groups]
    shares, design = random.dirichlet(np.full(len(groups), 5.0)), np.insert(features, 0, 1, axis=1)
    expected = []
    for penalty in penalties:
        matrix = penalty * np.diag(np.arange(7) > 0)
        fits = [solve_ridge(design, targets, shares * (groups != group), matrix) for group in groups]
        expected.append(shares @ ((targets - np.einsum("nj,njl->nl", design, fits)) ** 2).sum(axis=1))
    assert_allclose(RidgePath(features, shares, penalties, groups=groups).compute_errors(targets), expected)
