"""Kernel-weighted moments around a bounded number of anchor rows, and the two updates that use them."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, RadialBasis, Rows, Step, Totals
from sdrplug_plugins.forward.local_linear import loops

BLOCK_ROW_COUNT = 512  # a block's kernel weights stay in cache
TRIMMING_MASS = 2.0  # a neighborhood with this many rows' worth of kernel weight counts half
RELATIVE_DAMPING = 1e-6  # keeps a direction without any slope where it is


class ScoreRegressions(NamedTuple):
    """The local linear regressions of L targets on the d scores, in m neighborhoods."""

    masses: Array  # (m,): the sums of the kernel weights
    means: Array  # (m, r): of z
    score_covariances: Array  # (m, r, d): of z and the scores, with the ridge penalty
    slopes: Array  # (m, d, L)
    residual_covariances: Array  # (m, r, L): of z and the residuals


class Neighborhoods:
    """The kernels exp(-|(z - anchor) B|² / (2 bandwidth²)), for orthonormal directions B (r, d).

    rows: z, of which only the first r columns are used; with their targets (n, L) and weights (n,).
    penalties: (r,), the ridge of the local regressions.
    """

    def __init__(
        self,
        rows: tuple[Rows, Array, Array],
        anchors: Data,
        directions: Array,
        bandwidth: float,
        penalties: Array,
    ) -> None:
        self.rows, self.directions, self.penalties = rows, directions, penalties
        centers = anchors.X.head(len(anchors))[:, : len(directions)] @ directions
        self.basis, self.anchor_weights = RadialBasis(centers, 0.5 / bandwidth**2), anchors.weights

    def compute_gradient_axes(self, frame: Array) -> Array:
        """Return the eigenvectors (r, k) of Σ_j weight_j b_j b_j', by decreasing eigenvalue.

        b_j is the local slope in the orthonormal coordinates z @ frame (r, k). It costs about n m k².
        """
        penalties, rotation = np.linalg.eigh((frame.T * self.penalties) @ frame)
        frame = frame @ rotation
        (sums,) = self._sum_blocks(partial(_sum_square_products, self.basis, self.directions, frame))
        cross = loops.compute_cross_covariances(sums, len(penalties), self.rows[1].shape[1])
        slopes = loops.solve_systems(loops.compute_covariances(sums, penalties), cross)
        return frame @ self._sort_slope_axes(slopes, sums[:, 0])

    def approximate_gradient_axes(self) -> Array:
        """Return those eigenvectors (r, r) for all of whitened z, in about n m r (d + L) operations.

        The covariance of z given the scores is replaced by its global value. That changes the size of a
        step away from B, and not whether B is stationary.
        """
        B, (masses, _, with_scores, slopes, outside) = self.directions, self._regress_on_scores()
        inside = slopes - loops.solve_systems(B.T @ with_scores, with_scores.transpose(0, 2, 1) @ outside)
        return self._sort_slope_axes(B @ inside + outside, masses)

    def minimize_average_variance(self, is_exact: bool = True) -> Array:
        """Return B after one round of alternating least squares on Σ_j weight_j var_j(t - b_j' B' z).

        The Hessian Σ_j weight_j cov_j(z) ⊗ b_j b_j' is summed by rows, so no cov_j(z) is formed. Unless
        `is_exact`, that second pass is replaced by the approximation of `approximate_gradient_axes`.
        """
        (r, d), B = self.directions.shape, self.directions
        masses, means, with_scores, slopes, residual_covariances = self._regress_on_scores()
        weighted, (first, second) = slopes * self._trim_weights(masses)[:, None, None], np.triu_indices(d)
        products = np.einsum("jpk,jpk->jp", weighted[:, first], slopes[:, second])
        if is_exact:
            shares = products / masses[:, None]
            (blocks,) = self._sum_blocks(partial(_sum_hessian_blocks, self.basis, B, shares))
            blocks += shares.sum(axis=0)[:, None, None] * np.diag(self.penalties)
            blocks -= _sum_outer_products(means, products)
        else:
            roots = np.linalg.solve(np.linalg.cholesky(B.T @ with_scores), with_scores.transpose(0, 2, 1))
            blocks = _sum_outer_products(roots.reshape(-1, r), products.repeat(d, axis=0))
            blocks += products.sum(axis=0)[:, None, None] * (np.eye(r) - B @ B.T)
        tensor = np.empty((d, r, d, r))
        tensor[first, :, second] = tensor[second, :, first] = blocks
        hessian = tensor.reshape(d * r, d * r)
        hessian.ravel()[:: r * d + 1] += RELATIVE_DAMPING * hessian.trace() / len(hessian) + 1e-200
        gradient = np.tensordot(weighted, residual_covariances, ((0, 2), (0, 2)))
        step = np.linalg.solve(hessian, gradient.ravel()).reshape(d, r).T
        return np.asarray(np.linalg.qr(B + step)[0])

    def _regress_on_scores(self) -> ScoreRegressions:
        (r, d), B = self.directions.shape, self.directions
        (sums,) = self._sum_blocks(partial(_sum_score_products, self.basis, B))
        cross = loops.compute_cross_covariances(sums, r, d + self.rows[1].shape[1])
        with_scores = cross[:, :, :d] + self.penalties[:, None] * B / sums[:, :1, None]
        slopes = loops.solve_systems(B.T @ with_scores, B.T @ cross[:, :, d:])
        means = sums[:, 1 : 1 + r] / sums[:, :1]
        return ScoreRegressions(
            sums[:, 0], means, with_scores, slopes, cross[:, :, d:] - with_scores @ slopes
        )

    def _sum_blocks(self, step: Step) -> Totals:
        Z, targets, weights = self.rows
        return Z.total(step, targets, weights, height=BLOCK_ROW_COUNT)

    def _trim_weights(self, masses: Array) -> Array:
        return np.asarray(self.anchor_weights * masses / (masses + TRIMMING_MASS))

    def _sort_slope_axes(self, slopes: Array, masses: Array) -> Array:
        weighted = slopes * np.sqrt(self._trim_weights(masses))[:, None, None]
        rows = weighted.transpose(0, 2, 1).reshape(-1, slopes.shape[1])
        return np.asarray(np.linalg.eigh(rows.T @ rows)[1][:, ::-1])


def _sum_square_products(
    basis: RadialBasis, directions: Array, frame: Array, block: Array, targets: Array, weights: Array
) -> tuple[Array]:
    Z = block[:, : len(directions)]
    products = loops.compute_products(Z @ frame, targets.copy(), weights.copy(), True)
    return (basis(Z @ directions).T @ products,)


def _sum_score_products(
    basis: RadialBasis, directions: Array, block: Array, targets: Array, weights: Array
) -> tuple[Array]:
    Z = block[:, : len(directions)].copy()
    scores = Z @ directions
    columns = np.ascontiguousarray(np.hstack([scores, targets]))
    return (basis(scores).T @ loops.compute_products(Z, columns, weights.copy(), False),)


def _sum_hessian_blocks(
    basis: RadialBasis, directions: Array, shares: Array, block: Array, targets: Array, weights: Array
) -> tuple[Array]:
    Z = block[:, : len(directions)]
    return (_sum_outer_products(Z, weights[:, None] * basis.combine(Z @ directions, shares)),)


def _sum_outer_products(Z: Array, weights: Array) -> Array:
    """Return Σ_i weight_i z_i z_i' for each column of weights (n, k), as (k, r, r)."""
    return np.array([(Z.T * column) @ Z for column in weights.T])
