"""The distribution of y given each row of X: a mixture of Gaussian or Student components."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sdrplug.data.frames import convert_to_numbers
from sdrplug.data.response import match_targets, read_numbers
from sdrplug.options import check_integer, check_number
from sdrplug.posterior import summaries
from sdrplug.posterior.terms import Terms, select_terms
from sdrplug.posterior.truncation import limit_terms
from sdrplug.record import lazy
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.memory import require_memory
from sdrplug.runtime.threads import thread_map

if TYPE_CHECKING:
    from typing_extensions import Self

BATCH_FLOATS = 2**20  # bounds the working memory of a summary
MIN_WEIGHT = 1e-14  # a lighter component changes no moment or quantile beyond rounding
MIN_MODE_WEIGHT = 1e-5  # a lighter component hardly moves a mode, and the search is quadratic in their number


@dataclass(frozen=True, eq=False, repr=False)
class Posterior:
    """For row i, y ~ Σ_k weights[i, k] t(locations[i, k], stretches[i, k] * shapes[k], df[k]).

    weights, stretches: (n, K). locations: (n, K, L). shapes: (K, L, L), or (n, K, L, L) if they differ by
    row. df: (K,) or (n, K), infinite for a Gaussian. bounds: None, or a box (2, L) to which each component
    is truncated. Every summary of a row whose weights are NaN is NaN.
    """

    weights: Array
    locations: Array
    stretches: Array
    shapes: Array
    df: Array
    target_names: tuple[str, ...] | None = None
    bounds: Array | None = None

    @classmethod
    def mix(cls, parts: Sequence["Posterior"], shares: Array) -> "Posterior":
        """The mixture of several posteriors for the same rows."""

        def join(arrays: list[Array], shared_ndim: int) -> Array:
            if any(array.ndim > shared_ndim for array in arrays):
                arrays = [np.broadcast_to(a, (len(parts[0]), *a.shape[-shared_ndim:])) for a in arrays]
            return np.concatenate(arrays, axis=-shared_ndim)

        return Posterior(
            np.hstack([share * part.weights for part, share in zip(parts, shares, strict=True)]),
            np.hstack([part.locations for part in parts]),
            np.hstack([part.stretches for part in parts]),
            join([part.shapes for part in parts], 3),
            join([part.df for part in parts], 1),
            parts[0].target_names,
            parts[0].bounds,
        )

    def __len__(self) -> int:
        return len(self.weights)

    def __getitem__(self, index: Any) -> "Self":
        """The posterior of some rows: a slice, indexes, a mask, or an integer, which keeps the row axis."""
        rows = np.atleast_1d(np.arange(len(self))[index])
        if rows.ndim != 1:
            raise IndexError(f"index must select rows along one axis, got shape {rows.shape}.")
        return replace(self, **self._take_fields(rows))

    def __repr__(self) -> str:
        return "<{}: {} rows, {} components, {} targets>".format(type(self).__name__, *self.locations.shape)

    @lazy
    def mean(self) -> Array:
        """(n, L)"""
        if self.bounds is not None:
            return self._moments[..., 0]
        return np.einsum("nk,nkl->nl", self.weights, self.locations)

    @property
    def covariance(self) -> Array:
        """(n, L, L)"""
        return self._moments[..., 1:]

    @property
    def variance(self) -> Array:
        """(n, L): the diagonal of `covariance`."""
        if self.bounds is not None or self.shapes.ndim == 4:
            return self.covariance.diagonal(0, 1, 2).copy()
        within = (self.weights * self.stretches / (1 - 2 / self.df)) @ self.shapes.diagonal(0, 1, 2)
        return within + np.einsum("nk,nkl->nl", self.weights, (self.locations - self.mean[:, None]) ** 2)

    @property
    def std(self) -> Array:
        """(n, L): the standard deviations."""
        return np.sqrt(self.variance)

    def logpdf(self, y: Any) -> Array:
        """The joint log density: (n,) at y (n, L), or (n, draws) at what `sample` returns."""
        n, _, L = self.locations.shape
        y = match_targets(y, self.target_names)
        values = convert_to_numbers(y, "y")
        if (values.shape[:1], values.shape[-1:] if values.ndim > 1 else (1,)) != (
            (n,),
            (L,),
        ) or values.ndim > 3:
            raise ValueError(f"y must have shape {(n, L)} or ({n}, draws, {L}), not {values.shape}.")
        count = values.shape[1] if values.ndim == 3 else 1
        flat = np.where(np.isnan(self.weights[:, :1]), 0.0, values.reshape(n, count * L))
        points = read_numbers(flat, "y").reshape(n, count, L)
        result = self._map_terms(
            lambda terms, rows: summaries.compute_logpdf(terms, self.bounds, points[rows]), (count,), 0.0
        )
        return result if values.ndim == 3 else result[:, 0]

    def quantile(self, q: Any) -> Array:
        """Each target's marginal quantile: (n, L) for one level, (levels, n, L) for several."""
        levels: list[Any] = list(q) if np.ndim(q) else [np.asarray(q)[()]]
        for level in levels:
            check_number("q", level, 0, 1, "()")
        result = self._compute_quantiles(levels).transpose(2, 0, 1)
        return result if np.ndim(q) else result[0]

    def compute_marginal_density(self, target: int, grid: Any) -> Array:
        """The marginal density (n, len(grid)) of the target with this index, at the values of `grid`."""
        check_integer("target", target, 0, self.locations.shape[2] - 1)
        values = read_numbers(np.ravel(grid), "grid")
        require_memory(
            len(self) * len(values), f"A grid of {len(values):,} points", "Use fewer points or rows."
        )
        return self._map_terms(
            lambda terms, _: summaries.list_marginals(terms, self.bounds)[target].compute_densities(values),
            values.shape,
            term_floats=len(values),
        )

    def sample(self, n: int, random_state: int = 0) -> Array:
        """n draws for each row: (rows, n, L)."""
        check_integer("n", n, 1)
        check_integer("random_state", random_state, 0, 2**63 - 1)
        row_count, _, L = self.locations.shape
        what = f"{n:,} draws for {row_count:,} rows"
        require_memory(n * L * (row_count + L + 10), what, "Draw fewer.")
        return self._draw_samples(int(n), int(random_state))

    def find_modes(self, max_count: int = 3) -> tuple[Array, Array]:
        """The locations (n, max_count, L) and masses (n, max_count) of each row's most probable modes.

        They come in order of falling mass, padded with NaN. Local maxima that a ridge of high density
        connects are one mode, located at the highest of them.
        """
        check_integer("max_count", max_count, 1)
        L = self.locations.shape[2]
        require_memory(2 * len(self) * max_count * (L + 1), f"max_count={max_count:,}", "Lower it.")
        result = self._map_terms(
            lambda terms, _: np.dstack(summaries.find_modes(terms, self.bounds, max_count)),
            (max_count, L + 1),
            MIN_MODE_WEIGHT,
        )
        return result[..., :L], result[..., L]

    def modes(self, least: float = 0.02) -> list[Array]:
        """For each row, the locations (m, L) from `find_modes`: the first, and all with mass ≥ `least`."""
        check_number("least", least, 0, 1)
        K = self.weights.shape[1]
        locations, masses = self.find_modes(int(1 / least) if least * K > 1 else K)
        counts = np.maximum(np.count_nonzero(masses >= least, axis=1), 1)
        return [row[:count].copy() for row, count in zip(locations, counts, strict=True)]

    @lazy
    def _moments(self) -> Array:
        """(n, L, 1 + L): the mean, then the covariance."""
        L = self.locations.shape[2]

        def compute(terms: Terms, rows: Index) -> Array:
            mean, covariance = summaries.compute_moments(terms, self.bounds)
            return np.dstack([mean, covariance])

        return self._map_terms(compute, (L, 1 + L))

    def _compute_quantiles(self, levels: list[float]) -> Array:
        """(n, L, levels)"""

        def compute(terms: Terms, rows: Index) -> Array:
            marginals = summaries.list_marginals(terms, self.bounds)
            quantiles = [[each.compute_quantiles(level) for level in levels] for each in marginals]
            return np.reshape(quantiles, (len(marginals), len(levels), len(rows))).transpose(2, 0, 1)

        return self._map_terms(compute, (self.locations.shape[2], len(levels)))

    def _draw_samples(self, count: int, seed: int) -> Array:
        def draw(terms: Terms, rows: Index) -> Array:
            return summaries.draw_samples(terms, self.bounds, count, np.random.default_rng([seed, rows[0]]))

        return self._map_terms(draw, (count, self.locations.shape[2]))

    def _take_fields(self, rows: Index | slice) -> dict[str, Any]:
        """The fields that depend on the row."""
        return {
            "weights": self.weights[rows],
            "locations": self.locations[rows],
            "stretches": self.stretches[rows],
            "shapes": self.shapes[rows] if self.shapes.ndim == 4 else self.shapes,
            "df": self.df[rows] if self.df.ndim == 2 else self.df,
        }

    def _map_terms(
        self,
        function: Callable[[Terms, Index], Array],
        shape: tuple[int, ...],
        min_weight: float = MIN_WEIGHT,
        term_floats: int = 0,
    ) -> Array:
        """Stack function(terms, row indexes), which has `shape` for each row, over batches of rows."""
        n, K, L = self.locations.shape
        result = np.full((n, *shape), np.nan)
        height = max(1, BATCH_FLOATS // (K * (L * L + 8 + term_floats) + L * int(np.prod(shape))))

        def fill_batch(start: int) -> None:
            fields = Posterior._take_fields(self, slice(start, start + height))
            rows = start + np.flatnonzero(~np.isnan(fields["weights"][:, 0]))
            if len(rows):
                terms = select_terms(**fields, min_weight=min(min_weight, 0.5 / K))
                result[rows] = function(
                    terms if self.bounds is None else limit_terms(terms, self.bounds), rows
                )

        list(thread_map(fill_batch, range(0, n, height), 100.0 * n * K * L))
        return result
