"""Fisher scoring on all rows, from the fit to a sample. Each step is one pass that sums Gram matrices."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index, draw_rows
from sdrplug_plugins.forward.index_model.families import Family
from sdrplug_plugins.forward.index_model.loops import multiply_rows
from sdrplug_plugins.forward.index_model.scoring import (
    MAX_STEP_LENGTH,
    Optimizer,
    complete_frame,
    solve_direction_step,
)
from sdrplug_plugins.forward.index_model.search import FINAL_STEP_COUNT, Search
from sdrplug_plugins.forward.index_model.smoothing import Basis, invert_factor
from sdrplug_plugins.forward.moment_axes import find_moment_axes, sum_moments

MAX_PASS_COUNT = 8
PILOT_DIVISOR, MIN_PILOT_ROWS = 8, 20_000  # a first pass over this share of very many rows saves a full one
BLOCK_ROW_COUNT = 1024  # a block's features stay in cache
# A step of this many squared standard errors for each parameter leaves an error well below the noise.
MAX_DECREMENT_PER_PARAMETER = 2.0
# A direction that adds less to the sample's log evidence may be noise, and is looked for in all rows instead.
MIN_SAMPLE_EVIDENCE = 5.0
# Noise gives the leading moment axis a strength of at most 2.6 r / n for each residual. This is twice that.
MAX_NOISE_STRENGTH = 5.2
# The effects that only more rows could reveal are as small as the link's approximation error.
MAX_TESTED_ROWS = 200_000


class Model(NamedTuple):
    """A subspace with its functions of u = Z B. It may travel to a worker."""

    family: Family
    frame: Array  # the orthogonal matrix [B, C]
    bases: list[Basis]
    coefficients: list[Array]
    shapes: Index
    gradient_products: Array  # (d, d): Σ precision ∇f ∇f'

    @property
    def directions(self) -> Array:
        """B (r, d)."""
        return self.frame[:, : len(self.gradient_products)]


def build_model(search: Search, optimizer: Optimizer) -> Model:
    """Return the model for all rows, from the optimizer of the sample."""
    if not search.whitened.is_subsampled:
        return _extract_model(optimizer)
    d, visible = optimizer.dimension, optimizer
    while visible.dimension:
        stronger = visible.directions @ visible.sort_axes()[1][:, :-1]
        reduced = Optimizer(search.problem, stronger).run(FINAL_STEP_COUNT)
        if visible.log_evidence > reduced.log_evidence + MIN_SAMPLE_EVIDENCE:
            break
        visible = reduced
    model = _refine_model(search, visible, is_restarted=False)
    if visible is optimizer:
        return model
    axes = _find_residual_axes(search, model, search.whitened.prior_scales)[1]
    directions = np.hstack([model.directions, axes])[:, :d]
    restarted = Optimizer(search.problem, np.linalg.qr(directions)[0]).run(FINAL_STEP_COUNT, 0.0)
    return _refine_model(search, restarted, is_restarted=True)


def compute_log_bayes_factor(search: Search, model: Model) -> float:
    """Return the evidence in all rows for one more direction, from the moments of the model's residuals."""
    row_count = min(search.compute_counts(search.whitened.data).sum(), MAX_TESTED_ROWS)
    strength = _find_residual_axes(search, model, np.ones(len(model.frame)))[0][0]
    return float(row_count * strength - MAX_NOISE_STRENGTH * len(model.frame) * len(model.bases)) / 2


