"""The screen's robust model of X: principal scores for regression, and Mahalanobis distances."""

from dataclasses import dataclass, replace

import numpy as np

from sdrplug.toolkit import (
    Array,
    Index,
    compute_principal_axes,
    compute_reciprocals,
    compute_weighted_quantile,
)
from sdrplug_plugins.mixture.robust_scores import OCTILES, RobustScale

MAX_SCORES = 100  # of principal scores, and of level columns, in the regression
DISTANCE_RIDGE = 1e-3  # on the variances of the principal scores
CORE_SHARE = 0.75  # the rows nearest the medians give the covariance; the rest may all be errors
MAX_DISTANCE_RATIO = 10.0  # to that quantile of the distances; real spectra stay within about 6
MIN_SKEW = 2.0  # milder skewness stays, because a logarithm would bend the relations between channels
MAX_REFITS = 3


@dataclass(frozen=True, eq=False)
class PredictorModel:
    """The principal axes of the core rows' z-scores.

    Level columns, which have a point mass at the median as an indicator does, add nothing to the distance.
    """

    scale: RobustScale
    level_columns: Index
    level_factors: Array  # the reciprocals of their standard deviations
    mean: Array
    variances: Array
    axes: Array
    max_distance: float = np.inf  # squared

    @property
    def score_scales(self) -> Array:
        """The divisors that whiten the scores."""
        scales = np.sqrt(self.variances[:MAX_SCORES] + DISTANCE_RIDGE)
        return np.r_[scales, np.ones(min(len(self.level_columns), MAX_SCORES))]

    def project_rows(self, block: Array) -> tuple[Array, Array]:
        """The leading principal scores and level columns (b, m), and the squared distances (b,)."""
        centered = self.scale.compute_scores(block) - self.mean
        scores = centered @ self.axes
        outside = np.einsum("ij,ij->i", centered, centered) - np.einsum("ij,ij->i", scores, scores)
        distances = scores**2 @ (1 / (self.variances + DISTANCE_RIDGE)) + outside / DISTANCE_RIDGE
        columns = self.level_columns[:MAX_SCORES]
        levels = (block[:, columns] - self.scale.medians[columns]) * self.level_factors[:MAX_SCORES]
        return np.hstack([scores[:, :MAX_SCORES], levels]), distances

    def find_levels(self, block: Array) -> Array:
        """(b, level columns): whether each row's value differs from the median."""
        return block[:, self.level_columns] != self.scale.medians[self.level_columns]


def fit_predictor_model(X: Array, weights: Array) -> PredictorModel:
    """The model of distinct rows X, which may include gross errors."""
    octiles = np.sort(X, axis=0)[(OCTILES * len(X)).astype(np.intp)]
    is_level = ~np.diff(octiles, axis=0).all(axis=0)
    scale = RobustScale.from_octiles(octiles, min_ratio=MIN_SKEW)
    scale = scale._replace(spreads=scale.spreads * ~is_level)
    levels = (
        np.flatnonzero(is_level),
        compute_reciprocals((X[:, is_level] - octiles[1, is_level]).std(axis=0)),
    )
    z_scores = scale.compute_scores(X)
    norms = np.einsum("ij,ij->i", z_scores, z_scores)
    is_core = norms <= compute_weighted_quantile(norms, weights, CORE_SHARE)
    for _ in range(MAX_REFITS):
        shares = weights * is_core / (weights @ is_core)
        mean = shares @ z_scores
        axes = compute_principal_axes(z_scores[is_core] - mean, shares[is_core], len(X))
        model = PredictorModel(scale, *levels, mean, *axes)
        distances = model.project_rows(X)[1]
        distances /= np.maximum(1 - shares * distances, 1e-9)  # as if each core row had been held out
        max_distance = MAX_DISTANCE_RATIO**2 * compute_weighted_quantile(distances, weights, CORE_SHARE)
        if (distances[is_core] <= max_distance).all():
            break
        is_core &= distances <= max_distance
    return replace(model, max_distance=float(max_distance))
