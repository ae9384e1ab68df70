"""The posterior of a Gaussian process: exact for rows in memory, and by Nyström's method for any number."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag, lapack

from sdrplug.toolkit import Array, Index, Record, Rows, lazy
from sdrplug_plugins.forward.kernels import MultiquadricBasis, evaluate_kernel
from sdrplug_plugins.forward.marginal_likelihood import factorize_covariance
from sdrplug_plugins.forward.process.covariance import RELATIVE_JITTER, Covariance, TrainingRows

NYSTROM_CENTER_COUNT = 600
# The jitter bounds the amplification of the normal equations' rounding error, which grows with the row count.
JITTER_PER_ROW, MIN_JITTER, MAX_JITTER = 2e-11, 1e-8, 1e-7
MAX_VARIANCE_ROWS = 400  # the variance only shapes the intervals, which are calibrated afterwards
NYSTROM_BLOCK_ROWS, VARIANCE_BLOCK_ROWS = 1024, 160


@dataclass(frozen=True, eq=False)
class LatentPosterior(
    Record,
    stored_name="sdrplug_plugins:LatentPosterior",
    stored_fields="covariance centers dual_coefficients feature_coefficients signal_variances",
):
    """The mean is k(u, centers) dual_coefficients + features feature_coefficients."""

    covariance: Covariance
    centers: Array  # (m, q), as coordinates
    dual_coefficients: Array  # (m, L)
    feature_coefficients: Array  # (features, L)
    signal_variances: Array  # (L,)

    stored_layout = (
        "centers(1+n,Q) dual_coefficients(1+n,t) feature_coefficients(1+Q+a,t) signal_variances(t)>=0"
    )

    def derive_dimensions(self) -> dict[str, int]:
        return {"a": int(np.count_nonzero(self.covariance.additive > 0))}

    @lazy
    def center_points(self) -> Array:
        return self.covariance.embed_coordinates(self.centers)[0]

    @lazy
    def basis(self) -> MultiquadricBasis:
        return MultiquadricBasis(self.center_points)

    @lazy
    def variance_model(self) -> tuple[MultiquadricBasis, Array, Array]:
        """The basis and features of some centers, and the inverse Cholesky factor of their covariance."""
        step = -(-len(self.centers) // MAX_VARIANCE_ROWS)
        points, features = self.covariance.embed_coordinates(self.centers[::step])
        return (
            MultiquadricBasis(points),
            features,
            _invert_factor(self.covariance, points, features, np.full(len(points), step), None),
        )

    def compute_means(self, coordinates: Array) -> Array:
        """The posterior means (n, L)."""
        points, features = self.covariance.embed_coordinates(coordinates)
        return np.asarray(
            features @ self.feature_coefficients + self.basis.combine(points, self.dual_coefficients)
        )

    def compute_deviations(self, coordinates: Array) -> Array:
        """Approximate standard deviations (n, L) of new observations."""
        points, features = self.covariance.embed_coordinates(coordinates)
        basis, known_features, inverse_factor = self.variance_model
        variances = 1 + np.einsum("ij,ij->i", features, features)
        for start in range(0, len(points), VARIANCE_BLOCK_ROWS):
            part = slice(start, start + VARIANCE_BLOCK_ROWS)
            whitened = (basis(points[part]) + features[part] @ known_features.T) @ inverse_factor.T
            variances[part] -= np.einsum("ij,ij->i", whitened, whitened)
        variances = np.maximum(variances, 0) + self.covariance.noise + self.covariance.group_variance
        return np.asarray(np.sqrt(variances[:, None] * self.signal_variances))

    def compute_gradients(self, coordinates: Array) -> Array:
        """The gradients (L, n, q) of the means with respect to the coordinates."""
        covariance, centers = self.covariance, self.center_points
        points, used = covariance.embed_coordinates(coordinates)[0], covariance.additive > 0
        slopes = evaluate_kernel("multiquadric", points, centers)[1]
        derivatives, gradients = covariance.basis.compute_derivatives(coordinates), []
        warp_slopes = np.einsum("nqb,qb->nq", derivatives, covariance.rises)
        warp_slopes += ~derivatives.any(axis=2) / np.hypot(1, covariance.basis.compute_excess(coordinates))
        for dual, coefficients in zip(self.dual_coefficients.T, self.feature_coefficients.T, strict=True):
            by_point = slopes @ (dual[:, None] * centers) - (slopes @ dual)[:, None] * points
            additive = covariance.additive.copy()
            additive[used] *= coefficients[len(used) : -1]
            gradients.append(
                covariance.propagate_gradient(by_point, coefficients) * warp_slopes
                + np.einsum("nqb,qb->nq", derivatives, additive)
            )
        return np.array(gradients)


def _invert_cholesky(matrix: Array) -> Array:
    """Return R with R'R the inverse of `matrix`, which is overwritten."""
    return np.asarray(lapack.dtrtri(factorize_covariance(matrix), lower=1, overwrite_c=1)[0])


