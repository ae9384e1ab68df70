"""The correlation within groups, which sets Moulton's design effect."""

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index


def estimate_group_correlation(sample: Data) -> float:
    """Return the largest intraclass correlation of the errors, times the largest of the predictors.

    A target's errors are its values or, if those correlate less, its residuals under the within-group slopes.
    Those slopes cannot absorb a group's random effect.
    """
    if sample.groups is None:
        return 0.0
    codes, Z = sample.unit_codes, sample.X.head(len(sample))
    within = [_subtract_group_means(columns, codes) for columns in (Z, sample.targets)]
    residuals = sample.targets - Z @ np.linalg.lstsq(within[0], within[1], rcond=None)[0]
    of_targets, of_residuals, of_predictors = (
        _compute_intraclass_correlations(columns, codes) for columns in (sample.targets, residuals, Z)
    )
    return float(np.minimum(of_targets, of_residuals).max() * of_predictors.max())


def _subtract_group_means(columns: Array, codes: Index) -> Array:
    means = (
        np.column_stack([np.bincount(codes, column) for column in columns.T]) / np.bincount(codes)[:, None]
    )
    return np.asarray(columns - means[codes])


def _compute_intraclass_correlations(columns: Array, codes: Index) -> Array:
    """Return 1 - (variance within groups) / variance for each column, or 0 if that is negative."""
    within = np.square(_subtract_group_means(columns, codes)).sum(axis=0) / max(
        len(codes) - codes.max() - 1, 1
    )
    return np.asarray(np.maximum(1 - within / (columns.var(axis=0, ddof=1) + 1e-300), 0))
