"""An active-set method for few rows, such as those of wide data or of one pair of many classes.

With the Gram matrix K = Z Z' / 2, the dual problem is to maximize targets'β - β'Kβ / 2 subject to
lower ≤ β ≤ upper and Σβ = 0. Then ψ = Z'β / 2, and the offset is the multiplier of the equality. The active
set holds the rows on the margin. Each step adds or removes one, by a rank-one update of the inverse of
[[0, 1'], [1, K]] on that set. K does not depend on the cut, so the next cut reuses the inverse.

That holds for a piecewise linear loss. The squared hinge adds 1 / (2 cost) to K's diagonal, and has no
upper bound on |β|.
"""

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, Index
from sdrplug_plugins.svm.loss import LOSSES, Loss
from sdrplug_plugins.svm.solver import GAP_TOLERANCE

RESIDUAL_ROUNDING = 1e-13  # smaller residuals count as 0 in the duality gap
MIN_RELATIVE_PIVOT = 1e-11  # below this, the entering row is an affine combination of the active rows
MAX_CANCELLATION = 1e7  # larger terms in Kβ leave too few digits in residuals of order 1
MAX_STEPS_PER_ROW = 30
MAX_ROWS_PER_COLUMN = 6  # with more rows, Newton's method is faster


class DualSolver:
    """Solves a sequence of problems on the rows Z (n, m), each starting from the previous solution."""

    def __init__(self, Z: Array) -> None:
        self.Z, self.gram, self.slopes = Z, Z[:, :-1] @ Z[:, :-1].T / 2, np.zeros(len(Z))
        capacity = min(Z.shape) + 1
        self.active, self.inverse = np.zeros(capacity, np.intp), np.empty((capacity, capacity))
        self.size = 0  # of the inverse; 0 until it is initialized

    def solve(self, loss: Loss, costs: Array, margins: Array, theta: Array) -> bool:
        """Set θ to the minimum; or return False if it cannot be certified. `costs` carry the signs."""
        gram, max_slope = self.gram, loss.upper
        if not loss.piecewise_linear:
            sizes = np.abs(costs)
            # No row's loss exceeds the objective at θ = 0, so this bound is never active.
            gram, max_slope = gram + np.diag(0.5 / sizes), 4 * (sizes.sum() / sizes.min()) ** 0.5
            self._reset_state()
        ends = costs * max_slope, costs * -loss.lower
        lower, upper = np.minimum(*ends), np.maximum(*ends)
        duals = self.slopes.clip(-loss.lower, loss.upper) * costs
        _project_to_zero_sum(duals, lower, upper)
        problem, max_steps = (gram, np.sign(costs) * margins, lower, upper), MAX_STEPS_PER_ROW * len(costs)
        self.size, offset = _maximize_dual(*problem, duals, self.active, self.inverse, self.size, max_steps)
        if self.size == 0 or np.abs(duals) @ self.gram.diagonal() > MAX_CANCELLATION:
            self._reset_state()
            return False
        theta[:-1], theta[-1] = (duals @ self.Z)[:-1] / 2, offset
        np.divide(duals, costs, out=self.slopes, where=costs != 0)
        return True

    def _reset_state(self) -> None:
        self.size, self.slopes[:] = 0, 0.0


def suits_dual_solver(loss: Loss, row_count: int, column_count: int) -> bool:
    """Whether the active-set method applies, and is faster than Newton's method."""
    if loss.piecewise_linear:
        return row_count <= MAX_ROWS_PER_COLUMN * column_count
    return loss == LOSSES["squared_hinge"] and row_count < column_count


def _project_to_zero_sum(duals: Array, lower: Array, upper: Array) -> None:
    """Move `duals` within their bounds until they sum to 0. Those at a bound move last."""
    excess = np.add.reduce(duals)
    order = ((duals == lower) | (duals == upper)).argsort(kind="stable")
    slack = (duals - lower if excess > 0 else upper - duals)[order]
    duals[order] -= np.sign(excess) * (abs(excess) - slack.cumsum() + slack).clip(0, slack)


@kernel
def _add_outer_product(matrix: Array, size: int, vector: Array, scale: float) -> None:
    for a in range(size):
        row, factor = matrix[a], scale * vector[a]
        for b in range(size):
            row[b] += factor * vector[b]


