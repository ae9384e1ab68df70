"""Student distributions, which are Gaussian where df is infinite."""

import numpy as np
from scipy import special

from sdrplug.runtime.arrays import Array


def cap_df(df: Array) -> Array:
    """df, with infinity replaced by a value that gives the Gaussian to rounding."""
    return np.minimum(df, 1e18)


def compute_log_peak(df: Array, dimension: int) -> Array:
    """The log density of the standard distribution at its center."""
    values, inverse = np.unique(df, return_inverse=True)
    half, k = cap_df(values) / 2, dimension / 2
    # betaln stays accurate where the difference of two huge log-gammas would not.
    student = special.gammaln(k) - special.betaln(half, k) - k * np.log(half)
    peaks = np.where(np.isinf(values), 0.0, student) - k * np.log(2 * np.pi)
    return peaks[inverse.reshape(np.shape(df))]


def compute_log_decay(distances: Array, df: Array, dimension: int | Array) -> Array:
    """How far the log density falls from its peak, at these squared distances."""
    df = cap_df(df)
    return -(df + dimension) / 2 * np.log1p(distances / df)
