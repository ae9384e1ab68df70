"""Centres and scales of columns, with one rule for what counts as constant."""

from functools import partial

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.rows import Rows
from sdrplug.runtime.arrays import Array

_HEAD = 16


def rough_centre(rows: Rows) -> Array:
    """A point near the mean, so that sums of squares do not cancel. It is exact in a constant column."""
    head = rows.head(_HEAD)
    return head[0] + np.add.reduce(head - head[0]) / len(head)


def column_scales(variances: Array, mean: Array, rows: Rows) -> Array:
    """Standard deviations, with 0 for columns that vary by rounding alone."""
    scales = np.sqrt(np.abs(variances))
    flat = scales <= 4e-16 * np.abs(mean) + 1e-120
    if flat.any():
        head = rows.head(256)
        for column in np.flatnonzero(flat & (np.ptp(head, axis=0) > 1e-14 * np.abs(mean)))[:1]:
            name = column if rows.names is None else repr(rows.names[column])
            raise ValueError(f"Column {name} of X varies by less than the limit of 1e-120. Rescale it.")
        if flat.all():
            raise ValueError("Every column of X is constant.")
        scales[flat] = 0.0
    return scales


def compute_column_moments(data: Data) -> tuple[Array, Array]:
    """The columns' means and `column_scales`, from one pass."""
    rough = rough_centre(data.X)
    sums, squares = data.X.total(partial(_column_sums, rough), data.weights)
    mean = rough + sums / data.n
    return mean, column_scales(squares / data.n - (sums / data.n) ** 2, mean, data.X)


def compute_reciprocals(scales: Array) -> Array:
    """1 / scale, and 0 for a constant column."""
    return np.divide(1, scales, out=np.zeros(scales.shape), where=scales > 0)


def _column_sums(centre: Array, block: Array, weights: Array) -> tuple[Array, Array]:
    gaps = block - centre
    return weights @ gaps, weights @ np.square(gaps, out=gaps)
