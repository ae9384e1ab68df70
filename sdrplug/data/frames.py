"""Converts data frames, series and labelled arrays to NumPy, and matches their columns by name."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from sdrplug.runtime.arrays import Array

# narwhals reads series, and not the bare arrays inside them: (module, array type, series constructor).
SERIES_CONSTRUCTORS = (("pandas", "Categorical", "Series"), ("pyarrow", "Array", "chunked_array"))
MAX_LISTED_NAMES = 10


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance`, for a library that is not imported unless the user imported it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_missing(value: Any) -> bool:
    """Whether one entry is None, NaN, NaT or pandas' NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # NA has no truth value
        return True


def get_numpy_dtypes(values: Any) -> set[Any]:
    """The dtypes of an array or a frame if all are NumPy's real or boolean types; otherwise an empty set.

    `np.asarray` reads such input exactly, in a fraction of the time that narwhals takes to inspect it.
    """
    if hasattr(type(values), "dtype"):
        dtypes = [values.dtype]
    else:
        dtypes = list(values.dtypes) if hasattr(type(values), "dtypes") else []
    is_numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in dtypes)
    return set(dtypes) if is_numeric else set()


def wrap_native(values: Any) -> Any:
    """A narwhals DataFrame or Series, or None if narwhals cannot read `values`."""
    if isinstance(values, np.ndarray | list | tuple | range | int | float):
        return None
    import narwhals.stable.v2 as nw

    for module, array_type, constructor in SERIES_CONSTRUCTORS:
        if is_instance(values, module, array_type):
            values = getattr(sys.modules[module], constructor)(values)
    try:
        wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    except nw.exceptions.DuplicateError:  # a frame with repeated names is read as an array
        return None
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def is_frame(wrapped: Any) -> bool:
    """Whether a result of `wrap_native` is a DataFrame."""
    return hasattr(wrapped, "columns")


def is_categorical(series: Any) -> bool:
    """Whether a narwhals Series has declared categories."""
    import narwhals.stable.v2 as nw

    return isinstance(series.dtype, nw.Categorical | nw.Enum)


def get_categories(series: Any) -> tuple[list[Any] | None, bool]:
    """A narwhals Series' categories in their declared order, or None; and whether that order is ordinal."""
    import narwhals.stable.v2 as nw

    with suppress(AttributeError):  # pandas gives no access to the categories of an Arrow dictionary
        ordered = is_categorical(series) and nw.is_ordered_categorical(series)
        # An unordered polars categorical lists its categories in order of appearance, which is arbitrary.
        if ordered or (is_categorical(series) and not series.implementation.is_polars()):
            return series.cat.get_categories().to_list(), ordered
    return None, False


def convert_series(series: Any) -> Array:
    """A narwhals Series as an array. Missing entries are NaN, NaT or None."""
    import narwhals.stable.v2 as nw

    dtype = series.dtype
    values = (series.cast(nw.Float64) if dtype.is_decimal() else series).to_numpy()
    if is_categorical(series) and series.null_count():  # Arrow converts a null index to some category
        return np.where(series.is_null().to_numpy(), np.array(None), values)
    return values


def convert_to_array(values: Any, argument: str) -> Array:
    """Any vector or table as an array, of objects where its entries differ in type. It may be masked."""
    if isinstance(values, np.ndarray):
        return values if np.ma.isMaskedArray(values) else np.asarray(values)
    if hasattr(type(values), "compute") and not is_instance(values, "xarray", "DataArray"):
        return convert_to_array(values.compute(), argument)
    if dtypes := get_numpy_dtypes(values):
        return np.asarray(values, np.result_type(*dtypes))
    wrapped = wrap_native(values)
    if is_frame(wrapped) and wrapped.columns:
        columns = [convert_series(series) for series in wrapped.iter_columns()]
        if len({"f" if column.dtype.kind in "iu" else column.dtype.kind for column in columns}) > 1:
            columns = [np.fromiter(column, object) for column in columns]
        return np.column_stack(columns)
    if wrapped is not None and not is_frame(wrapped):
        return convert_series(wrapped)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{argument} must be rectangular: its rows differ in length.") from error
    # NumPy converts the numbers and NaN of a list to text, if the list has any text.
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def convert_to_numbers(values: Any, argument: str, names: Sequence[str] | None = None) -> Array:
    """An array of real numbers, with NaN for missing entries. Numeric arrays are not copied."""
    array = convert_to_array(values, argument)
    if array.dtype.kind in "fiub":
        if np.ma.is_masked(array):
            return np.ma.filled(array.astype(np.float64), np.nan)
        return np.asarray(array)
    if array.dtype.kind == "c":
        raise TypeError(f"Complex data not supported: pass {argument}'s real and imaginary parts as columns.")
    if array.ndim not in (1, 2) or (array.dtype.kind in "mM" and names is None):
        raise TypeError(
            f"{argument} must be a table of numbers, not {type(values).__name__} of {array.dtype}."
        )
    columns = array[None] if array.ndim == 1 else array.T
    numbers = np.empty(columns.shape)
    for index, column in enumerate(columns):
        label = f"Column {index if names is None else repr(names[index])} of {argument}"
        numbers[index] = _convert_entries(column, label)
    return numbers[0] if array.ndim == 1 else numbers.T


