"""Conformal prediction intervals, from held-out residuals divided by the model's own spread."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.splitter import split_data
from sdrplug.fit import Fit
from sdrplug.record import Record
from sdrplug.runtime.arrays import Array, compute_weighted_quantile
from sdrplug.runtime.threads import thread_map

MAX_CALIBRATION_ROWS = 2000
CALIBRATION_SEED = 1_000_003  # folds other than those that chose the model
MIN_QUANTILE_COUNT = 40  # a few large groups or weights still show the shape of the residuals


@dataclass(frozen=True, eq=False)
class Calibration(Record, stored_name="sdrplug:Calibration", stored_fields="quantiles typical_spread"):
    """The quantiles (m, L) of residual / spread, with its sign, at the levels 1/(m+1), ..., m/(m+1)."""

    quantiles: Array
    typical_spread: Array  # (L,): the median of the model's spread

    stored_layout = "quantiles(1+_,L) typical_spread(L)>=0"

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        if version > 1:
            return fields
        sizes = fields["quantiles"]  # of the absolute values
        zeros = np.zeros_like(sizes[0])
        return fields | {"quantiles": np.vstack([-sizes[::-1], zeros, sizes]), "typical_spread": zeros}

    def compute_factors(self, level: float) -> Array:
        """The multiples (2, L) of the spread that leave (1 - level) / 2 of new values in each tail."""
        count = len(self.quantiles)
        ranks = (count + 1) * np.array([1 - level, 1, 1 + level]) / 2
        lower, median, upper = np.transpose(
            [np.interp(ranks, np.arange(1, count + 1), column) for column in self.quantiles.T]
        )
        # Beyond the extreme residuals there is no evidence; an exponential tail errs on the wide side.
        extension = max(1.0, np.log1p(-level) / np.log(2 / (max(count, 2) + 1)))
        return median + extension * (np.array([lower, upper]) - median)


class _Residuals(NamedTuple):
    ratios: Array  # (n, L): residual / spread
    weights: Array


def calibrate_fit(fit: Fit, sample: Data) -> Calibration | None:
    """Refit the model on folds of the sample. None if the folds are too small for it.

    Rows that the method screened out are never trained on, but are scored: new data has such rows too.
    """
    data = sample.subsample(MAX_CALIBRATION_ROWS, CALIBRATION_SEED).distinct
    # Folds of a subsample err more than the fit does, unless they also keep groups or times apart.
    subsampled = fit.schema.n_stored > MAX_CALIBRATION_ROWS

    def evaluate_fold(fold: tuple[Data, Data]) -> tuple[_Residuals, _Residuals | None] | None:
        try:
            model = fit.refit(fit.select_inliers(fold[0]), CALIBRATION_SEED)
        except ValueError:
            return None
        return _compute_residuals(model, fold[1]), _compute_residuals(model, fold[0]) if subsampled else None

    unit_count = data.unit_count
    try:
        folds = split_data(data, 10 if unit_count < 100 else 5, CALIBRATION_SEED)
    except ValueError:
        return None
    results = list(filter(None, thread_map(evaluate_fold, folds, 1e3 * len(data) * data.X.shape[1])))
    if not results:
        return None
    held_out = [result[0] for result in results]
    count = min(
        sum(len(part.weights) for part in held_out), max(round(min(unit_count, data.n)), MIN_QUANTILE_COUNT)
    )
    levels = np.arange(1, count + 1) / count
    levels -= (1 - levels) / count  # the smallest and the largest residual are the first and last quantile
    fit.prepare()
    spreads = data.X.map(fit.forecast_block)[:, 1].T
    typical_spread = np.array([compute_weighted_quantile(spread, data.weights, 0.5) for spread in spreads])
    if not subsampled:
        return Calibration(_compute_quantiles(held_out, levels), typical_spread)
    # Take the fit's own residuals, and correct them by the folds' optimism. That falls as 1 / n for
    # independent rows, and stays where it comes from the groups or the caller's folds.
    in_sample = [result[1] for result in results if result[1] is not None]
    widths = [
        np.diff(_compute_quantiles(parts, np.array([0.05, 0.95])), axis=0) for parts in (held_out, in_sample)
    ]
    optimism = np.maximum(widths[0] / np.maximum(widths[1], 1e-300), 1.0)
    share = unit_count / (fit.schema.group_count or fit.schema.n_stored)
    exponent = 1.0 if isinstance(data.cv, tuple) else 0.8 * share
    return Calibration(
        _compute_quantiles([_compute_residuals(fit, data)], levels) * optimism**exponent, typical_spread
    )


def _compute_residuals(fit: Fit, data: Data) -> _Residuals:
    fit.prepare()
    forecast = data.X.map(fit.forecast_block)
    return _Residuals((data.y - forecast[:, 0]) / forecast[:, 1], data.weights)


def _compute_quantiles(parts: list[_Residuals], levels: Array) -> Array:
    ratios, weights = (np.concatenate(values) for values in zip(*parts, strict=True))
    return np.column_stack([compute_weighted_quantile(column, weights, levels) for column in ratios.T])
