"""The screen's model of y: a ridge regression on the scores of a `PredictorModel`."""

from typing import NamedTuple

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index, RidgePath
from sdrplug_plugins.mixture.robust_scores import RobustScale

PENALTIES = 10.0 ** np.arange(1, -7.0, -1)
EXCLUDED_WEIGHT = 1e-12  # relative; RidgePath needs positive weights


class Regression(NamedTuple):
    """The coefficients, and what it takes to judge a residual."""

    intercept: Array
    slopes: Array  # (m, L)
    leverage_weights: Array  # (m,): a row's leverage is its squared scores times these
    response_scale: RobustScale

    def predict(self, scores: Array) -> Array:
        return self.intercept + scores @ self.slopes

    def compute_errors(self, scores: Array, y: Array, predictions: Array) -> Array:
        """Residuals in z-scores of y, reduced where the prediction's own variance exceeds the noise."""
        errors = self.response_scale.compute_scores(y) - self.response_scale.compute_scores(predictions)
        return errors / np.sqrt(np.maximum(scores**2 @ self.leverage_weights, 1))[:, None]


def fit_regression(
    sample: Data, scores: Array, score_scales: Array, scale: RobustScale, is_inlier: Array
) -> tuple[Regression, Array]:
    """The ridge regression on the inliers, and each row's held-out prediction."""
    units, mask = np.where(scale.spreads > 0, scale.spreads, 1.0), is_inlier[:, None]
    shares = sample.weights * np.where(is_inlier, 1.0, EXCLUDED_WEIGHT)
    # Zeros keep an excluded row out of the fit, however large its values are.
    targets = mask * (sample.y - scale.medians) / units
    path = RidgePath(mask * scores, shares / shares.sum(), PENALTIES, groups=label_replicates(sample))
    index = int(path.compute_errors(targets).argmin())
    solution = path.solve_targets(targets, index)
    regression = Regression(
        scale.medians + units * solution.linear_coefficients[0],
        units * solution.coefficients,
        1 / (is_inlier.sum() * (score_scales**2 + PENALTIES[index])),
        scale,
    )
    return regression, np.where(mask, sample.y - units * solution.residuals, regression.predict(scores))


def label_replicates(sample: Data) -> Index | None:
    """Rows of one group that share y would share its error too, so they are held out together."""
    if sample.groups is None:
        return None
    return np.unique(np.column_stack([sample.groups, sample.y]), axis=0, return_inverse=True)[1].ravel()
