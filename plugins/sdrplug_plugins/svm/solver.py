"""Minimizes θ'Pθ / 2 - linear'θ + Σ_i c_i φ(b_i - s_i z_i'θ), for any `Loss` φ, to a duality gap.

Row i's residual is r = b - s z'θ, and its dual variable is c a, with the slope a = φ'(r) at the optimum.
Newton's method finds that directly for a smooth loss. A corner is rounded by an augmented Lagrangian, over a
width δ that shrinks: a maximizes a r - φ*(a) - δ (a - center)² / 2.

The gradient and the Hessian are updated only from rows whose a changed. So a piecewise linear loss can drop
rows far from the corner from its working set: they keep their a, and are checked again before the end.
Its rounds start with a predictor step, which assumes that the rows in the band stay in the narrower band.

These kernels call each other, so Numba's cache needs them in one file.
"""

from typing import Any

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, Index
from sdrplug_plugins.svm.loss import Loss

GAP_TOLERANCE, GRADIENT_TOLERANCE = 1e-12, 1e-9  # the certificate, relative to the objective
INITIAL_WIDTH, WIDTH_REDUCTION = 0.4, 4.0
MIN_DECREASE = 0.3  # a round ends once a Newton step would gain less than this share of the duality gap
MAX_STEPS = 3000
BATCH_ROWS = 256  # in one update of the Hessian

# The fields of the solver's state (fields, rows). The gradient and the Hessian hold the LAST_ values.
# Fields before SIGN change in the working set, and those from TRIAL on are scratch space.
FIELD_COUNT = 12
SLOPE, CURVATURE, LAST_SLOPE, LAST_CURVATURE, SIGN, COST, MARGIN, INDEX, RESIDUAL, CENTER, TRIAL, MOVE = (
    range(FIELD_COUNT)
)


@kernel
def evaluate_loss(loss: Loss, residuals: Array, costs: Array, slopes: Array, curvatures: Array) -> float:
    """Set φ' and φ'' at each residual, and return Σ |cost| φ."""
    q, upper, lower, total = loss.power, loss.upper, loss.lower, 0.0
    if loss.logistic:
        for i in range(len(residuals)):
            r = residuals[i]
            decay = np.exp(-abs(r))
            slopes[i] = (1.0 if r > 0 else decay) / (1 + decay)
            curvatures[i] = decay / ((1 + decay) * (1 + decay))
            total += abs(costs[i]) * ((r if r > 0 else 0.0) + np.log1p(decay))
    elif q == 2.0:
        for i in range(len(residuals)):
            r = residuals[i]
            factor = upper if r > 0 else lower
            slopes[i], curvatures[i] = 2 * factor * r, 2 * factor
            total += abs(costs[i]) * factor * r * r
    elif q == 1.0:
        for i in range(len(residuals)):
            slopes[i], curvatures[i] = upper if residuals[i] > 0 else -lower, 0.0
            total += abs(costs[i]) * slopes[i] * residuals[i]
    else:
        for i in range(len(residuals)):
            r = residuals[i]
            slopes[i] = q * r ** (q - 1) if r > 0 else 0.0
            curvatures[i] = (q - 1) * slopes[i] / (r if r > 1e-10 else 1e-10)
            total += abs(costs[i]) * slopes[i] * r / q
    return total


@kernel
def compute_residuals(
    values: Array, rates: Array, labels: Index, margins: Array, weights: Array, costs: Array
) -> None:
    """Replace one plane's decision values by its residuals, and set its signed costs, for rates by slice."""
    for i in range(len(values)):
        costs[i] = rates[np.uintp(labels[i])] * weights[i]
    for i in range(len(values)):
        values[i] = margins[i] - (values[i] if costs[i] > 0 else -values[i])


