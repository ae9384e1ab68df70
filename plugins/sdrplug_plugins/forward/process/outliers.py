"""Finds gross outliers in y: values that a Gaussian process cannot explain."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import (
    Array,
    compute_fingerprints,
    compute_reciprocals,
    compute_weighted_quantile,
)
from sdrplug_plugins.forward.process.corrupt_spectra import (
    MAX_ROUNDS,
    MIN_SCREENED_ROWS,
    REFERENCE_LEVEL,
    remove_corrupt_spectra,
    remove_rows,
)
from sdrplug_plugins.forward.process.model import ProcessModel, SampleModel, train_on_sample

MAX_RESIDUAL_RATIO = 3.3  # 4.75 standard deviations of normal residuals
MIN_OUTLIER_RESIDUAL = 0.3  # of the interdecile range of y: nearly noiseless data has long tails too
DECILES = np.array([0.1, 0.5, 0.9])
MAX_TAIL_RATIO = 20.0  # for a median that is tied with a decile; a log-normal y reaches it at σ = 2.3
# Shares of the squared error. Suspects distort the fit that judges them, so a small share starts the search.
# Once they are out, they must hold most of the error; otherwise they do little harm, and may be real.
MIN_SUSPECT_SHARE, MIN_OUTLIER_SHARE = 1 / 3, 2 / 3


def train_without_outliers(data: Data, seed: int) -> tuple[SampleModel, Data]:
    """Train, remove gross outliers and train again, until there are none. Also return the inliers."""
    inliers = data = remove_corrupt_spectra(data, seed)
    trained = unscreened = train_on_sample(data, seed)
    for _ in range(0 if data.categorical or len(trained.sample) < MIN_SCREENED_ROWS else MAX_ROUNDS):
        flagged, scale, limits = _flag_outliers(trained, MIN_SUSPECT_SHARE if inliers is data else 0.0)
        if inliers is data and not flagged.any():
            break
        keys = compute_fingerprints(np.hstack([trained.sample.X.take(), trained.sample.y])[flagged])
        deviations = np.median(_compute_deviations(trained.model, trained.rows.coordinates), axis=0)
        # All rows are judged again, so those that an outlier had made to look wrong return.
        remaining = remove_rows(
            data,
            data.X.collect(partial(_detect_outliers, trained.model, scale, limits, deviations, keys), data.y),
        )
        if remaining is data:
            return unscreened, data
        if np.array_equal(remaining.row_index, inliers.row_index):
            break
        inliers, trained = remaining, train_on_sample(remaining, seed)
    if inliers is data or _compute_outlier_share(trained, data, inliers) < MIN_OUTLIER_SHARE:
        return unscreened, data
    return trained, inliers


class ResidualScale(NamedTuple):
    """The shifted logarithm that makes each target's deciles symmetric, applied to the longer tail.

    Residuals are judged on this scale. On y's, a skewed tail looks like outliers; on the scale of the
    learned warp, outliers look like a tail.
    """

    medians: Array
    curvatures: Array
    ranges: Array  # beyond this distance from the median it is linear, so that it cannot hide a huge value

    def compute_residuals(self, y: Array, predictions: Array) -> Array:
        """The absolute differences (n, L), for standardized values."""
        values = np.array([y, predictions]) - self.medians
        inner = np.clip(values, -self.ranges, self.ranges)
        bends = np.maximum(self.curvatures * inner, 1e-12)
        transformed = inner * np.log1p(bends) / bends + (values - inner) / (1 + bends)
        return np.asarray(np.abs(transformed[0] - transformed[1]))


def _compute_held_out_residuals(trained: SampleModel) -> tuple[ResidualScale, Array, Array]:
    """The scale; and on it, the sample's held-out residuals (n, L) and the interdecile ranges of y."""
    model, y, weights = trained.model, trained.rows.targets, trained.sample.weights
    lower, medians, upper = np.transpose(
        [compute_weighted_quantile(column, weights, DECILES) for column in y.T]
    )
    short, long = np.sort([medians - lower, upper - medians], axis=0)
    skews = long * compute_reciprocals(np.maximum(short, long / MAX_TAIL_RATIO)) - 1
    scale = ResidualScale(
        medians, np.copysign(skews * compute_reciprocals(long), upper + lower - 2 * medians), 2 * long
    )
    held_out = [
        each.invert_warp(each.warp_targets(y) - trained.residuals[:, each.target_columns])
        for each in model.processes
    ]
    return scale, scale.compute_residuals(y, np.hstack(held_out)), scale.compute_residuals(upper, lower)


