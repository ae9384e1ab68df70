"""Gaussian-process formulas, written directly."""

import numpy as np


def compute_kernel(kernel, first, second):
    distances = np.linalg.norm(first[:, None] - second, axis=2)
    if kernel == "multiquadric":
        return 1 / np.sqrt(1 + distances**2)
    return np.exp(-(distances**2) / 2)


def compute_negative_log_likelihood(covariance, targets):
    """With each target's scale at its maximum, and without the constant."""
    variances = np.diag(targets.T @ np.linalg.solve(covariance, targets)) / len(targets)
    return sum(np.linalg.slogdet(variance * covariance)[1] / 2 for variance in variances)


def compute_held_out_residuals(covariance, targets, groups):
    """Each row's residual, from the rows of the other groups."""
    residuals = np.empty_like(targets)
    for group in np.unique(groups):
        test, train = groups == group, groups != group
        dual = np.linalg.solve(covariance[np.ix_(train, train)], targets[train])
        residuals[test] = targets[test] - covariance[np.ix_(test, train)] @ dual
    return residuals