@kernel
def evaluate_planes(
    loss: Loss, sides: Array, rates: Array, sources: Index, active: Index, values: Array, labels: Index,
    margins: Array, weights: Array,
) -> Array:  # fmt: skip
    """Replace decision values (h, b) by cost * φ'. Return each plane's Σ |cost| φ and Σ |cost| φ'' (h, 2).

    sides, rates, sources: as in `Cuts`, where `active` (h,) indexes them. labels, margins: (responses, b).
    """
    totals, buffer = np.empty((len(values), 2)), np.empty((3, len(weights)))
    costs, slopes, curvatures = buffer[0], buffer[1], buffer[2]
    for k in range(len(values)):
        j, row, total = active[k], values[k], 0.0
        compute_residuals(row, rates[j], labels[sources[j]], margins[sources[j]], weights, costs)
        own_loss = Loss(loss.power, sides[j, 0], sides[j, 1], loss.logistic, loss.regression)
        totals[k, 0] = evaluate_loss(own_loss, row, costs, slopes, curvatures)
        for i in range(len(row)):
            row[i] = costs[i] * slopes[i]
            total += abs(costs[i]) * curvatures[i]
        totals[k, 1] = total
    return totals


@kernel
def _evaluate_step(
    loss: Loss, q: float | None, width: Any, step: float, state: Array
) -> tuple[float, float, float, float]:
    """Set the TRIAL residuals, slopes and curvatures after a step along MOVE.

    Return the loss; the duality gap Σ c (φ(r) + φ*(a) - a r); and what the loss adds to the first derivative
    along the line since the LAST slopes, and to the second.
    """
    r, a, curvatures, centers = state[TRIAL], state[SLOPE], state[CURVATURE], state[CENTER]
    costs, moves, total, gap = state[COST], state[MOVE], 0.0, 0.0
    for i in range(len(r)):
        r[i] = state[RESIDUAL, i] - step * moves[i]
    if width is not None and q is None:
        upper, lower, scale = loss.upper, -loss.lower, 1 / width
        for i in range(len(r)):
            value, slope = centers[i] + r[i] * scale, upper if r[i] > 0 else lower
            a[i] = upper if value > upper else lower if value < lower else value
            curvatures[i] = scale if (lower < value) & (value < upper) else 0.0
            total += costs[i] * slope * r[i]
            gap += costs[i] * (slope - a[i]) * r[i]
    if q is not None:
        total = evaluate_loss(loss, r, costs, a, curvatures)
    if q is not None and width is not None:
        for i in range(len(r)):
            x, value = r[i] + width * centers[i], a[i] * r[i] / q
            slope = curvature = v = 0.0
            if x > 0:  # solve v + δ a = x, with a = q v^(q-1); Newton's method descends to the root
                slope = q * x ** (q - 1)
                slope = slope if slope < x / width else x / width
                for _ in range(50):
                    v = (slope / q) ** (1 / (q - 1))
                    curvature = 1 / (v / ((q - 1) * slope + 1e-300) + width)
                    change = (v + width * slope - x) * curvature
                    if not change > 1e-13 * slope:
                        break
                    slope -= change
            a[i], curvatures[i] = slope, curvature
            gap += costs[i] * (value - slope * r[i] + (q - 1) / q * slope * v)
    first = second = 0.0
    for i in range(len(r)):
        first -= costs[i] * moves[i] * (a[i] - state[LAST_SLOPE, i])
        second += costs[i] * moves[i] * moves[i] * curvatures[i]
    return total, gap, first, second


@kernel
def _set_moves(Z: Array, vector: Array, state: Array) -> None:
    """Set MOVE = s z'vector. On short rows this is as fast as BLAS, and it compiles much sooner."""
    signs, moves, last = state[SIGN], state[MOVE], len(Z) - 1
    for a in range(0, len(Z), 2):  # two rows share each load of the vector; the last row may repeat
        b, s, t = np.uintp(a + (a < last)), 0.0, 0.0
        for j in range(len(vector)):
            s += Z[a, j] * vector[j]
            t += Z[b, j] * vector[j]
        moves[a], moves[b] = signs[a] * s, signs[b] * t


@kernel
def _update_gradient(Z: Array, state: Array, sums: Array, index: Index) -> None:
    """Update sums = Σ c a s z from the rows whose slope changed since the LAST update."""
    factors, slopes, last_slopes, count = state[MOVE], state[SLOPE], state[LAST_SLOPE], 0
    for i in range(len(Z)):
        factors[i] = state[COST, i] * state[SIGN, i] * (slopes[i] - last_slopes[i])
        last_slopes[i] = slopes[i]
    for i in range(len(Z)):
        index[np.uintp(count)] = i
        count += factors[i] != 0
    for i in range(0, count, 4):  # four rows share each store; a row that is repeated gets the factor 0
        a = np.uintp(index[i])
        b = np.uintp(index[i + (i + 1 < count)])
        c = np.uintp(index[i + 2 * (i + 2 < count)])
        d = np.uintp(index[i + 3 * (i + 3 < count)])
        s, t, u, v = factors[a], factors[b] * (b != a), factors[c] * (c != a), factors[d] * (d != a)
        for j in range(len(sums)):
            sums[j] += s * Z[a, j] + t * Z[b, j] + u * Z[c, j] + v * Z[d, j]


