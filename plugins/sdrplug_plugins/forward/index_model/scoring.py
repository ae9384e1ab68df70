"""Fisher scoring for the subspace, on rows in memory.

The scores are u = Z B, for whitened Z and orthonormal B. A step is C Δ, where C spans B's complement. Its
Jacobian has each function's basis projected out (variable projection), and its gradient is the evidence's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index, raise_if_cancelled
from sdrplug_plugins.forward.index_model.families import Family
from sdrplug_plugins.forward.index_model.loops import multiply_rows
from sdrplug_plugins.forward.index_model.smoothing import Basis, Hyperparameters, Regression, invert_factor

MAX_STEP_LENGTH = 0.4  # radians; the linearization of a curved link does not hold further
BASIN_RADIUS = 0.25  # radians
MIN_RETAINED_SHARE = 0.02  # bounds the inflation of a residual that has a leverage near 1
INITIAL_INVERSE_LENGTH = 0.45
MAX_DECREMENT = 0.1  # a squared step, in standard errors, that counts as converged
MAX_LOSS_CHANGE = 0.3
# Steps grow while they keep their direction, and shrink when they reverse it.
MAX_STEP_FACTOR, REVERSAL_STEP_FACTOR = 1.3, 0.6


class Problem(NamedTuple):
    """Rows in memory, and the model for them."""

    Z: Array  # (n, r), whitened
    response: Array
    counts: Array  # (n,): the weights in the likelihood
    family: Family
    prior_scales: Array  # (r,): the prior standard deviations of a direction's coordinates; mean square 1


class DirectionPosterior(NamedTuple):
    """The Laplace approximation for the coordinates Δ of a step, which are listed by rows."""

    step: Array  # (r - d, d)
    covariance_root: Array
    decrement: float
    occam_penalty: float
    effective_count: float  # of parameters in each direction


def solve_direction_step(
    frame: Array, d: int, prior_scales: Array, effective_count: float, information: Array, gradient: Array
) -> DirectionPosterior:
    """Add the prior to the likelihood's information, which is overwritten, and its gradient (r - d, d).

    frame: the orthogonal matrix [B, C]. The rows of B have independent normal priors whose overall precision
    is at the evidence's fixed point (MacKay 1992).
    """
    scaled = frame / prior_scales[:, None]
    products = scaled.T @ scaled
    column_root, column_term = invert_factor(products[:d, :d] / effective_count)
    column_precision, row_precision = column_root @ column_root.T, products[d:, d:]
    prior = (row_precision[:, None, :, None] * column_precision[:, None, :]).reshape(information.shape)
    information += prior
    root, half_log_determinant = invert_factor(information)
    standardized = (gradient - products[d:, :d] @ column_precision).ravel() @ root
    count = 1 + (len(prior) - np.vdot(prior, root @ root.T)) / max(d, 1)
    prior_term = d * invert_factor(row_precision.copy())[1] - len(row_precision) * column_term
    penalty = half_log_determinant - prior_term + d * (effective_count - 1) / 2
    step = (root @ standardized).reshape(gradient.shape)
    return DirectionPosterior(step, root, float(standardized @ standardized), penalty, float(count))


def complete_frame(directions: Array) -> Array:
    """Return an orthogonal matrix whose first columns are the orthonormal ones closest to `directions`."""
    frame, _, rotation = np.linalg.svd(directions)
    frame[:, : len(rotation)] = frame[:, : len(rotation)] @ rotation
    return np.asarray(frame)


def sort_gradient_axes(gradient_products: Array) -> tuple[Array, Array]:
    """Return the strengths (d,) of the principal axes of the gradients, in decreasing order, and the axes.

    The strength of a direction with a linear effect is its squared t statistic.
    """
    strengths, axes = np.linalg.eigh(gradient_products)
    return strengths[::-1], axes[:, ::-1]


@dataclass
class Evaluation:
    """The fitted functions at one subspace."""

    frame: Array  # the orthogonal matrix [B, C]
    regressions: list[Regression]
    jacobians: list[Array]  # for each function (n, (r - d) d), weighted, with its basis projected out
    gradient_products: Array  # (d, d): Σ precision ∇f ∇f', over the rows and the functions
    posterior: DirectionPosterior
    loss: float  # the negative log evidence, given the subspace


class Optimizer:
    """Alternates between the functions, their hyperparameters and the subspace, from one start."""

    last: Evaluation

    def __init__(
        self, problem: Problem, directions: Array, kernels: list[Hyperparameters] | None = None
    ) -> None:
        self.problem, self.dimension, self.frame = problem, directions.shape[1], complete_frame(directions)
        root = INITIAL_INVERSE_LENGTH * np.eye(self.dimension)
        self.kernels = kernels or [
            Hyperparameters(prior, root, np.full(2, max(-2.0, min(prior.log_variance, 0.0))))
            for prior in problem.family.priors
        ]
        self.predictors, self.shapes = problem.family.initialize_predictors(problem.response)
        self.direction_leverages = np.zeros(self.predictors.shape)
        self.effective_count = float(len(self.frame))
        self.previous_step: Array | None = None
        self.step_factor, self.loss, self.converged = 1.0, np.inf, False
        self.center_rows: list[Index] = []

    @property
    def directions(self) -> Array:
        """B (r, d), as of the last evaluation."""
        return self.last.frame[:, : self.dimension]

    @property
    def log_evidence(self) -> float:
        """The log evidence, with the subspace integrated out.

        The metric can turn each direction towards every weaker one. Those rotations are charged like the ones
        out of the subspace: otherwise a direction without any effect would make the others cheaper.
        """
        strengths = np.maximum(self.sort_axes()[0], 0)
        rotations = np.log1p(strengths / len(self.frame)) @ np.arange(self.dimension)[::-1] / 2
        return float(-self.loss - self.last.posterior.occam_penalty - rotations)

    @property
    def subspace(self) -> Array:
        """B (r, d), after the last step."""
        return self.frame[:, : self.dimension]

    def is_near(self, rivals: Sequence[Array]) -> bool:
        """Return whether the subspace is so close to one of the rivals that both reach the same maximum."""
        complement = self.frame[:, self.dimension :]
        return any(np.linalg.norm(complement.T @ rival) < BASIN_RADIUS for rival in rivals)

    def run(
        self, step_count: int, max_step_length: float = MAX_STEP_LENGTH, rivals: Sequence[Array] = ()
    ) -> "Optimizer":
        """Choose the centers, and step until converged or near a rival. Length 0 fixes the subspace."""
        scores = self.problem.Z @ self.subspace
        self.center_rows = [kernel.select_centers(scores) for kernel in self.kernels]
        for _ in range(step_count):
            raise_if_cancelled()
            self.last = self._evaluate_subspace()
            stationary = self.last.posterior.decrement < MAX_DECREMENT or not max_step_length
            self.converged = stationary and abs(self.last.loss - self.loss) < MAX_LOSS_CHANGE
            self.loss = self.last.loss
            self._update_subspace(max_step_length)
            if self.converged or self.is_near(rivals):
                break
        return self

    def sort_axes(self) -> tuple[Array, Array]:
        """Return `sort_gradient_axes` as of the last evaluation."""
        return sort_gradient_axes(self.last.gradient_products)

    def _fit_functions(self, scores: Array) -> list[Regression]:
        _, response, counts, family, _ = self.problem
        regressions, retained = [], np.ones(self.predictors.shape)
        for k, (kernel, rows) in enumerate(zip(self.kernels, self.center_rows, strict=True)):
            precisions, residuals = family.linearize_likelihood(
                k, response, self.predictors, self.shapes, retained
            )
            basis = Basis(scores.take(rows, axis=0), kernel)
            regression = Regression(basis, scores, counts * precisions, self.predictors[k] + residuals)
            self.predictors[k] = regression.fitted
            retained[k] = np.maximum(
                1 - regression.leverages - self.direction_leverages[k], MIN_RETAINED_SHARE
            )
            family.update_shape(k, response, self.predictors, self.shapes, retained, counts)
            regressions.append(regression)
        return regressions

    def _evaluate_subspace(self) -> Evaluation:
        Z, response, counts, family, prior_scales = self.problem
        d = self.dimension
        scores, others = Z @ self.frame[:, :d], Z @ self.frame[:, d:]
        regressions = self._fit_functions(scores)
        loss = family.compute_loss(response, self.predictors, self.shapes, counts)
        size = others.shape[1] * d
        information, gradient, products = np.zeros((size, size)), np.zeros(scores.shape), np.zeros((d, d))
        jacobians, kernels = [], []
        for regression, kernel in zip(regressions, self.kernels, strict=True):
            loss += regression.penalty + kernel.compute_penalty()
            derivatives = regression.compute_derivatives(kernel)
            slopes = derivatives.slopes
            jacobian, own_information = regression.project_out(multiply_rows(others, slopes))
            information += own_information
            gradient += derivatives.score_gradient
            products += slopes.T @ slopes
            jacobians.append(jacobian)
            kernels.append(kernel.take_step(derivatives))
        self.kernels = kernels
        posterior = solve_direction_step(
            self.frame, d, prior_scales, self.effective_count, information, others.T @ gradient
        )
        return Evaluation(self.frame, regressions, jacobians, products, posterior, loss)

    def _update_subspace(self, max_step_length: float) -> None:
        d, posterior = self.dimension, self.last.posterior
        step = self.frame[:, d:] @ posterior.step
        length = np.sqrt(np.vdot(step, step)) + 1e-300
        if self.previous_step is not None:
            reverses = np.vdot(step, self.previous_step) < -length / 2
            self.step_factor *= REVERSAL_STEP_FACTOR if reverses else MAX_STEP_FACTOR
            self.step_factor = min(self.step_factor, MAX_STEP_FACTOR)
        factor = min(self.step_factor, max_step_length / length)
        self.previous_step, self.effective_count = step / length, posterior.effective_count
        self.frame = complete_frame(self.frame[:, :d] + factor * step)
        for k, jacobian in enumerate(self.last.jacobians):
            self.predictors[k] += (
                jacobian @ (factor * posterior.step.ravel()) / self.last.regressions[k].roots
            )
            standardized = jacobian @ posterior.covariance_root
            self.direction_leverages[k] = np.einsum("ij,ij->i", standardized, standardized)
