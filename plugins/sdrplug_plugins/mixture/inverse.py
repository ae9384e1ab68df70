"""High to low: the law of y given X, with known measurement noise and unobserved channels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index, compute_log_decay, compute_log_peak, normalize_log_weights
from sdrplug_plugins.mixture.components import Components, Scorer
from sdrplug_plugins.mixture.elimination import LANES, eliminate_missing
from sdrplug_plugins.mixture.frame import Frame
from sdrplug_plugins.mixture.rowwise import MAX_WORK_FLOATS, RowTerms, build_row_solver

# Correcting for m missing channels takes m³/6 multiply-adds, and this many for each of m² table entries.
CORRECTION_OVERHEAD = 8


class Conditional(NamedTuple):
    """The mixture that y follows given each of b rows, in y's units."""

    weights: Array  # (K, b)
    means: Array  # (K, L, b)
    shapes: Array  # (K, L, L), or (b, K, L, L) if they differ by row
    distances: Array  # (K, b)
    dimensions: Array | int  # of the laws that the distances follow: one number, or (b,)
    log_densities: Array  # (b,), of the observed part of X; complete only if `with_density` was set


class Inverse:
    """An E step in which t is latent too, followed by reading t off.

    noise: (p,) measurement variances that all rows share, or None.

    In a frame with a basis B, a standardized row s has covariance B (C_k - λI) B' + diag(λ / ρ), where λ
    is the leftover variance and ρ = λ / (λ + noise). With √ρ B = QR, only the scores Q' √ρ s depend on k.
    """

    def __init__(self, components: Components, frame: Frame, noise: Array | None = None) -> None:
        self.components, self.frame = components, frame
        self.noise = np.zeros(len(frame.live)) if noise is None else frame.standardize_variances(noise)
        self.marginal, roots = components.marginal()
        self.prior_roots = frame.y_scales[:, None] * roots  # of Γ, in y's units
        self.basis, self.root_weights, observed = frame.basis, np.ones(len(frame.live)), self.marginal
        if noise is not None and frame.basis is None:
            observed = replace(observed, noise=observed.noise + observed.structure.from_variances(self.noise))
        elif noise is not None and frame.basis is not None:
            self.root_weights = np.sqrt(frame.leftover / (frame.leftover + self.noise))
            self.basis, R = np.linalg.qr(self.root_weights[:, None] * frame.basis)
            leftover = frame.leftover * np.eye(frame.width)
            covariances = R @ (observed.structure.to_matrices(observed.noise) - leftover) @ R.T + leftover
            observed = replace(observed, coefficients=observed.coefficients @ R.T, noise=covariances)
        self.projection = None if self.basis is None else self.root_weights[:, None] * self.basis
        self.scorer, self.L = Scorer(observed), len(frame.y_scales)
        # t = c + readout @ v[-L:], because t's coordinates are last and the root is triangular.
        self.readout = self.prior_roots @ self.scorer.latent[:, -self.L :, -self.L :].transpose(0, 2, 1)
        self.centers = (frame.y_centre + frame.y_scales * components.c)[..., None]
        self.shapes = self.readout @ self.readout.transpose(0, 2, 1)

    def condition(self, block: Array, row_noise: Array | None, with_density: bool = False) -> Conditional:
        """Condition on a block (b, p), in which NaN is unobserved, with variances `row_noise` (b, p)."""
        standard = self.frame.standardise(block)
        if row_noise is not None or np.isnan(standard.sum()):
            return self._condition_by_row(standard, row_noise)
        distances, offsets = self._score(standard)
        weights, _ = self.scorer.log_joint(distances)
        log_densities = normalize_log_weights(weights)
        if with_density:
            log_densities += np.log(self.root_weights).sum() - self.frame.log_x_scale
            log_densities -= self._compute_remainders(standard) / 2
        offsets += self.centers
        return Conditional(weights, offsets, self.shapes, distances, self.frame.width, log_densities)

    def _score(self, standard: Array) -> tuple[Array, Array]:
        """The distances (K, b) of complete rows, and the conditional means less c, (K, L, b)."""
        scores = standard if self.projection is None else standard @ self.projection
        regressors, distances = self.scorer.score(scores, np.ones((1, len(standard))))
        last = regressors[:, -self.L :]
        return (
            distances,
            self.readout * last if self.L == 1 else self.readout @ last,
        )  # matmul is slow on 1 × 1

    def _compute_remainders(self, standard: Array) -> Array:
        """The squared distances (b,) of complete rows from the span of the basis."""
        if self.basis is None:
            return np.zeros(len(standard))
        weighted = standard * self.root_weights
        weighted -= weighted @ self.basis @ self.basis.T
        return np.einsum("ij,ij->i", weighted, weighted) / self.frame.leftover

    def _condition_by_row(self, standard: Array, row_noise: Array | None) -> Conditional:
        is_missing = np.isnan(standard)
        standard[is_missing] = 0.0
        is_empty = is_missing.all(axis=1)
        is_missing[is_empty] = False  # their results are discarded, so they take the cheapest path
        solver = build_row_solver(self.marginal, self.prior_roots, self.frame)
        if row_noise is not None:
            terms = solver.solve(standard, ~is_missing, self.frame.standardize_variances(row_noise))
        elif _is_correction_cheaper(is_missing, solver.row_cost):
            terms = self._correct_for_missing(standard, is_missing)
        else:
            terms = solver.solve(standard, ~is_missing, self.noise)
        law = self._weigh_components(terms, is_missing)
        law.weights[:, is_empty] = law.means[..., is_empty] = law.log_densities[is_empty] = np.nan
        return law

    def _correct_for_missing(self, standard: Array, is_missing: Array) -> RowTerms:
        """Integrate the missing entries, which are 0 in `standard`, out of a complete row's law."""
        columns, counts = np.flatnonzero(is_missing.any(axis=0)), is_missing.sum(axis=1)
        missing = np.zeros((len(standard), 1 + counts.max()), np.intp)
        missing[:, 0] = counts
        missing[:, 1:][np.arange(counts.max()) < counts[:, None]] = np.nonzero(is_missing[:, columns])[1]
        frame, diagonal_index = self.frame, np.diag_indices(len(columns))
        terms = RowTerms.allocate(len(self.shapes), self.L, len(standard))
        scores = standard if self.projection is None else standard @ self.projection
        for k, center in enumerate(self.marginal.coefficients[:, 0]):
            center = center if frame.basis is None else frame.basis @ center
            diagonal, left, right, gains = self._factor_precision(k, columns)
            features = standard @ right.T if self.projection is None else scores
            shifts = -diagonal * center[columns] - left @ (right @ center)
            table = np.column_stack([left @ right[:, columns], shifts, gains])
            table[diagonal_index] += diagonal
            eliminate_missing(features, left, table, missing, terms.moments[k], terms.log_determinants[k])
        distances, offsets = self._score(standard)
        moments, log_determinants, remainders = terms
        moments[:, 0, 0] += distances
        moments[:, 0, 1:] += offsets
        np.subtract(self.shapes[..., None], moments[:, 1:, 1:], out=moments[:, 1:, 1:])
        log_determinants += (len(frame.live) - frame.width) * np.log(frame.leftover)
        log_determinants -= 2 * (self.scorer.log_roots[:, None] + np.log(self.root_weights).sum())
        remainders += self._compute_remainders(standard)
        return terms

    def _factor_precision(self, k: int, columns: Index) -> tuple[Array, Array, Array, Array]:
        """Some rows of component k's precision of X, as diag(d) + left @ right; and the slopes of E[t]."""
        structure, root, latent = self.scorer.structure, self.scorer.roots[k], self.scorer.linear[k, 1:]
        loadings = latent.T[columns] if self.projection is None else self.projection[columns] @ latent.T
        gains = loadings[:, -self.L :] @ self.readout[k].T
        if self.projection is None and structure.is_diagonal:
            return root[columns] ** 2, -loadings, latent, gains
        right = np.eye(self.frame.width) if self.projection is None else self.projection.T
        selector = right.T[columns]
        left = structure.multiply_rows(structure.multiply_rows(selector, root), root, transpose=True)
        diagonal = 0.0 if self.projection is None else 1 / self.frame.leftover
        return (
            diagonal * self.root_weights[columns] ** 2,
            left - loadings @ latent - diagonal * selector,
            right,
            gains,
        )

    def _weigh_components(self, terms: RowTerms, is_missing: Array) -> Conditional:
        """The remainder outside the basis is Gaussian if a row is complete, and part of θ's law if not."""
        frame, alpha = self.frame, self.components.alpha
        observed_counts, is_complete = (~is_missing).sum(axis=1), ~is_missing.any(axis=1)
        dimensions = np.where(is_complete, frame.width, observed_counts)
        distances = np.maximum(terms.moments[:, 0, 0] + np.where(is_complete, 0.0, terms.remainders), 0.0)
        logs = np.log(self.components.pi)[:, None] - terms.log_determinants / 2
        if alpha is None:
            logs -= (distances + dimensions * np.log(2 * np.pi)) / 2
        else:
            levels, index = np.unique(dimensions, return_inverse=True)
            peaks = np.column_stack([compute_log_peak(2 * alpha, level) for level in levels])
            logs += peaks[:, index] + compute_log_decay(distances, 2 * alpha[:, None], dimensions)
        log_densities = normalize_log_weights(logs) - ~is_missing @ np.log(frame.scales[frame.live])
        log_densities -= (
            is_complete * (terms.remainders + (observed_counts - dimensions) * np.log(2 * np.pi)) / 2
        )
        means, shapes = self.centers + terms.moments[:, 0, 1:], terms.moments[:, 1:, 1:]
        return Conditional(logs, means, shapes.transpose(3, 0, 1, 2), distances, dimensions, log_densities)


def _is_correction_cheaper(is_missing: Array, solver_cost: float) -> bool:
    """Whether `_correct_for_missing` beats a solver's cost for each row, within the limit on memory."""
    counts = np.sort(is_missing.sum(axis=1))[::-LANES]  # every row of a tile costs as much as its largest
    floats = max(is_missing.any(axis=0).sum() ** 2, counts[0] ** 2 * min(LANES, len(is_missing)))
    return bool(
        np.mean(counts**3 / 6 + CORRECTION_OVERHEAD * counts**2) < solver_cost and floats <= MAX_WORK_FLOATS
    )
