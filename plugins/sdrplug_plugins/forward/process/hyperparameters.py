"""The hyperparameters of `gp`'s covariance function, by maximum marginal likelihood."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index, compute_peak_signs, compute_reciprocals
from sdrplug_plugins.forward.marginal_likelihood import (
    compute_likelihood,
    minimize_objective,
    solve_covariance,
)
from sdrplug_plugins.forward.process.covariance import Covariance, TrainingRows
from sdrplug_plugins.forward.process.softmax import compute_held_out_log_loss
from sdrplug_plugins.forward.process.warping import (
    PiecewiseLinear,
    RampBasis,
    compute_cell_derivatives,
    compute_slope_prior,
    fit_ramp_basis,
)

# The likelihood is a product over at most this many blocks of rows, which bounds its cost.
MAX_BLOCK_ROWS, MAX_BLOCK_COUNT = 350, 3
INTERLEAVED_STEPS, MAX_STEPS = 6, 50
TOLERANCE = 2.0  # nats in three steps; smaller gains fit noise
HELD_OUT_WEIGHT = (
    0.25  # of the leave-one-out loss against the prior: it overfits more easily than a likelihood
)
METRIC_RANK = 2
TARGET_SEGMENT_COUNT = 5


class Parameters(NamedTuple):
    """The free parameters, which are 0 at the prior's mode; or a constant for each kind of them."""

    shared: Array  # log factors (5,): of all s, all l, all a, the noise, and the groups' effect
    scales: Array  # log s
    linear: Array  # log l
    additive: Array  # log a
    slopes: Array  # (q, B - 1), of the coordinates' warps
    target_slopes: Array
    low_rank: Array  # q A, (q, rank)


# Standard deviations of the normal prior, and the factors that equalize the curvature for L-BFGS.
PRIOR_DEVIATIONS = ([3.0, 3.0, 3.0, 10.0, 3.0], 0.8, 1.0, 1.0, 0.35, 0.5, 1.0)
STEP_SIZES = ([0.25, 0.25, 0.5, 0.5, 0.5], 0.8, 1.0, 1.0, 0.35, 0.125, 1.0)
LIMITS = ([4.0, 4.0, 4.0, 14.0, 4.0], 3.2, 4.0, 4.0, 1.4, 2.0, np.inf)


