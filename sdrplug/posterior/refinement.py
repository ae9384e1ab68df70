"""Corrects a fit's posterior with the simulator, by adaptive multiple importance sampling (Cornuet, Marin,
Mira and Robert 2012): every draw is kept, and is weighted against the mixture of all the proposals.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from sdrplug.data.cubes import is_cube
from sdrplug.data.frames import convert_to_numbers, match_columns
from sdrplug.data.schema import Schema
from sdrplug.options import check_integer
from sdrplug.posterior.distribution import Posterior
from sdrplug.posterior.noise import clean_row_noise
from sdrplug.posterior.proposals import COMPONENT_COUNT, fit_mixtures, normalize_weights, temper_weights
from sdrplug.posterior.weighted import RefinedPosterior
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.memory import require_memory
from sdrplug.runtime.progress import track_progress
from sdrplug.runtime.threads import serial_blas

STAGE_SIZES = np.array([2, 1, 1, 1, 1, 1, 1, 2, 3, 3])  # relative; the early stages only locate the posterior
DRAWS_PER_TARGET, MIN_DEFAULT_DRAWS, MIN_DRAWS = 1000, 4000, 200
MIN_EFFECTIVE_SHARE = 1 / 64  # of all draws, in the tempered weights to which a proposal is fitted
DEFENSIVE_SHARE, DEFENSIVE_TEMPERATURE = 0.75, 6.0
PROPOSAL_DF = 6.0  # heavy tails keep the weights bounded
PROPOSAL_ITERATIONS, FINAL_ITERATIONS = 4, 12
BATCH_FLOATS = 2**21


@dataclass(frozen=True, eq=False)
class Target:
    """The unnormalized posterior: the prior times a Gaussian likelihood around the simulator's output."""

    simulator: Callable[[Array], Any]
    log_prior: Callable[[Array], Any] | None
    schema: Schema

    def compute_log_densities(self, draws: Array, block: Array, variances: Array) -> Array:
        """(b, d) for draws (b, d, L), given measurements (b, p). Impossible y is not simulated."""
        (b, d, L), p = draws.shape, block.shape[1]
        y, result = draws.reshape(b * d, L), np.zeros(b * d)
        if self.log_prior is not None:
            result += _read_output(self.log_prior(y.copy()), "log_prior", (b * d,))
            if not (result < np.inf).all():
                raise ValueError("log_prior returned NaN or +inf. Return -inf where y is impossible.")
        index = np.flatnonzero(result > -np.inf)
        if len(index):
            output = match_columns(self.simulator(y[index]), self.schema.names, "the simulator's output")
            gaps = _read_output(output, "simulator", (len(index), p)) - block[index // d]
            with np.errstate(over="ignore"):
                terms = np.square(gaps, out=gaps) / variances[index // d]
                result[index] -= terms.sum(axis=1, where=~np.isnan(block)[index // d]) / 2
        return np.where(np.isnan(result), -np.inf, result).reshape(b, d)


def refine_posterior(
    fit: Any,
    X: Any,
    simulator: Callable[[Array], Any],
    noise: Any,
    log_prior: Callable[[Array], Any] | None = None,
    *,
    draw_count: int | None = None,
    random_state: int = 0,
) -> RefinedPosterior:
    """The posterior of each row of X under the simulator itself, with `effective_sample_size`.

    simulator: maps y (m, L) to noiseless X (m, p). Where it returns NaN, y is taken as impossible.
    noise: the whole variance of X's Gaussian errors: a number, (p,) or (n, p).
    log_prior: maps y (m, L) to (m,), up to a constant. The default is uniform within `bounds`.
    draw_count: simulations for each row. The default is 1,000 for each target, and at least 4,000.
    """
    L = fit.schema.n_targets
    draw_count = max(MIN_DEFAULT_DRAWS, DRAWS_PER_TARGET * L) if draw_count is None else draw_count
    check_integer("draw_count", draw_count, MIN_DRAWS)
    check_integer("random_state", random_state, 0, 2**63 - 1)
    if not callable(simulator) or not (log_prior is None or callable(log_prior)):
        raise TypeError("simulator and log_prior must be functions of y (m, L).")
    if fit.schema.factors:
        raise ValueError(
            f"refine_posterior needs Gaussian noise on every column, and {fit.schema.factors[0].name!r} is "
            "a factor. Fit each level separately."
        )
    if is_cube(X):
        raise ValueError(f"refine_posterior takes rows (n, p), got shape {X.shape}. Pass cube[mask].")
    rows, variances = fit.read_measurements(X, noise)
    n, p = rows.shape
    what, remedy = f"Refining {n:,} rows with {draw_count:,} draws each", "Pass X in parts."
    require_memory(draw_count * (n * (L + 1) + p + COMPONENT_COUNT * L), what, remedy)
    block = rows.take()
    variances = 0.0 if variances is None else variances
    row_noise = clean_row_noise(np.broadcast_to(variances, (n, p)), block)
    if not (np.isnan(block) | (False if row_noise is None else row_noise > 0)).all():
        raise ValueError("noise must be a positive variance for every observed entry of X.")
    result, target = _allocate_result(n, draw_count, fit.schema), Target(simulator, log_prior, fit.schema)
    observed = np.flatnonzero(~np.isnan(block).all(axis=1))
    height = max(1, BATCH_FLOATS // (draw_count * (p // 4 + COMPONENT_COUNT * L)))
    random = np.random.default_rng(random_state)
    for start in track_progress(range(0, len(observed), height), "refining"):
        assert row_noise is not None
        index = observed[start : start + height]
        with serial_blas:
            first = fit.posterior_block(
                block[index], variances if np.ndim(variances) == 1 else row_noise[index]
            )
        first = replace(first, bounds=fit.schema.bounds)
        draws, log_weights, metric = _run_stages(
            first, target, block[index], row_noise[index], draw_count, random
        )
        is_valid = (log_weights > -np.inf).any(axis=1)
        weights = normalize_weights(log_weights)
        mixtures = fit_mixtures(draws, weights, metric, draw_count // 2, FINAL_ITERATIONS)
        fields = result.weights, result.locations, result.shapes, result.draws, result.draw_weights
        for field, values in zip(fields, (*mixtures, draws, weights), strict=True):
            field[index[is_valid]] = values[is_valid]
    return result


def _run_stages(
    first: Posterior, target: Target, block: Array, variances: Array, count: int, random: np.random.Generator
) -> tuple[Array, Array, Array]:
    """The draws (b, count, L), their log weights, and the last proposal's typical covariance (b, L, L)."""
    edges = np.r_[0, np.cumsum(STAGE_SIZES)] * count // STAGE_SIZES.sum()
    draws = np.empty((len(block), count, first.locations.shape[2]))
    log_targets, log_proposals = np.empty(draws.shape[:2]), np.full(draws.shape[:2], -np.inf)
    proposals, log_sizes = [_add_defensive_components(first)], np.log(np.diff(edges))
    for start, stop in pairwise(edges):
        newest, new = proposals[-1], slice(start, stop)
        draws[:, new] = newest.sample(int(stop - start), int(random.integers(2**63 - 1)))
        log_targets[:, new] = target.compute_log_densities(draws[:, new], block, variances)
        for proposal, log_size in zip(proposals, log_sizes, strict=False):
            part = slice(0 if proposal is newest else start, stop)
            terms = log_size + proposal.logpdf(draws[:, part])
            log_proposals[:, part] = np.logaddexp(log_proposals[:, part], terms)
        log_weights = log_targets[:, :stop] - log_proposals[:, :stop]
        metric = ((newest.weights * newest.stretches)[..., None, None] * newest.shapes).sum(axis=1)
        if stop < count:
            weights = temper_weights(log_weights, MIN_EFFECTIVE_SHARE * count)
            shares, means, shapes = fit_mixtures(
                draws[:, :stop], weights, metric, count // 8, PROPOSAL_ITERATIONS
            )
            df = np.full(COMPONENT_COUNT, PROPOSAL_DF)
            proposals.append(Posterior(shares, means, np.ones_like(shares), shapes, df, None, first.bounds))
    return draws, log_weights, metric


def _add_defensive_components(posterior: Posterior) -> Posterior:
    """Mixes in a tempered copy (Hesterberg 1995), which samples the modes that the fit underweights."""
    weights = posterior.weights ** (1 / DEFENSIVE_TEMPERATURE)
    weights /= weights.sum(axis=1, keepdims=True)
    tempered = replace(posterior, weights=weights, stretches=DEFENSIVE_TEMPERATURE * posterior.stretches)
    return Posterior.mix([posterior, tempered], np.array([1 - DEFENSIVE_SHARE, DEFENSIVE_SHARE]))


def _allocate_result(row_count: int, draw_count: int, schema: Schema) -> RefinedPosterior:
    """A posterior whose rows are all NaN."""
    C, L = COMPONENT_COUNT, schema.n_targets
    weights, locations, shapes, draws, draw_weights = (
        np.full((row_count, *shape), np.nan)
        for shape in [(C,), (C, L), (C, L, L), (draw_count, L), (draw_count,)]
    )
    mixture = weights, locations, np.ones((row_count, C)), shapes, np.full(C, np.inf)
    return RefinedPosterior(
        *mixture, schema.target_names, schema.bounds, draws=draws, draw_weights=draw_weights
    )


def _read_output(output: Any, name: str, shape: tuple[int, ...]) -> Array:
    values = np.asarray(convert_to_numbers(output, f"The output of {name}"), np.float64)
    if values.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ValueError(f"{name} must return shape {shape} for {shape[0]} rows of y, got {values.shape}.")
    return values.reshape(shape)
