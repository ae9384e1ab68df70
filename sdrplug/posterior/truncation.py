"""Mixture components truncated to a box, by expectation propagation (Cunningham, Hennig and Lacoste-Julien
2011). That is exact for a Gaussian that reaches the bounds of one target only.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sdrplug.posterior.marginals import Marginals
from sdrplug.posterior.student import cap_df
from sdrplug.posterior.terms import Terms, compute_offsets
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.jit import kernel

SWEEP_COUNT = 3
NEGLIGIBLE_Z = 7.0  # a bound this many standard deviations away cuts off 1e-12
MAX_Z = 30.0  # the normal tail beyond 37 standard deviations underflows
MAX_OUTSIDE_SCALES = 8.0  # a location farther outside the box is moved to this distance
MAX_SCALE_RATIO = 1e4  # to the half-width of the box, within which a wider term is as flat
MIN_GAUSSIAN_DF = 200.0  # from here a Student's probabilities are within 0.001 of a Gaussian's
QUADRATURE_NODE_COUNT = 7


class Truncation(NamedTuple):
    """Truncated terms as truncated Gaussians: one for each Gaussian term, several for each Student term."""

    log_masses: Array  # (M,): each term's log probability of the box
    term_means: Array  # (M, L)
    rows: Index  # this and the following have an entry for each Gaussian
    weights: Array
    means: Array
    covariances: Array
    cavity_centers: Array  # target j's marginal is N(cavity_centers[:, j], cavity_scales[:, j]²), truncated
    cavity_scales: Array

    def get_marginals(self, target: int, bounds: Array) -> Marginals:
        centers, scales = self.cavity_centers[:, target], self.cavity_scales[:, target]
        df = np.full(len(centers), np.inf)
        return Marginals(self.rows, self.weights, centers, scales, df, *bounds[:, target])


def limit_terms(terms: Terms, bounds: Array) -> Terms:
    """Keep each term near enough to the box, and narrow enough, for its probability to be representable."""
    factors = 1 / np.maximum(terms.scales / (bounds[1] / 2 - bounds[0] / 2) / MAX_SCALE_RATIO, 1.0)
    if (is_wide := factors < 1).any():  # contract about the box, which keeps the correlations
        nearest = np.clip(terms.locations, *bounds)
        terms = terms._replace(
            locations=np.where(is_wide, nearest + factors * (terms.locations - nearest), terms.locations),
            stretches=np.ones(len(factors)),
            shape_index=np.arange(len(factors)),
            shapes=terms.scale_matrices * factors[:, None] * factors[..., None],
        )
    margins = MAX_OUTSIDE_SCALES * terms.scales
    return terms._replace(locations=np.clip(terms.locations, bounds[0] - margins, bounds[1] + margins))


def truncate_terms(terms: Terms, bounds: Array) -> Truncation:
    """Truncate each term to the box `bounds` (2, L). It keeps its weight."""
    parents, shares, precisions = _expand_scale_mixtures(terms.df)
    nodes = terms.take(parents)
    means, covariances = nodes.locations, nodes.scale_matrices / precisions[:, None, None]
    log_masses, centers, scales = truncate_gaussians(means, covariances, np.array(bounds, order="C"))
    starts = compute_offsets(parents)[:-1]
    log_masses += np.log(shares)
    totals = np.logaddexp.reduceat(log_masses, starts)
    shares = np.exp(log_masses - totals[parents])
    term_means = np.add.reduceat(shares[:, None] * means, starts)
    weights = nodes.weights * shares
    return Truncation(totals, term_means, nodes.rows, weights, means, covariances, centers, scales)


def _expand_scale_mixtures(df: Array) -> tuple[Index, Array, Array]:
    """A Student is N(0, 1 / u) with u ~ Gamma(df/2, df/2). Return quadrature nodes: term, weight and u."""
    heavy = df < MIN_GAUSSIAN_DF
    parents = np.repeat(np.arange(len(df)), np.where(heavy, QUADRATURE_NODE_COUNT, 1))
    shares, precisions = np.ones(len(parents)), 1 - 2 / cap_df(df[parents])
    if heavy.any():
        nodes, node_weights = special.roots_hermitenorm(QUADRATURE_NODE_COUNT)
        halves, inverse = np.unique(df[heavy] / 2, return_inverse=True)
        quantiles = special.gammaincinv(halves[:, None], special.ndtr(nodes)) / halves[:, None]
        precisions[heavy[parents]] = quantiles[inverse].ravel()
        shares[heavy[parents]] = np.tile(node_weights / node_weights.sum(), len(inverse))
    return parents, shares, precisions


@kernel
def _truncate_standard_normal(low: float, high: float) -> tuple[float, float, float]:
    """The log mass, mean and variance of N(0, 1) on (low, high), where low ≥ -high."""
    if low < -NEGLIGIBLE_Z:
        return 0.0, 0.0, 1.0
    high = min(high, 2 * MAX_Z)
    mass = max((math.erfc(low / math.sqrt(2)) - math.erfc(high / math.sqrt(2))) / 2, 1e-300)
    left = math.exp(-low * low / 2) / math.sqrt(2 * math.pi) / mass
    right = math.exp(-high * high / 2) / math.sqrt(2 * math.pi) / mass
    if high - low < 1e-3:  # uniform, and the formulas below would cancel
        return math.log(mass), (low + high) / 2, (high - low) ** 2 / 12
    return math.log(mass), left - right, 1 + low * left - high * right - (left - right) ** 2


@kernel
def truncate_gaussians(means: Array, covariances: Array, bounds: Array) -> tuple[Array, Array, Array]:
    """Replace means (M, L) and covariances (M, L, L) by their values in the box (2, L).

    Return the log probabilities of the box (M,), and the cavity centers and scales (M, L).
    """
    count, L = means.shape
    log_masses, centers, scales = np.zeros(count), np.empty((count, L)), np.empty((count, L))
    # Site j is exp(constants[j] + slopes[j] x - precisions[j] x² / 2), with x relative to the first mean.
    constants, slopes, precisions, shift, column = (
        np.empty(L),
        np.empty(L),
        np.empty(L),
        np.empty(L),
        np.empty(L),
    )
    for i in range(count):
        for j in range(L):
            constants[j] = slopes[j] = precisions[j] = shift[j] = 0.0
        last_site = -1
        for _ in range(SWEEP_COUNT):
            for j in range(L):
                if j == last_site:  # its cavity has not changed
                    continue
                old = covariances[i, j, j]
                cavity = old / max(1 - precisions[j] * old, 1e-12)
                center, scale = cavity * (shift[j] / old - slopes[j]), math.sqrt(cavity)
                low, high = bounds[0, j] - means[i, j], bounds[1, j] - means[i, j]
                limited = min(max(center, low - MAX_Z * scale), high + MAX_Z * scale)
                centers[i, j], scales[i, j] = means[i, j] + limited, scale
                low, high = (low - limited) / scale, (high - limited) / scale
                sign = 1.0 if low >= -high else -1.0
                log_mass, offset, ratio = _truncate_standard_normal(max(low, -high), max(high, -low))
                if ratio == 1.0 and precisions[j] == 0.0:
                    continue
                last_site = j
                mean, variance = limited + sign * offset * scale, ratio * cavity
                change = (math.log(variance / old) + mean * mean / variance - shift[j] ** 2 / old) / 2
                constant = log_mass - (math.log(ratio) + mean * mean / variance - center**2 / cavity) / 2
                log_masses[i] += constant - constants[j] + change
                constants[j], precisions[j] = constant, 1 / variance - 1 / cavity
                slopes[j], step = mean / variance - center / cavity, mean - shift[j]
                for a in range(L):
                    column[a] = covariances[i, a, j] / old
                for a in range(L):
                    shift[a] += column[a] * step
                    for b in range(L):
                        covariances[i, a, b] += column[a] * column[b] * (variance - old)
            if last_site < 0:
                break
        for j in range(L):
            means[i, j] = min(max(means[i, j] + shift[j], bounds[0, j]), bounds[1, j])
    return log_masses, centers, scales
