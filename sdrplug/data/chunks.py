"""`Rows` over a Dask array. Each chunk is read where it lives, and only results travel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import dask
import dask.array as da
import numpy as np

from sdrplug.data.frames import convert_to_numbers
from sdrplug.data.rows import BadValueError, Rows, Step, Totals, add_totals
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.threads import disable_threads

_FAN_IN = 8
MIN_CHUNK_ENTRIES = 2**17  # in smaller chunks, the scheduler costs more than the work


@dataclass(frozen=True, eq=False)
class DaskRows(Rows):
    """The rows of a Dask array whose chunks each span all its columns."""

    # Aligned arrays that are already on the workers, by identity, so that each travels once.
    sent: dict[tuple[int, int], tuple[Any, ...]] = field(default_factory=dict)

    distributed: ClassVar[bool] = True

    def total(self, step: Step, *aligned: Array, height: int | None = None) -> Totals:
        job = _Job(self, partial(_total, height), step)
        results = [task for task, _ in self._tasks(job, aligned)]
        while len(results) > 1:
            groups = range(0, len(results), _FAN_IN)
            results = [dask.delayed(_add)(*results[a : a + _FAN_IN]) for a in groups]
        totals = results[0].compute()
        if isinstance(totals, BadValueError):
            raise totals
        self.checked.add(True)
        return totals

    def map(self, function: Callable[..., Array], *aligned: Array) -> Array:
        probe = Rows(np.empty((0, self.source.shape[1])), convert=self.convert, width=self.width)
        meta = probe.map(function, *(np.empty((0, *values.shape[1:]), values.dtype) for values in aligned))
        parts = [
            da.from_delayed(task, (n, *meta.shape[1:]), meta=meta)
            for task, n in self._tasks(_Job(self, Rows.map, function), aligned)
        ]
        return da.concatenate(parts) if parts else meta

    def head(self, n: int) -> Array:
        return self.take(np.arange(min(n, self.shape[0])))

    def _tasks(self, job: "_Job", aligned: tuple[Array, ...]) -> list[tuple[Any, int]]:
        """A delayed job for each chunk that has rows in use, with the number of those rows."""
        edges = np.cumsum([0, *self.source.chunks[0]])
        bounds = edges if self.index is None else np.searchsorted(self.index, edges)
        parts = [self._send(values, bounds) for values in aligned]
        shared = dask.delayed(job, traverse=False)
        tasks = []
        for i, chunk in enumerate(self.source.to_delayed(optimize_graph=False).ravel()):
            a, b = bounds[i], bounds[i + 1]
            if b > a:
                index = None if self.index is None else self.index[a:b] - edges[i]
                task = dask.delayed(_run)(shared, chunk, index, int(edges[i]), *(part[i] for part in parts))
                tasks.append((task, int(b - a)))
        return tasks

    def _send(self, values: Array, bounds: Array) -> Any:
        key = (id(values), id(self.index))
        if key not in self.sent:
            chunks = (tuple(np.diff(bounds).tolist()), *values.shape[1:])
            if isinstance(values, da.Array):
                held = values.rechunk(chunks)
            else:
                held = da.from_array(values, chunks=chunks, name=False).persist()
            # The arrays are kept so that their identities are not reused.
            self.sent[key] = (held.to_delayed(optimize_graph=False).ravel(), values, self.index)
        return self.sent[key][0]


def read_dask_array(X: Any, names: Sequence[str] | None) -> DaskRows:
    """The rows of X, in chunks that span all its columns and are no larger than its own."""
    if X.dtype.kind not in "fiub":
        raise TypeError(f"X must hold real numbers, not {X.dtype}.")
    if np.isnan(X.shape).any():
        raise ValueError("X has chunks of unknown size: call X.compute_chunk_sizes() first.")
    if X.ndim == 2 and X.numblocks[1] > 1:
        height, width = X.chunksize
        max_height = max(1, max(height * width, MIN_CHUNK_ENTRIES) // X.shape[1])
        X = X.rechunk({0: max_height, 1: -1} if max_height < height else {1: -1})
    # Optimizing fuses a slice with the reads of its store, so that only the selected entries are read.
    return DaskRows(dask.optimize(X)[0], names)


class _Job:
    """What every chunk's task does. A plain class, so that Dask does not look inside it."""

    def __init__(self, rows: Rows, verb: Callable[..., Any], function: Callable[..., Any]) -> None:
        self.verb, self.function = verb, function
        self.names, self.convert, self.width = rows.names, rows.convert, rows.width
        self.allow_nan = rows.allow_nan


def _run(job: _Job, chunk: Array, index: Any, first: int, *aligned: Array) -> Any:
    # Arrays that crossed the network may be read-only, which would compile every kernel again.
    parts = [np.require(values, requirements=["C", "W"]) for values in aligned]
    rows = Rows(
        convert_to_numbers(chunk, "X"),
        job.names,
        index,
        job.convert,
        job.width,
        first,
        allow_nan=job.allow_nan,
    )
    with disable_threads():
        return job.verb(rows, job.function, *parts)


def _total(height: int | None, rows: Rows, step: Step, *aligned: Array) -> Any:
    try:
        return rows.total(step, *aligned, height=height)
    except BadValueError as error:  # as a value, so that the earliest chunk's error wins
        return error


def _add(*results: Any) -> Any:
    total = results[0]
    for result in results[1:]:
        if not isinstance(total, BadValueError):
            total = result if isinstance(result, BadValueError) else add_totals(total, result)
    return total