def _refine_model(search: Search, optimizer: Optimizer, is_restarted: bool) -> Model:
    """Return the model after passes over all rows. After a restart, the first fits only the functions."""
    whitened, model, d = search.whitened, _extract_model(optimizer), optimizer.dimension
    counts, height = search.compute_counts(whitened.data), max(BLOCK_ROW_COUNT, 2 * whitened.rank * d)
    parameter_count = whitened.rank * d + sum(each.leverages.sum() for each in optimizer.last.regressions)
    passes = [(whitened.rows, whitened.data.y, counts)] * MAX_PASS_COUNT
    if len(counts) > MIN_PILOT_ROWS * PILOT_DIVISOR and not is_restarted:
        pilot = draw_rows(len(counts), len(counts) // PILOT_DIVISOR, search.seed)
        passes[0] = whitened.rows.subset(pilot), whitened.data.y[pilot], counts[pilot]
    for index, (rows, *aligned) in enumerate(passes):
        products, *grams = rows.total(partial(sum_grams, model), *aligned, height=height)
        model, is_fixed = model._replace(gradient_products=products), is_restarted and index == 0
        model, decrement = take_step(model, grams, whitened.prior_scales, optimizer.effective_count, is_fixed)
        is_complete = not is_fixed and rows.shape[0] == len(counts)
        if is_complete and decrement < MAX_DECREMENT_PER_PARAMETER * parameter_count:
            break
    return model


def sum_grams(model: Model, Z: Array, y: Array, counts: Array) -> tuple[Array, ...]:
    """Return Σ precision ∇f ∇f', and each function's Gram matrix of [design, Jacobian, working residual]."""
    scores, features, predictors = _evaluate_model(model, Z)
    response, retained = model.family.encode_response(y), np.ones(predictors.shape)
    d = scores.shape[1]
    others, products, grams = Z @ model.frame[:, d:], np.zeros((d, d)), []
    for k, basis in enumerate(model.bases):
        precisions, residuals = model.family.linearize_likelihood(
            k, response, predictors, model.shapes, retained
        )
        slopes = basis.compute_gradients(features[k], scores, (basis.whitener @ model.coefficients[k])[None])[
            0
        ]
        roots = np.sqrt(counts * precisions)[:, None]
        columns = np.hstack([features[k] @ basis.whitener, multiply_rows(others, slopes), residuals[:, None]])
        columns *= roots
        slopes *= roots
        products += slopes.T @ slopes
        grams.append(columns.T @ columns)
    return products, *grams


def take_step(
    model: Model, grams: list[Array], prior_scales: Array, effective_count: float, is_fixed: bool
) -> tuple[Model, float]:
    """Step in the coefficients and, unless `is_fixed`, the subspace. Also return the Newton decrement."""
    rank, d = model.directions.shape
    reduced, solutions, decrement = np.zeros((1 + (rank - d) * d,) * 2), [], 0.0
    for gram, coefficients in zip(grams, model.coefficients, strict=True):
        size = len(coefficients)
        root = invert_factor(gram[:size, :size] + np.eye(size))[0]
        cross = gram[:size, size:].copy()
        cross[:, -1] -= coefficients
        cross = root.T @ cross
        reduced += gram[size:, size:] - cross.T @ cross
        solutions.append(root @ cross)
        decrement += cross[:, -1] @ cross[:, -1]
    information, gradient = reduced[:-1, :-1].copy(), reduced[:-1, -1].reshape(rank - d, d)
    posterior = solve_direction_step(model.frame, d, prior_scales, effective_count, information, gradient)
    step = posterior.step * (not is_fixed) / max(1.0, np.linalg.norm(posterior.step) / MAX_STEP_LENGTH)
    changes = [solution[:, -1] - solution[:, :-1] @ step.ravel() for solution in solutions]
    updated = model._replace(
        frame=complete_frame(model.directions + model.frame[:, d:] @ step),
        coefficients=[old + change for old, change in zip(model.coefficients, changes, strict=True)],
    )
    return updated, decrement + posterior.decrement


def _extract_model(optimizer: Optimizer) -> Model:
    regressions = optimizer.last.regressions
    bases, coefficients = [each.basis for each in regressions], [each.coefficients for each in regressions]
    family, last = optimizer.problem.family, optimizer.last
    return Model(family, last.frame, bases, coefficients, optimizer.shapes, last.gradient_products)


def _evaluate_model(model: Model, Z: Array) -> tuple[Array, list[Array], Array]:
    """Return the scores, and each function's features and values."""
    scores = Z @ model.directions
    features = [basis.compute_features(scores) for basis in model.bases]
    parts = zip(features, model.bases, model.coefficients, strict=True)
    return scores, features, np.array([each @ (basis.whitener @ values) for each, basis, values in parts])


def _find_residual_axes(search: Search, model: Model, prior_scales: Array) -> tuple[Array, Array]:
    whitened = search.whitened
    counts = search.compute_counts(whitened.data)
    sums = whitened.rows.total(partial(_sum_residual_moments, model), whitened.data.y, counts)
    return find_moment_axes(sums, prior_scales, model.directions)


def _sum_residual_moments(model: Model, Z: Array, y: Array, counts: Array) -> tuple[Array, ...]:
    residuals = model.family.compute_residuals(model.family.encode_response(y), _evaluate_model(model, Z)[2])
    return sum_moments(Z, np.vstack(residuals), counts)
