"""Reads X, of any supported type, as `Rows`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from sdrplug.data.factors import MIN_UNCOPIED_ROWS, ColumnStore, read_columns
from sdrplug.data.frames import (
    convert_to_numbers,
    get_column_names,
    get_numpy_dtypes,
    is_frame,
    is_instance,
    match_columns,
    wrap_native,
)
from sdrplug.data.rows import Rows
from sdrplug.data.schema import Factor, Schema
from sdrplug.runtime.arrays import Array, Index


def read_predictors(
    X: Any, schema: Schema | None = None, *, allow_nan: bool = False, by_name: bool = True
) -> Rows:
    """Validate X, and encode its factors. Given a fit's schema, check X against it.

    allow_nan: pass missing entries on as NaN. A missing level is NaN in all of its factor's indicators.
    by_name: match a frame's columns to the schema's by name, and not by position.
    """
    rows = encode_factors(read_raw_predictors(X, schema, by_name), schema)[0]
    return replace(rows, allow_nan=True) if allow_nan else rows


def read_raw_predictors(X: Any, schema: Schema | None, by_name: bool = True) -> Rows:
    """The first step of `read_predictors`. Until `encode_factors`, each factor has the levels found in X."""
    names = None
    if type(X) is not np.ndarray:
        if hasattr(type(X), "toarray"):
            raise TypeError("X is a sparse matrix, and these methods need dense data: pass X.toarray().")
        if schema is not None and _is_single_row(X, schema):
            X = X.to_frame().T.infer_objects()
        if is_instance(X, "dask.dataframe", "DataFrame") or hasattr(type(X), "collect"):
            raise TypeError("X is a lazy data frame: collect it, or pass X.to_dask_array(lengths=True).")
        if schema is not None and by_name:
            X = match_columns(X, schema.term_names, "X")
        names = get_column_names(X)
        if names and not _is_numeric_array(X, schema) and is_frame(frame := wrap_native(X)):
            if schema is not None and len(names) != len(schema.terms):
                raise ValueError(
                    f"X has {len(names)} columns, but the fit was made with {len(schema.terms)}."
                )
            return Rows(read_columns(frame, schema))
        X = X.data if is_instance(X, "xarray", "DataArray") else X
        if is_instance(X, "dask.array", "Array"):
            from sdrplug.data.chunks import read_dask_array

            return _check_shape(read_dask_array(X, names), schema)
    values = convert_to_numbers(X, "X", names)
    if values.ndim == 1 and (schema is None or schema.n_features == 1):
        values = values[:, None]
    return _check_shape(Rows(values, names), schema)


def encode_factors(
    rows: Rows, schema: Schema | None, index: Index | None = None
) -> tuple[Rows, tuple[Factor, ...]]:
    """The rows with the schema's levels, or else with the levels that occur at `index`; and their factors.

    The rows' `names` give the frame's column that each encoded column comes from.
    """
    if not isinstance(rows.source, ColumnStore):
        return rows, () if schema is None else schema.factors
    store = rows.source.align_levels(schema, index)
    names = tuple(column.name for column in store.columns for _ in range(column.width))
    rows = Rows(store, names)
    return Rows(store[:], names) if rows.fits_in_cache else rows, store.factors


def find_incomplete_rows(rows: Rows) -> Array:
    """A mask (n,) of the rows of `read_raw_predictors` that have a missing entry."""
    if isinstance(rows.source, ColumnStore):
        return reduce(np.logical_or, rows.source.find_missing_entries())
    return replace(rows, allow_nan=True).collect(_has_nan)


def describe_missing_entries(rows: Rows) -> str:
    """A sentence on the column of `read_raw_predictors` that has the most missing entries, if any has."""
    if isinstance(rows.source, ColumnStore):
        counts = np.array([mask.sum() for mask in rows.source.find_missing_entries()])
        names: Sequence[str] | None = [column.name for column in rows.source.columns]
    else:
        (counts,) = replace(rows, allow_nan=True).total(lambda block: (np.isnan(block).sum(axis=0),))
        names = rows.names
    index = int(counts.argmax())
    label = index if names is None else repr(names[index])
    return f"Column {label} of X lacks the most: {counts[index]}." if counts[index] else "None is in X."


def _has_nan(block: Array) -> Array:
    return np.asarray(np.isnan(block).any(axis=1))


def _is_single_row(X: Any, schema: Schema) -> bool:
    """Whether X is a row of a pandas frame, such as frame.iloc[0], and not the fit's only column."""
    if not is_instance(X, "pandas", "Series"):
        return False
    return len(schema.terms) > 1 or (schema.term_names is not None and schema.term_names[0] in X.index)


def _is_numeric_array(frame: Any, schema: Schema | None) -> bool:
    """Whether `np.asarray` reads the frame exactly, and without a large copy."""
    dtypes = () if schema is not None and schema.factors else get_numpy_dtypes(frame)
    return len(dtypes) == 1 or (len(dtypes) > 1 and len(frame) < MIN_UNCOPIED_ROWS)


def _check_shape(rows: Rows, schema: Schema | None) -> Rows:
    shape = rows.source.shape
    if len(shape) != 2:
        raise ValueError(
            f"X must have shape (rows, columns), not {shape}. For one row, pass np.reshape(X, (1, -1))."
        )
    if shape[1] == 0:
        raise ValueError(f"X has no columns: 0 feature(s) (shape={shape}).")
    if schema is not None and shape[1] != schema.n_features:
        remedy = " Pass a data frame, so that its factors can be encoded." if schema.factors else ""
        raise ValueError(f"X has {shape[1]} columns, but the fit was made with {schema.n_features}.{remedy}")
    return rows
