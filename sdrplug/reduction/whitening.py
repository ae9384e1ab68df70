"""Coordinates in which the predictors have identity covariance, found as accurately as by QR."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.rows import Rows
from sdrplug.data.scales import column_scales, compute_reciprocals, rough_centre
from sdrplug.record import lazy
from sdrplug.reduction.moments import Moments
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.linear_algebra import MAX_VARIANCE_INFLATION, compute_inverse_root
from sdrplug.runtime.memory import require_memory

# A pass over (rows, centre) that also returns their products if the flag is set.
Scan: TypeAlias = Callable[[Rows, Array, bool], Moments]


@dataclass(frozen=True, eq=False)
class Whitening:
    """Z = (X - mean) @ matrix = (rows - centre - offset) @ finish.

    `rows` is X itself, or (X - a point) @ rough where that is more accurate or narrower. Passes work on
    those rows, and `finish` is applied to their small results.
    """

    rows: Rows
    centre: Array
    offset: Array
    finish: Array
    mean: Array
    scales: Array  # the columns' standard deviations; 0 marks a constant one
    rough: Array | None = None
    redundant: tuple[int, ...] = ()  # the columns that are combinations of others
    shrunk: Array | None = None  # the variances of Z, where a ridge makes them less than 1
    variances: Array | None = None  # the correlation matrix's eigenvalues, if Z is along its eigenvectors

    @lazy
    def matrix(self) -> Array:
        return self.finish if self.rough is None else self.rough @ self.finish

    def coefficients(self, vectors: Array) -> Array:
        """matrix @ vectors, without forming a matrix that is as large as X."""
        turned = self.finish @ vectors
        return turned if self.rough is None else self.rough @ turned

    def transform(self, X: Array) -> Array:
        """Z for new rows of X."""
        centred = X - self.mean
        return (centred if self.rough is None else centred @ self.rough) @ self.finish

    def apply(self, block: Array) -> Array:
        """Z for a block of `rows`."""
        return (block - self.centre - self.offset) @ self.finish

    def __getstate__(self) -> dict[str, object]:
        """What `apply` needs, for it may travel to a worker. The data may not."""
        return {name: getattr(self, name) for name in ("centre", "offset", "finish")}

    @lazy
    def principal(self) -> "Whitening":
        """The whitening whose coordinates are the principal components of standardised X."""
        if self.variances is not None:
            return replace(self)  # caching `self` would make a cycle, and keep the rows alive
        _, inverse_roots, rotation = np.linalg.svd(self.scales[:, None] * self.matrix, full_matrices=False)
        return replace(self, finish=self.finish @ rotation[::-1].T, variances=inverse_roots[::-1] ** -2.0)

    def with_ridge(self, ridge: float) -> "Whitening":
        """Whiten as if `ridge` were added to the diagonal of the correlation matrix."""
        principal = self.principal
        assert principal.variances is not None
        shrunk = principal.variances / (principal.variances + ridge)
        return replace(principal, finish=principal.finish * np.sqrt(shrunk), shrunk=shrunk, variances=None)


def compute_mean_and_covariance(moments: Moments, n: float) -> tuple[Array, Array]:
    offset = np.add.reduce(moments.sums) / n
    return offset, np.add.reduce(moments.products) / n - offset[:, None] * offset


def project_rows(centre: Array, matrix: Array, block: Array) -> Array:
    return (block - centre) @ matrix


def whiten(data: Data, scan: Scan) -> tuple[Whitening, Moments]:
    """Whiten X. The pass that finds the covariance is the caller's own, and its result is returned too."""
    n, p = data.X.shape
    centre = rough_centre(data.X)
    if p > n:
        whitening = _whiten_wide(data, centre)
        return whitening, scan(whitening.rows, whitening.centre, False)
    require_memory(8 * p * p, f"The covariance of {p:,} columns", "Screen or compress the columns first.")
    moments = scan(data.X, centre, True)
    offset, covariance = compute_mean_and_covariance(moments, data.n)
    mean = centre + offset
    scales = column_scales(covariance.diagonal(), mean, data.X)
    root, sound = compute_inverse_root(covariance, scales)
    if sound:
        return Whitening(data.X, centre, offset, root, mean, scales), moments
    return _whiten_again(data, scan, mean, scales, covariance)


