"""Solves the cuts one after another on a copy of the rows, each starting from its neighbor's solution."""

from functools import partial

import numpy as np

from sdrplug.toolkit import Array, raise_if_cancelled, thread_map, track_progress
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.design import Design
from sdrplug_plugins.svm.dual_solver import DualSolver, suits_dual_solver
from sdrplug_plugins.svm.loss import Loss
from sdrplug_plugins.svm.solver import solve

MIN_EXTRAPOLATED_ROWS_PER_COLUMN = 200  # with this little noise, the offset moves smoothly from cut to cut


def solve_chains(design: Design, cuts: Cuts, planes: Array, solved: Array) -> tuple[Array, Array]:
    """Find the planes that are not yet `solved`, in place. Return all, and which now are solved."""
    Z = design.whitened.take()
    job = partial(_solve_chain, design, cuts, Z, planes, solved)
    outcomes = thread_map(job, cuts.chains, 30.0 * len(planes) * Z.size)
    list(track_progress(outcomes, "cuts", len(cuts.chains)) if Z.size > 1e5 else outcomes)
    return planes, solved


def _solve_chain(
    design: Design, cuts: Cuts, Z: Array, planes: Array, solved: Array, chain: list[int]
) -> None:
    source, slice_is_used = cuts.sources[chain[0]], cuts.rates[chain[0]] != 0
    used = slice(None) if slice_is_used.all() else np.flatnonzero(slice_is_used[design.labels[:, source]])
    Z, weights = Z[used], design.weights[used]
    labels, margins = design.labels[used, source].copy(), design.margins[used, source].copy()
    n, m = Z.shape
    dual = DualSolver(Z) if suits_dual_solver(cuts.loss, n, m) else None
    for position, j in enumerate(chain):
        raise_if_cancelled()
        if solved[j]:
            continue
        loss, costs = cuts.get_loss(j), cuts.rates[j].take(labels) * weights
        if dual is not None and dual.solve(loss, costs, margins, planes[j]):
            solved[j] = True
            continue
        if position:
            planes[j] = planes[chain[position - 1]]
        if position > 1 and n > MIN_EXTRAPOLATED_ROWS_PER_COLUMN * m:
            planes[j, -1] += planes[j, -1] - planes[chain[position - 2], -1]
        solved[j] = _solve_primal(loss, Z, costs, margins, design.penalty, planes[j])


def _solve_primal(loss: Loss, Z: Array, costs: Array, margins: Array, penalty: Array, theta: Array) -> bool:
    """Move θ to the minimum by Newton's method, and return whether it is certified."""
    n, m = Z.shape
    if 2 * n >= m:
        return solve(loss, Z, costs, margins, penalty, np.zeros(m), theta)
    # ψ lies in the span of the rows, and the penalty does not depend on the basis.
    axes, triangle = np.linalg.qr(Z[:, :-1].T)
    rows, reduced = np.column_stack([triangle.T, Z[:, -1]]), np.append(theta[:-1] @ axes, theta[-1])
    penalty = penalty[-n - 1 :, -n - 1 :].copy()
    solved = solve(loss, np.ascontiguousarray(rows), costs, margins, penalty, np.zeros(n + 1), reduced)
    theta[:-1], theta[-1] = axes @ reduced[:-1], reduced[-1]
    return solved
