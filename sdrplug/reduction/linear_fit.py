"""Fits whose reduction is a set of linear directions."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from sdrplug.capabilities import Assumptions, CoordinateTests
from sdrplug.data.dataset import Data
from sdrplug.data.validation import read_data_like
from sdrplug.fit import Fit
from sdrplug.options import check_flag
from sdrplug.record import lazy
from sdrplug.runtime.arrays import Array, compute_peak_signs
from sdrplug.runtime.threads import serial_blas
from sdrplug.table import Table

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_LISTED_COLUMNS = 20
MAX_LISTED_LOADINGS = 40
SIGNATURE_TOLERANCE = 1e-5  # relative; above the error of float32 input and of iterative solvers


class DiagnosticServices(Protocol):
    """What a linear fit calls in `inference`. `sdrplug.services` implements it."""

    def check_assumptions(self, fit: "LinearFit", data: Data, conditions_only: bool = False) -> Any: ...
    def describe_failures(self, fit: Fit, table: Table) -> str: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LinearFit(
    Fit,
    stored_name="sdrplug:LinearFitBase",
    stored_fields="n_directions mean directions scales redundant signature assumption_checks",
):
    """Scores are (X - mean) @ directions. Each direction has unit length, and its largest entry positive.

    scales: the columns' standard deviations, 0 for a constant one.
    redundant: the columns that are exact combinations of others.
    signature: `compute_signature` of the training data, by which that data is recognized.
    """

    n_directions: int
    mean: Array
    directions: Array
    scales: Array
    redundant: tuple[int, ...] = ()
    signature: Array | None = None

    stored_layout = "n_directions=D mean(P) directions(P,D) scales(P)>=0 redundant<P"

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"assumption_checks": None} if version == 1 else fields

    def transform_block(self, block: Array) -> Array:
        return (block - self.mean) @ self.directions

    def encode_strata(self, block: Array) -> Array:
        """Indicators (b, k) of the strata within which the assumptions must hold. By default, k is 0."""
        return block[:, :0]

    def summarize_data(self, data: Data) -> "Self":
        fit = super().summarize_data(data)
        return fit if self.signature is not None else replace(fit, signature=self.compute_signature(data))

    def compute_signature(self, data: Data) -> Array:
        """Numbers that change with the rows, their pairing with y, or the weights, but not with row order."""
        y = (data.y - data.y.mean(axis=0)) / data.y.std(axis=0)
        vectors = np.hstack([self.directions, (self.scales > 0)[:, None] / (self.scales[:, None] + 1e-300)])
        vectors /= np.linalg.norm(self.scales[:, None] * vectors, axis=0)
        (sums,) = data.X.total(partial(_sum_score_moments, self.mean, vectors), y, data.weights)
        return sums.ravel() / data.n

    def read_training_data(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Data:
        """Validate the arguments, and check that they are the data that the fit was made with."""
        data = read_data_like(self.schema, X, y, sample_weight, groups)
        with serial_blas:
            same_size = np.isclose(data.n, self.schema.n_rows)
            actual = self.compute_signature(data) if same_size else np.empty(0)
        expected = actual if self.signature is None else self.signature
        tolerance = SIGNATURE_TOLERANCE * np.abs(expected).max(initial=0)
        if not (same_size and actual.shape == expected.shape and np.allclose(actual, expected, 0, tolerance)):
            raise ValueError(
                "This needs the X, y and sample_weight that the fit was made with, and these differ."
            )
        return data

    def coordinate_tests(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Table:
        """For each column of the training data X, y: can it be dropped, given the others? A factor is one."""
        if not isinstance(self.spec, CoordinateTests):
            raise ValueError(f"{self.method!r} has no coordinate tests: use sdrplug.bootstrap.")
        with serial_blas:
            rows = list(self.spec.coordinate_tests(self.read_training_data(X, y, sample_weight, groups)))
        return Table(
            {"predictor": name, **row} for (name, _), row in zip(self.schema.terms, rows, strict=True)
        )

    def check_assumptions(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Any:
        """An `AssumptionReport` on linearity, constant variance, skewness and leverage in X."""
        data = read_data_like(self.schema, X, y, sample_weight, groups)
        return cast(DiagnosticServices, self.services).check_assumptions(self, data)

    @lazy
    def assumption_checks(self) -> Table | None:
        """The checks of linearity and constant variance in `sample`, if the method has any assumption."""
        if self.sample is None or not (isinstance(self.spec, Assumptions) and self.spec.assumptions):
            return None
        return (
            cast(DiagnosticServices, self.services)
            .check_assumptions(self, self.sample, conditions_only=True)
            .table
        )

    @property
    def loading_signs(self) -> Array:
        """(d,): -1 where the standardised loadings and `directions` have opposite signs, otherwise 1."""
        return compute_peak_signs(self.scales[:, None] * self.directions)

    def compute_loadings(self, standardize: bool = True) -> Array:
        """The numbers (p, d) of `get_loadings`."""
        check_flag("standardize", standardize)
        return (
            normalize_directions(self.scales[:, None] * self.directions) if standardize else self.directions
        )

    def get_loadings(self, standardize: bool = True) -> Table:
        """A row for each predictor, with its coefficient in each direction.

        standardize: give the directions for predictors of unit variance, each with unit length and its
            largest entry positive. They do not depend on the units of X. False gives `directions`.
        """
        columns = {
            f"direction {k}": values for k, values in enumerate(self.compute_loadings(standardize).T, 1)
        }
        return Table.from_columns({"predictor": self.feature_names} | columns)

    def details(self) -> list[str | Table]:
        names, parts = self.feature_names, super().details()
        if self.assumption_checks is not None:
            parts.append(
                cast(DiagnosticServices, self.services).describe_failures(self, self.assumption_checks)
            )
        if self.n_directions:
            sizes, table = np.abs(self.compute_loadings()), self.get_loadings()
            importance = (sizes / sizes.max(axis=0)).max(axis=1)
            shown = np.sort(np.argsort(-importance, kind="stable")[:MAX_LISTED_LOADINGS])
            which = "" if len(shown) == len(names) else f" (the {len(shown)} largest; get_loadings has all)"
            parts += [f"Standardised loadings{which}:", Table(table[j] for j in shown)]
            if reversed_directions := ", ".join(str(k + 1) for k in np.flatnonzero(self.loading_signs < 0)):
                parts.append(f"Directions that have the opposite sign in transform: {reversed_directions}.")
        constant = np.flatnonzero(self.scales == 0)
        for label, columns in (("Constant, and left out", constant), ("Collinear", self.redundant)):
            if len(columns):
                hidden_count = len(columns) - MAX_LISTED_COLUMNS
                more = f" and {hidden_count} more" if hidden_count > 0 else ""
                parts.append(f"{label}: {', '.join(names[j] for j in columns[:MAX_LISTED_COLUMNS])}{more}.")
        return parts


def normalize_directions(coefficients: Array) -> Array:
    """The columns scaled to unit length, each with its largest entry positive."""
    lengths = np.sqrt(np.add.reduce(coefficients * coefficients))
    return coefficients * (compute_peak_signs(coefficients) / lengths) + 0.0


def _sum_score_moments(mean: Array, vectors: Array, block: Array, y: Array, weights: Array) -> tuple[Array]:
    scores = (block - mean) @ vectors
    return ((weights * np.vstack([np.ones(len(y)), y.T])) @ np.hstack([scores, scores**2]),)