def _whiten_again(
    data: Data, scan: Scan, mean: Array, scales: Array, covariance: Array
) -> tuple[Whitening, Moments]:
    """The products squared the condition number. Whiten roughly, and take them again."""
    live = scales > 0
    values, vectors = np.linalg.eigh(covariance[np.ix_(live, live)] / np.outer(scales[live], scales[live]))
    roots = np.sqrt(np.maximum(values, 1e-13 * values[-1]))
    rough = np.zeros((len(mean), len(roots)))
    rough[live] = vectors / roots / scales[live, None]
    rows = data.X.mapped(partial(project_rows, mean, rough), len(roots)).cached()
    moments = scan(rows, np.zeros(len(roots)), True)
    offset, covariance = compute_mean_and_covariance(moments, data.n)
    values, turn = np.linalg.eigh(covariance)
    _, spreads, axes = np.linalg.svd((turn * np.sqrt(np.maximum(values, 0))).T * roots)
    directions = vectors @ axes.T
    real = _above_rounding(spreads, directions, mean[live] / scales[live], data.X)
    redundant = tuple(np.flatnonzero(live)[np.linalg.norm(directions[:, ~real], axis=1) > 1e-4].tolist())
    finish = roots[:, None] * axes[real].T / spreads[real]
    zero, variances = np.zeros(len(roots)), spreads[real] ** 2
    return Whitening(rows, zero, offset, finish, mean, scales, rough, redundant, None, variances), moments


def _whiten_wide(data: Data, centre: Array) -> Whitening:
    """Work in the span of the rows, and never build p × p."""
    n, p = data.X.shape
    require_memory(4 * n * p, f"Whitening {n:,} rows of {p:,} columns", "Screen the columns first.")
    shares = data.weights / data.n
    X = data.X.take()
    X -= centre
    offset = shares @ X
    X -= offset
    mean = centre + offset
    scales = column_scales(np.einsum("i,ij,ij->j", shares, X, X), mean, data.X)
    inverse = compute_reciprocals(scales)
    X *= inverse
    X *= (roots := np.sqrt(shares)[:, None])
    directions, spreads, scores = _wide_svd(X)
    real = _above_rounding(spreads, directions, mean * inverse, data.X)
    rough = directions if real.all() else directions[:, real]
    rough *= inverse[:, None]
    rough /= spreads[real]
    zero, rows = np.zeros(rough.shape[1]), Rows.of(np.ascontiguousarray(scores[:, real] / roots))
    return Whitening(rows, zero, zero, np.eye(len(zero)), mean, scales, rough, variances=spreads[real] ** 2)


def _wide_svd(X: Array) -> tuple[Array, Array, Array]:
    """V, s and U with X = U s V', for centred rows. Their products serve where those are accurate enough."""
    values, vectors = np.linalg.eigh(X @ X.T)
    if values[1] * MAX_VARIANCE_INFLATION > values[-1]:  # centring makes the first one 0
        spreads, scores = np.sqrt(values[:0:-1]), vectors[:, :0:-1]
        return X.T @ (scores / spreads), spreads, scores
    directions, spreads, scores = np.linalg.svd(X.T, full_matrices=False)
    return directions, spreads, scores.T


def _above_rounding(spreads: Array, directions: Array, offsets: Array, rows: Rows) -> Array:
    """Which directions of standardised X vary by more than the rounding of the stored numbers."""
    dtype = rows.source.dtype
    precision = np.finfo(dtype if dtype.kind == "f" and dtype.itemsize < 8 else np.float64).eps
    rounding = float(precision) * np.sqrt(1 + np.max(offsets**2))  # a bound, which is mostly enough
    if rounding >= spreads[-1]:
        rounding = float(precision) * np.sqrt((1 + offsets**2) @ directions**2)
    return (spreads > np.maximum(rounding, 1e-10 * spreads[0])) | (spreads == spreads[0])