@kernel
def _scale_hessian(H: Array, curvatures: Array, factor: float) -> None:
    """Multiply H, and the curvatures that it was formed from, by `factor`."""
    for i in range(len(curvatures)):
        curvatures[i] *= factor
    for j in range(len(H)):
        for k in range(len(H)):
            H[j, k] *= factor


@kernel
def _update_hessian(Z: Array, state: Array, H: Array, index: Index, buffer: Array) -> None:
    """Update H = Σ c φ'' z z' from the rows whose curvature changed by over 5% since the LAST update."""
    curvatures, last_curvatures, m, count = state[CURVATURE], state[LAST_CURVATURE], len(H), 0
    surplus = 0  # of the rows that lost their curvature over those that kept it
    for i in range(len(Z)):
        surplus += (last_curvatures[i] > 0) * (1 - 2 * (curvatures[i] > 0))
    if surplus > 0:  # forming H anew takes fewer rows than updating it
        _scale_hessian(H, last_curvatures, 0.0)
    for i in range(len(Z)):
        index[np.uintp(count)] = i
        count += abs(curvatures[i] - last_curvatures[i]) > 0.05 * curvatures[i]
    for start in range(0, count, BATCH_ROWS):
        size = count - start if count - start < BATCH_ROWS else BATCH_ROWS
        rows, scaled_rows = buffer[:size], buffer[size : 2 * size]
        for k in range(size):
            row = np.uintp(index[start + k])
            factor = state[COST, row] * (curvatures[row] - last_curvatures[row])
            last_curvatures[row] = curvatures[row]
            for j in range(m):
                rows[k, j], scaled_rows[k, j] = Z[row, j], factor * Z[row, j]
        change = np.dot(rows.T, scaled_rows, np.empty((m, m)))  # with `out`, it compiles sooner
        for j in range(m):
            for k in range(m):
                H[j, k] += change[j, k]


@kernel
def _solve_newton(P: Array, H: Array, damping: float, gradient: Array, lower: Array, x: Array) -> None:
    """Set x = -(P + H)⁻¹ gradient by Cholesky, with `damping` added for the unpenalized offset."""
    m = len(P)
    for j in range(m):
        diagonal = P[j, j] + abs(H[j, j]) + (damping if j == m - 1 else 0.0)
        s = t = 0.0
        for k in range(j):
            s += lower[j, k] * lower[j, k]
            t += lower[j, k] * x[k]
        least = 1e-14 * diagonal + 1e-300
        scale = lower[j, j] = 1 / np.sqrt(diagonal - s if diagonal - s > least else least)
        x[j] = (-gradient[j] - t) * scale
        for a in range(j + 1, m, 4):  # four rows share each load of the pivot row; the last row may repeat
            b = a + (a + 1 < m)
            c = b + (b + 1 < m)
            d = c + (c + 1 < m)
            s = t = u = v = 0.0
            for k in range(j):
                s += lower[a, k] * lower[j, k]
                t += lower[b, k] * lower[j, k]
                u += lower[c, k] * lower[j, k]
                v += lower[d, k] * lower[j, k]
            lower[a, j], lower[b, j] = (P[j, a] + H[j, a] - s) * scale, (P[j, b] + H[j, b] - t) * scale
            lower[c, j], lower[d, j] = (P[j, c] + H[j, c] - u) * scale, (P[j, d] + H[j, d] - v) * scale
    for j in range(m - 1, -1, -1):
        value = x[j] = x[j] * lower[j, j]
        for k in range(j):
            x[k] -= value * lower[j, k]


@kernel
def _select_near_rows(state: Array, radius: float, min_count: int, index: Index) -> int:
    """Fill `index` with the rows that are curved or have |r| ≤ radius, and at least `min_count` rows."""
    count = 0
    while count < min_count and count < state.shape[1]:
        count = 0
        for i in range(state.shape[1]):
            index[count] = i
            count += (state[CURVATURE, i] > 0) | (not abs(state[RESIDUAL, i]) > radius)
        radius *= 2
    return count


