"""The one way to read X: a map over cache-sized blocks of rows, and a sum of small results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, ClassVar, TypeAlias

import numpy as np

from sdrplug.runtime.arrays import Array, Index, view_read_only
from sdrplug.runtime.memory import require_memory
from sdrplug.runtime.threads import raise_if_cancelled, thread_map

Totals: TypeAlias = tuple[Any, ...]
Step: TypeAlias = Callable[..., Totals]

_BLOCK_FLOATS = 2**17  # a megabyte stays in cache, and is enough work between turns at the GIL
_SPAN_FLOATS = 2**19  # in one thread's job
_CACHE_FLOATS = 2**23
LARGEST = 1e100  # squares and their sums stay finite


class BadValueError(ValueError):
    """X holds an entry that is not a usable number."""


def add_totals(left: Totals, right: Totals) -> Totals:
    return tuple(a + b for a, b in zip(left, right, strict=True))


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of an array or a memory map, read without copying it.

    Every block is a finite, read-only, C-ordered float64 array, so a kernel compiles once and cannot
    change the caller's data. Blocks depend on the shape alone and are summed in order, so the number
    of threads never changes a result.
    """

    source: Any
    names: Sequence[str] | None = None
    index: Index | None = None  # the rows in use, if not all
    convert: tuple[Callable[[Array], Array], ...] = ()  # applied to each block in turn
    width: int | None = None  # the columns after that
    first: int = 0  # the number, for messages, of the source's first row
    checked: set[bool] = field(default_factory=set)  # not empty once all rows are known to be finite
    allow_nan: bool = False  # whether blocks may hold NaN; infinite entries are still refused

    distributed: ClassVar[bool] = False

    @classmethod
    def of(cls, clean: Array) -> "Rows":
        """The rows of an array that is known to be finite."""
        return Rows(clean, checked={True})

    @property
    def shape(self) -> tuple[int, int]:
        n, p = self.source.shape
        return n if self.index is None else len(self.index), p if self.width is None else self.width

    def total(self, step: Step, *aligned: Array, height: int | None = None) -> Totals:
        """Sum the tuples step(block, *parts), where parts are the block's rows of each aligned array."""
        if self.shape[0] <= (height := height or self._height()):
            totals = step(self._read(0, height), *aligned)
        else:

            def span_total(span: range) -> Totals:
                parts = ((self._read(a, height), *(v[a : a + height] for v in aligned)) for a in span)
                return reduce(add_totals, (step(*part) for part in parts))

            totals = reduce(add_totals, self._over_spans(span_total, height, 0))
        self.checked.add(True)
        return totals

    def require_finite(self) -> None:
        """Read every row, so that the first invalid entry raises `BadValueError`."""
        self.total(lambda block: ())

    def map(self, function: Callable[..., Array], *aligned: Array) -> Array:
        """Stack function(block, *parts), which gives one row of output for each row of the block."""
        n, height = self.shape[0], self._height()
        head = function(self._read(0, height), *(v[:height] for v in aligned))
        if n <= height:
            return head
        out = np.empty((n, *head.shape[1:]), head.dtype)
        out[:height] = head

        def fill(span: range) -> None:
            for a in span:
                out[a : a + height] = function(self._read(a, height), *(v[a : a + height] for v in aligned))

        list(self._over_spans(fill, height, height))
        return out

    def collect(self, function: Callable[..., Array], *aligned: Array) -> Array:
        """`map`, with the result always in memory."""
        return np.asarray(self.map(function, *aligned))

    def mapped(self, function: Callable[[Array], Array], width: int) -> "Rows":
        """Rows whose blocks are function(block), computed whenever they are read."""
        return replace(self, convert=(*self.convert, function), width=width)

    def subset(self, index: Index) -> "Rows":
        """Some rows, in increasing order, without reading them."""
        index = index if self.index is None else self.index[index]
        return replace(self, index=index, checked=set(self.checked))

    def head(self, n: int) -> Array:
        """The first n rows, as a block."""
        return self._read(0, n)

    def take(self, index: Index | None = None) -> Array:
        """A private copy of some rows, in increasing order, or of all."""
        rows = self if index is None else self.subset(index)
        n, p = rows.shape
        require_memory(n * p, f"Holding {n:,} rows of {p:,} columns", "Use fewer rows or columns.")
        try:
            values = rows.collect(np.asarray)
        except BadValueError:
            self.require_finite()  # names the first bad row of all, not of those taken
            raise
        return values if values.flags.writeable else values.copy()  # a lone block is still a view

    @property
    def fits_in_cache(self) -> bool:
        """Whether a copy is small enough to make for speed alone."""
        return not self.distributed and self.shape[0] * self.shape[1] <= _CACHE_FLOATS

    def cached(self) -> "Rows":
        """These rows, converted once and for all if they are few."""
        return Rows.of(self.take()) if self.fits_in_cache else self

    def _height(self) -> int:
        return max(256, _BLOCK_FLOATS // max(self.source.shape[1], self.shape[1], 16))

    def _over_spans(self, job: Callable[[range], Any], height: int, start: int) -> Iterator[Any]:
        n, p = self.shape
        stride = height * max(1, _SPAN_FLOATS // (height * max(p, 16)))
        spans = [range(a, min(a + stride, n), height) for a in range(start, n, stride)]
        return thread_map(job, spans, 20.0 * n * max(p, self.source.shape[1]))

    def _read(self, start: int, height: int) -> Array:
        raise_if_cancelled()
        at = slice(start, start + height) if self.index is None else self.index[start : start + height]
        block = np.ascontiguousarray(self.source[at], dtype=np.float64)
        if not self.checked and not np.vdot(block, block) <= LARGEST**2:
            self._refuse(block, start)
        for function in self.convert:
            block = np.ascontiguousarray(function(block))
        return view_read_only(block)

    def _refuse(self, block: Array, start: int) -> None:
        invalid = np.abs(block) > LARGEST if self.allow_nan else ~(np.abs(block) <= LARGEST)
        for row, column in np.argwhere(invalid)[:1]:
            number = self.first + (start + row if self.index is None else self.index[start + row])
            raise BadValueError(describe_bad_value("X", block[row, column], number, column, self.names))


def describe_bad_value(
    argument: str, value: float, row: int, column: int | None, names: Sequence[str] | None
) -> str:
    """The message for an entry that is missing, infinite or too large."""
    if np.isnan(value):
        kind, remedy = (
            "a missing value (NaN)",
            "Impute it, or leave its row out: in a fit, pass missing='drop'.",
        )
    elif np.isinf(value):
        kind, remedy = "an infinite value", "Drop or replace such values first."
    else:
        kind, remedy = f"a value beyond the limit of {LARGEST:g}", "Rescale it."
    where = "" if column is None else f" in column {column if names is None else repr(names[column])},"
    return f"{argument} has {kind}{where} first at row {row}. {remedy}"
