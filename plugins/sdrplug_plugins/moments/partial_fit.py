"""The fit of a partial reduction, whose link function takes the stratum beside the scores."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, CandidateFit, LinkFit, Record, Table, lazy

if TYPE_CHECKING:
    from typing_extensions import Self


def compute_stratum_keys(columns: tuple[int, ...], block: Array) -> Array:
    """One number (b,) that identifies each row's level: a column's value, or which indicator is 1."""
    return block[:, columns] @ np.arange(1.0, len(columns) + 1)


@dataclass(frozen=True, eq=False)
class Strata(Record, stored_name="sdrplug_plugins:Strata", stored_fields="columns keys shares"):
    """The columns of X that encode the factor, its levels' sorted keys (S,), and their shares of the rows."""

    columns: tuple[int, ...]
    keys: Array
    shares: Array

    stored_layout = "columns(1+_)<P keys(1+s) shares(1+s)>=0"

    def encode_block(self, block: Array) -> Array:
        """Indicators (b, S - 1) of the levels but the first. A level that is new gets their means."""
        indicators = compute_stratum_keys(self.columns, block)[:, None] == self.keys
        return np.where(indicators.any(axis=1, keepdims=True), indicators, self.shares)[:, 1:]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PartialFit(CandidateFit, stored_name="sdrplug_plugins:PartialFit", stored_fields="strata"):
    """Directions that are 0 on the factor's columns. `transform` gives their scores alone."""

    strata: Strata

    stored_layout = ""

    def derive_dimensions(self) -> dict[str, int]:
        if all(columns != self.strata.columns for _, columns in self.schema.terms):
            raise ValueError("the columns of its strata are not those of one term")
        return {"I": self.n_directions + len(self.strata.keys) - 1}

    @lazy
    def link(self) -> Any:
        """The regression of y on the scores and the stratum."""
        return self.build_link_fit().link

    def encode_strata(self, block: Array) -> Array:
        return self.strata.encode_block(block)

    def compute_link_inputs(self, block: Array) -> Array:
        """The scores and the stratum's indicators."""
        return np.hstack([self.transform_block(block), self.encode_strata(block)])

    def build_link_fit(self) -> "StratifiedLinkFit":
        """A temporary fit whose scores are `compute_link_inputs`."""
        shared = ("spec", "schema", "sample", "target_mean", "cells", "overfitted", "provisional")
        input_count = self.n_directions + len(self.strata.keys) - 1
        return StratifiedLinkFit(
            base=self, n_directions=input_count, **{name: getattr(self, name) for name in shared}
        )

    def summarize_data(self, data: Data) -> "Self":
        fit = self.build_link_fit().summarize_data(data)
        return replace(self, target_mean=fit.target_mean, cells=fit.cells, overfitted=fit.overfitted)

    def predict_block(self, block: Array) -> Array:
        return self.link.predict(self.compute_link_inputs(block))

    def forecast_block(self, block: Array) -> Array:
        return self.link.forecast(self.compute_link_inputs(block))

    def coordinate_tests(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Table:
        """For each term but the factor: can it be dropped, given the others and the stratum?"""
        rows = zip(
            super().coordinate_tests(X, y, sample_weight, groups=groups), self.schema.terms, strict=True
        )
        return Table(row for row, (_, columns) in rows if columns != self.strata.columns)

    def details(self) -> list[str | Table]:
        name = next(name for name, columns in self.schema.terms if columns == self.strata.columns)
        note = f"Partial reduction within the {len(self.strata.keys)} levels of {name}. The link uses it."
        if self.n_directions:
            return [note, *super().details()]
        return [note, "n_directions = 0. transform has no columns, and predict uses the stratum alone."]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StratifiedLinkFit(LinkFit, stored_name="sdrplug_plugins:StratifiedLinkFit", stored_fields="base"):
    """Gives a `PartialFit`'s link inputs to the code that fits every link function."""

    base: PartialFit

    stored_layout = ""

    def transform_block(self, block: Array) -> Array:
        return self.base.compute_link_inputs(block)

    def refit(self, data: Data, seed: int) -> "StratifiedLinkFit":
        fit = self.base.refit(data, seed)
        assert isinstance(fit, PartialFit)
        return fit.build_link_fit()
