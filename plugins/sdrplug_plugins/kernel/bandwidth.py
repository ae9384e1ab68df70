"""Chooses the kernel's bandwidth by the leave-one-out error of kernel ridge regression."""

from dataclasses import replace

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, RidgePath, ScoreTable, compute_principal_axes, cut_values, fit_curve
from sdrplug_plugins.kernel.basis import Basis, distances

GAMMA_MULTIPLES = (0.3, 1.0, 3.0)
PENALTIES = 10.0 ** np.arange(-7, 0.0)  # the features' total variance is at most 1
ERROR_TOLERANCE = 0.1  # a smoother kernel is preferred while its error is within this share of the least
MIN_ERROR_RISE = 0.01  # once the error rises by this share, rougher kernels are not tried
MIN_LINEAR_SHARE = 0.5  # of what the kernel explains; a linear fit to separable classes reaches about 2 / π
CUT_COUNT = 9
MIN_ROWS_PER_COLUMN = 3  # for the linear kernel, which is fitted without a ridge


def choose_gamma(basis: Basis, sample: Data, allow_linear: bool) -> float | None:
    """The smallest of a few multiples of 1 / (typical distance) that predicts the cuts of y about best.

    With `allow_linear`, None if a linear model predicts y about as well as any of them.
    """
    points = basis.landmarks
    if basis.kernel == "polynomial":
        return float(1 / np.einsum("ij,ij->", points, points) * len(points))
    if basis.kernel == "gaussian":
        lengths = np.einsum("ij,ij->i", points, points)
        gaps, power = np.sqrt(np.maximum(lengths + lengths[:, None] - 2 * points @ points.T, 0)), 2
    else:
        gaps, power = distances(points, points, "cityblock"), 1
    gammas = np.array(GAMMA_MULTIPLES) * (len(points) * (len(points) - 1) / gaps.sum()) ** power
    cuts = _standardize_columns(_build_cut_indicators(sample), sample)
    paths, errors = [], []
    for gamma in gammas:
        candidate = replace(basis, gamma=gamma)
        paths.append(_build_path(sample.X.map(candidate.features) @ candidate.root, sample))
        errors.append(_compute_error(paths[-1], cuts))
        if errors[-1] > (1 + MIN_ERROR_RISE) * min(errors):
            break
    if allow_linear and _is_linear_sufficient(sample, paths, errors):
        return None
    return float(gammas[np.argmax(np.array(errors) <= (1 + ERROR_TOLERANCE) * min(errors))])


def _is_linear_sufficient(sample: Data, paths: list[RidgePath], cut_errors: list[float]) -> bool:
    """Whether a linear model predicts y about as well as the kernels, which have these errors on the cuts."""
    if not sample.has_distinct_rows(MIN_ROWS_PER_COLUMN * (p := sample.X.shape[1])):
        return False
    linear_path = _build_path(_standardize_columns(sample.X.take(), sample) / np.sqrt(p), sample)
    targets = _standardize_columns(_build_cut_indicators(sample) if sample.categorical else sample.y, sample)
    linear_error, cut_error = _compute_error(linear_path, targets), min(cut_errors)
    if sample.categorical:
        # Without a linear signal, leave-one-out predictions differ only by class, which a link finds.
        if 1 - linear_error <= max(0.0, MIN_LINEAR_SHARE * (1 - cut_error)):
            return False
        linear_error = _compute_link_error(linear_path, targets, sample, p)
        kernel_error = _compute_link_error(paths[cut_errors.index(cut_error)], targets, sample, len(sample))
    elif linear_error > cut_error:  # as where X sets the spread of y more than its mean
        return False
    else:
        kernel_error = min(_compute_error(path, targets) for path in paths)
    return linear_error <= kernel_error + ERROR_TOLERANCE * min(kernel_error, 1 - kernel_error)


def _compute_link_error(path: RidgePath, targets: Array, sample: Data, max_rank: int) -> float:
    """The error of a link on the leave-one-out predictions: indicators are not linear in an index."""
    shares = sample.weights / sample.n
    predictions = targets - path.solve_targets(targets, int(path.compute_errors(targets).argmin())).residuals
    _, axes = compute_principal_axes(predictions, shares, min(max_rank, targets.shape[1] - 1))
    table = ScoreTable(predictions @ axes, targets, sample.weights, sample.groups)
    return float(np.mean(shares @ fit_curve(table, np.ones(targets.shape[1]), 0.0)[1] ** 2))


def _build_cut_indicators(sample: Data) -> Array:
    if sample.categorical:
        return sample.targets[:, sample.targets.any(axis=0)]
    above = [
        y[:, None] > cut_values(y, sample.weights, sample.weighted, CUT_COUNT + 1)[0] for y in sample.y.T
    ]
    return np.hstack(above, dtype=np.float64)


def _standardize_columns(columns: Array, sample: Data) -> Array:
    shares, centered = sample.weights / sample.n, columns - columns[0]  # a constant column is exactly 0
    centered -= shares @ centered
    return centered / np.sqrt(np.maximum(shares @ centered**2, 1e-300))


def _build_path(features: Array, sample: Data) -> RidgePath:
    return RidgePath(features, sample.weights / sample.n, PENALTIES, groups=sample.groups)


def _compute_error(path: RidgePath, targets: Array) -> float:
    """The least mean squared error over the penalties, when a row, or its group, is left out."""
    return float(path.compute_errors(targets).min() / targets.shape[1])
