"""Exponentials and logarithms over whole arrays, in place.

NumPy has vector code for these only with AVX-512, and Numba only with Intel's SVML. Written as polynomials
they compile to vector code on any processor. Kernels of other files inline the scalar functions, so clear
Numba's cache after changing those.
"""

import math

import numpy as np

from sdrplug.runtime.arrays import Array
from sdrplug.runtime.jit import kernel

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(12, -1, -1))  # enough for |r| ≤ log(2) / 2
_LOG_SERIES = tuple(2 / k for k in range(19, 0, -2))  # of 2 artanh(s), enough for |s| ≤ 3 - √8
_VANISHING = -200.0  # products of smaller exponentials would be subnormal, which is slow
_NEGLIGIBLE = -45.0  # beside 1


@kernel
def compute_decay(x: float, least: float) -> float:
    """exp(min(x, 0)), or 0 below `least`. With x = k log(2) + r, that is 2^k exp(r). NaN stays NaN."""
    x = 0.0 if x > 0 else x
    k = np.floor((x if x > least else least) * (1 / _LOG_2) + 0.5)
    r, series = (least if x < least else x) - k * _LOG_2, 0.0
    for coefficient in _EXP_SERIES:
        series = series * r + coefficient
    power = np.int64((np.int64(np.int32(k)) + 1023) << 52).view(np.float64)
    return 0.0 if x < least else series * power


@kernel
def compute_log1p(x: float) -> float:
    """log(1 + x) for 0 ≤ x ≤ 1e300. With 1 + x = 2^k (1 + f), that is k log(2) + 2 artanh(f / (2 + f))."""
    x = 1e300 if x > 1e300 else x
    k = (np.float64((1 + x) * math.sqrt(2)).view(np.int64) >> 52) - 1023
    f = x if k == 0 else (1 + x) * np.int64((1023 - k) << 52).view(np.float64) - 1
    s, series = f / (2 + f), 0.0
    for coefficient in _LOG_SERIES:
        series = series * (s * s) + coefficient
    return np.int32(k) * _LOG_2 + s * series


@kernel
def apply_exp(exponents: Array) -> Array:
    """Replace each x of a matrix by exp(min(x, 0)), or by 0 where that is vanishingly small."""
    flat = exponents.reshape(-1)
    for i in range(len(flat)):
        flat[i] = compute_decay(flat[i], _VANISHING)
    return exponents


@kernel
def apply_log1p(values: Array) -> Array:
    """Replace each x ≥ 0 of a matrix by log(1 + x)."""
    flat = values.reshape(-1)
    for i in range(len(flat)):
        flat[i] = compute_log1p(flat[i])
    return values


@kernel
def normalize_log_weights(logs: Array) -> Array:
    """Turn log weights (K, b) into probabilities, 0 where negligible. Return each column's log total."""
    K, b = logs.shape
    tops, totals = logs[0].copy(), np.zeros(b)
    for k in range(1, K):
        row = logs[k]
        for i in range(b):
            tops[i] = max(tops[i], row[i])
    for k in range(K):
        row = logs[k]
        for i in range(b):
            row[i] = compute_decay(row[i] - tops[i], _NEGLIGIBLE)
            totals[i] += row[i]
    for i in range(b):
        tops[i] += compute_log1p(totals[i] - 1)
        totals[i] = 1 / totals[i]
    for k in range(K):
        row = logs[k]
        for i in range(b):
            row[i] *= totals[i]
    return tops