@kernel
def _find_violation(
    targets: Array, lower: Array, upper: Array, duals: Array, residuals: Array
) -> tuple[int, float, float]:
    """The row that most violates optimality, the duality gap, and the dual objective."""
    worst_row, worst_violation, gap, objective = 0, 0.0, 0.0, 0.0
    for i in range(len(duals)):
        violation = abs(residuals[i]) - RESIDUAL_ROUNDING
        slack = upper[i] - duals[i] if residuals[i] > 0 else duals[i] - lower[i]
        violation *= (slack > 0) & (violation > 0)
        gap += slack * violation
        objective += duals[i] * (targets[i] + residuals[i]) / 2
        if violation > worst_violation:
            worst_row, worst_violation = i, violation
    return worst_row, gap, objective


@kernel
def _maximize_dual(
    K: Array, targets: Array, lower: Array, upper: Array, duals: Array, active: Index, inverse: Array,
    size: int, max_steps: int,
) -> tuple[int, float]:  # fmt: skip
    """Move feasible `duals` to the maximum. Return the size of `inverse`, 0 on failure, and the offset.

    Index 0 of `inverse` is the offset, and index a > 0 is row `active[a]`. A step either moves the dual of
    an `entering` row while the active residuals stay 0, or, with `entering` = -1, corrects those residuals.
    """
    n, offset, sign, entering, stale = len(K), 0.0, 0.0, -1, True
    residuals, changes, direction, vector = np.empty(n), np.empty(n), np.empty(n + 2), np.empty(n + 2)
    for _ in range(max_steps):
        if size == 0:
            size, inverse[0, 0], inverse[1, 1] = 2, -K[active[1], active[1]], 0.0
            inverse[0, 1] = inverse[1, 0] = 1.0
        if stale:  # recompute the residuals, without the rounding of the updates
            for i in range(n):
                value = targets[i] - offset
                for j in range(n):
                    value -= K[i, j] * duals[j]
                residuals[i] = value
            _, gap, objective = _find_violation(targets, lower, upper, duals, residuals)
            if gap <= GAP_TOLERANCE * objective:
                return size, offset
            entering, stale = -1, False

        sign = 0.0 if entering < 0 else 1.0 if residuals[entering] > 0 else -1.0
        vector[0] = -sign
        for a in range(1, size):
            vector[a] = residuals[active[a]] if entering < 0 else -sign * K[entering, active[a]]
        for i in range(n):
            changes[i] = sign * K[entering, i]
        for a in range(size):
            row, value = inverse[a], 0.0
            for b in range(size):
                value += row[b] * vector[b]
            direction[a], row = value, K[active[a]]
            for i in range(n if a else 0):
                changes[i] += value * row[i]

        step, pivot, leaving, bound = 1.0, 0.0, 0, 0.0
        if entering >= 0:
            pivot = sign * (changes[entering] + direction[0])
            bound = upper[entering] if sign > 0 else lower[entering]
            step = abs(bound - duals[entering])
            independent = size < len(inverse) and pivot > MIN_RELATIVE_PIVOT * K[entering, entering]
            if independent and abs(residuals[entering]) < step * pivot:
                step = abs(residuals[entering]) / pivot
            else:
                pivot = 0.0
        for a in range(1, size):
            limit = upper[active[a]] if direction[a] > 0 else lower[active[a]]
            if abs(limit - duals[active[a]]) < step * abs(direction[a]):
                step, leaving, bound = abs((limit - duals[active[a]]) / direction[a]), a, limit
        offset += step * direction[0]
        duals[entering] += step * sign
        for a in range(1, size):
            duals[active[a]] += step * direction[a]
        for i in range(n):
            residuals[i] -= step * (changes[i] + direction[0])

        if leaving:
            duals[active[leaving]] = bound
            if size == 2:  # the active set cannot be empty, for it determines the offset
                size, active[1], entering = 0, entering, -1
                continue
            for a in range(size):
                vector[a] = inverse[leaving, a]
            _add_outer_product(inverse, size, vector, -1 / vector[leaving])
            size -= 1
            active[leaving] = active[size]
            for a in range(size):
                inverse[leaving, a] = inverse[a, leaving] = inverse[size, size if a == leaving else a]
            continue
        if pivot:
            for a in range(size + 1):
                inverse[size, a] = inverse[a, size] = 0.0
            active[size], direction[size] = entering, sign
            size += 1
            _add_outer_product(inverse, size, direction, 1 / pivot)
        elif entering >= 0:
            duals[entering] = bound
        entering, gap, objective = _find_violation(targets, lower, upper, duals, residuals)
        stale = gap <= GAP_TOLERANCE * objective
        for a in range(1, size):
            stale |= active[a] == entering
    return 0, offset
