"""Partial dimension reduction (Chiaromonte, Cook and Li 2002): directions within the levels of a factor."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sdrplug import Data, Sample
from sdrplug.toolkit import (
    Array,
    CandidateFit,
    Index,
    Schema,
    Spectrum,
    check_integer,
    compute_chi_square_tail,
    lazy,
    shrink_sample,
    slice_response,
    unknown,
)
from sdrplug_plugins.moments.partial_fit import PartialFit, Strata, compute_stratum_keys
from sdrplug_plugins.moments.sliced import SlicedMethod

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_STRATA, MIN_MEAN_STRATUM_ROWS = 200, 4  # a column with more values is a number, and not a factor
MIN_WITHIN_VARIANCE_SHARE = 1e-20  # less is rounding: the column is constant within each stratum
EQUAL_COVARIANCE_LEVEL = 1e-3


class PartialSample(Sample):
    """X centered within each stratum, so that Z is whitened by the pooled covariance.

    Its classes are the slices of y within each stratum.
    """

    def __init__(self, data: Data, columns: tuple[int, ...], n_slices: int | None, default: int) -> None:
        keys, codes = np.unique(data.X.collect(partial(compute_stratum_keys, columns)), return_inverse=True)
        if len(keys) > max(2, min(MAX_STRATA, data.n / MIN_MEAN_STRATUM_ROWS)):
            raise ValueError(
                f"strata must be a factor with at most {MAX_STRATA} levels and {MIN_MEAN_STRATUM_ROWS} rows "
                f"per level on average, got {len(keys)} levels in {data.n:.0f} rows."
            )
        totals, origin = np.bincount(codes, data.weights), data.X.head(1)[0]
        self.strata = Strata(columns, keys, totals / data.n)
        sums, squares = data.X.total(partial(_sum_by_stratum, origin, len(keys)), codes, data.weights)
        means = sums / totals[:, None]
        self.mean = origin + self.strata.shares @ means
        self.scales = np.sqrt(np.maximum(squares / data.n - (self.strata.shares @ means) ** 2, 0))
        centered = data.X.mapped(partial(_center_block, self.strata, origin + means), data.X.shape[1])
        (within,) = centered.total(_sum_squares, data.weights)
        varying = within > MIN_WITHIN_VARIANCE_SHARE * (squares + data.n * origin**2 * 1e-10)
        if not varying.any():
            raise ValueError("No column of X varies within the strata.")
        cells = np.empty(len(data))
        class_strata: list[int] = []
        for stratum in range(len(keys)):
            index = np.flatnonzero(codes == stratum)
            labels, shares = slice_response(data.subset(index), n_slices, default)
            cells[index] = len(class_strata) + labels
            class_strata += [stratum] * len(shares)
        schema = replace(data.schema, classes=np.arange(len(class_strata)), ordered=False)
        rows = centered.mapped(partial(np.multiply, varying), data.X.shape[1])
        super().__init__(replace(data, X=rows, y=cells[:, None], schema=schema))
        self.class_strata = np.array(class_strata)

    @lazy
    def is_normal(self) -> bool:
        """False also if the strata clearly differ in covariance, which the textbook tests rule out."""
        shares, _, seconds = self.slice_moments()
        membership = (self.slice_strata == np.arange(len(self.strata.keys))[:, None]) * shares
        deviations = np.tensordot(membership, seconds - self.covariance, 1)
        statistic = self.n / 2 * np.square(deviations).sum(axis=(1, 2)) @ (1 / self.strata.shares)
        df = (len(membership) - 1) * self.rank * (self.rank + 1) / 2
        return compute_chi_square_tail(statistic, df) > EQUAL_COVARIANCE_LEVEL and super().is_normal


@dataclass(frozen=True, kw_only=True)
class StratifiedMethod(SlicedMethod):
    """A sliced method that has a partial form."""

    strata: str | int | None = None

    default_slice_count: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.strata is None or isinstance(self.strata, str)):
            check_integer("strata", self.strata, 0)

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"strata": None} if version == 1 else fields

    def find_fixed_terms(self, schema: Schema) -> tuple["Self", list[int]]:
        """The method with `strata` as a name, and that term's index, which feature selection must keep."""
        if self.strata is None:
            return self, []
        names = [name for name, _ in schema.terms]
        if not isinstance(self.strata, str):
            check_integer("strata", self.strata, 0, len(names) - 1)
            return replace(self, strata=names[self.strata]), [self.strata]
        if self.strata not in names:
            raise ValueError(unknown("strata", self.strata, names))
        return self, [names.index(self.strata)]

    def tune(self, data: Data, seed: int) -> "Self":
        if self.strata is None or self.shrinkage is not None:
            return super().tune(data, seed)
        tuned = replace(self, strata=None).tune(self.sample(data, seed).data, seed)
        return replace(tuned, strata=self.strata)

    def sample(self, data: Data, seed: int) -> Sample:
        if self.strata is None:
            return super().sample(data, seed)
        _, columns = data.schema.terms[self.find_fixed_terms(data.schema)[1][0]]
        sample = PartialSample(data, columns, self.n_slices, self.default_slice_count)
        return shrink_sample(sample, self.shrinkage or 0.0)

    def assemble(self, spectrum: Spectrum, coefficients: Array, **fields: Any) -> CandidateFit:
        sample = spectrum.sample
        if not isinstance(sample, PartialSample):
            return super().assemble(spectrum, coefficients, **fields)
        linear = self.linear_fields(spectrum, coefficients) | {"mean": sample.mean, "scales": sample.scales}
        return PartialFit(strata=sample.strata, **linear, **fields)


def _sum_by_stratum(
    origin: Array, count: int, block: Array, codes: Index, weights: Array
) -> tuple[Array, Array]:
    deviations = block - origin
    return ((codes == np.arange(count)[:, None]) * weights) @ deviations, weights @ deviations**2


def _center_block(strata: Strata, means: Array, block: Array) -> Array:
    return block - means[np.searchsorted(strata.keys, compute_stratum_keys(strata.columns, block))]


def _sum_squares(block: Array, weights: Array) -> tuple[Array]:
    return (weights @ block**2,)
