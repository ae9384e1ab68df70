"""What a fit records of its training data's layout."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrplug.record import Record, lazy
from sdrplug.runtime.arrays import Array, Index


@dataclass(frozen=True)
class Factor(Record, stored_name="sdrplug:Factor", stored_fields="name column levels"):
    """A categorical column of X. `column` is its index in `Schema.terms`. The first level is the baseline."""

    name: str
    column: int
    levels: tuple[str, ...]

    stored_layout = "column<_ levels(1+_)"

    @property
    def indicator_names(self) -> list[str]:
        """One name for each level but the first. A factor of one level keeps a constant indicator."""
        return [f"{self.name}[{level}]" for level in self.levels[1:] or self.levels]


@dataclass(frozen=True, eq=False)
class Schema(
    Record,
    stored_name="sdrplug:Schema",
    stored_fields="n_features n_targets n_rows n_stored names target_names flat classes "
    "weight_type group_count groups_detected bounds factors ordered dropped_rows",
):
    """The shapes, names and labels of the training data."""

    n_features: int
    n_targets: int
    n_rows: float  # the sum of the weights: under sampling weights, the effective sample size
    n_stored: int  # the rows of positive weight
    names: tuple[str, ...] | None = None
    target_names: tuple[str, ...] | None = None
    flat: bool = True  # whether y was (n,)
    classes: Array | None = None
    weight_type: str = "sampling"
    group_count: int | None = None
    groups_detected: bool = False  # whether the groups are replicates found in the data
    bounds: Array | None = None  # (2, L): the lower and upper limits of y, infinite on an open side
    factors: tuple[Factor, ...] = ()  # `names` and `n_features` refer to their indicators
    ordered: bool = False  # whether `classes` is in the order of an ordered categorical y
    dropped_rows: Index | None = None  # the incomplete rows that missing="drop" left out, if any

    stored_layout = (
        "n_features=P n_targets=t n_rows>0 n_stored>0 names(P) target_names(t) bounds(2,t)~ dropped_rows(_)<_"
    )

    def derive_dimensions(self) -> dict[str, int]:
        """P is the number of encoded predictors, and L that of the numeric targets or the classes."""
        (output_count,) = (self.n_targets,) if self.classes is None else self.classes.shape
        return {"L": output_count}

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        if version > 1:
            return fields
        return fields | {
            "weight_type": "frequency",
            "group_count": None,
            "groups_detected": False,
            "bounds": None,
            "factors": (),
            "ordered": False,
            "dropped_rows": None,
        }

    @property
    def predictor_names(self) -> list[str]:
        return list(self.names or (f"x{j}" for j in range(self.n_features)))

    @lazy
    def terms(self) -> list[tuple[str, tuple[int, ...]]]:
        """The name and the encoded column indexes of each original column. A factor is one term."""
        names, factors = self.predictor_names, {factor.column: factor for factor in self.factors}
        terms: list[tuple[str, tuple[int, ...]]] = []
        start = 0
        while start < self.n_features:
            factor = factors.get(len(terms))
            name, width = (factor.name, len(factor.indicator_names)) if factor else (names[start], 1)
            terms.append((name, tuple(range(start, start + width))))
            start += width
        return terms

    @property
    def term_names(self) -> tuple[str, ...] | None:
        """The training frame's column names, or None for an array."""
        return tuple(name for name, _ in self.terms) if self.factors else self.names

    def select_terms(self, indexes: Sequence[int]) -> "Schema":
        """The schema of some of `terms`, in the given order."""
        columns = [column for index in indexes for column in self.terms[index][1]]
        factors = {factor.column: factor for factor in self.factors}
        return replace(
            self,
            n_features=len(columns),
            names=None if self.names is None else tuple(self.names[column] for column in columns),
            factors=tuple(
                replace(factors[old], column=new) for new, old in enumerate(indexes) if old in factors
            ),
        )

    @property
    def response_names(self) -> list[str]:
        return list(self.target_names or (["y"] if self.flat else [f"y{j}" for j in range(self.n_targets)]))

    def format_response(self, values: Array) -> Array:
        """Clip values (n, L) to `bounds`, and return them in the shape that y had."""
        if self.bounds is not None:
            values = np.clip(values, *self.bounds)
        return values[:, 0] if self.flat else values

    def describe_data(self) -> list[str]:
        """The sentences that open a fit's summary."""
        row_count = self.n_rows if self.weight_type == "frequency" else self.n_stored
        kind = "ordered classes" if self.ordered else "classes"
        response = f"{self.n_targets} numeric" if self.classes is None else f"{len(self.classes)} {kind}"
        sentences = [f"{row_count:.0f} rows, {self.n_features} predictors; y: {response}"]
        if self.dropped_rows is not None:
            sentences.append(f"Rows dropped for missing values: {len(self.dropped_rows)}.")
        if self.factors:
            baselines = (f"{factor.name}[{factor.levels[0]}]" for factor in self.factors)
            sentences.append(f"Baseline levels of the factors: {', '.join(baselines)}.")
        if row_count != self.n_rows:
            sentences.append(f"The sampling weights give an effective sample size of {self.n_rows:.0f}.")
        if self.groups_detected:
            sentences.append(f"Replicates were found: {self.group_count} groups, each kept within one fold.")
        elif self.group_count is not None:
            sentences.append(f"The rows are in {self.group_count} groups.")
        return sentences
