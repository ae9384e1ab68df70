"""Image cubes: arrays (..., p) of NumPy, xarray or Dask, processed as chunks of rows in bounded memory."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from sdrplug.data.frames import find_column_order, is_instance
from sdrplug.data.rows import BadValueError
from sdrplug.data.schema import Schema
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.threads import disable_threads, thread_map

F = TypeVar("F", bound=Callable[..., Any])
# Takes rows (b, p), and the same rows of each aligned cube. Returns arrays (b, ...).
RowFunction: TypeAlias = Callable[..., tuple[Array, ...]]

CHUNK_FLOATS = 2**17  # a megabyte of pixels at a time
MIN_CHUNK_ROWS = 256


def is_cube(X: Any) -> bool:
    """Whether X is an array with more than one axis before its last."""
    return getattr(X, "ndim", 0) > 2


@dataclass(frozen=True, eq=False)
class Cube:
    """A reference to the caller's array, with the bands last."""

    values: Any  # a NumPy or Dask array, or anything else that can be sliced
    band_order: Index | slice  # the training columns among the bands
    labeled: Any = None  # the xarray.DataArray that holds `values`, if any

    @property
    def is_lazy(self) -> bool:
        return is_instance(self.values, "dask.array", "Array")

    def align_cube(self, other: Any, name: str) -> "Cube":
        """Another array with this cube's leading axes. Two DataArrays are matched by dimension and label."""
        if self.labeled is not None and is_instance(other, "xarray", "DataArray"):
            shared = [dim for dim in self.labeled.dims if dim in other.dims]
            labels = {dim: self.labeled[dim] for dim in shared if dim in self.labeled.indexes}
            if differing := [dim for dim in labels if not labels[dim].variable.equals(other[dim].variable)]:
                other = other.sel({dim: labels[dim] for dim in differing})
            other = other.transpose(*shared[: self.labeled.ndim - 1], ...)
        values = other.data if is_instance(other, "xarray", "DataArray") else other
        values = values if hasattr(values, "ndim") else np.asarray(values)
        if values.shape[: self.values.ndim - 1] != self.values.shape[:-1]:
            raise ValueError(
                f"{name} has shape {values.shape}, and the pixels of X {self.values.shape[:-1]}."
            )
        return Cube(values, slice(None))

    def split_noise(self, noise: Any) -> tuple[Any, list["Cube"]]:
        """(noise, []) if all pixels share it; (None, [cube]) if it has a value for each pixel."""
        if self.labeled is not None and getattr(noise, "dims", None) == self.labeled.dims[-1:]:
            return noise.reindex_like(self.labeled).to_numpy()[self.band_order], []
        if np.ndim(noise) < 2:
            return noise, []
        values = self.align_cube(noise, "noise").values
        if values.shape != self.values.shape:
            raise ValueError(
                f"noise must be a number, (p,) or {self.values.shape}, got shape {values.shape}."
            )
        return None, [Cube(values, self.band_order)]

    def map_pixels(
        self, function: RowFunction, aligned: Sequence["Cube"] = (), row_floats: int = 0
    ) -> tuple[Any, ...]:
        """The results of `function` with the cube's leading axes; lazy for a Dask array.

        row_floats: the working memory of `function` for each row, if it does not bound that itself.
        """
        cubes, leading_ndim = [self, *aligned], self.values.ndim - 1
        height = max(MIN_CHUNK_ROWS, CHUNK_FLOATS // self.values.shape[-1])
        height = max(1, min(height, 4 * CHUNK_FLOATS // row_floats)) if row_floats else height
        templates = function(*(cube.make_empty_rows(leading_ndim) for cube in cubes))
        job = _ChunkJob(function, templates, [cube.band_order for cube in cubes], height)
        arrays = [cube.values for cube in cubes]
        return _map_dask_blocks(job, arrays) if self.is_lazy else job.map_arrays(arrays)

    def make_empty_rows(self, leading_ndim: int) -> Array:
        """A chunk without rows, on which a function shows its errors and the layout of its results."""
        return np.empty((0, *self.values.shape[leading_ndim:]))[..., self.band_order]

    def label_result(self, values: Any, axes: Sequence[tuple[str, Any]]) -> Any:
        """A result as the caller's type. axes: the name and labels (or None) of each possible last axis."""
        if self.labeled is None:
            return values
        import xarray

        *dims, band_dim = self.labeled.dims
        coords = {name: value for name, value in self.labeled.coords.items() if band_dim not in value.dims}
        for name, labels in axes[: values.ndim - len(dims)]:
            while name in self.labeled.dims or name in coords:
                name += "_"
            dims.append(name)
            coords |= {} if labels is None else {name: list(labels)}
        return xarray.DataArray(values, coords, dims)


def read_cube(X: Any, schema: Schema) -> Cube:
    """Find the bands of X. A DataArray's are matched to the training columns by label, in any dimension."""
    labeled, order = None, cast(Index | slice, slice(None))
    if is_instance(X, "xarray", "DataArray"):
        dim, order = _find_bands(X, schema)
        labeled = X.transpose(..., dim)
        X = labeled.data
    if np.dtype(X.dtype).kind not in "fiub":
        raise TypeError(f"X must hold real numbers, not {X.dtype}.")
    if np.isnan(X.shape).any():
        raise ValueError("X has chunks of unknown size: call X.compute_chunk_sizes() first.")
    if isinstance(order, slice) and X.shape[-1] != schema.n_features:
        raise ValueError(
            f"X has shape {X.shape}, but its last axis must hold the fit's {schema.n_features} columns. "
            "If the bands come first, pass np.moveaxis(X, 0, -1)."
        )
    return Cube(X, order, labeled)


def accept_cubes(method: F) -> F:
    """Let a fit's method(X, ...), which returns arrays with a row for each row of X, take a cube too.

    An argument named `noise` may then have the cube's shape.
    """
    signature = inspect.signature(method)

    @wraps(method)
    def call_method(fit: Any, X: Any, *args: Any, **keywords: Any) -> Any:
        if not is_cube(X):
            return method(fit, X, *args, **keywords)
        cube, schema = read_cube(X, fit.schema), fit.schema
        options = dict(list(signature.bind(fit, X, *args, **keywords).arguments.items())[2:])
        noise, aligned = cube.split_noise(options.get("noise"))
        options |= {"noise": noise} if "noise" in options else {}
        call = partial(_call_on_rows, method.__name__, options)
        # This computes the fit's lazy attributes, which a copy without its sample cannot.
        call(fit, *(each.make_empty_rows(cube.values.ndim - 1) for each in [cube, *aligned]))
        results = cube.map_pixels(partial(call, fit.without_sample()), aligned)
        axis = {"transform": ("direction", None), "predict_proba": ("class", schema.classes)}.get(
            method.__name__, ("target", schema.response_names)
        )
        labeled = tuple(cube.label_result(values, [axis]) for values in results)
        return labeled if len(labeled) > 1 else labeled[0]

    return cast(F, call_method)


def _call_on_rows(
    name: str, options: dict[str, Any], fit: Any, rows: Array, *noise: Array
) -> tuple[Array, ...]:
    result = getattr(fit, name)(rows, **(options | dict(zip(["noise"], noise, strict=False))))
    return result if isinstance(result, tuple) else (result,)


def _find_bands(X: Any, schema: Schema) -> tuple[Any, Index | slice]:
    """The dimension of a DataArray that holds the bands, and the training columns' indexes along it."""
    labels = {dim: tuple(map(str, index)) for dim, index in X.indexes.items()}
    names = set(schema.names or ())

    def rank_dimension(dim: Any) -> tuple[int, bool]:
        return len(names.intersection(labels.get(dim, ()))), X.sizes[dim] == schema.n_features

    dim = max(reversed(X.dims), key=rank_dimension)
    if schema.names is None or dim not in labels:
        return dim, slice(None)
    return dim, np.array(find_column_order(labels[dim], schema.names, "X"))


class _ChunkJob:
    """Applies a function to arrays in memory. A plain class, so that Dask does not look inside it."""

    def __init__(
        self, function: RowFunction, templates: Sequence[Array], orders: list[Index | slice], height: int
    ) -> None:
        self.function, self.templates, self.orders, self.height = function, templates, orders, height

    def map_arrays(self, arrays: Sequence[Any], origin: Any = 0) -> tuple[Array, ...]:
        """origin: the index of the arrays' first pixel in the whole cube, for error messages."""
        shape = arrays[0].shape[:-1]
        results = [np.empty(shape + template.shape[1:], template.dtype) for template in self.templates]

        def fill_chunk(index: tuple[slice, ...]) -> None:
            chunks = [np.asanyarray(array[index]) for array in arrays]
            rows = [
                np.ma.filled(chunk[..., order].astype(np.float64, order="C"), np.nan)
                for chunk, order in zip(chunks, self.orders, strict=True)
            ]
            try:
                values = self.function(*(part.reshape(-1, *part.shape[len(shape) :]) for part in rows))
            except BadValueError as error:
                corner = np.add(origin, [part.start for part in index]).tolist()
                raise BadValueError(f"{error} Rows are counted from the pixel at index {corner}.") from None
            for result, part in zip(results, values, strict=True):
                result[index] = part.reshape(result[index].shape)

        indexes = _split_shape(shape, self.height)
        list(thread_map(fill_chunk, indexes, 20.0 * np.prod(arrays[0].shape)))
        return tuple(results)

    def map_block(self, *blocks: Array, block_info: Any) -> Array:
        """The results for one Dask block, as the fields of one structured array."""
        origin = [start for start, _ in block_info[0]["array-location"][:-1]]
        with disable_threads():
            results = self.map_arrays(blocks, origin)
        packed = np.empty(blocks[0].shape[:-1], self.packed_dtype)
        for index, values in enumerate(results):
            packed[f"f{index}"] = values
        return packed

    @property
    def packed_dtype(self) -> np.dtype[Any]:
        return np.dtype([("", template.dtype, template.shape[1:]) for template in self.templates])


def _split_shape(shape: tuple[int, ...], size: int) -> list[tuple[slice, ...]]:
    """Slices that cover an array in C order, each with at most `size` entries."""
    steps: list[int] = []
    for length in reversed(shape):
        steps.insert(0, max(1, min(length, size)))
        size //= max(1, length)
    counts = [-(-length // step) for length, step in zip(shape, steps, strict=True)]
    return [
        tuple(slice(i * step, (i + 1) * step) for i, step in zip(index, steps, strict=True))
        for index in np.ndindex(*counts)
    ]


def _map_dask_blocks(job: _ChunkJob, arrays: list[Any]) -> tuple[Any, ...]:
    import dask.array as da

    leading_ndim = arrays[0].ndim - 1
    # Blocks get all the bands, and so must not be as large along the other axes.
    first = arrays[0]
    if first.numblocks[-1] > 1:
        limit = max(int(np.prod(first.chunksize)) * first.itemsize, 64 * CHUNK_FLOATS)
        first = first.rechunk((*["auto"] * leading_ndim, -1), block_size_limit=limit)
    chunks = first.chunks[:-1]
    others = [da.asarray(array).rechunk((*chunks, -1)) for array in arrays[1:]]
    meta = np.empty((0,) * leading_ndim, job.packed_dtype)
    packed = da.map_blocks(job.map_block, first, *others, drop_axis=leading_ndim, meta=meta, dtype=meta.dtype)
    return tuple(packed[f"f{index}"] for index in range(len(job.templates)))
