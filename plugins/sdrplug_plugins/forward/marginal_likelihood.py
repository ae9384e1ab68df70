"""The marginal likelihood of a Gaussian process, its gradient, and the optimizer that maximizes it.

Each target is y_l ~ N(0, s_l² C), with C = K(U) + F F' + noise W⁻¹, and s_l² at its maximum. With
α = C⁻¹ y and G = ½ Σ_l (C⁻¹ - α_l α_l' / s_l²), the negative log likelihood changes by tr(G dC).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from sdrplug.toolkit import Array
from sdrplug_plugins.forward.kernels import evaluate_kernel

# Keeps log(s²) finite for a target that is 0 in every row.
MIN_SIGNAL_VARIANCE = 1e-200


class Likelihood(NamedTuple):
    """The negative log marginal likelihood, without its constant, and its derivatives."""

    value: float
    points_gradient: Array  # (n, d)
    log_noise_gradient: float
    features_gradient: Array  # (n, q)
    dual_coefficients: Array  # α, (n, L): the posterior mean is k(u, U) α + f F' α
    signal_variances: Array  # s², (L,)


class CovarianceSolution(NamedTuple):
    """The likelihood of one covariance matrix C."""

    value: float
    gradient: Array  # G (n, n), symmetric
    dual_coefficients: Array
    signal_variances: Array


def factorize_covariance(covariance: Array) -> Array:
    """Return the lower Cholesky factor of covariance (n, n), which is overwritten."""
    factor, status = lapack.dpotrf(covariance.T, lower=1, overwrite_a=1)
    if status:
        raise np.linalg.LinAlgError("The covariance matrix is not positive definite: noise is too small.")
    return np.asarray(factor)


def solve_covariance(covariance: Array, targets: Array) -> CovarianceSolution:
    """Evaluate the likelihood of targets (n, L) under covariance (n, n), which is overwritten."""
    row_count, target_count = targets.shape
    factor = factorize_covariance(covariance)
    dual = lapack.dpotrs(factor, targets, lower=1)[0]
    variances = np.maximum(np.einsum("il,il->l", targets, dual) / row_count, MIN_SIGNAL_VARIANCE)
    value = target_count * np.log(factor.diagonal()).sum() + row_count / 2 * np.log(variances).sum()
    inverse = lapack.dpotri(factor, lower=1, overwrite_c=1)[0]
    scaled_dual = dual / np.sqrt(variances)
    triangle = blas.dsyrk(-0.5, scaled_dual, target_count / 2, inverse, lower=1, overwrite_c=1)
    return CovarianceSolution(float(value), symmetrize_triangle(triangle), dual, variances)


def symmetrize_triangle(triangle: Array) -> Array:
    """Return the symmetric matrix of which `triangle` holds one half, with zeros in the other."""
    matrix = np.add(triangle, triangle.T, order="C")
    np.fill_diagonal(matrix, triangle.diagonal())
    return matrix


def compute_points_gradient(gradient: Array, slopes: Array, points: Array) -> Array:
    """Return the derivative 2 (H U - diag(H 1) U) for points U, where H = G ∘ slopes. Overwrites slopes."""
    slopes *= gradient
    products = slopes @ np.column_stack([points, np.ones(len(points))])
    return np.asarray(2 * (products[:, :-1] - products[:, -1:] * points))


def compute_likelihood(
    points: Array,
    targets: Array,
    noise: float,
    weights: Array | None = None,
    kernel: str = "gaussian",
    features: Array | None = None,
    criterion: Callable[[Array, Array], CovarianceSolution] = solve_covariance,
) -> Likelihood:
    """Evaluate the negative log marginal likelihood and its gradient, in about n³ operations.

    points: U (n, d), centered and in units of the length scale. For U = Z A, the gradient with respect
        to A is Z' points_gradient.
    targets: (n, L), centered. They share the kernel, and each has its own scale.
    noise: the noise variance over the kernel's variance. Keep it above about 1e-8.
    weights: (n,); row i has noise / weights[i].
    features: F (n, q), for a linear term with standard normal coefficients.
    criterion: what is evaluated for the covariance matrix and the targets, if not their likelihood.
    """
    row_count = len(points)
    covariance, slopes = evaluate_kernel(kernel, points, points)
    if features is not None:
        covariance += features @ features.T
    row_noise = np.full(row_count, noise) if weights is None else noise / weights
    covariance.flat[:: row_count + 1] += row_noise
    value, gradient, dual, variances = criterion(covariance, targets)
    return Likelihood(
        value,
        compute_points_gradient(gradient, slopes, points),
        float(gradient.diagonal() @ row_noise),
        np.empty((row_count, 0)) if features is None else 2 * (gradient @ features),
        dual,
        variances,
    )


def minimize_objective(
    objective: Callable[[Array], tuple[float, Array]],
    start: Array,
    max_steps: int,
    bounds: tuple[Array, Array] | None = None,
    tolerance: float = 0.0,
) -> tuple[Array, float]:
    """Minimize objective(parameters) -> (value, gradient) by L-BFGS. Return the parameters and the value.

    bounds: the lower and upper limit of each parameter, which may be infinite.
    tolerance: stop once three steps together lower the value by less than this.
    """
    from scipy.optimize import Bounds, OptimizeResult, minimize

    history: list[float] = []

    def check_progress(intermediate_result: OptimizeResult) -> None:
        history.append(intermediate_result.fun)
        if len(history) > 3 and history[-4] - history[-1] < tolerance:
            raise StopIteration

    result = minimize(
        objective,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=None if bounds is None else Bounds(*bounds),
        callback=check_progress,
        options={"maxiter": max_steps, "maxfun": 2 * max_steps, "maxcor": 20},
    )
    return result.x, float(result.fun)
