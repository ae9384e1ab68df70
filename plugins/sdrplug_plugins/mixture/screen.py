"""Finds gross outliers before a Student mixture is scaled and started.

A Student E step resists outliers only once the components are near the good rows. Before that, outliers
inflate the scales, steer the principal axes, and win components of their own.

A row is a suspect if it is far from what the other rows predict, on scales that remove skewness: in X by its
Mahalanobis distance, or in y by the residual of a ridge regression. Large residuals are data if they
depend on X.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from sdrplug import Data
from sdrplug.toolkit import Array, Index, compute_weighted_quantile, draw_rows
from sdrplug_plugins.mixture.frame import Frame
from sdrplug_plugins.mixture.predictor_model import PredictorModel, fit_predictor_model
from sdrplug_plugins.mixture.response_model import Regression, fit_regression, label_replicates
from sdrplug_plugins.mixture.robust_scores import MAX_Z, OCTILE_Z, OCTILES, RobustScale
from sdrplug_plugins.mixture.tails import is_concentrated, is_extrapolation

MIN_ROWS = 20  # fewer have no usable octiles
MAX_REFITS = 6
MAX_START_Z = 2.5  # the first regression omits more extreme y, which could make every residual large
MAX_TIED_SHARE = 0.25  # of one value of y in the octiles, so that a point mass does not set the scale
# Skewness of y may be signal, so only this much is removed from y, and the rest from the residuals.
MAX_RESPONSE_SKEW = 1.5
MIN_RESIDUAL_SKEW = 1.5  # errors on one side in 5% of the rows can cause this much
MIN_RESIDUAL_SPREAD = 0.2 * OCTILE_Z  # in z-scores of y: an error under 0.9 does no harm, whatever its score
# Real residuals have heavy tails. Against this null a few large ones pass, and many must be errors.
NULL_DF, FALSE_DISCOVERY_RATE = 3, 0.25
MIN_LEVEL_SHARE = 0.25  # of large residuals in a level: twice what the octiles allow for errors
MAX_TAIL_RATIO = 10.0  # to a real tail's median residual; beyond it a row is an error after all
MAX_ISOLATED_ROWS, MIN_ISOLATION_RATIO = 5, 5.0  # a tail of finite variance seldom has such a gap
MAX_TAIL_ROWS, MAX_REFERENCE_ROWS = 40, 500  # in the tests of a tail


@dataclass(frozen=True, eq=False)
class Screen:
    """The models of X and y that were fitted to the inliers, and the scales of their held-out errors."""

    frame: Frame
    predictors: PredictorModel
    regression: Regression
    residual_scale: RobustScale
    max_score: float
    is_exempt: Array | None = None  # for each column of `find_levels`
    tail_limits: Array | None = None  # (2, L): residuals between these belong to a real tail

    def suspects(self, block: Array, y: Array) -> Array:
        """Which rows are outliers in X or in y."""
        residuals = self._compute_excess_residuals(block, y)
        if self.tail_limits is not None:
            residuals[(self.tail_limits[0] <= residuals) & (residuals <= self.tail_limits[1])] = 0
        return (residuals != 0).any(axis=1)

    def exempt_patterns(self, data: Data) -> "Screen":
        """The screen that accepts large residuals where they depend on X, which errors do not."""
        screen = replace(self, is_exempt=None)
        if len(self.predictors.level_columns):
            error_counts, row_counts = data.X.total(screen._count_level_errors, data.y, data.weights)
            screen = replace(self, is_exempt=error_counts > MIN_LEVEL_SHARE * row_counts)
        residuals = np.nan_to_num(data.X.collect(screen._compute_excess_residuals, data.y))
        limits = np.zeros((2, data.y.shape[1]))
        reference, slopes = self._draw_scores(data, MAX_REFERENCE_ROWS)[1], self.regression.slopes
        scales = self.predictors.score_scales
        for target in np.flatnonzero(residuals.any(axis=0)):
            index = np.flatnonzero(residuals[:, target])
            drawn, scores = self._draw_scores(data.subset(index), MAX_TAIL_ROWS)
            values = residuals[index[drawn], target]
            is_real = is_extrapolation(scores @ slopes[:, target], values, reference @ slopes[:, target])
            for side, in_tail in enumerate([values < 0, values > 0]):
                if in_tail.any() and (
                    is_real or is_concentrated(scores[in_tail] / scales, reference / scales)
                ):
                    limits[side, target] = MAX_TAIL_RATIO * np.median(values[in_tail])
        return replace(screen, tail_limits=limits)

    def _compute_excess_residuals(self, block: Array, y: Array) -> Array:
        """(b, L): the residual where its score passes `max_score`, else 0; NaN where X is an outlier."""
        scores, distances = self.predictors.project_rows(block)
        predictions = self.regression.predict(scores)
        errors = self.residual_scale.compute_scores(self.regression.compute_errors(scores, y, predictions))
        residuals = (y - predictions) * (np.abs(errors) > self.max_score)
        if self.is_exempt is not None:
            residuals[self.predictors.find_levels(block) @ self.is_exempt] = 0
        residuals[distances > self.predictors.max_distance] = np.nan
        return residuals

    def _count_level_errors(self, block: Array, y: Array, weights: Array) -> tuple[Array, Array]:
        residuals, levels = self._compute_excess_residuals(block, y), self.predictors.find_levels(block)
        weights = weights * ~np.isnan(residuals[:, 0])
        return (weights * residuals.any(axis=1)) @ levels, weights @ levels

    def _draw_scores(self, data: Data, max_count: int) -> tuple[Index, Array]:
        """The indexes and the scores of some random rows, without replicates."""
        labels = label_replicates(data)
        index = np.arange(len(data)) if labels is None else np.sort(np.unique(labels, return_index=True)[1])
        index = index[draw_rows(len(index), max_count, 0)]
        return index, self.predictors.project_rows(data.X.take(index))[0]


def fit_screen(sample: Data, frame: Frame) -> Screen | None:
    """The screen for a sample in memory, or None if none of its rows has a large error."""
    if len(sample) < MIN_ROWS:
        return None
    X, y, weights = sample.X.take(), sample.y, sample.weights
    predictors = fit_predictor_model(X, weights)
    scores, distances = predictors.project_rows(X)
    is_near = distances <= predictors.max_distance
    octile_weights = [_limit_point_mass(target, weights * is_near) for target in y.T]

    def compute_octiles(values: Array) -> Array:
        pairs = zip(values.T, octile_weights, strict=True)
        return np.column_stack([compute_weighted_quantile(*pair, OCTILES) for pair in pairs])

    scale = RobustScale.from_octiles(compute_octiles(y))
    scale = scale._replace(ratios=np.minimum(scale.ratios, MAX_RESPONSE_SKEW))
    is_inlier = is_near & (np.abs(scale.compute_scores(y)) <= MAX_START_Z).all(axis=1)
    for _ in range(MAX_REFITS):
        if not is_inlier.any():
            return None
        regression, held_out = fit_regression(sample, scores, predictors.score_scales, scale, is_inlier)
        errors = regression.compute_errors(scores, y, held_out)
        residual_scale = RobustScale.from_octiles(
            compute_octiles(errors), MIN_RESIDUAL_SPREAD, MIN_RESIDUAL_SKEW
        )
        sizes = np.abs(residual_scale.compute_scores(errors)).max(axis=1)
        max_score = _find_max_score(sizes[is_near], weights[is_near])
        isolated = _find_isolated_rows(
            np.abs((y - held_out) / np.where(scale.spreads > 0, scale.spreads, 1.0)).max(axis=1) * is_near
        )
        max_score = max(min(max_score, 0.99 * sizes[isolated].min(initial=np.inf)), MAX_Z)
        previous, is_inlier = is_inlier, is_near & (sizes <= max_score)
        if is_inlier.all():
            return None
        if (previous == is_inlier).all():
            break
    screen = Screen(frame, predictors, regression, residual_scale, max_score).exempt_patterns(sample)
    is_inlier = ~screen.suspects(X, y)
    if 2 * is_inlier.sum() < len(X) or not sample.subset(np.flatnonzero(is_inlier)).varies:
        return None
    return replace(screen, frame=frame.rescaled(X, y, weights * is_inlier))


def _find_max_score(sizes: Array, weights: Array) -> float:
    """The limit on absolute z-scores from Benjamini and Hochberg's procedure, and at least MAX_Z."""
    order = np.argsort(-sizes)
    shares = np.cumsum(weights[order]) / weights.sum()
    unit = special.stdtrit(NULL_DF, OCTILES[0]) / OCTILE_Z
    limits = np.maximum(special.stdtrit(NULL_DF, FALSE_DISCOVERY_RATE * shares / 2) / unit, MAX_Z)
    return float(limits[sizes[order] > limits].min(initial=limits[0]))


def _find_isolated_rows(residuals: Array) -> Index:
    """The few rows whose absolute residuals are many times all others, which no tail is, however skewed."""
    order = np.argsort(-residuals)[: MAX_ISOLATED_ROWS + 1]
    gaps = np.flatnonzero(residuals[order[:-1]] > MIN_ISOLATION_RATIO * residuals[order[1:]])
    return order[: gaps.max(initial=-1) + 1]


def _limit_point_mass(values: Array, weights: Array) -> Array:
    """Weights under which the most common value has at most MAX_TIED_SHARE."""
    codes = np.unique(values, return_inverse=True)[1]
    totals = np.bincount(codes, weights)
    is_tied = codes == totals.argmax()
    factor = (weights @ ~is_tied) / totals.max() * MAX_TIED_SHARE / (1 - MAX_TIED_SHARE)
    return np.where(is_tied, weights * min(factor or 1.0, 1.0), weights)
