"""Factors in X: one indicator column for each level but the first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrplug.data.frames import (
    MAX_LISTED_NAMES,
    convert_series,
    convert_to_numbers,
    get_categories,
    is_categorical,
)
from sdrplug.data.labels import MISSING_CODE, encode_labels, find_numeric_text
from sdrplug.data.schema import Factor, Schema
from sdrplug.runtime.arrays import Array, Index

MAX_LEVELS = 1000
MIN_IDENTIFIER_LEVELS = 6  # a smaller factor is legitimate even in a table of very few rows
# From this height, a frame is read a column at a time and never copied. Below it, the cost of a call for
# each column is above that of one copy.
MIN_UNCOPIED_ROWS = 10_000


@dataclass(frozen=True, eq=False)
class Column:
    """A frame's column (n,). If it has `levels`, its values are indexes into them, or `MISSING_CODE`."""

    name: str
    values: Array
    levels: tuple[str, ...] | None = None

    @property
    def width(self) -> int:
        """The number of encoded columns. A factor of one level keeps a constant column."""
        return 1 if self.levels is None else max(len(self.levels) - 1, 1)


class ColumnStore:
    """The columns of a frame as a source for `Rows`: indexing it builds the encoded rows."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.shape = len(columns[0].values), sum(column.width for column in columns)
        dtype = np.result_type(bool, *{column.values.dtype for column in columns if column.levels is None})
        self.dtype = dtype if dtype.kind == "f" else np.dtype(np.float64)

    def __getitem__(self, rows: slice | Index) -> Array:
        transposed, start = np.empty((self.shape[1], len(self.columns[0].values[rows])), self.dtype), 0
        for column in self.columns:
            values, stop = column.values[rows], start + column.width
            if column.levels is None:
                transposed[start] = values
            else:
                transposed[start:stop] = values == np.arange(len(column.levels))[-column.width :, None]
                transposed[start:stop, values == MISSING_CODE] = np.nan
            start = stop
        return transposed.T

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(
            Factor(column.name, index, column.levels)
            for index, column in enumerate(self.columns)
            if column.levels is not None
        )

    def find_missing_entries(self) -> Iterator[Array]:
        """Yield a mask (n,) of the missing entries of each column."""
        for column in self.columns:
            yield np.isnan(column.values) if column.levels is None else column.values == MISSING_CODE

    def align_levels(self, schema: Schema | None, rows: Index | None) -> "ColumnStore":
        """Give each factor the schema's levels, or else those that occur in `rows` (None for all rows)."""
        columns = list(self.columns)
        for factor in self.factors if schema is None else schema.factors:
            column = columns[factor.column]
            codes = column.values if rows is None else column.values[rows]
            present = _list_present_levels(column, codes)
            if schema is None:
                _require_repeated_levels(column.name, present, len(codes))
            columns[factor.column] = _recode_column(
                column, present, (present or ("",)) if schema is None else factor.levels
            )
        return ColumnStore(columns)


def read_columns(frame: Any, schema: Schema | None) -> ColumnStore:
    """A narwhals frame's columns. Which are factors follows the schema, or else their types."""
    factor_columns = None if schema is None else {factor.column for factor in schema.factors}
    labels, columns = frame.columns, {}
    if len(frame) < MIN_UNCOPIED_ROWS:
        indexes = [
            index
            for index, dtype in enumerate(frame.schema.dtypes())
            if (dtype.is_float() or dtype.is_integer()) and index not in (factor_columns or ())
        ]
        numbers = frame[:, indexes].to_numpy() if indexes else np.empty((0, 0))
        if numbers.dtype.kind in "fiu":
            columns = {
                j: Column(str(labels[j]), values) for j, values in zip(indexes, numbers.T, strict=True)
            }
    for index, label in enumerate(labels):
        if index not in columns:
            is_factor = None if factor_columns is None else index in factor_columns
            columns[index] = _read_column(str(label), frame.get_column(label), is_factor)
    return ColumnStore([columns[index] for index in range(len(labels))])


def format_level(label: Any) -> str:
    """A level as text. 3 and 3.0 are one level, because a missing entry turns integers into floats."""
    return str(int(label) if isinstance(label, float | np.floating) and label.is_integer() else label)


def _read_column(name: str, series: Any, is_factor: bool | None) -> Column:
    values = convert_series(series)
    is_inferred = is_factor is None and not is_categorical(series)
    if is_inferred:
        is_factor = values.dtype.kind in "OUT" and any(isinstance(value, str) for value in values)
    if is_factor is False:
        return Column(name, convert_to_numbers(values, "X", (name,)))
    codes, labels = encode_labels(values, get_categories(series)[0])
    if is_inferred and (example := find_numeric_text(labels)) is not None:
        raise TypeError(
            f"Column {name!r} of X holds numbers read as text, such as {example!r}. "
            "Convert it to numbers; or, if it is a factor, to a categorical."
        )
    texts = list(map(format_level, labels))
    levels = tuple(dict.fromkeys(texts))
    return Column(name, _map_codes(codes, texts, levels), levels)


def _map_codes(codes: Array, source: Sequence[str], target: Sequence[str]) -> Array:
    """Indexes into `source` as indexes into `target`. A level that `target` lacks becomes its first."""
    indexes = {level: index for index, level in enumerate(target)}
    return np.array([*(indexes.get(level, 0) for level in source), MISSING_CODE], np.int32)[codes]


def _list_present_levels(column: Column, codes: Array) -> tuple[str, ...]:
    assert column.levels is not None
    counts = np.bincount(codes - MISSING_CODE)[1:]
    return tuple(column.levels[code] for code in np.flatnonzero(counts))


def _require_repeated_levels(name: str, levels: Sequence[str], row_count: int) -> None:
    is_identifier = len(levels) >= MIN_IDENTIFIER_LEVELS and 2 * len(levels) > row_count
    if is_identifier or len(levels) > MAX_LEVELS:
        cause = "looks like an identifier" if is_identifier else f"is past the limit of {MAX_LEVELS:,} levels"
        raise ValueError(
            f"Column {name!r} of X {cause}: it has {len(levels):,} levels in {row_count:,} rows, "
            f"such as {levels[0]!r}. Drop it, merge its levels, or pass it as groups."
        )


def _recode_column(column: Column, present: Sequence[str], levels: tuple[str, ...]) -> Column:
    assert column.levels is not None
    for level in sorted(set(present) - set(levels))[:1]:
        row = int((column.values == column.levels.index(level)).argmax())
        listing = ", ".join(map(repr, levels[:MAX_LISTED_NAMES])) + ", ..." * (len(levels) > MAX_LISTED_NAMES)
        raise ValueError(
            f"Column {column.name!r} of X has the new level {level!r}, first at row {row}. "
            f"The training levels are {listing}."
        )
    return replace(column, values=_map_codes(column.values, column.levels, levels), levels=levels)
