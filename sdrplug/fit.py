"""What every fit has. The base class validates input; subclasses work on clean blocks of rows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from sdrplug.data.cubes import accept_cubes
from sdrplug.data.dataset import Data
from sdrplug.data.predictors import read_predictors
from sdrplug.data.schema import Schema
from sdrplug.options import check_number
from sdrplug.record import Record, lazy
from sdrplug.runtime.arrays import Array, Index, view_read_only
from sdrplug.runtime.threads import serial_blas
from sdrplug.table import Report, Table

if TYPE_CHECKING:
    from typing_extensions import Self

    from sdrplug.method import Method

MAX_SUMMARY_ROWS = 12


class FitServices(Protocol):
    """What a fit calls in the layers that are built on it. `sdrplug.services` implements it."""

    def calibrate_fit(self, fit: "Fit", sample: Data) -> Any: ...
    def fit_outlier_model(self, sample: Data) -> Any: ...
    def compute_importances(self, fit: "Fit", X: Any) -> Array: ...
    def save_fit(self, fit: "Fit", path: str | PathLike[str]) -> None: ...


@dataclass(frozen=True)
class Selection(Record, stored_name="sdrplug:Selection", stored_fields="selector chosen table"):
    """How the sizes were chosen. `selector` is None, and `table` empty, if they were fixed."""

    selector: str | None = None
    chosen: dict[str, Any] = field(default_factory=dict)
    table: Table = field(default_factory=Table)

    stored_layout = ""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Fit(Record, ABC, stored_fields="spec schema selection excluded_rows calibration outlier_model"):
    """An immutable fitted model.

    spec: the method, with the options that were used.
    sample: a private copy of a bounded sample of the training rows, for the lazy attributes. Saving or
        pickling computes those and leaves the sample out.
    excluded_rows: the indexes of the training rows that the method's `screen` left out, if any.
    """

    spec: "Method[Any]"
    schema: Schema
    sample: Data | None
    selection: Selection = field(default_factory=Selection)
    excluded_rows: Index | None = None

    services: ClassVar[FitServices]

    stored_layout = "excluded_rows(_)<_"

    def __post_init__(self) -> None:
        if self.selection.selector is None:
            sizes = {size: getattr(self.spec, size) for size in self.spec.sizes}
            object.__setattr__(self, "selection", Selection(chosen=sizes))

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        if version == 1:  # the members of an average had no calibration entry
            fields = {"calibration": None, "outlier_model": None, "excluded_rows": None} | fields
            del fields["sample"]
        return fields

    # What a subclass supplies. A block is a clean, read-only (b, p) array.

    @abstractmethod
    def transform_block(self, block: Array) -> Array:
        """The reduced rows, (b, d)."""

    @abstractmethod
    def predict_block(self, block: Array) -> Array:
        """The predictions (b, L), or the class probabilities (b, classes)."""

    def forecast_block(self, block: Array) -> Array:
        """The predictions and a positive measure of their uncertainty, (b, 2, L)."""
        predictions = self.predict_block(block)
        return np.stack([predictions, np.ones_like(predictions)], axis=1)

    def summarize_data(self, data: Data) -> "Self":
        """The fit with whatever it needs from all training rows, which it cannot read afterwards."""
        return self

    def prepare(self) -> None:
        """Finish whatever prediction needs, before blocks go to threads or workers."""

    def predict_fold(self, train: Data, test: Data) -> Array:
        """`predict_block` over held-out rows, for a search. A subclass may use a cheaper approximation."""
        fit = self.summarize_data(train) if len(train) > len(train.keepsake) else self
        fit.prepare()
        return test.X.collect(fit.without_sample().predict_block)

    def bind_block(self, block: Array) -> Callable[[Sequence[int], Array], Array]:
        """A function of (columns, values): `predict_block` of the block with those columns replaced."""

        def predict_changed(columns: Sequence[int], values: Array) -> Array:
            changed = block.copy()
            changed[:, columns] = values
            return self.predict_block(view_read_only(changed))

        return predict_changed

    def refit(self, data: Data, seed: int) -> "Fit":
        """The same model, fitted to other rows."""
        return self.spec.refit(data, seed)

    def details(self) -> list[str | Table]:
        """The paragraphs and tables that are particular to this kind of fit, for `summary`."""
        return []

    # What users call.

    @property
    def method(self) -> str:
        """The method's name."""
        return self.spec.name

    @property
    def feature_names(self) -> list[str]:
        """The training frame's column names, or x0, x1, ... for an array."""
        return self.schema.predictor_names

    @property
    def classes(self) -> Array | None:
        """The labels, in the order of `predict_proba`'s columns; None for a numeric response."""
        return self.schema.classes

    @accept_cubes
    def transform(self, X: Any) -> Array:
        """Reduce X to (n, d)."""
        return self.map_rows(X, type(self).transform_block)

    @accept_cubes
    def predict(self, X: Any) -> Array:
        """Predict y, in the shape that it had in training; labels for classes."""
        self.prepare()
        return self.map_rows(X, _predict_response)

    @accept_cubes
    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes`, (n, classes)."""
        if self.classes is None:
            raise ValueError("predict_proba needs classes, and y was numeric: pass response='categorical'.")
        self.prepare()
        return self.map_rows(X, type(self).predict_block)

    @accept_cubes
    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """(lower, upper) bounds that hold a new y with probability `level`, from held-out residuals."""
        limits = self.map_rows(X, partial(_predict_limits, self.compute_interval_factors(level)))
        return limits[..., 0], limits[..., 1]

    @accept_cubes
    def compute_outlier_pvalues(self, X: Any) -> Array:
        """For each row, the probability that a row like the training rows is at least as unusual, (n,)."""
        self.require_outlier_model()
        return self.map_rows(X, _compute_pvalues)

    def compute_importances(self, X: Any) -> Array:
        """How much each predictor moves the prediction over the rows of X, (p, L)."""
        return self.services.compute_importances(self, X)

    def summary(self) -> Report:
        """A readable account of the fit and of how its sizes were chosen."""
        heading, *notes = self.schema.describe_data()
        if self.excluded_rows is not None:
            notes.append(f"{len(self.excluded_rows)} rows were left out as outliers: see excluded_rows.")
        parts = [f"{self.method}: {heading}", *notes, *self.details()]
        if self.selection.selector is not None:
            table, chosen = self.selection.table, self.selection.chosen
            shown = table[:MAX_SUMMARY_ROWS]
            matches = [row for row in table if all(row.get(name) == chosen[name] for name in chosen)]
            shown += [row for row in matches[:1] if row not in shown]
            hidden_count = len(table) - len(shown)
            parts += [
                f"Chosen by {self.selection.selector}: {self._format_sizes()}",
                Table(shown),
                f"{hidden_count} more rows are in selection.table." if hidden_count else "",
            ]
        return Report(*parts)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to one file, which `sdrplug.load` reads."""
        self.services.save_fit(self, path)

    # Shared machinery.

    @lazy
    def calibration(self) -> Any:
        """The held-out residuals behind `predict_interval`, or None."""
        if self.sample is None or self.classes is not None:
            return None
        with serial_blas:
            return self.services.calibrate_fit(self, self.sample)

    @lazy
    def outlier_model(self) -> Any:
        """The model of X behind `compute_outlier_pvalues` and the widening of intervals, or None."""
        with serial_blas:
            return None if self.sample is None else self.services.fit_outlier_model(self.sample)

    def require_outlier_model(self) -> None:
        """Refuse outlier p-values if there is no `outlier_model`."""
        if self.outlier_model is None:
            raise ValueError(
                "This fit has no outlier p-values: it had too few training rows to hold some out, is a "
                "member of an ensemble, or was saved in format version 1."
            )

    def compute_interval_factors(self, level: float) -> Array:
        """The signed multiples (2, L) of `forecast_block`'s spread that bound an interval."""
        check_number("level", level, 0, 1, "()")
        if self.classes is not None:
            raise ValueError("predict_interval needs a numeric response: for classes, use predict_proba.")
        if self.calibration is None:
            raise ValueError("This fit has no intervals: it had too few training rows to hold some out.")
        self.prepare()
        _ = self.outlier_model
        return self.calibration.compute_factors(level)

    def widen_spread(self, spread: Array, block: Array) -> Array:
        """Add to the spread (b, L) of rows beyond the training data, in proportion to their distance."""
        if self.outlier_model is None:
            return spread
        excess = self.outlier_model.compute_excess(block)[:, None]
        return np.hypot(spread, np.sqrt(excess) * self.calibration.typical_spread)

    def build_limits(self, factors: Array, forecast: Array) -> Array:
        """The interval for a forecast (b, 2, L), in y's shape with a last axis for (lower, upper)."""
        limits = [self.schema.format_response(forecast[:, 0] + factor * forecast[:, 1]) for factor in factors]
        return np.stack(limits, axis=-1)

    def record_screening(self, data: Data, inliers: Data) -> "Self":
        """This fit to `inliers`, marked as a fit to `data` that left the other rows out."""
        if len(inliers) == len(data):
            return self
        return replace(
            self, sample=data.keepsake, excluded_rows=np.setdiff1d(data.row_index, inliers.row_index)
        )

    def select_inliers(self, data: Data) -> Data:
        """Some training rows, without `excluded_rows`."""
        if self.excluded_rows is None:
            return data
        return data.subset(np.flatnonzero(np.isin(data.row_index, self.excluded_rows, invert=True)))

    def map_rows(self, X: Any, function: Callable[["Self", Array], Array]) -> Array:
        """Validate X, and stack function(self, block) over its blocks; lazily for a Dask array."""
        rows = read_predictors(X, self.schema)
        fit = self.without_sample() if rows.distributed else self
        with serial_blas:
            return rows.map(lambda block: function(fit, block))

    def without_sample(self) -> "Self":
        """A copy that keeps the lazy attributes computed so far, and can compute no more."""
        copy = object.__new__(type(self))
        copy.__dict__.update(self.__dict__, sample=None)
        return copy

    def _format_sizes(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.selection.chosen.items())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.method}: {self._format_sizes()}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def _predict_response(fit: Fit, block: Array) -> Array:
    values = fit.predict_block(block)
    return fit.schema.format_response(values) if fit.classes is None else fit.classes[values.argmax(axis=1)]


def _predict_limits(factors: Array, fit: Fit, block: Array) -> Array:
    forecast = fit.forecast_block(block)
    forecast[:, 1] = fit.widen_spread(forecast[:, 1], block)
    return fit.build_limits(factors, forecast)


def _compute_pvalues(fit: Fit, block: Array) -> Array:
    return fit.outlier_model.compute_pvalues(block)
