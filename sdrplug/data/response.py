"""Reads y, of any supported type, as numbers or as class codes and their labels."""

from typing import Any

import numpy as np

from sdrplug.data.frames import (
    convert_to_array,
    convert_to_numbers,
    get_categories,
    get_column_names,
    get_numpy_dtypes,
    is_categorical,
    is_frame,
    match_columns,
    wrap_native,
)
from sdrplug.data.labels import MISSING_CODE, encode_labels, find_numeric_text
from sdrplug.data.rows import LARGEST, describe_bad_value
from sdrplug.data.schema import Schema
from sdrplug.options import check_choice
from sdrplug.runtime.arrays import Array

MAX_CLASSES = 1000


def read_response(
    y: Any, response: str | None, allow_nan: bool = False
) -> tuple[Array, Array | None, tuple[str, ...] | None]:
    """Return y as floats (n,) or (n, L), the labels if those floats are class codes, and y's names."""
    if response is not None:
        check_choice("response", response, ("categorical", "numeric"))
    if type(y) is np.ndarray and y.dtype.kind in "fiu" and response != "categorical":
        return read_numbers(y, "y", allow_nan=allow_nan), None, None
    if y is None:
        raise ValueError("y is None, and these methods need a response.")
    if hasattr(type(y), "to_delayed"):
        y = y.compute()
    name = y.name if hasattr(type(y), "name") else None
    names = get_column_names(y) or ((str(name),) if name not in (None, "") else None)
    entries, series = convert_to_array(y, "y"), _wrap_series(y)
    is_declared = response == "categorical" or (series is not None and is_categorical(series))
    if response == "numeric" or not (is_declared or _holds_labels(entries)):
        names = names if entries.ndim == 1 or len(names or ()) == entries.shape[-1] else None
        return read_numbers(entries, "y", names, allow_nan), None, names
    categories, ordered = (None, False) if series is None else get_categories(series)
    return *_read_classes(entries, categories if ordered else None, is_declared, allow_nan), names


def is_ordered(y: Any) -> bool:
    """Whether y is an ordered categorical."""
    series = _wrap_series(y.compute() if hasattr(type(y), "to_delayed") else y)
    return series is not None and get_categories(series)[1]


def match_targets(y: Any, expected: tuple[str, ...] | None) -> Any:
    """A frame's columns in the training order. A single target needs no name."""
    return match_columns(y, expected, "y") if expected and len(expected) > 1 else y


def read_targets(y: Any, schema: Schema, allow_nan: bool = False) -> Array:
    """New values of a numeric response, (n, L), with a frame's columns matched by name."""
    y = match_targets(y, schema.target_names)
    values = read_numbers(y, "y", get_column_names(y), allow_nan)
    values = values[:, None] if values.ndim == 1 else values
    if values.shape[1] != schema.n_targets:
        raise ValueError(f"y has {values.shape[1]} columns, but the fit was made with {schema.n_targets}.")
    return values


def read_numbers(
    values: Any, argument: str, names: tuple[str, ...] | None = None, allow_nan: bool = False
) -> Array:
    """A private, finite, C-ordered float64 copy of a vector or a table."""
    numbers = np.array(convert_to_numbers(values, argument, names), dtype=np.float64, order="C")
    if numbers.ndim not in (1, 2) or 0 in numbers.shape[1:]:
        raise ValueError(
            f"{argument} must have one value, or one row of values, per row, not shape {numbers.shape}."
        )
    # Not a BLAS product: that would wake BLAS's threads, which then spin on the cores that ours need.
    if not np.abs(numbers).max(initial=0) <= LARGEST:
        invalid = np.abs(numbers) > LARGEST if allow_nan else ~(np.abs(numbers) <= LARGEST)
        for index in np.argwhere(invalid)[:1]:
            column = index[1] if numbers.ndim == 2 else (None if names is None else 0)
            raise ValueError(describe_bad_value(argument, numbers[tuple(index)], index[0], column, names))
    return numbers


def _wrap_series(y: Any) -> Any:
    """y, or its only column, as a narwhals Series; None if it cannot have categories."""
    wrapped: Any = None if get_numpy_dtypes(y) else wrap_native(y)
    if is_frame(wrapped):
        return wrapped.get_column(wrapped.columns[0]) if len(wrapped.columns) == 1 else None
    return wrapped


def _holds_labels(entries: Array) -> bool:
    if entries.dtype.kind == "O":
        return any(issubclass(kind, str | bytes | bool | np.bool_) for kind in set(map(type, entries.flat)))
    return entries.dtype.kind in "USTb"


def _read_classes(
    entries: Array, categories: list[Any] | None, is_declared: bool, allow_nan: bool
) -> tuple[Array, Array]:
    if entries.ndim == 2 and entries.shape[1] == 1:
        entries = entries[:, 0]
    if entries.ndim != 1:
        examples = [find_numeric_text(encode_labels(column)[1]) for column in entries.T if entries.ndim == 2]
        _refuse_numeric_text(next(filter(None, examples), None))
        raise ValueError(f"Class labels must be a single column, not shape {entries.shape}.")
    codes, labels = encode_labels(entries, categories)
    missing = codes == MISSING_CODE
    if missing.any() and not allow_nan:
        raise ValueError(describe_bad_value("y", np.nan, int(missing.argmax()), None, None))
    if not is_declared:
        _refuse_numeric_text(find_numeric_text(labels))
    if labels.dtype.kind == "O" and categories is None:
        try:
            sorted(labels)
        except TypeError as error:
            raise TypeError("y mixes labels of different types, such as text and numbers.") from error
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"y has {len(labels):,} classes, and the limit is {MAX_CLASSES}. Is it really a number?"
        )
    return np.where(missing, np.nan, codes), labels


def _refuse_numeric_text(example: str | None) -> None:
    if example is not None:
        raise TypeError(
            f"y holds numbers read as text, such as {example!r}. Convert it to numbers; or, if these are "
            "class labels, pass response='categorical'."
        )