def _convert_entries(column: Array, label: str) -> list[float]:
    numbers = []
    for row, value in enumerate(column):
        if isinstance(value, float):
            numbers.append(value)
        elif is_missing(value) or value is np.ma.masked:
            numbers.append(np.nan)
        elif isinstance(value, str | bytes):
            row = next((i for i, entry in enumerate(column) if _is_unparsable_text(entry)), row)
            raise TypeError(
                f"{label} is not numeric (text): row {row} is {str(column[row])!r}. Convert it to numbers. "
                "Text is a factor only in a data frame's column that holds no numbers."
            )
        elif isinstance(value, complex | np.datetime64 | np.timedelta64) or not hasattr(value, "__float__"):
            raise TypeError(
                f"{label} is not numeric ({type(value).__name__}): row {row} is {value}. "
                "Drop it, or convert it to numbers or to a categorical."
            )
        else:
            numbers.append(float(value))
    return numbers


def _is_unparsable_text(value: Any) -> bool:
    with suppress(ValueError, TypeError):
        float(value)
        return False
    return isinstance(value, str)


def get_column_names(table: Any) -> tuple[str, ...] | None:
    """The names of a data frame's columns, or the labels of a DataArray's last axis."""
    if is_instance(table, "xarray", "DataArray"):
        labels = table.indexes.get(table.dims[-1]) if table.ndim > 1 else None
    else:  # Arrow's `columns` are the data
        attribute = "column_names" if hasattr(type(table), "column_names") else "columns"
        labels = getattr(table, attribute) if hasattr(type(table), attribute) else None
    return None if labels is None else tuple(map(str, labels))


def find_column_order(names: Sequence[str], expected: Sequence[str], argument: str) -> list[int]:
    """The index in `names` of each expected name."""
    if tuple(names) == tuple(expected):
        return list(range(len(names)))
    indexes = {name: index for index, name in enumerate(names)}
    if absent := [name for name in expected if name not in indexes]:
        listing = ", ".join(map(repr, absent[:MAX_LISTED_NAMES]))
        raise ValueError(f"{argument} lacks {len(absent)} of the training columns: {listing}.")
    if len(indexes) < len(names) or len(set(expected)) < len(expected):
        raise ValueError(
            f"Column names repeat, so they cannot be matched: give {argument} the training columns in order."
        )
    return [indexes[name] for name in expected]


def match_columns(table: Any, expected: Sequence[str] | None, argument: str) -> Any:
    """The expected columns of a frame or a DataArray, in order. If either side has no names, `table`."""
    if expected is None or (names := get_column_names(table)) is None or names == tuple(expected):
        return table
    order, frame = find_column_order(names, expected, argument), wrap_native(table)
    return table[..., order] if frame is None else frame[:, order].to_native()


def get_row_labels(values: Any) -> Any:
    """The pandas index of a frame, a series, or a DataArray's first axis; otherwise None."""
    if is_instance(values, "xarray", "DataArray"):
        return values.indexes.get(values.dims[0]) if values.ndim else None
    labels = values.index if hasattr(type(values), "index") else None
    return labels if is_instance(labels, "pandas", "Index") else None


def require_same_row_order(**arguments: Any) -> None:
    """Refuse arguments whose indexes are permutations of each other: position and label then disagree."""
    unlabelled = (np.ndarray, type(None))
    indexes = {
        name: get_row_labels(values) for name, values in arguments.items() if type(values) not in unlabelled
    }
    labelled = [(name, index) for name, index in indexes.items() if index is not None]
    for name, index in labelled[1:]:
        first_name, first = labelled[0]
        if len(index) != len(first) or index.equals(first) or index.nlevels != first.nlevels:
            continue
        if index.isin(first).all() and first.isin(index).all():
            raise ValueError(
                f"The index of {name} is a permutation of the index of {first_name}. To match rows by label, "
                f"pass {name}.loc[{first_name}.index]. To match them by position, pass {name}.to_numpy()."
            )