class Objective:
    """The negative log posterior of the hyperparameters, as a function of a vector."""

    def __init__(self, rows: TrainingRows, basis: RampBasis, target_basis: RampBasis | None) -> None:
        self.rows, self.basis, self.target_basis = rows, basis, target_basis
        self.ramps, (count, segment_count) = basis.compute_ramps(rows.coordinates), basis.means.shape
        # The prior's warp lies halfway between the coordinate and its ranks, and keeps the variance.
        rises = np.sqrt(basis.widths)
        deviations = np.einsum("nqb,qb->nq", self.ramps, rises).std(axis=0)
        self.rises = (
            rises
            * (rows.coordinates.std(axis=0) * compute_reciprocals(deviations * (deviations > 1e-9)))[:, None]
        )
        self.used_ramps = (rises > 0) & (np.count_nonzero(rises, axis=1) > 1)[:, None]
        self.slope_prior, self.target_prior = compute_slope_prior(segment_count), np.empty((0, 0))
        if target_basis is not None:
            self.target_prior = compute_slope_prior(TARGET_SEGMENT_COUNT)
            self.target_ramps = target_basis.compute_ramps(rows.targets)[:, 0]
            self.target_derivatives = compute_cell_derivatives(target_basis, rows.targets[:, 0])
        rank = min(METRIC_RANK, count - 1)
        shapes = [(5,), *[(count,)] * 3, (count, segment_count - 1), (len(self.target_prior),), (count, rank)]
        self.zeros = Parameters(*map(np.zeros, shapes))
        self.steps, self.deviations = (
            self.broadcast_constants(STEP_SIZES),
            self.broadcast_constants(PRIOR_DEVIATIONS),
        )

    def broadcast_constants(self, constants: tuple[object, ...]) -> Array:
        return np.concatenate(
            [(zeros + value).ravel() for zeros, value in zip(self.zeros, constants, strict=True)]
        )

    def unpack_vector(self, vector: Array) -> Parameters:
        parts = np.split(vector * self.steps, np.cumsum([zeros.size for zeros in self.zeros])[:-1])
        return Parameters(*(part.reshape(zeros.shape) for part, zeros in zip(parts, self.zeros, strict=True)))

    def build_covariance(self, parameters: Parameters) -> Covariance:
        count, shared = len(parameters.scales), np.exp(parameters.shared)
        return Covariance(
            self.basis,
            self.rises * np.exp(parameters.slopes @ self.slope_prior),
            shared[0] * np.exp(parameters.scales) / np.sqrt(count),
            parameters.low_rank / count,
            shared[1] * np.exp(parameters.linear) * 0.5 / np.sqrt(count),
            self.used_ramps * (shared[2] * np.exp(parameters.additive) * 0.15 / np.sqrt(count))[:, None],
            float(0.1 * shared[3]),
            0.0 if self.rows.groups is None else float(0.1 * shared[4] ** 2),
        )

    def compute_target_rises(self, parameters: Parameters) -> Array:
        assert self.target_basis is not None
        return np.asarray(self.target_basis.widths[0] * np.exp(parameters.target_slopes @ self.target_prior))

    def evaluate_vector(self, vector: Array, blocks: list[Index]) -> tuple[float, Array]:
        """Return the value and the gradient, with independent `blocks` that partition the rows."""
        parameters, rows = self.unpack_vector(vector), self.rows
        covariance, targets = self.build_covariance(parameters), rows.targets
        warped = np.einsum("nqb,qb->nq", self.ramps, covariance.rises)
        points, features = covariance.embed_warped(warped, self.ramps)
        if self.target_basis is not None:
            target_rises = self.compute_target_rises(parameters)
            targets = self.target_ramps @ target_rises[:, None]
        weights = covariance.noise / covariance.compute_row_noise(points, features, rows.weights)
        points_gradient, features_gradient, targets_gradient = map(np.empty_like, (points, features, targets))
        value = noise_gradient = group_gradient = 0.0
        for block in blocks:
            effects = np.sqrt(covariance.group_variance) * _encode_groups(rows.groups, block)
            columns = np.hstack([features[block], effects])
            criterion = (
                partial(compute_held_out_log_loss, HELD_OUT_WEIGHT * rows.weights[block])
                if rows.categorical
                else solve_covariance
            )
            result = compute_likelihood(
                points[block],
                targets[block],
                covariance.noise,
                weights[block],
                "multiquadric",
                columns,
                criterion,
            )
            value, noise_gradient = value + result.value, noise_gradient + result.log_noise_gradient
            points_gradient[block] = result.points_gradient
            features_gradient[block] = result.features_gradient[:, : features.shape[1]]
            group_gradient += float(np.vdot(result.features_gradient[:, features.shape[1] :], effects))
            targets_gradient[block] = result.dual_coefficients / result.signal_variances
        target_gradient = np.empty(0)
        if self.target_basis is not None:
            jacobians = self.target_derivatives @ target_rises
            value -= np.log(jacobians).sum()
            by_rise = targets_gradient[:, 0] @ self.target_ramps - (1 / jacobians) @ self.target_derivatives
            target_gradient = self.target_prior @ (by_rise * target_rises)
        count = warped.shape[1]
        by_scale = np.einsum("nq,nq->q", points_gradient[:, :count], points[:, :count])
        by_feature = np.einsum("nf,nf->f", features_gradient, features)
        by_additive = np.bincount(self.used_ramps.nonzero()[0], by_feature[count:-1], count)
        by_rise = np.einsum(
            "nq,nqb->qb", covariance.propagate_gradient(points_gradient, features_gradient), self.ramps
        )
        gradient = self.broadcast_constants(
            (
                [by_scale.sum(), by_feature[:count].sum(), by_additive.sum(), noise_gradient, group_gradient],
                by_scale,
                by_feature[:count],
                by_additive,
                (by_rise * covariance.rises) @ self.slope_prior.T,
                target_gradient,
                warped.T @ points_gradient[:, count:] / count,
            )
        )
        standardized = vector * self.steps / self.deviations
        return value + standardized @ standardized / 2, (
            gradient + standardized / self.deviations
        ) * self.steps


