"""L-BFGS on all cuts at once, for a smooth loss at a modest cost.

Newton's method would form and factor a Hessian several times for each cut. Here a step is one pass over
the rows, with two matrix products for all the cuts. On whitened rows the steps are few.
"""

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, Index, track_progress
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.design import Design
from sdrplug_plugins.svm.gradients import make_evaluator
from sdrplug_plugins.svm.solver import GRADIENT_TOLERANCE

MAX_PASSES, HISTORY_SIZE = 80, 24
NOISE_MARGIN = 20.0  # the factor by which rounding may exceed its estimate
# The columns of each plane's statistics. NOISE is the relative rounding error of the objective and gradient.
OBJECTIVE, CURVATURE, RELATIVE_GRADIENT, PAIR_COUNT, NOISE = range(5)


@kernel
def _compute_step(pairs: Array, count: int, diagonal: Array, inverse: Array, vector: Array) -> None:
    """Multiply `vector` by the L-BFGS inverse Hessian.

    pairs: a ring buffer (size, 2, m) that has received `count` moves and gradient changes, scaled so that
    each pair's product is 1. The initial matrix is `inverse`, or 1 / `diagonal` if that is empty.
    """
    size, m = len(pairs), len(vector)
    length = count if count < size else size
    factors, product = np.empty(size), np.empty(m)
    for side in range(2):  # the two-loop recursion: newest to oldest, and then back
        for position in range(length):
            k = (count - length + position if side else count - 1 - position) % size
            left, right, factor = pairs[k, side], pairs[k, 1 - side], 0.0
            for i in range(m):
                factor += left[i] * vector[i]
            factor = factors[k] = factor - factors[k] if side else factor
            for i in range(m):
                vector[i] -= factor * right[i]
        if side == 0:
            for i in range(m):
                product[i] = 0.0 if len(inverse) else vector[i] / diagonal[i]
                for k in range(len(inverse)):
                    product[i] += inverse[i, k] * vector[k]
            for i in range(m):
                vector[i] = product[i]


@kernel
def _advance_planes(
    active: Index, totals: Array, sums: Array, spreads: Array, inverses: Array, trials: Array, best: Array,
    statistics: Array, pairs: Array,
) -> None:  # fmt: skip
    """Take the evaluation (totals, sums) of the active planes' `trials`, and set their next trials.

    best: (h, 2, m), the plane with the least objective so far, and its gradient.
    """
    m = len(spreads)
    gradient, diagonal = np.empty(m), np.empty(m)
    for k in range(len(active)):
        j, objective, curvature, squared_norm = active[k], totals[k, 0], 0.0, 0.0
        trial, plane, best_gradient, own = trials[j], best[j, 0], best[j, 1], statistics[j]
        for i in range(m):
            normal = trial[i] * (i < m - 1)
            gradient[i] = 2 * normal - sums[k, i]
            objective += normal * normal
            squared_norm += gradient[i] * gradient[i]
            curvature += (trial[i] - plane[i]) * (gradient[i] - best_gradient[i])
        # A trial that raised the objective is rejected, but it still measures the curvature along its line.
        if curvature > 0:
            pair, scale = pairs[j, int(own[PAIR_COUNT]) % HISTORY_SIZE], 1 / np.sqrt(curvature)
            for i in range(m):
                pair[0, i] = scale * (trial[i] - plane[i])
                pair[1, i] = scale * (gradient[i] - best_gradient[i])
            own[PAIR_COUNT] += 1
        if objective <= own[OBJECTIVE] * (1 + 1e-12 + own[NOISE]):
            own[OBJECTIVE], own[RELATIVE_GRADIENT] = objective, np.sqrt(squared_norm) / objective
            own[CURVATURE] = totals[k, 1] if totals[k, 1] > 1e-3 * objective else 1e-3 * objective
            for i in range(m):
                plane[i], best_gradient[i] = trial[i], gradient[i]
        for i in range(m):
            gradient[i], diagonal[i] = best_gradient[i], 2.0 * (i < m - 1) + own[CURVATURE] * spreads[i]
        _compute_step(pairs[j], int(own[PAIR_COUNT]), diagonal, inverses[j], gradient)
        for i in range(m):
            trial[i] = plane[i] - gradient[i]


def solve_batch(
    design: Design, cuts: Cuts, start: Array, inverses: Array | None = None
) -> tuple[Array, Array]:
    """The planes (h, m), and which of them reached the solver's certificate.

    inverses: (h, m, m), of approximate Hessians. Without them, their diagonals are used.

    If the evaluator has a relative error, this is iterative refinement: approximate passes reduce the
    gradient until it reaches their rounding error, and an exact pass then corrects them.
    """
    (h, m), evaluator = start.shape, make_evaluator(design, cuts)
    trials, best, statistics = start.copy(), np.stack([start, 0 * start], axis=1), np.zeros((h, 5))
    inverses = np.empty((h, 0, 0)) if inverses is None else inverses
    state = design.spreads, inverses, trials, best, statistics, np.empty((h, HISTORY_SIZE, 2, m))
    statistics[:, [OBJECTIVE, RELATIVE_GRADIENT]] = np.inf
    gradients, noise = statistics[:, RELATIVE_GRADIENT], statistics[:, NOISE]
    active, solved, exact = np.arange(h), np.zeros(h, bool), not evaluator.relative_error
    for number in track_progress(range(MAX_PASSES), "passes") if design.size > 1e6 else range(MAX_PASSES):
        previous = gradients.copy()
        _advance_planes(active, *evaluator.evaluate(active, trials.take(active, axis=0), exact), *state)
        if exact or number == 0:  # before any exact pass, the error is relative to the whole objective
            noise[active] = evaluator.relative_error * np.maximum(gradients[active], not exact)
        solved = gradients + NOISE_MARGIN * noise <= GRADIENT_TOLERANCE
        if not len(active := (~solved).nonzero()[0]):
            break
        if evaluator.relative_error:
            stalled = (gradients >= previous) & (not exact)
            above_noise = active[(gradients > np.where(stalled, NOISE_MARGIN, 1) * noise)[active]]
            if exact := not len(above_noise):
                trials[active], statistics[active, OBJECTIVE] = best[active, 0], np.inf
            else:
                active = above_noise
    return best[:, 0].copy(), solved
