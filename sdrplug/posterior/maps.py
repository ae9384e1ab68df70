"""The posterior of every pixel of an image cube, summarized without being held in memory."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from sdrplug.data.cubes import Cube, read_cube
from sdrplug.posterior.distribution import Posterior
from sdrplug.record import lazy
from sdrplug.runtime.arrays import Array


class ParameterMaps(NamedTuple):
    """What `PosteriorMap.compute_maps` returns."""

    mean: Any  # (..., L)
    std: Any  # (..., L)
    mode_locations: Any  # (..., max_count, L)
    mode_masses: Any  # (..., max_count)


class PosteriorMap:
    """`fit.posterior` of a cube (..., p). It refers to the cube, and each summary is one pass over it.

    Summaries keep the cube's leading axes and type: labeled for xarray, lazy for Dask.
    """

    def __init__(self, fit: Any, X: Any, noise: Any = None) -> None:
        self._cube = read_cube(X, fit.schema)
        self._noise, self._aligned = self._cube.split_noise(noise)
        self._fit, self._target_axis = fit.without_sample(), ("target", fit.schema.response_names)
        empty = (cube.make_empty_rows(X.ndim - 1) for cube in [self._cube, *self._aligned])
        _, K, L = _compute_posterior(self._fit, self._noise, *empty).locations.shape
        self._row_floats = K * (2 + L + L * L)  # missing channels give each row its own shapes

    @property
    def shape(self) -> tuple[int, ...]:
        """The cube's leading axes."""
        return tuple(self._cube.values.shape[:-1])

    def __repr__(self) -> str:
        return f"<PosteriorMap: {' x '.join(map(str, self.shape))} pixels>"

    def __getitem__(self, index: Any) -> Posterior:
        """The `Posterior` of some pixels, with a row for each, in C order."""
        index = (*index, slice(None)) if isinstance(index, tuple) else (index,)
        if len(index) > len(self.shape) + 1:
            raise IndexError(f"index has {len(index) - 1} axes, and the pixels have {len(self.shape)}.")
        parts = (
            np.ma.filled(np.asanyarray(cube.values[index]).astype(np.float64), np.nan)[..., cube.band_order]
            for cube in [self._cube, *self._aligned]
        )
        return _compute_posterior(
            self._fit, self._noise, *(part.reshape(-1, part.shape[-1]) for part in parts)
        )

    @lazy
    def mean(self) -> Any:
        """(..., L)"""
        return self._map_summary(lambda posterior: (posterior.mean,), [[self._target_axis]])[0]

    @lazy
    def variance(self) -> Any:
        """(..., L)"""
        return self.std**2

    @lazy
    def std(self) -> Any:
        """(..., L)"""
        return self._map_summary(lambda posterior: (posterior.std,), [[self._target_axis]])[0]

    @lazy
    def covariance(self) -> Any:
        """(..., L, L)"""
        return self._map_summary(lambda posterior: (posterior.covariance,), [[self._target_axis] * 2])[0]

    def quantile(self, q: Any) -> Any:
        """Each target's marginal quantile: (..., L) for one level, (levels, ..., L) for several."""
        if not np.ndim(q):
            return self._map_summary(lambda posterior: (posterior.quantile(q),), [[self._target_axis]])[0]
        axes = [("quantile", q), self._target_axis]
        (result,) = self._map_summary(lambda posterior: (posterior.quantile(q).swapaxes(0, 1),), [axes])
        return (
            np.moveaxis(result, -2, 0)
            if self._cube.labeled is None
            else result.transpose(result.dims[-2], ...)
        )

    def logpdf(self, y: Any) -> Any:
        """The joint log density (...) at y (..., L)."""
        cube = self._cube.align_cube(y, "y")
        if cube.values.ndim == len(self.shape):
            cube = Cube(cube.values[..., None], slice(None))
        return self._map_summary(lambda posterior, rows: (posterior.logpdf(rows),), [[]], [cube])[0]

    def find_modes(self, max_count: int = 3) -> tuple[Any, ...]:
        """The modes' locations (..., max_count, L) and masses (..., max_count), padded with NaN."""
        axes = [("mode", None), self._target_axis]
        return self._map_summary(lambda posterior: posterior.find_modes(max_count), [axes, axes])

    def compute_maps(self, max_count: int = 2) -> ParameterMaps:
        """`mean`, `std` and `find_modes(max_count)`, from one pass."""
        axes = [("mode", None), self._target_axis]
        maps = self._map_summary(
            lambda posterior: (posterior.mean, posterior.std, *posterior.find_modes(max_count)),
            [axes[1:], axes[1:], axes, axes],
        )
        return ParameterMaps(*maps)

    def _map_summary(
        self,
        summarize: Callable[..., tuple[Array, ...]],
        axes: Sequence[Sequence[tuple[str, Any]]],
        arguments: Sequence[Cube] = (),
    ) -> tuple[Any, ...]:
        function = partial(_summarize_rows, self._fit, self._noise, summarize, len(arguments))
        results = self._cube.map_pixels(function, [*arguments, *self._aligned], self._row_floats)
        return tuple(self._cube.label_result(*pair) for pair in zip(results, axes, strict=True))


def _compute_posterior(fit: Any, shared_noise: Any, rows: Array, noise: Array | None = None) -> Posterior:
    return fit.posterior(rows, shared_noise if noise is None else noise)


def _summarize_rows(
    fit: Any, noise: Any, summarize: Callable[..., Any], argument_count: int, rows: Array, *aligned: Array
) -> tuple[Array, ...]:
    return summarize(
        _compute_posterior(fit, noise, rows, *aligned[argument_count:]), *aligned[:argument_count]
    )
