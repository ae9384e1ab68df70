"""The EM algorithm. A Student component is a Gaussian one whose rows carry a scale weight u."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import psi, zeta

from sdrplug.toolkit import Array, Rows, normalize_log_weights, track_progress
from sdrplug_plugins.mixture import loops
from sdrplug_plugins.mixture.components import Components, Scorer
from sdrplug_plugins.mixture.deferred import Deferred
from sdrplug_plugins.mixture.noise import NoiseStructure, floor_eigenvalues

_STEEPEST_FALL = 1.5
ALPHA_RANGE = (0.6, 1e6)  # above 1/2, every posterior has a variance
_LEAST_GAMMA = 1e-6
CACHE_FLOATS = 2**17  # the regressors (K, J, b) of a block stay in cache up to this size


@dataclass(frozen=True, eq=False)
class Problem:
    """Standardised rows y, their (1, t) as `known` (n, 1 + Lt), and the constraints on the fit."""

    rows: Rows
    known: Array
    weights: Array
    n: float
    first_alpha: float | None  # None for Gaussian components
    structure: NoiseStructure
    tied: bool
    floor: float
    pooling: float  # κ: every component also sees κ rows' worth of the whole data
    column_floors: Array | None = None  # (D,): least noise variances, in addition to `floor`

    @property
    def share(self) -> float:
        """What pooling adds to every responsibility."""
        return self.pooling / self.n


class Statistics(NamedTuple):
    """Sums over rows for each component, with x = (1, t, v), weighted by r, or by r u where marked."""

    counts: Array  # (K,)
    xx: Array  # (K, J, J), r u
    xy: Array  # (K, J, D), r u
    yy: Array  # (K, D) or (K, D, D), r u
    tails: Array | float = 0.0  # (K,): log(1 + δ / 2α)
    log_likelihood: float = 0.0
    log_pooled: float = 0.0  # Σ_rows Σ_k log π_k p_k


class Assessment(NamedTuple):
    """How well the final components fit. `history` is the objective after each iteration."""

    log_likelihood: float
    history: Array
    converged: bool
    scale_weights: Array | None  # (n,): E[u], or None for Gaussian components


class Outcome(NamedTuple):
    """The result of EM. Its assessment takes another pass over the rows, which a search does not need."""

    components: Components
    get_assessment: Deferred[Assessment]


def _sums(
    structure: NoiseStructure, block: Array, regressors: Array, weights: Array
) -> tuple[Array, Array, Array]:
    K, J, b = regressors.shape
    if structure.is_diagonal and np.count_nonzero(weights) < 0.22 * weights.size:
        return loops.sparse_sums(block, regressors, weights)
    xx = loops.weigh(regressors, weights)
    xy = (regressors.reshape(K * J, b) @ block).reshape(K, J, -1)
    return xx, xy, structure.sum_squares(block, weights)


def _assigned(
    structure: NoiseStructure, share: float, block: Array, known: Array, weights: Array, given: Array
) -> Statistics:
    K = given.shape[1]
    r = np.ascontiguousarray((given.T + share) * weights)
    return Statistics(r.sum(axis=1), *_sums(structure, block, np.tile(known.T, (K, 1, 1)), r))


def assign(problem: Problem, responsibilities: Array) -> Statistics:
    """The statistics, without the latent part, of given responsibilities (n, K)."""
    step = partial(_assigned, problem.structure, problem.share)
    return Statistics(*problem.rows.total(step, problem.known, problem.weights, responsibilities))


def _expected(
    scorer: Scorer, structure: NoiseStructure, share: float, block: Array, known: Array, weights: Array
) -> Statistics:
    scores = scorer.score(block, known.T.copy())
    r, tails = scorer.log_joint(scores.distances)
    log_pooled = float((r @ weights).sum()) if share else 0.0
    log_likelihood = normalize_log_weights(r) @ weights
    if share:
        r += share
    r *= weights
    ru, tail_sums = r, 0.0
    if scorer.alpha is not None:
        ru, tail_sums = r * scorer.scale_weights(scores.distances), np.einsum("kb,kb->k", r, tails)
    sums = _sums(structure, block, scores.regressors, ru)
    return Statistics(r.sum(axis=1), *sums, tail_sums, log_likelihood, log_pooled)


def expect(problem: Problem, components: Components) -> Statistics:
    """The E step: one pass over the rows."""
    step = partial(_expected, Scorer(components), problem.structure, problem.share)
    height = _choose_height(problem, components)
    return Statistics(*problem.rows.total(step, problem.known, problem.weights, height=height))


def _choose_height(problem: Problem, components: Components) -> int | None:
    """The rows in a block if the regressors would outgrow the cache, or else None for the default."""
    K, J, _ = components.coefficients.shape
    return max(256, CACHE_FLOATS // (K * J)) if 2 * max(problem.rows.source.shape[1], 16) < K * J else None


def _assess_block(
    scorer: Scorer, block: Array, known: Array, weights: Array
) -> tuple[float, float, list[Array]]:
    distances = scorer.score(block, known.T.copy()).distances
    r, _ = scorer.log_joint(distances)
    log_pooled = float((r @ weights).sum())
    log_likelihood = normalize_log_weights(r) @ weights
    if scorer.alpha is None:
        return log_likelihood, log_pooled, []
    u = np.einsum("kb,kb->b", r, scorer.scale_weights(distances))
    return log_likelihood, log_pooled, [u.astype(np.float32)]


def _assess_components(
    problem: Problem, components: Components, history: list[float], tol: float
) -> Assessment:
    """An E step without statistics, after the iterations whose objectives are `history`."""
    step = partial(_assess_block, Scorer(components))
    height = _choose_height(problem, components)
    log_likelihood, log_pooled, u = problem.rows.total(step, problem.known, problem.weights, height=height)
    objective = log_likelihood + problem.share * log_pooled
    converged = bool(history and abs(objective - history[-1]) <= tol * problem.n)
    return Assessment(log_likelihood, np.r_[history, objective], converged, np.concatenate(u) if u else None)


def maximise(problem: Problem, stats: Statistics, previous: Components | None) -> Components:
    """The M step. `previous` are the E step's components, or None if there was none.

    The latent part also gets a free mean, slope on t and covariance, which are folded back into the
    coefficients (parameter expansion; Liu, Rubin and Wu 1998). That is still an EM step, and a far longer
    one. It amounts to regressing y on (1, t), and taking w's loadings from what is left.
    """
    counts, xx, xy, yy, tails = stats[:5]
    alpha, previous_noise = (None, None) if previous is None else (previous.alpha, previous.noise)
    if not (alive := xx[:, 0, 0] > 1e-9 * problem.n).all():
        counts, xx, xy, yy = counts[alive], xx[alive], xy[alive], yy[alive]
        alpha, tails = (None, 0.0) if alpha is None else (alpha[alive], np.asarray(tails)[alive])
        previous_noise = None if previous_noise is None else previous_noise[alive]
    o, J = problem.known.shape[1], xx.shape[1]
    n = counts[:, None, None]
    if o < J:
        xx = xx + n * np.diag(np.arange(J) >= o)
    inverse = loops.inverse_cholesky(xx)
    coefficients = inverse @ xy
    noise = np.ascontiguousarray(((yy - problem.structure.compute_gram(coefficients)).T / counts).T)
    coefficients[:, :o] = inverse[:, :o, :o].transpose(0, 2, 1) @ coefficients[:, :o]
    coefficients[:, o:] /= np.sqrt(n)

    c = xx[:, 0, 1:o] / xx[:, 0, :1]
    Gamma = (xx[:, 1:o, 1:o] - c[:, :, None] * xx[:, :1, 1:o]) / n
    roots = inverse[:, 1:o, 1:o]
    if not (roots.diagonal(0, 1, 2).all() and (n * roots * roots).sum() < 1 / _LEAST_GAMMA):
        Gamma = floor_eigenvalues(Gamma, _LEAST_GAMMA)
    pi = counts / counts.sum()
    if alpha is not None:
        dimension = xy.shape[2] + o - 1
        log_u = psi(alpha + dimension / 2) - np.log(alpha) - tails / counts
        gaps = xx[:, 0, 0] / counts - log_u - 1
        if problem.tied:  # θ's Σ_k is α_k times the noise here
            gaps, alpha = np.full(len(pi), pi @ gaps), np.full(len(pi), alpha.min())
        # Part of the step is still uphill, and keeps a short run from giving a small component wild tails.
        alpha = np.maximum(_solve_alpha(gaps), alpha / _STEEPEST_FALL)
    elif problem.first_alpha is not None:
        alpha = np.full(len(pi), problem.first_alpha)
    return Components(pi, c, Gamma, coefficients, constrain(problem, noise, counts, previous_noise), alpha)


def constrain(problem: Problem, noise: Array, counts: Array, previous: Array | None = None) -> Array:
    """The likeliest noise that has the problem's structure, is above its floor, and is tied if it must be."""
    structure, K = problem.structure, len(counts)
    if problem.tied:
        noise, counts = np.tensordot(counts / counts.sum(), noise, 1)[None], counts.sum(keepdims=True)
        previous = None if previous is None else previous[:1]
    noise = structure.constrain(noise, problem.floor, counts, previous)
    if problem.column_floors is not None:
        noise = noise + structure.from_variances(
            np.maximum(problem.column_floors - structure.get_variances(noise), 0)
        )
    return np.repeat(noise, K, axis=0) if problem.tied else noise