@kernel
def _search_line(
    loss: Loss, q: float | None, width: Any, slope: float, curvature: float, step: float, state: Array
) -> tuple[float, float, float]:
    """Step along MOVE to a derivative near 0; or just by `step`, if the initial `slope` is -inf.

    Return the step, the loss and the gap.
    """
    low, high = 0.0, np.inf
    for attempt in range(60):
        total, gap, first, second = _evaluate_step(loss, q, width, step, state)
        first, second = first + slope + step * curvature, second + curvature
        if 0.2 * slope <= first <= -0.05 * slope or attempt == 59:
            break
        low, high = (step, high) if first < 0 else (low, step)
        guess, middle = step - first / second, (low + high) / 2
        step = guess if low < guess < high and guess < 10 * step else min(middle, 10 * step)
    for i in range(state.shape[1]):
        state[RESIDUAL, i] = state[TRIAL, i]
    return step, total, gap


def solve(loss: Loss, Z: Array, costs: Array, margins: Array, P: Array, linear: Array, theta: Array) -> bool:
    """Move θ to the minimum, and return whether the certificate was reached. The objective never rises.

    Z (n, m) ends in a column of ones. `costs` (n,) carry the signs s.
    """
    q, width = None if loss.piecewise_linear else loss.power, None if loss.smooth else INITIAL_WIDTH
    start = theta.copy()
    if _minimize_loss(loss, q, width, Z, costs, margins, P, linear, theta):
        return True

    def compute_objective(point: Array) -> float:
        residuals, slopes, curvatures = margins - np.sign(costs) * (Z @ point), *np.empty((2, len(Z)))
        return evaluate_loss(loss, residuals, costs, slopes, curvatures) + point @ (P @ point / 2 - linear)

    with np.errstate(all="ignore"):  # at an extreme cost, rounding in the Hessian can make θ diverge
        if not compute_objective(theta) <= compute_objective(start):
            theta[:] = start
    return False


