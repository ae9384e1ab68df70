"""Conditions the components on rows that each have their own noise variances or unobserved channels.

Every solver factorizes one matrix for each row and component, in the smallest space that the model allows.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array
from sdrplug_plugins.mixture import loops
from sdrplug_plugins.mixture.components import Components
from sdrplug_plugins.mixture.elimination import eliminate_pivots
from sdrplug_plugins.mixture.frame import Frame

MAX_WORK_FLOATS = 2**22  # in one temporary array
BLAS_SPEEDUP = 4  # of a multiply-add in a matrix product over one in a factorization


class RowTerms(NamedTuple):
    """What K components know about the observed part of b standardized rows. t is in y's units."""

    # (K, 1 + L, 1 + L, b). At [0, 0]: the squared distance, less `remainders`. At [0, 1:]: the conditional
    # mean of t, less c. At [1:, 1:]: its conditional covariance.
    moments: Array
    log_determinants: Array  # (K, b): of the covariance of the observed channels
    remainders: Array  # (b,): the part of the distance that lies outside the frame's basis

    @classmethod
    def allocate(cls, K: int, L: int, b: int) -> "RowTerms":
        return cls(np.empty((K, 1 + L, 1 + L, b)), np.empty((K, b)), np.zeros(b))


class RowSolver(ABC):
    """marginal: the law of X alone, whose last latent coordinates are t's. prior_roots: roots of Γ."""

    def __init__(self, marginal: Components, prior_roots: Array, frame: Frame) -> None:
        self.marginal, self.prior_roots, self.frame = marginal, prior_roots, frame
        self.centers, self.loadings = marginal.coefficients[:, 0], marginal.coefficients[:, 1:]
        self.K, self.J, self.D = self.loadings.shape
        self.L = prior_roots.shape[1]

    @property
    @abstractmethod
    def row_cost(self) -> float:
        """Roughly the multiply-adds for one row and component, if all rows share their finite variances."""

    @property
    def row_floats(self) -> int:
        """The size of a row's share of the largest temporary array."""
        return self.D**2 + len(self.frame.live)

    @abstractmethod
    def solve_chunk(self, standard: Array, is_observed: Array, noise: Array) -> RowTerms:
        """`solve` for rows whose temporary arrays are within MAX_WORK_FLOATS."""

    def solve(self, standard: Array, is_observed: Array, noise: Array) -> RowTerms:
        """The terms of rows (b, D) that are 0 where unobserved, with added variances (D,) or (b, D)."""
        height = max(1, MAX_WORK_FLOATS // self.row_floats)
        chunks = [slice(start, start + height) for start in range(0, max(len(standard), 1), height)]
        parts = [
            self.solve_chunk(standard[chunk], is_observed[chunk], noise if noise.ndim == 1 else noise[chunk])
            for chunk in chunks
        ]
        if len(parts) == 1:
            return parts[0]
        return RowTerms(*(np.concatenate(field, axis=-1) for field in zip(*parts, strict=True)))

    def compute_moments(self, k: int) -> tuple[Array, Array]:
        """Component k's covariance of the frame's coordinates, and that of t with them."""
        loadings = self.loadings[k]
        covariance = self.marginal.structure.to_matrices(self.marginal.noise[k]) + loadings.T @ loadings
        return covariance, self.prior_roots[k] @ loadings[-self.L :]

    def condition_dense(self, terms: RowTerms, k: int, packed: Array, borders: Array) -> None:
        """Fill component k's terms, from packed covariances, and the errors above t's covariances."""
        moments = terms.moments[k]
        eliminate_pivots(
            np.ascontiguousarray(packed), np.ascontiguousarray(borders), moments, terms.log_determinants[k]
        )
        moments[0] *= -1
        moments[1:, 1:] += (self.prior_roots[k] @ self.prior_roots[k].T)[..., None]


class LatentSolver(RowSolver):
    """Diagonal noise: Woodbury's identity leaves the precision of the J latent coordinates, I + W Ψ⁻¹ W'."""

    @property
    def row_cost(self) -> float:
        return self.J**3 / 6 + self.D * (self.J + 2) ** 2 / 2 / BLAS_SPEEDUP

    @property
    def row_floats(self) -> int:
        return self.K * (self.J + 2) ** 2 // 2 + 4 * self.D

    def solve_chunk(self, standard: Array, is_observed: Array, noise: Array) -> RowTerms:
        (b, _), J, L = standard.shape, self.J, self.L
        terms, borders = RowTerms.allocate(self.K, L, b), np.zeros((1 + L, J, b))
        diagonal = np.arange(1, J + 1).cumsum() - 1
        sum_channels = self._sum_with_shared_noise if noise.ndim == 1 else self._sum_with_row_noise
        for k, sums in enumerate(sum_channels(standard, is_observed.astype(np.float64), noise)):
            packed, borders[0], distances, log_precisions = sums
            packed[diagonal] += 1
            borders[1:, -L:] = self.prior_roots[k, ..., None]
            eliminate_pivots(packed, borders, terms.moments[k], terms.log_determinants[k])
            terms.log_determinants[k] -= log_precisions
            terms.moments[k, 0, 0] += distances
            terms.moments[k, :, 1:] *= -1
        return terms

    def _sum_with_row_noise(self, standard: Array, mask: Array, noise: Array) -> Iterator[tuple[Array, ...]]:
        """For each component, on observed channels: W Ψ⁻¹ W' packed, W Ψ⁻¹ e, e' Ψ⁻¹ e and log |Ψ⁻¹|."""
        for center, loadings, variances in zip(self.centers, self.loadings, self.marginal.noise, strict=True):
            precisions, errors = 1 / (noise + variances), standard - center
            log_precisions = np.einsum("ij,ij->i", np.log(precisions), mask)
            precisions *= mask
            packed = sum_pair_products(loadings, precisions)
            precisions *= errors
            yield packed, loadings @ precisions.T, np.einsum("ij,ij->i", precisions, errors), log_precisions

    def _sum_with_shared_noise(
        self, standard: Array, mask: Array, noise: Array
    ) -> Iterator[tuple[Array, ...]]:
        """The same sums, expanded in powers of the rows so that all components share the matrix products."""
        K, J, b = self.K, self.J, len(standard)
        precisions = 1 / (noise + self.marginal.noise)
        vectors = np.concatenate([self.loadings, self.centers[:, None]], axis=1)
        weighted = (vectors * precisions[:, None]).reshape(K * (J + 1), -1)
        linear, squares = (weighted @ standard.T).reshape(K, J + 1, b), precisions @ (standard**2).T
        grams = sum_pair_products(vectors * np.sqrt(precisions)[:, None], mask)
        for k, log_precisions in enumerate(np.log(precisions) @ mask.T):
            packed, constants = grams[k, : -J - 1], grams[k, -J - 1 :]
            yield (
                packed,
                linear[k, :J] - constants[:J],
                squares[k] - 2 * linear[k, J] + constants[J],
                log_precisions,
            )


class DenseSolver(RowSolver):
    """Correlated noise: factorizes the D × D covariance, with an identity in place of missing channels."""

    @property
    def row_cost(self) -> float:
        return self.D**3 / 6 + 5 * self.D**2

    def solve_chunk(self, standard: Array, is_observed: Array, noise: Array) -> RowTerms:
        terms, (rows, columns) = RowTerms.allocate(self.K, self.L, len(standard)), np.tril_indices(self.D)
        mask, added = is_observed.T.copy(), np.where(is_observed, noise, 1.0).T
        pairs, borders = mask[rows] & mask[columns], np.empty((1 + self.L, *mask.shape))
        for k, center in enumerate(self.centers):
            covariance, cross = self.compute_moments(k)
            packed = covariance[rows, columns, None] * pairs
            packed[rows == columns] += added
            borders[0], borders[1:] = (standard - center).T, cross[..., None]
            self.condition_dense(terms, k, packed, borders * mask)
        return terms


class ScoreSolver(RowSolver):
    """A frame with a basis B: each row is reduced to scores by generalized least squares, as in `Inverse`.

    R'R = B' diag(ρ) B may be singular, when a row has too few channels: R then has rows of 0.
    """

    @property
    def row_cost(self) -> float:
        return self.D**3 * (1 / 6 + 2 / BLAS_SPEEDUP) + 10 * self.D**2

    def solve_chunk(self, standard: Array, is_observed: Array, noise: Array) -> RowTerms:
        basis, leftover, r, b = self.frame.basis, self.frame.leftover, self.D, len(standard)
        assert basis is not None
        terms, (rows, columns) = RowTerms.allocate(self.K, self.L, b), np.tril_indices(r)
        weights, grams = is_observed * (leftover / (leftover + noise)), np.empty((b, r, r))
        grams[:, rows, columns] = grams[:, columns, rows] = sum_pair_products(basis.T, weights).T
        inverses = loops.inverse_cholesky(grams)
        R, scores = inverses @ grams, np.einsum("bij,bj->bi", inverses, (weights * standard) @ basis)
        residuals = standard - np.einsum("bij,bi->bj", inverses, scores) @ basis.T
        terms.remainders[:] = np.einsum("ij,ij,ij->i", weights, residuals, residuals) / leftover
        transposes = R.transpose(0, 2, 1).copy()
        for k, center in enumerate(self.centers):
            covariance, cross = self.compute_moments(k)
            stacked = np.vstack([covariance - leftover * np.eye(r), center, cross])
            products = (R.reshape(-1, r) @ stacked.T).reshape(b, r, len(stacked))
            packed = (products[..., :r] @ transposes).reshape(b, r * r).T[rows * r + columns]
            packed[rows == columns] += leftover
            products[..., r] = scores - products[..., r]
            self.condition_dense(terms, k, packed, products[..., r:].T)
        hidden = (is_observed * np.log(leftover + noise)).sum(axis=1) - r * np.log(leftover)
        return terms._replace(log_determinants=terms.log_determinants + hidden)


def sum_pair_products(vectors: Array, weights: Array) -> Array:
    """Packed lower triangles (..., pairs, b) of V diag(w) V', for V (..., J, D) and each row w of (b, D)."""
    *batch, J, D = vectors.shape
    rows, columns = np.tril_indices(J)
    packed = np.empty((*batch, len(rows), len(weights)))
    if len(weights) < J or vectors.size * J > 2 * MAX_WORK_FLOATS:
        for index, row in enumerate(weights):
            packed[..., index] = ((vectors * row) @ vectors.swapaxes(-1, -2))[..., rows, columns]
        return packed
    pairs = vectors[..., rows, :] * vectors[..., columns, :]
    return (pairs.reshape(-1, D) @ weights.T).reshape(packed.shape)


def build_row_solver(marginal: Components, prior_roots: Array, frame: Frame) -> RowSolver:
    """The solver that suits the frame and the noise structure."""
    solver: type[RowSolver] = ScoreSolver
    if frame.basis is None:
        solver = LatentSolver if marginal.structure.is_diagonal else DenseSolver
    return solver(marginal, prior_roots, frame)
