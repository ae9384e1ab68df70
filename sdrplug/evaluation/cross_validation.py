"""`cross_validate`: held-out predictions of one method, and their accuracy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrplug.api import make_method
from sdrplug.data.dataset import Data
from sdrplug.data.schema import Schema
from sdrplug.data.validation import read_data
from sdrplug.evaluation.folds import CrossValidator, MethodLearner
from sdrplug.method import Method
from sdrplug.options import check_number
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.progress import set_progress_mode, track_progress
from sdrplug.selector import Selector
from sdrplug.table import Report, Table, TableResult


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(TableResult):
    """Held-out predictions, with one entry for each row of X.

    A row that no fold tests has NaN, or the label None. A row that several folds test has their mean.

    table: for each target `rmse`, `r2`, `bias` (prediction minus y) and the intervals' `coverage`. For each
        class, its `count`, `recall`, `precision` and `brier` score.
    predictions: in the shape of y.
    lower, upper: the prediction intervals at `level`, in the shape of y. None for classes.
    probabilities: (n, classes). None for a numeric y.
    """

    method: str
    schema: Schema
    fold_count: int
    level: float
    table: Table
    predictions: Array
    lower: Array | None = None
    upper: Array | None = None
    probabilities: Array | None = None

    def summary(self) -> Report:
        heading, *notes = self.schema.describe_data()
        intervals = "" if self.lower is None else f", with {100 * self.level:g}% prediction intervals"
        return Report(
            f"{self.method}: {heading}",
            *notes,
            f"Held out in {self.fold_count} folds{intervals}.",
            self.table,
        )


def cross_validate(
    method: str | Method[Any],
    X: Any,
    y: Any,
    *,
    select: str | Selector | None = None,
    sample_weight: Any = None,
    weight_type: str = "sampling",
    groups: Any = None,
    cv: Any = None,
    missing: str = "raise",
    bounds: Any = None,
    level: float = 0.9,
    n_folds: int = 5,
    random_state: int = 0,
    progress: bool | None = None,
    response: str | None = None,
    **options: Any,
) -> CrossValidation:
    """Predict each row from a fit to the other folds. Sizes and intervals are found anew within each fold.

    level: that of the prediction intervals.
    n_folds: the number of folds, if `cv` is None. The other arguments are as for `run`.
    """
    learner = MethodLearner(make_method(method, options), random_state, select)
    check_number("level", level, 0, 1, "()")
    data = read_data(
        X,
        y,
        sample_weight,
        response,
        groups=groups,
        cv=cv,
        weight_type=weight_type,
        missing=missing,
        bounds=bounds,
    )
    validator, schema, parts = CrossValidator(data, n_folds, random_state), data.schema, []
    with set_progress_mode(progress):
        for result in track_progress(validator.evaluate(learner), "cross_validate", len(validator.folds)):
            if result.probabilities is not None:
                parts.append(result.probabilities)
            else:
                limits = _predict_limits(result.model, result.test, level)
                parts.append(np.stack([result.predictions, *limits], axis=1))
    index, values = np.concatenate([test for _, test in validator.folds]), np.concatenate(parts)
    averages = _average_by_row(data, index, values)
    common = learner.method.name, schema, len(parts), level
    if schema.classes is None:
        columns = (averages[:, k, 0] if schema.flat else averages[:, k] for k in range(3))
        return CrossValidation(*common, _tabulate_targets(data, index, values), *columns)
    labels, untested = schema.classes[averages.argmax(axis=1)], np.isnan(averages[:, 0])
    if untested.any():
        labels = labels.astype(object)
        labels[untested] = None
    return CrossValidation(*common, _tabulate_classes(data, index, values), labels, probabilities=averages)


def _predict_limits(fit: Any, test: Data, level: float) -> Array:
    """The intervals (2, m, L); NaN if the fold has too few training rows to calibrate any."""
    if fit.calibration is None:
        return np.full((2, *test.y.shape), np.nan)
    fit.compute_interval_factors(level)  # computes the lazy attributes before the sample is left out
    model = fit.without_sample()
    limits = test.X.collect(lambda block: np.stack(model.predict_interval(block, level), axis=1))
    return np.moveaxis(limits, 1, 0).reshape(2, *test.y.shape)


def _average_by_row(data: Data, index: Index, values: Array) -> Array:
    """The mean of the values that each of the caller's rows received."""
    rows = data.row_index[index]
    counts = np.bincount(rows, minlength=len(data) if data.source_rows is None else data.source_rows[0])
    sums = np.zeros((len(counts), *values.shape[1:]))
    np.add.at(sums, rows, values)
    return (sums.T / np.where(counts > 0, counts, np.nan)).T


def _tabulate_targets(data: Data, index: Index, values: Array) -> Table:
    y, shares = data.y[index], data.weights[index] / data.weights[index].sum()
    predictions, lower, upper = np.moveaxis(values, 1, 0)
    mean_square = shares @ np.square(predictions - y)
    columns = {
        "rmse": np.sqrt(mean_square),
        "r2": 1 - _divide_or_nan(mean_square, shares @ np.square(y - shares @ y)),
        "bias": shares @ (predictions - y),
        "coverage": _divide_or_nan(shares @ ((lower <= y) & (y <= upper)), shares @ ~np.isnan(lower)),
    }
    return Table.from_columns({"target": data.schema.response_names} | columns)


def _tabulate_classes(data: Data, index: Index, probabilities: Array) -> Table:
    observed, weights, class_count = data.targets[index], data.weights[index], probabilities.shape[1]
    predicted = probabilities.argmax(axis=1)[:, None] == np.arange(class_count)
    hits = weights @ (observed * predicted)
    return Table.from_columns(
        {
            "class": data.schema.classes,
            "count": np.bincount(data.y[np.unique(index), 0].astype(np.intp), minlength=class_count),
            "recall": _divide_or_nan(hits, weights @ observed),
            "precision": _divide_or_nan(hits, weights @ predicted),
            "brier": weights @ np.square(probabilities - observed) / weights.sum(),
        }
    )


def _divide_or_nan(numerator: Array, denominator: Array) -> Array:
    return numerator / np.where(denominator > 0, denominator, np.nan)