def _encode_groups(groups: Index | None, block: Index) -> Array:
    """An indicator column for each group among the rows of `block`."""
    if groups is None:
        return np.empty((len(block), 0))
    return np.asarray(groups[block, None] == np.unique(groups[block]), np.float64)


def _initialize_low_rank(rows: TrainingRows, rank: int) -> Array:
    """Unit directions (q, rank): the least-squares slope, then the principal Hessian directions."""
    centered = rows.coordinates - rows.coordinates.mean(axis=0)
    gram = centered.T @ centered + 0.1 * len(centered) * np.eye(centered.shape[1])
    slopes = np.linalg.solve(gram, centered.T @ rows.targets)
    left, _, right = np.linalg.svd(slopes, full_matrices=False)
    residuals = (rows.targets - centered @ slopes) @ right[0]
    curvatures, axes = np.linalg.eigh((residuals * centered.T) @ centered)
    return np.column_stack([left[:, 0], axes[:, np.argsort(-np.abs(curvatures))]])[:, :rank]


def _split_by_location(objective: Objective, vector: Array, block_count: int) -> list[Index]:
    """Blocks of rows that are near each other in the current metric."""
    covariance = objective.build_covariance(objective.unpack_vector(vector))
    points = covariance.embed_coordinates(objective.rows.coordinates)[0]
    axis = np.linalg.eigh(points.T @ points)[1][:, -1:]
    positions = (points @ (axis * compute_peak_signs(axis)))[:, 0].astype(np.float32)  # equal rows stay tied
    return np.array_split(np.argsort(positions, kind="stable"), block_count)


def learn_covariance(
    rows: TrainingRows, basis: RampBasis, warp_target: bool
) -> tuple[Covariance, PiecewiseLinear | None]:
    """Return the covariance function and, if `warp_target`, the transform of the one target."""
    target_basis = fit_ramp_basis(rows.targets, rows.weights, TARGET_SEGMENT_COUNT) if warp_target else None
    block_count = min(MAX_BLOCK_COUNT, -(-len(rows.weights) // MAX_BLOCK_ROWS))
    row_count = min(len(rows.weights), block_count * MAX_BLOCK_ROWS)
    rows = rows.select_rows(np.linspace(0, len(rows.weights) - 1, row_count).round().astype(np.intp))
    objective = Objective(rows, basis, target_basis)
    count, rank = objective.zeros.low_rank.shape
    start = objective.zeros._replace(low_rank=_initialize_low_rank(rows, rank) * np.sqrt(count) / 2)
    vector, limits = (
        objective.broadcast_constants(start) / objective.steps,
        objective.broadcast_constants(LIMITS) / objective.steps,
    )
    blocks = [np.arange(first, row_count, block_count) for first in range(block_count)]

    def improve_vector(max_steps: int) -> Array:
        return minimize_objective(
            lambda trial: objective.evaluate_vector(trial, blocks),
            vector,
            max_steps,
            (-limits, limits),
            TOLERANCE,
        )[0]

    if block_count > 1:  # interleaved blocks show the trend; local ones then show the fine structure
        vector = improve_vector(INTERLEAVED_STEPS)
        blocks = _split_by_location(objective, vector, block_count)
    parameters = objective.unpack_vector(improve_vector(MAX_STEPS))
    warp = None
    if target_basis is not None:
        knots = np.unique(target_basis.knots)
        latent = target_basis.compute_ramps(knots[:, None])[:, 0] @ objective.compute_target_rises(parameters)
        warp = PiecewiseLinear(knots, latent)
    return objective.build_covariance(parameters), warp