def _compute_residuals(model: ProcessModel, scale: ResidualScale, block: Array, y: Array) -> Array:
    coordinates = model.encoder.encode_block(block)
    fitted = [each.invert_warp(each.posterior.compute_means(coordinates)) for each in model.processes]
    return scale.compute_residuals(model.standardize_targets(y), np.hstack(fitted))


def _compute_outlier_share(trained: SampleModel, data: Data, inliers: Data) -> float:
    """The share of the squared error that the other rows hold under `trained`, for the worst target."""
    scale, residuals, _ = _compute_held_out_residuals(trained)
    outliers = data.subset(np.flatnonzero(np.isin(data.row_index, inliers.row_index, invert=True)))
    errors = (
        outliers.weights
        @ outliers.X.collect(partial(_compute_residuals, trained.model, scale), outliers.y) ** 2
    )
    inlier_errors = inliers.n * np.average(residuals**2, axis=0, weights=trained.sample.weights)
    return float((errors * compute_reciprocals(errors + inlier_errors)).max())


def _flag_outliers(trained: SampleModel, min_share: float) -> tuple[Array, ResidualScale, Array]:
    """Which rows of the sample are outliers; and the residual (L,) beyond which any other row is one."""
    scale, all_residuals, ranges = _compute_held_out_residuals(trained)
    y, weights = trained.rows.targets, trained.sample.weights
    flagged, limits = np.zeros(len(y), bool), np.full(len(ranges), np.inf)
    for target, residuals in enumerate(all_residuals.T):
        # Rows at a very common value, such as the zeros of a sparse y, say nothing of the others' errors.
        codes = np.unique(y[:, target], return_inverse=True)[1]
        reference = weights * (np.bincount(codes, weights)[codes] < weights.sum() / 4)
        if reference.sum() < weights.sum() / 2:  # the rare values are the signal
            continue
        scores = residuals * np.sqrt(trained.precisions[:, target])  # allows for the rows' leverage
        score_limit, limit = (
            MAX_RESIDUAL_RATIO * float(compute_weighted_quantile(values, reference, REFERENCE_LEVEL))
            for values in (scores, residuals)
        )
        limits[target] = max(limit, MIN_OUTLIER_RESIDUAL * ranges[target])
        gross = (scores > score_limit) & (residuals > limits[target])
        if (weights * gross) @ scores**2 > min_share * (weights @ scores**2):
            flagged |= gross
    return flagged, scale, limits


def _detect_outliers(
    model: ProcessModel,
    scale: ResidualScale,
    limits: Array,
    typical_deviations: Array,
    keys: Array,
    block: Array,
    y: Array,
) -> Array:
    """Rows with a residual beyond `limits`, and the sample's flagged rows, which the model has fitted."""
    leverages = np.maximum(
        1, _compute_deviations(model, model.encoder.encode_block(block)) / typical_deviations
    )
    beyond = (_compute_residuals(model, scale, block, y) > limits * leverages).any(axis=1)
    return np.asarray(beyond | np.isin(compute_fingerprints(np.hstack([block, y])), keys))


def _compute_deviations(model: ProcessModel, coordinates: Array) -> Array:
    return np.hstack([each.posterior.compute_deviations(coordinates) for each in model.processes])