def _solve_alpha(gap: Array) -> Array:
    """The root of log α - ψ(α) = gap, by Minka's (2002) start and Newton step."""
    gap = np.maximum(gap, 0.25 / ALPHA_RANGE[1])
    alpha = (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):
        alpha = 1 / (1 / alpha + (np.log(alpha) - psi(alpha) - gap) / (alpha - alpha**2 * zeta(2, alpha)))
    return np.minimum(np.maximum(alpha, ALPHA_RANGE[0]), ALPHA_RANGE[1])


def warm_up(problem: Problem, components: Components, max_steps: int) -> Components:
    """Take the EM steps in which the noise structure is still being chosen, if it needs any."""
    for structure in problem.structure.list_warmup_structures()[:max_steps]:
        components = maximise(replace(problem, structure=structure), expect(problem, components), components)
    return components


def iterate(problem: Problem, components: Components, n_steps: int, tol: float) -> Outcome:
    """Take E steps on `components` and on at most `n_steps` successors, while each gains tol per row."""
    history: list[float] = []
    for _ in track_progress(range(n_steps), "EM") if len(problem.known) > 1000 else range(n_steps):
        stats = expect(problem, components)
        objective = stats.log_likelihood + problem.share * stats.log_pooled
        if history and tol and abs(objective - history[-1]) <= tol * problem.n:
            if components.alpha is None:
                assessment = partial(Assessment, stats.log_likelihood, np.r_[history, objective], True, None)
                return Outcome(components, Deferred(assessment))
            break
        history.append(objective)
        components = maximise(problem, stats, components)
    return Outcome(components, Deferred(partial(_assess_components, problem, components, history, tol)))
