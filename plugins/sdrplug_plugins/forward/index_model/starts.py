"""Starting subspaces: from the moments of residuals, and from a Gaussian process with a full metric."""

import numpy as np

from sdrplug.toolkit import Array
from sdrplug_plugins.forward.index_model.scoring import Problem
from sdrplug_plugins.forward.marginal_likelihood import compute_likelihood, minimize_objective
from sdrplug_plugins.forward.moment_axes import find_moment_axes, sum_moments

MAX_METRIC_COLUMNS = 24  # a full metric in more coordinates cannot be learned from a few hundred rows
METRIC_STEP_COUNT = 20
METRIC_PRECISION = 10.0
MIN_NOISE = 1e-4


def find_residual_axes(problem: Problem, values: Array, known: Array) -> Array:
    """Return the directions of `find_moment_axes` for values (k, n) on rows in memory."""
    return find_moment_axes(sum_moments(problem.Z, values, problem.counts), problem.prior_scales, known)[1]


def find_response_axes(problem: Problem) -> Array:
    """Return the moment axes of smooth functions of y's ranks, as directional regression would."""
    targets = problem.family.get_targets(problem.response).T
    ranks = np.array(
        [sum(np.searchsorted(np.sort(t), t, side) for side in ("left", "right")) for t in targets]
    )
    angles = np.pi * ranks / (2 * targets.shape[1])
    values = np.vstack([np.cos(k * angles) for k in ((1, 2, 3) if len(targets) == 1 else (1,))])
    return find_residual_axes(problem, values, np.empty((problem.Z.shape[1], 0)))


def find_hessian_axes(problem: Problem) -> Array:
    """Return the least-squares directions, followed by the principal Hessian directions of the residuals."""
    Z, counts, targets = problem.Z, problem.counts, problem.family.get_targets(problem.response)
    targets = targets - counts @ targets / counts.sum()
    scaled = Z * problem.prior_scales
    gram = (scaled.T * counts) @ scaled + len(Z.T) * np.eye(len(Z.T))
    slopes = np.linalg.solve(gram, (scaled.T * counts) @ targets)
    trends = problem.prior_scales[:, None] * np.linalg.svd(slopes, full_matrices=False)[0][:, :1]
    return np.hstack(
        [trends, find_residual_axes(problem, (targets - scaled @ slopes).T, np.empty((len(gram), 0)))]
    )


def find_metric_axes(problem: Problem, axes: Array) -> Array:
    """Return the principal axes of an exact Gaussian process's metric A A', within the leading `axes`."""
    axes = axes[:, :MAX_METRIC_COLUMNS]
    weights = problem.counts / problem.counts.mean()
    points, targets = problem.Z @ axes, problem.family.get_targets(problem.response)
    targets, size = targets - weights @ targets / len(weights), axes.shape[1]

    def compute_objective(parameters: Array) -> tuple[float, Array]:
        root, noise = parameters[:-1].reshape(size, size), np.exp(min(parameters[-1], 20.0))
        likelihood = compute_likelihood(points @ root, targets, noise + MIN_NOISE, weights)
        gradient = points.T @ likelihood.points_gradient + METRIC_PRECISION * root
        noise_gradient = likelihood.log_noise_gradient * noise / (noise + MIN_NOISE)
        return likelihood.value + METRIC_PRECISION * np.vdot(root, root) / 2, np.append(
            gradient, noise_gradient
        )

    start = np.append(0.8 / np.linalg.norm(axes) * np.eye(size), -2.0)
    root = minimize_objective(compute_objective, start, METRIC_STEP_COUNT, tolerance=0.1)[0][:-1]
    return np.asarray(np.linalg.svd(axes @ root.reshape(size, size), full_matrices=False)[0])
