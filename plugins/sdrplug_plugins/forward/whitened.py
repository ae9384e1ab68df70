"""What `gpsdr`, `mave` and `opg` share: whitened predictors, a prior for wide data, and the fit's fields."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from sdrplug import Data, Sample
from sdrplug.toolkit import (
    MIN_ROWS_PER_DIRECTION,
    Array,
    DirectionFit,
    ReductionMethod,
    Rows,
    Setting,
    Whitening,
    check_number,
    compute_principal_axes,
    compute_reciprocals,
    listed,
    normalize_directions,
    project_rows,
)
from sdrplug_plugins.forward.sampling import draw_distinct_rows
from sdrplug_plugins.forward.screening import (
    UNSELECTED_PRIOR_RATIO,
    count_factors,
    is_collinear,
    select_columns,
)

if TYPE_CHECKING:
    from typing_extensions import Self

F = TypeVar("F", bound=DirectionFit, covariant=True)

MIN_ROWS_PER_RANK = 5  # with fewer, a curved link overfits the directions of low variance
DEFAULT_SHRINKAGE = 0.9  # only the shape of the prior: its strength is estimated
MAX_SEARCHED_DIMENSION = 8  # a nonparametric link in more dimensions cannot be estimated


class WhitenedData:
    """The data in coordinates Z (n, r) with mean 0 and covariance I.

    sample: at most about `row_limit` rows of Z in memory, in a canonical order and with copies merged.
    prior_scales: (r,), with mean square 1. A ridge shrinks each coordinate in proportion to these.
    """

    def __init__(self, data: Data, shrinkage: float, row_limit: int, seed: int) -> None:
        self.data, self.whitening = data, Sample(data).whitening
        self.is_subsampled, sample = len(data) > row_limit, draw_distinct_rows(data, row_limit, seed)
        variances = np.ones(self.whitening.finish.shape[1])
        if shrinkage:
            self.whitening = _favor_selected_columns(self.whitening.principal, data, sample)
            assert self.whitening.variances is not None
            variances = self.whitening.variances / (self.whitening.variances + shrinkage / (1 - shrinkage))
        self.rank, self.prior_scales = len(variances), np.sqrt(variances / variances.mean())
        self.sample = sample.replace_predictors(Rows.of(sample.X.map(self.whitening.transform)))

    @property
    def rows(self) -> Rows:
        """All the rows of Z, a block at a time."""
        return Sample.given(self.data, self.whitening).rows

    def require_rank(self, d: int) -> None:
        if d > self.rank:
            raise ValueError(f"n_directions={d} is too many: the predictors have rank {self.rank}.")

    def build_fields(self, method: "WhitenedMethod[Any]", vectors: Array) -> dict[str, Any]:
        """Return the fields of a `DirectionFit` whose scores are proportional to Z @ vectors."""
        return {
            "spec": replace(method, n_directions=vectors.shape[1]),
            "schema": self.data.schema,
            "sample": self.data.keepsake,
            "n_directions": vectors.shape[1],
            "mean": self.whitening.mean,
            "directions": normalize_directions(self.whitening.coefficients(vectors)),
            "scales": self.whitening.scales,
            "redundant": self.whitening.redundant,
        }


def _favor_selected_columns(principal: Whitening, data: Data, sample: Data) -> Whitening:
    """Return the principal components of [selected columns, factors, all standardized columns scaled down].

    A ridge spreads its prior over all columns, and cannot find a signal in a few of very many. If screening
    selects no column, the result is `principal`.
    """
    variances, column_count = principal.variances, int(np.count_nonzero(principal.scales))
    assert variances is not None
    if is_collinear(variances, column_count):
        return principal
    inverse_scales, rank = compute_reciprocals(principal.scales), len(variances)
    standardized = (sample.X.take() - principal.mean) * inverse_scales
    factor_vectors = np.eye(rank, count_factors(variances, sample))
    factor_axes = principal.scales[:, None] * principal.coefficients(factor_vectors)
    selected = select_columns(standardized, standardized @ factor_axes, sample)
    if not len(selected):
        return principal
    favored = np.hstack([np.arange(len(inverse_scales))[:, None] == selected, factor_axes])
    weight = np.sqrt(UNSELECTED_PRIOR_RATIO * len(selected) / column_count)
    features = np.hstack([standardized @ favored, weight * standardized])
    variances, axes = compute_principal_axes(features, sample.weights / sample.n, rank)
    axes = favored @ axes[: favored.shape[1]] + weight * axes[favored.shape[1] :]
    matrix, origin = inverse_scales[:, None] * axes / np.sqrt(variances), np.zeros(len(variances))
    rows = data.X.mapped(partial(project_rows, principal.mean, matrix), len(variances))
    return replace(
        principal,
        rows=rows,
        centre=origin,
        offset=origin,
        finish=np.eye(len(variances)),
        rough=matrix,
        variances=variances,
    )


@dataclass(frozen=True, kw_only=True)
class WhitenedMethod(ReductionMethod[F]):
    """A linear method that searches in whitened coordinates, under `WhitenedData`'s prior."""

    shrinkage: float | None = None

    assumptions: ClassVar[tuple[str, ...]] = ()
    row_limit: ClassVar[int]

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shrinkage is not None:
            check_number("shrinkage", self.shrinkage, 0, 1)

    @abstractmethod
    def build_fitter(self, whitened: WhitenedData, seed: int) -> Callable[[int], F]:
        """Return the function that fits d directions. Its calls may share work."""

    def whiten(self, data: Data, seed: int) -> WhitenedData:
        return WhitenedData(data, self.shrinkage or 0.0, self.row_limit, seed)

    def tune(self, data: Data, seed: int) -> "Self":
        # Classes inform only through the rows outside the largest one.
        rows_per_rank = MIN_ROWS_PER_RANK / max(1 - data.categorical * data.target_mean.max(), 1 / data.n)
        if self.shrinkage is not None or data.has_distinct_rows(rows_per_rank * data.X.shape[1]):
            return self
        is_tall = data.has_distinct_rows(rows_per_rank * Sample(data).rank)
        return replace(self, shrinkage=0.0 if is_tall else DEFAULT_SHRINKAGE)

    def get_max_dimension(self, data: Data) -> int:
        return min(data.X.shape[1], MAX_SEARCHED_DIMENSION)

    def settings(self, data: Data, averaging: bool = False) -> list[Setting]:
        largest = min(self.get_max_dimension(data), Sample(data).rank)
        while largest > 1 and not data.has_distinct_rows(MIN_ROWS_PER_DIRECTION * largest):
            largest -= 1
        return [{"n_directions": d} for d in listed(self.n_directions, range(largest + 1))]

    def fit(self, data: Data, seed: int) -> F:
        assert isinstance(self.n_directions, int)
        whitened = self.whiten(data, seed)
        whitened.require_rank(self.n_directions)
        return self.build_fitter(whitened, seed)(self.n_directions)

    def refit(self, data: Data, seed: int) -> F:
        return next(self.path(data, [{}], seed))

    def path(self, data: Data, settings: Sequence[Setting], seed: int) -> Iterator[F]:
        """Settings that differ only in d share their work. A d beyond the rank is reduced to it."""
        fitters: dict[WhitenedMethod[F], tuple[int, Callable[[int], F]]] = {}
        for setting in settings:
            method = replace(self, **setting)
            assert isinstance(method.n_directions, int)
            if (key := replace(method, n_directions=None)) not in fitters:
                whitened = method.whiten(data, seed)
                fitters[key] = whitened.rank, method.build_fitter(whitened, seed)
            rank, fitter = fitters[key]
            yield fitter(min(method.n_directions, rank))
