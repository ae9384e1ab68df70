"""Fourth moments of the whitened predictors: tests of their shape, and the correction for kurtosis."""

import math

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.rows import Rows
from sdrplug.data.splitter import draw_rows
from sdrplug.reduction.whitening import Whitening
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.jit import kernel

# Every default fit of SAVE, pHd and DR pays for the test. To keep that near a tenth of the fit, larger data
# is probed on one row in PROBE_STEP, within these bounds.
MAX_COMPLETE_ROWS, PROBE_STEP, MIN_PROBE_ROWS, MAX_PROBE_ROWS = 2000, 16, 300, 2000
MAX_NORMAL_DEVIATIONS = 4.5  # standard errors of the log of a ratio of variances
MAX_PAIRED_ROWS = 500
MIN_DIRECTION_SHARE = 0.3  # an axis with less of the rows' directions owes its variance to a few rows


def is_near_normal(data: Data, whitening: Whitening) -> bool:
    """Whether var |z|² is near its normal value of 2 r (Mardia's test of kurtosis)."""
    if whitening.shrunk is not None or data.X.shape[1] >= len(data):
        return True  # too few rows to tell
    count, rank = len(data), whitening.finish.shape[1]
    probe_count = min(max(count // PROBE_STEP, MIN_PROBE_ROWS), MAX_PROBE_ROWS)
    step = 1 if count <= MAX_COMPLETE_ROWS else count // probe_count
    rows = data.X if step == 1 else data.X.subset(np.arange(0, count, step))
    centered, weights = rows.head(count) - whitening.mean, np.ascontiguousarray(data.weights[::step])
    variance, row_count, least_share = summarize_probe(
        centered, centered @ whitening.matrix, weights, whitening.scales
    )
    row_count = data.n if step == 1 else row_count
    # A probe with too little of a column's variance has missed a rare level, or a long tail.
    if math.log(least_share + 1e-300) < -MAX_NORMAL_DEVIATIONS * math.sqrt(2 / row_count):
        return False
    expected = 2 * rank * max(data.n - rank - 1, 1) / (data.n + 1)  # whitening evens the rows' lengths
    return abs(math.log(variance / expected + 1e-300)) < MAX_NORMAL_DEVIATIONS * math.sqrt(
        (2 + 12 / rank) / row_count
    )


@kernel
def summarize_probe(centered: Array, Z: Array, weights: Array, scales: Array) -> tuple[float, float, float]:
    """E[(|z|² - r)²], the effective row count, and the least of the columns' E[x²] / scale²."""
    squares = np.zeros(len(scales))
    total, total_of_squares, variance = 0.0, 0.0, 0.0
    for i in range(len(Z)):
        weight, row, scores, length = weights[i], centered[i], Z[i], 0.0
        for j in range(len(row)):
            squares[j] += weight * row[j] * row[j]
        for j in range(len(scores)):
            length += scores[j] * scores[j]
        variance += weight * (length - len(scores)) ** 2
        total += weight
        total_of_squares += weight * weight
    least_share = np.inf
    for j in range(len(scales)):
        if scales[j] > 0:
            least_share = min(least_share, squares[j] / total / scales[j] / scales[j])
    return variance / total, total * total / total_of_squares, least_share


def is_near_elliptical(rows: Rows) -> bool:
    """Whether the directions z / |z| are near uniform on the sphere, as for multivariate t predictors.

    These are Sobolev tests of degrees 3 and 4, which the error of the whitening hardly affects.
    """
    count, r = rows.shape
    Z = rows.take(draw_rows(count, MAX_PAIRED_ROWS, 0))
    Z /= np.linalg.norm(Z, axis=1, keepdims=True) + 1e-300
    normal_minimum = max(1 - math.sqrt(r / len(Z)), 0) ** 2  # the lower edge of Marchenko and Pastur
    if r == 1 or np.linalg.eigvalsh(Z.T @ Z)[0] * r / len(Z) < MIN_DIRECTION_SHARE * normal_minimum:
        return False
    cosines = (Z @ Z.T)[np.tri(len(Z), k=-1, dtype=bool)]
    squares = cosines * cosines
    harmonics = cosines * (squares - 3 / (r + 2)), squares * (squares - 6 / (r + 4)) + 3 / (r + 2) / (r + 4)
    return all(values.sum() < MAX_NORMAL_DEVIATIONS * math.sqrt(values @ values) for values in harmonics)


def compute_kurtosis_root(rows: Rows, shares: Array, trace: float) -> Array:
    """K^(-1/2), for K = E[|z|² z z'] / (trace + 2) with eigenvalues of at least 1. For normal Z, K is I."""
    (products,) = rows.total(_sum_fourth_moments, shares)
    values, vectors = np.linalg.eigh(products / (trace + 2))
    return (vectors / np.sqrt(np.maximum(values, 1.0))) @ vectors.T


def _sum_fourth_moments(Z: Array, shares: Array) -> tuple[Array]:
    scaled = Z * np.sqrt(shares * np.einsum("ij,ij->i", Z, Z))[:, None]
    return (scaled.T @ scaled,)