def _invert_factor(
    covariance: Covariance, points: Array, features: Array, weights: Array, groups: Index | None
) -> Array:
    """R with R'R the inverse of the rows' covariance matrix."""
    matrix = MultiquadricBasis(points)(points)
    matrix += features @ features.T
    matrix.flat[:: len(matrix) + 1] += covariance.compute_row_noise(points, features, weights)
    if groups is not None:
        matrix += covariance.group_variance * (groups[:, None] == groups)
    return _invert_cholesky(matrix)


def solve_exactly(covariance: Covariance, rows: TrainingRows) -> tuple[LatentPosterior, Array, Array]:
    """Return the posterior, each row's residuals (n, L) with its group left out, and their precisions."""
    points, features = covariance.embed_coordinates(rows.coordinates)
    inverse_factor = _invert_factor(covariance, points, features, rows.weights, rows.groups)
    whitened = inverse_factor @ rows.targets
    dual, precisions = inverse_factor.T @ whitened, np.einsum("ij,ij->j", inverse_factor, inverse_factor)
    residuals = dual / precisions[:, None]
    for group in () if rows.groups is None else np.unique(rows.groups):
        members = np.flatnonzero(rows.groups == group)
        columns = inverse_factor[:, members]
        held_out_covariance = np.linalg.inv(columns.T @ columns)
        residuals[members] = held_out_covariance @ dual[members]
        precisions[members] = 1 / held_out_covariance.diagonal()
    variances = np.maximum(np.square(whitened).mean(axis=0), np.finfo(float).eps)
    return (
        LatentPosterior(covariance, rows.coordinates, dual, features.T @ dual, variances),
        residuals,
        precisions,
    )


def solve_nystrom(
    exact: LatentPosterior, coordinates: Rows, targets: Array, weights: Array, sample: TrainingRows
) -> tuple[LatentPosterior, Array]:
    """Extend a posterior from a sample to all rows, in one pass. Also return the sample's held-out residuals.

    The kernel is replaced by its projection on some of the centers (the subset of regressors).
    """
    covariance = exact.covariance
    index = np.linspace(0, len(exact.centers) - 1, min(NYSTROM_CENTER_COUNT, len(exact.centers))).astype(
        np.intp
    )
    centers = exact.center_points[index]
    kernel = MultiquadricBasis(centers)
    base_jitter = np.clip(JITTER_PER_ROW * len(weights), MIN_JITTER, MAX_JITTER)
    jitter = base_jitter + RELATIVE_JITTER * np.einsum("ij,ij->i", centers, centers)
    root = _invert_cholesky(kernel(centers) + np.diag(jitter)).T
    step = partial(_sum_normal_equations, covariance, kernel)
    gram, cross = coordinates.total(step, targets, weights, height=NYSTROM_BLOCK_ROWS)
    # Change to coefficients with a standard normal prior.
    basis = block_diag(root, np.eye(len(gram) - len(centers)))
    variances, axes = np.linalg.eigh(basis.T @ gram @ basis)
    # Negative eigenvalues show the size of the rounding error.
    ridge = max(covariance.noise + covariance.group_variance, -2 * variances[0])
    whitening = basis @ axes / np.sqrt(variances + ridge)
    coefficients = whitening @ (whitening.T @ cross)
    design = _compute_design(covariance, kernel, sample.coordinates)
    leverages = np.minimum(sample.weights * np.square(design @ whitening).sum(axis=1), 0.99)
    posterior = replace(
        exact,
        centers=exact.centers[index],
        dual_coefficients=coefficients[: len(centers)],
        feature_coefficients=coefficients[len(centers) :],
    )
    return posterior, (sample.targets - design @ coefficients) / (1 - leverages[:, None])


def _compute_design(covariance: Covariance, kernel: MultiquadricBasis, coordinates: Array) -> Array:
    points, features = covariance.embed_coordinates(coordinates)
    return np.hstack([kernel(points), features])


def _sum_normal_equations(
    covariance: Covariance, kernel: MultiquadricBasis, coordinates: Array, targets: Array, weights: Array
) -> tuple[Any, ...]:
    design, roots = _compute_design(covariance, kernel, coordinates), np.sqrt(weights)[:, None]
    design *= roots
    return design.T @ design, design.T @ (roots * targets)
