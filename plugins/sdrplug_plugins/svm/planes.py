"""Finds the plane of every cut, with the algorithm that suits the loss and the size of the data."""

import warnings
from dataclasses import replace

import numpy as np

from sdrplug import Data, Sample
from sdrplug.toolkit import Array, Index, Rows, compute_reciprocals, require_memory, sum_pooled_moments
from sdrplug_plugins.svm.batched_solver import solve_batch
from sdrplug_plugins.svm.chains import solve_chains
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.design import Design
from sdrplug_plugins.svm.streaming import refine
from sdrplug_plugins.svm.survey import Request, survey

MIN_PRECONDITIONED_ROWS = 100_000  # past these, Hessians from a sample cost less than the passes they save


def find_planes(sample: Sample, cuts: Cuts, labels: Index) -> Array:
    """θ = (ψ, -t) for each cut, (h, r + 1). The decision value is (z, 1) @ θ."""
    sizes = np.abs(cuts.rates)
    costs = sizes.max(axis=1) * sample.n
    if cuts.loss.quadratic and (sizes == sizes[:, :1]).all():
        planes = _solve_least_squares(sample, cuts, labels, costs)
    else:
        planes, solved = _solve_planes(Design.of(sample, labels, cuts.loss), cuts, costs)
        if not solved.all():
            message = "The SVM solver stopped short of its certificate: try a smaller cost or q."
            warnings.warn(message, stacklevel=2)
    # With a piecewise linear loss the optimum is often ψ = 0 exactly, and what is left of it is rounding.
    min_norm = (1e-7 if cuts.loss.piecewise_linear else 1e-13) * np.minimum(1.0, costs)
    if cuts.loss.regression:  # an outlier in y inflates the standard deviation, and so shrinks every ψ
        min_norm *= _compute_robust_scales(sample.data)[cuts.sources]
    planes[np.linalg.norm(planes[:, :-1], axis=1) < min_norm, :-1] = 0.0
    return planes


def _compute_robust_scales(data: Data) -> Array:
    """Each response's median nonzero deviation from its median, over its standard deviation."""
    deviations = np.abs(data.y - np.quantile(data.y, 0.5, axis=0, method="lower")).T
    medians = [np.median(column[column > 0]) if column.any() else 0.0 for column in deviations]
    return np.minimum(1.0, medians * compute_reciprocals(data.target_scales))


def _solve_least_squares(sample: Sample, cuts: Cuts, labels: Index, costs: Array) -> Array:
    """The closed form for rows of equal cost λ: ψ = λ E[ỹ z] / (1 + λ var z), and -t = E ỹ."""
    white, weights, slice_count = sample.whitening, sample.data.weights, cuts.rates.shape[1]
    planes, variances = np.empty((len(costs), sample.rank + 1)), 1.0 if white.shrunk is None else white.shrunk
    for source, column in enumerate(labels.T.copy()):
        sums = sum_pooled_moments(column, slice_count, weights, None, white.rows, white.centre, False).sums
        totals, own = np.bincount(column, weights, slice_count), cuts.sources == source
        cross = cuts.rates[own] @ (sums - totals[:, None] * white.offset) @ white.finish
        planes[own, :-1] = cross / (1 + costs[own, None] * variances)
        planes[own, -1] = cuts.rates[own] @ totals / costs[own]
    return planes


def _solve_planes(design: Design, cuts: Cuts, costs: Array) -> tuple[Array, Array]:
    """The planes, and which are certified."""
    h, n, m = len(costs), len(design.weights), len(design.spreads)
    in_memory = design.rows.fits_in_cache or n < 4 * m  # whether the rows may be copied
    planes, solved = np.zeros((h, m)), np.zeros(h, bool)
    if not in_memory:
        require_memory(12 * h * m * m, f"{h} cuts of {m - 1:,} columns", "Use fewer cuts.")
    if _suits_batch(cuts, costs, n, m):
        inverses = None
        if not in_memory and n > MIN_PRECONDITIONED_ROWS and design.spreads.min() < 0.5:
            planes = _solve_subsample(design, cuts, costs)
            inverses = _invert_hessians(design.sample(n // 12), cuts, planes)
        planes, solved = solve_batch(design, cuts, planes, inverses)
    if solved.all():
        return planes, solved
    if in_memory:
        return solve_chains(design, cuts, planes * solved[:, None], solved)
    if not planes.any():
        planes = _solve_subsample(design, cuts, costs)
    return refine(design, cuts, planes, costs, solved)


def _suits_batch(cuts: Cuts, costs: Array, n: int, m: int) -> bool:
    """Whether L-BFGS is quicker. It is not on small or nearly separable rows, or on pairs of many slices."""
    well_conditioned = 2 <= cuts.loss.power <= 3 and costs.max() < 500 and cuts.shares.mean() > 0.075
    return bool(well_conditioned and n * m > 1e4 and (n > 15 * m or m > 100))


def _solve_subsample(design: Design, cuts: Cuts, costs: Array) -> Array:
    """The planes of a bounded sample of the rows."""
    h, m = len(costs), len(design.spreads)
    sample = design.sample(int(np.clip(200 * m, 2000, max(2**21 // m, 4 * m))))
    sample = replace(sample, rows=Rows.of(sample.rows.take()))
    present = np.array([np.bincount(column, minlength=cuts.rates.shape[1]) > 0 for column in sample.labels.T])
    positive, negative = ((side * cuts.rates * present[cuts.sources] > 0).any(axis=1) for side in (1, -1))
    # Where the sample misses a rare side, the offset would grow without bound: put the rows on the margin.
    one_sided, planes = ~((positive & negative) | cuts.loss.regression), np.zeros((h, m))
    planes[one_sided, -1] = np.where(positive, 1.0, -1.0)[one_sided]
    if _suits_batch(cuts, costs, len(sample.weights), m) and not one_sided.any():
        return solve_batch(sample, cuts, planes)[0]
    return solve_chains(sample, cuts, planes, one_sided)[0]


def _invert_hessians(design: Design, cuts: Cuts, planes: Array) -> Array:
    turn = design.turn
    requests = [Request(j, turn @ theta, 0.0, True, 0) for j, theta in enumerate(planes)]
    hessians = survey(design, cuts, requests).off
    floor = design.penalty + np.diag(1e-3 * design.spreads)  # the sample may miss a cut's few curved rows
    return np.array([np.linalg.inv(floor + turn.T @ hessian @ turn) for hessian in hessians])
