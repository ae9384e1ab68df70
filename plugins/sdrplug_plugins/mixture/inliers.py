"""What SLLiM's search may treat as outliers: the rows that it leaves out, or down-weights."""

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import compute_weighted_quantile
from sdrplug_plugins.mixture.frame import find_frame
from sdrplug_plugins.mixture.predictor_model import fit_predictor_model
from sdrplug_plugins.mixture.response_model import fit_regression
from sdrplug_plugins.mixture.robust_scores import OCTILES, RobustScale
from sdrplug_plugins.mixture.screen import fit_screen
from sdrplug_plugins.mixture.workspace import SAMPLE_ROWS

# Between the mean and the median of the residuals, in mean absolute deviations of y. It is 0.4 for
# exponential noise, and its standard error is 0.05 for 350 rows of normal noise.
MAX_MEDIAN_BIAS = 0.15


def find_inliers(data: Data, seed: int) -> Data:
    """The rows that are not gross outliers."""
    screen = fit_screen(data.subsample(SAMPLE_ROWS, seed).distinct, find_frame(data))
    if screen is None:
        return data
    if len(data) > SAMPLE_ROWS:  # the sample may have missed a rare level or tail
        screen = screen.exempt_patterns(data)
    is_suspect = data.X.collect(screen.suspects, data.y)
    return data.subset(np.flatnonzero(~is_suspect)) if is_suspect.any() else data


def allows_heavy_tails(sample: Data) -> bool:
    """Whether Student weights would spare the data: X has no rare level, and y's noise is not skewed.

    They shrink a column with a point mass to that point, and move a prediction from the mean to the median.
    """
    X, y, weights = sample.X.take(), sample.y, sample.weights
    lower, upper = np.quantile(X, OCTILES[[0, 2]], axis=0)
    if ((lower == upper) & np.not_equal(X, lower).any(axis=0)).any():
        return False
    predictors, ones = fit_predictor_model(X, weights), np.ones(y.shape[1])
    deviations = weights @ np.abs(y - sample.target_mean) / sample.n
    scale, scores = RobustScale(sample.target_mean, deviations, ones, ones), predictors.project_rows(X)[0]
    held_out = fit_regression(sample, scores, predictors.score_scales, scale, np.ones(len(y), bool))[1]
    medians = [compute_weighted_quantile(residuals, weights, 0.5) for residuals in (y - held_out).T]
    return bool((np.abs(medians) <= MAX_MEDIAN_BIAS * deviations).all())
