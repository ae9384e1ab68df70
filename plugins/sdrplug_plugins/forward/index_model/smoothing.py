"""Gaussian-process regression on a few scores u, in a Nyström basis.

f(u) = intercept + linear term + Gaussian radial basis functions of u T. The metric T and the variances of the
two terms maximize the evidence, by average-information steps (Gilmour, Thompson and Cullis 1995).
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from sdrplug.toolkit import Array, Index, RadialBasis, Record, apply_exp
from sdrplug_plugins.forward.index_model import loops

INTERCEPT_SCALE = 10.0  # responses are standardized, so this prior is flat in effect
RELATIVE_JITTER = 1e-11  # above the rounding error of a Gram matrix, so that Cholesky cannot fail
MAX_CENTER_SHARE = 0.6  # of the rows; more centers cost time and do not change the fit


class Prior(NamedTuple):
    """The prior of a function's hyperparameters, and the size of its basis."""

    metric_precision: float  # of each entry of T
    log_variance: float  # the prior mean of both log variances
    center_counts: tuple[int, ...]  # for d = 0, 1, ...; the last serves every larger d


class Derivatives(NamedTuple):
    """The derivatives of one regression."""

    slopes: Array  # (n, d): ∇f, times the square root of each row's precision
    score_gradient: Array  # (n, d): of the log evidence, for u, with the centers fixed
    gradient: Array  # of the negative log evidence, for the two log variances and the metric's S
    information: Array  # the average information of the same parameters


class Hyperparameters(NamedTuple):
    """The covariance kernel of one function."""

    prior: Prior
    metric_root: Array  # T (d, d); its singular values are the inverse length scales
    log_variances: Array  # (2,): of the linear and of the radial term

    def select_centers(self, scores: Array) -> Index:
        """Return the rows of scores (n, d) that serve as centers."""
        counts, (n, d) = self.prior.center_counts, scores.shape
        count = min(counts[min(d, len(counts) - 1)], n, max(counts[1], int(MAX_CENTER_SHARE * n)))
        return loops.select_center_rows(self.metric_root.T @ scores.T, count)

    def take_step(self, derivatives: Derivatives) -> "Hyperparameters":
        """Return the hyperparameters after one Newton step. Overwrites the gradient and the information."""
        prior, system = self.prior, (derivatives.information, derivatives.gradient)
        return Hyperparameters(prior, *loops.update_hyperparameters(*system, *self[1:], *prior[:2]))

    def compute_penalty(self) -> float:
        """Return the negative log prior, relative to its maximum."""
        deviations = (self.log_variances - self.prior.log_variance) / loops.LOG_VARIANCE_SCALE
        squares = np.vdot(self.metric_root, self.metric_root)
        return float(deviations @ deviations + self.prior.metric_precision * squares) / 2


@dataclass(frozen=True, eq=False)
class SmoothFunction(
    Record, stored_name="sdrplug_plugins:SmoothFunction", stored_fields="metric_root centers coefficients"
):
    """f(u) = [1, u, k(u metric_root, centers)] @ coefficients."""

    metric_root: Array  # (d, d)
    centers: Array  # (m, d)
    coefficients: Array  # (1 + d + m,)

    stored_layout = "metric_root(S,w) centers(m,w) coefficients(1+S+m)"

    def evaluate(self, scores: Array) -> Array:
        """Return f (n,) at scores (n, d)."""
        linear, radial = np.split(self.coefficients, [1 + scores.shape[1]])
        values = RadialBasis(self.centers, 0.5).combine(scores @ self.metric_root, radial[:, None])
        return np.asarray(values[:, 0] + scores @ linear[1:] + linear[0])


def invert_factor(matrix: Array) -> tuple[Array, float]:
    """Return R with R R' = matrix⁻¹, and half the log determinant. Overwrites the symmetric `matrix`."""
    if not len(matrix):
        return matrix, 0.0
    matrix.ravel()[:: len(matrix) + 1] *= 1 + RELATIVE_JITTER
    factor = lapack.dpotrf(matrix.T, lower=1, overwrite_a=1)[0]
    half_log_determinant = float(np.log(factor.diagonal()).sum())
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0].T, half_log_determinant


