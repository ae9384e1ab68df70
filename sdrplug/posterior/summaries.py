"""Summaries of the mixtures in `Terms`. With `bounds` (2, L), each term is truncated to that box."""

import numpy as np

from sdrplug.posterior.density import compute_log_densities, find_mode_masses
from sdrplug.posterior.marginals import Marginals
from sdrplug.posterior.student import cap_df
from sdrplug.posterior.terms import Terms, combine_moments
from sdrplug.posterior.truncation import truncate_terms
from sdrplug.runtime.arrays import Array, Index

# A term that is lighter than this, and light beside its row's typical term, starts no mode of its own.
MIN_MODE_MASS, MIN_NODE_RATIO = 0.002, 0.1
MAX_REJECTION_ROUNDS = 100


def compute_moments(terms: Terms, bounds: Array | None) -> tuple[Array, Array]:
    """The means (n, L) and covariances (n, L, L)."""
    if bounds is None:
        covariances = terms.scale_matrices / (1 - 2 / terms.df)[:, None, None]
        return combine_moments(terms.rows, terms.weights, terms.locations, covariances)
    truncation = truncate_terms(terms, bounds)
    mean, covariance = combine_moments(
        truncation.rows, truncation.weights, truncation.means, truncation.covariances
    )
    return np.clip(mean, *bounds), covariance


def list_marginals(terms: Terms, bounds: Array | None) -> list[Marginals]:
    """The marginal distributions of each target."""
    if bounds is None:
        columns = zip(terms.locations.T, terms.scales.T, strict=True)
        return [Marginals(terms.rows, terms.weights, *column, terms.df) for column in columns]
    truncation = truncate_terms(terms, bounds)
    return [truncation.get_marginals(target, bounds) for target in range(bounds.shape[1])]


def compute_logpdf(terms: Terms, bounds: Array | None, points: Array) -> Array:
    """The log densities (n, d) at points (n, d, L)."""
    if bounds is None:
        return compute_log_densities(terms.build_table(), terms.offsets, points)
    table = terms.build_table(truncate_terms(terms, bounds).log_masses)
    return np.where(is_inside(points, bounds), compute_log_densities(table, terms.offsets, points), -np.inf)


def is_inside(points: Array, bounds: Array) -> Array:
    """Whether each of points (..., L) lies within the bounds."""
    return ((bounds[0] <= points) & (points <= bounds[1])).all(axis=-1)


def draw_samples(terms: Terms, bounds: Array | None, count: int, random: np.random.Generator) -> Array:
    """`count` draws for each row, (n, count, L). A draw outside the bounds is repeated from its own term."""
    offsets, L = terms.offsets, terms.locations.shape[1]
    cumulative = np.r_[0, np.cumsum(terms.weights)]
    levels = random.uniform(
        cumulative[offsets[:-1], None], cumulative[offsets[1:], None], (len(offsets) - 1, count)
    )
    index = np.minimum(np.searchsorted(cumulative, levels, side="right"), offsets[1:, None]).ravel() - 1
    roots = np.linalg.cholesky(terms.shapes)
    draws, pending = np.empty((len(index), L)), np.arange(len(index))
    for _ in range(MAX_REJECTION_ROUNDS):
        drawn = terms.take(index[pending])
        stretches, student = drawn.stretches, np.isfinite(drawn.df)
        stretches[student] *= drawn.df[student] / random.chisquare(cap_df(drawn.df[student]))
        noise = np.einsum("mij,mj->mi", roots[drawn.shape_index], random.standard_normal((len(pending), L)))
        draws[pending] = drawn.locations + np.sqrt(stretches)[:, None] * noise
        if bounds is None or not len(pending := pending[~is_inside(draws[pending], bounds)]):
            break
    else:
        assert bounds is not None
        draws[pending] = _draw_from_moments(terms, bounds, index[pending], random)
    return draws.reshape(-1, count, L)


def _draw_from_moments(terms: Terms, bounds: Array, index: Index, random: np.random.Generator) -> Array:
    """For terms almost wholly outside the box: Gaussians with their truncated moments, reflected into it."""
    distinct, inverse = np.unique(index, return_inverse=True)
    means, covariances = compute_moments(terms.take(distinct)._replace(rows=np.arange(len(distinct))), bounds)
    noise = random.standard_normal((len(index), means.shape[1]))
    draws = means[inverse] + np.einsum("mij,mj->mi", np.linalg.cholesky(covariances)[inverse], noise)
    return np.clip(2 * np.clip(draws, *bounds) - draws, *bounds)


def find_modes(terms: Terms, bounds: Array | None, max_count: int) -> tuple[Array, Array]:
    """The locations (n, max_count, L) and masses (n, max_count) of the modes, padded with NaN."""
    offsets, L = terms.offsets, terms.locations.shape[1]
    if bounds is None:
        table, points = terms.build_table(), terms.locations.copy()
        bounds = np.tile([[-np.inf], [np.inf]], L)
    else:
        truncation = truncate_terms(terms, bounds)
        table, points = terms.build_table(truncation.log_masses), np.clip(truncation.term_means, *bounds)
    weights = terms.weights / np.add.reduceat(terms.weights, offsets[:-1])[terms.rows]
    # A valley separates two modes if it is below 1 / (2 L²) of the lower one. The density of a mixture
    # fluctuates along a ridge, and more so in more dimensions.
    min_depth = float(np.log(2 * L * L))
    typical_weights = np.add.reduceat(weights**2, offsets[:-1])[terms.rows]
    is_node = weights >= np.minimum(MIN_MODE_MASS, MIN_NODE_RATIO * typical_weights)
    masses = find_mode_masses(
        table, offsets, weights, points, is_node, np.array(bounds, order="C"), min_depth
    )
    index = np.flatnonzero(masses)
    index = index[np.lexsort((-masses[index], terms.rows[index]))]
    ranks = np.arange(len(index)) - np.searchsorted(terms.rows[index], terms.rows[index])
    index, ranks = index[ranks < max_count], ranks[ranks < max_count]
    result = np.full((len(offsets) - 1, max_count, L + 1), np.nan)
    result[terms.rows[index], ranks] = np.column_stack([points[index], np.minimum(masses[index], 1)])
    return result[..., :L], result[..., L]