@kernel
def _minimize_loss(
    loss: Loss, q: float | None, initial_width: Any, Z: Array, costs: Array, margins: Array, P: Array,
    linear: Array, theta: Array,
) -> bool:  # fmt: skip
    """q is None for the power 1, and the width None for a smooth loss: Numba then omits the other code."""
    n, m = Z.shape
    width, can_shrink, min_decrease = initial_width, q is None, MIN_DECREASE
    full_state, H, vectors = np.zeros((FIELD_COUNT, n)), np.zeros((m, m)), np.zeros((3, m))
    lower, buffer, index = np.empty((m, m)), np.empty((2 * BATCH_ROWS, m)), np.empty(n, np.intp)
    sums, gradient, direction, mean_square = vectors[0], vectors[1], vectors[2], 0.0
    # With few rows the sides are nearly separable, and most slopes end at 0.
    center = (loss.upper - loss.lower) / 2 * (can_shrink and n > 3 * m)
    for i in range(n):
        full_state[SIGN, i], full_state[COST, i] = 1.0 if costs[i] > 0 else -1.0, abs(costs[i])
        full_state[MARGIN, i], full_state[INDEX, i], full_state[CENTER, i] = margins[i], i, center
        mean_square += costs[i] * costs[i] / n
    typical_cost, rows, state = np.sqrt(mean_square), Z, full_state
    restored = predicting = False
    round_steps, stalled_steps, objective, total, gap = 0, 0, 0.0, 0.0, 0.0
    for iteration in range(MAX_STEPS):
        count, worst_gap = len(rows), 0.0
        if iteration == 0 or restored:
            _set_moves(Z, theta, state)
            for i in range(n):
                state[RESIDUAL, i] = state[MARGIN, i] - state[MOVE, i]
        if initial_width is not None and restored:  # the gap at the slopes that the dropped rows kept
            total = gap = 0.0
            for i in range(n):
                r = state[RESIDUAL, i]
                value = r * (loss.upper if r > 0 else -loss.lower)
                excess = value - state[SLOPE, i] * r
                total, gap = total + state[COST, i] * value, gap + state[COST, i] * excess
                worst_gap = excess if excess > worst_gap else worst_gap
        elif initial_width is not None and predicting:  # extend the band's quadratic piece past its edges
            for i in range(count):
                curvature = state[CURVATURE, i] = (state[CURVATURE, i] > 0) / width
                state[SLOPE, i] += curvature * state[RESIDUAL, i]
        elif round_steps == 0:
            _, total, gap = _search_line(loss, q, width, -np.inf, 0.0, 0.0, state)
        _update_gradient(rows, state, sums, index)
        _update_hessian(rows, state, H, index, buffer)
        squared_norm = penalty = dual_size = 0.0
        for j in range(m):
            value = -linear[j] - sums[j]
            for k in range(m):
                value += P[j, k] * theta[k]
            gradient[j], squared_norm = value, squared_norm + value * value
            penalty += theta[j] * theta[j] * (j < m - 1)
        for i in range(count):
            dual_size += state[COST, i] * abs(state[SLOPE, i])
        objective = total + penalty + 1e-300 if count == n else objective
        # Rounding in r, about 1e-15 in each row, limits the gap that can be measured.
        gap_closed = gap <= GAP_TOLERANCE * objective + 1e-14 * dual_size
        stationary = np.sqrt(squared_norm) <= GRADIENT_TOLERANCE * objective or stalled_steps > 3
        stationary &= not predicting
        if gap_closed and stationary:
            if initial_width is None or count == n:
                return True
            _store_rows(state, full_state)
            rows, state, restored, can_shrink = Z, full_state, True, False
            continue

        if not restored and not stationary:
            slope = curvature = 0.0
            _solve_newton(P, H, abs(gradient[m - 1]) + 1e-8 * objective, gradient, lower, direction)
            for j in range(m):
                slope += gradient[j] * direction[j]
                for k in range(m):
                    curvature += direction[j] * P[j, k] * direction[k]
            if round_steps == 0 or gap_closed or -slope > min_decrease * gap:
                _set_moves(rows, direction, state)
                initial_slope = -np.inf if predicting else slope
                step, total, gap = _search_line(loss, q, width, initial_slope, curvature, 1.0, state)
                for j in range(m):
                    theta[j] += step * direction[j]
                stalled_steps = stalled_steps + 1 if -slope * step <= 1e-26 * objective else 0
                round_steps, predicting = round_steps + 1, False
                continue
        if initial_width is None:
            break

        # The next round of the augmented Lagrangian, on fewer rows if that is worth a copy.
        if restored:  # some dropped rows have crossed the corner: widen the band to hold them
            factor, radius, min_count = min(1.0, width / (worst_gap + 1e-300)), 2 * worst_gap, 6 * m
        else:
            factor = WIDTH_REDUCTION if width > 1e-8 * min(1.0, typical_cost) else 1.0
            radius, min_count = 0.5 * width, 3 * m + 10 if can_shrink else count
        width, kept_count = width / factor, _select_near_rows(state, radius, min_count, index)
        # In a narrow band, a short step can change the slopes greatly.
        min_decrease, predicting = MIN_DECREASE if width > 1e-4 else 1e-6, q is None and factor > 1
        # Scaling H scales its rounding too. Where that would matter, form it anew if that is cheap.
        factor *= width > 1e-5 * typical_cost or kept_count > 6 * m
        _scale_hessian(H, state[LAST_CURVATURE], factor)
        for i in range(count):
            state[CENTER, i] = state[SLOPE, i]
        if kept_count < 0.6 * count:
            if count < n:
                _store_rows(state, full_state)
            kept_rows, kept_state = np.empty((kept_count, m)), np.zeros((FIELD_COUNT, kept_count))
            for i in range(kept_count):
                source = np.uintp(index[i])
                for j in range(m):
                    kept_rows[i, j] = rows[source, j]
                for k in range(TRIAL):
                    kept_state[k, i] = state[k, source]
            rows, state = kept_rows, kept_state
        restored, round_steps, stalled_steps = False, 0, 0
    return False


@kernel
def _store_rows(state: Array, full_state: Array) -> None:
    """Write the working set's slopes and curvatures back to the state of all rows."""
    for i in range(state.shape[1]):
        target = np.uintp(state[INDEX, i])
        for k in range(SIGN):
            full_state[k, target] = state[k, i]