class Basis:
    """The features [1, u, k(u T, centers)], and the whitener that gives their coefficients a unit prior."""

    def __init__(self, center_scores: Array, hyperparameters: Hyperparameters) -> None:
        self.metric_root, self.offset = hyperparameters.metric_root, 1 + center_scores.shape[1]
        centers = center_scores @ self.metric_root
        gram = apply_exp(loops.compute_exponents(centers, centers, 0))
        linear_scale, radial_scale = np.exp(hyperparameters.log_variances / 2)
        scales = np.array([INTERCEPT_SCALE] + [linear_scale] * (self.offset - 1))
        self.whitener, kept = loops.compute_whitener(gram, scales, radial_scale)
        self.centers, self.gram = centers, gram
        if len(kept) < len(centers):
            self.centers, self.gram = centers.take(kept, axis=0), gram.take(kept, axis=0).take(kept, axis=1)

    def compute_features(self, scores: Array) -> Array:
        """Return the features (n, 1 + d + m) at scores (n, d)."""
        features = apply_exp(loops.compute_exponents(scores @ self.metric_root, self.centers, self.offset))
        features[:, 1 : self.offset] = scores
        return features

    def compute_gradients(self, features: Array, scores: Array, multipliers: Array) -> tuple[Array, Array]:
        """Return the gradient (n, d) of Σ_j multipliers_ij features_ij for u_i, and its offset moments."""
        moments = loops.compute_offset_moments(features, multipliers, scores @ self.metric_root, self.centers)
        return moments[:, 1 : self.offset] @ self.metric_root.T + multipliers[:, 1 : self.offset], moments

    def build_function(self, coefficients: Array) -> SmoothFunction:
        """Return the function that has these whitened coefficients."""
        return SmoothFunction(self.metric_root, self.centers, self.whitener @ coefficients)


class Regression:
    """The posterior of one function, given targets (n,) with known precisions (n,).

    Arrays with one row for each observation are multiplied by the square root of its precision, `roots`.
    """

    def __init__(self, basis: Basis, scores: Array, precisions: Array, targets: Array) -> None:
        self.basis, self.scores, self.roots = basis, scores, np.sqrt(precisions)
        self.features = basis.compute_features(scores)
        self.design = self.features @ basis.whitener
        self.design *= self.roots[:, None]
        hessian = self.design.T @ self.design
        hessian.ravel()[:: len(hessian) + 1] += 1
        factor, half_log_determinant = invert_factor(hessian)
        self.covariance = factor @ factor.T
        self.coefficients = factor @ ((self.roots * targets) @ self.design @ factor)
        self.raw_coefficients = basis.whitener @ self.coefficients
        self.fitted = self.features @ self.raw_coefficients
        self.residuals = self.roots * (targets - self.fitted)
        self.cross_covariance = self.covariance @ basis.whitener.T
        self.influence = self.design @ self.cross_covariance
        self.leverages = self.roots * np.einsum("ij,ij->i", self.influence, self.features)
        self.penalty = float(self.coefficients @ self.coefficients) / 2 + half_log_determinant

    def project_out(self, columns: Array) -> tuple[Array, Array]:
        """Replace weighted columns (n, q) by their residuals. Return those and their information (q, q)."""
        coefficients = self.covariance @ (self.design.T @ columns)
        columns -= self.design @ coefficients
        return columns, columns.T @ columns + coefficients.T @ coefficients

    def compute_derivatives(self, hyperparameters: Hyperparameters) -> Derivatives:
        """Return the derivatives of the function and of the evidence, which has these hyperparameters."""
        basis, offset, raw, roots = self.basis, self.basis.offset, self.raw_coefficients, self.roots[:, None]
        slopes, moments = basis.compute_gradients(self.features, self.scores, raw[None])
        volume_slopes, volume_moments = basis.compute_gradients(self.features, self.scores, self.influence)
        slopes *= roots
        moments *= roots
        # The metric acts on the kernel between rows and centers, and on the kernel among the centers.
        multipliers = basis.whitener[offset:] @ (self.cross_covariance - basis.whitener.T)
        multipliers += raw[offset:, None] * raw
        center_moments = loops.compute_offset_moments(basis.gram, multipliers, basis.centers, basis.centers)
        totals = center_moments.sum(axis=0) / (2 * math.exp(hyperparameters.log_variances[1]))
        totals += self.roots @ volume_moments - self.residuals @ moments
        factors = _get_metric_factors(offset - 1)
        excess = (1 - self.covariance.diagonal() - self.coefficients**2) / 2
        gradient = np.concatenate(
            [(excess[1:offset].sum(), excess[offset:].sum()), factors * totals[offset:]]
        )
        # The derivatives of the kernel, applied to the dual coefficients.
        columns = np.empty((len(moments), len(gradient)))
        columns[:, 0] = self.roots * (self.scores @ raw[1:offset])
        columns[:, 1], columns[:, 2:] = moments[:, 0], moments[:, offset:] * factors
        score_gradient = slopes * self.residuals[:, None] - volume_slopes * roots
        return Derivatives(slopes, score_gradient, gradient, self.project_out(columns)[1] / 2)


@cache
def _get_metric_factors(d: int) -> Array:
    """Return the derivative of -Δ' S Δ / 2 for each entry S_ab of the upper triangle, over Δ_a Δ_b."""
    rows, columns = np.triu_indices(d)
    return np.where(rows == columns, -0.5, -1.0)
