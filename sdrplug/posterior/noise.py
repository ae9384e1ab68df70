"""Reads the known measurement variances of the rows to predict from."""

from typing import Any

import numpy as np

from sdrplug.data.frames import convert_to_numbers, get_column_names, is_instance, match_columns
from sdrplug.data.rows import LARGEST
from sdrplug.data.schema import Schema
from sdrplug.runtime.arrays import Array


def read_noise(noise: Any, schema: Schema, row_count: int) -> Array | None:
    """Variances (p,) that all rows share, or (n, p), which `clean_row_noise` checks; None for no noise.

    The indicators of the factors may be left out, and then have no noise.
    """
    if noise is None:
        return None
    p, names, factor_terms = schema.n_features, schema.names, [factor.column for factor in schema.factors]
    numeric = [columns[0] for index, (_, columns) in enumerate(schema.terms) if index not in factor_terms]
    is_series = is_instance(noise, "pandas", "Series")
    noise = noise.to_frame().T if is_series else noise
    if names is not None and not set(names) <= set(get_column_names(noise) or names):
        names = tuple(names[column] for column in numeric)
    noise = np.full(p, noise) if np.ndim(noise) == 0 else match_columns(noise, names, "noise")
    variances = noise if is_instance(noise, "dask.array", "Array") else convert_to_numbers(noise, "noise")
    variances = variances[0] if is_series else variances
    if variances.shape[-1] == len(numeric) < p:
        given, variances = variances, np.zeros((*variances.shape[:-1], p))
        variances[..., numeric] = given
    if variances.shape == (row_count, p):
        return variances
    if variances.shape != (p,):
        raise ValueError(
            f"noise must be a variance: one number, one for each of {p} columns, or an array of X's shape "
            f"{(row_count, p)}. Got shape {variances.shape}."
        )
    return _check_variances(np.asarray(variances, np.float64))


def clean_row_noise(noise: Array, block: Array) -> Array | None:
    """A block's checked variances (b, p), or None if all are 0. Those of unobserved entries are ignored."""
    return _check_variances(np.where(np.isnan(block), 0.0, np.asarray(noise, np.float64)))


def _check_variances(variances: Array) -> Array | None:
    if not (is_valid := (variances >= 0) & (variances <= LARGEST**2)).all():
        raise ValueError(
            f"noise must be a variance, finite and at least 0, got {variances[~is_valid][0]:g}. "
            "To mark a channel as unobserved, put NaN in X."
        )
    return variances if variances.any() else None
