"""The compiled loops of a Gaussian-process regression in a Nyström basis.

The features are [1, u, k(v, c_1), ..., k(v, c_m)], with v = u T and k(v, c) = exp(-|v - c|² / 2). The
metric is perturbed as T exp(S) T', and the upper triangle of the symmetric S is listed by rows.
"""

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, Index

# Added to the kernel's diagonal at the centers. It bounds the whitener's entries by 1e3.
JITTER = 1e-6
# A center is redundant if the earlier ones explain all but this fraction of its prior variance.
MIN_PIVOT = 1e-5
LOG_VARIANCE_SCALE = 4.0  # the prior standard deviation of each log variance
MAX_LOG_VARIANCE = 10.0  # keeps the Hessian's condition number within double precision
MAX_LOG_STEP = 1.5  # of a log variance, or of a log squared length scale
STEP_DAMPING = 0.4  # added to the information of each hyperparameter, which is 0 for a vanishing term
METRIC_SHAPE = 0.5  # the prior of T T' is Wishart, with these degrees of freedom beyond d - 1


@kernel
def select_center_rows(columns: Array, count: int) -> Index:
    """Return `count` indexes of points (d, n): the most central, then each the farthest from those before."""
    d, n = columns.shape
    rows, nearest, squares = np.empty(count, np.intp), np.full(n, np.inf), np.empty(n)
    for k in range(-1, count - 1):
        squares[:] = 0.0
        for a in range(d):
            origin = columns[a, rows[k]] if k >= 0 else 0.0
            for i in range(n):
                squares[i] += (columns[a, i] - origin) ** 2
        index, best = 0, -np.inf
        for i in range(n):
            if k >= 0:
                nearest[i] = min(nearest[i], squares[i])
            # In single precision, so that rounding does not decide between equally distant points.
            distance = float(np.float32(nearest[i] if k >= 0 else -squares[i]))
            if distance > best:
                index, best = i, distance
        rows[k + 1] = index
    return rows


@kernel
def compute_exponents(points: Array, centers: Array, offset: int) -> Array:
    """Return -|v_i - c_j|² / 2 for points (n, d) and centers (m, d), after `offset` columns of zeros."""
    exponents, column = np.zeros((len(points), offset + len(centers))), np.empty(len(centers))
    for a in range(points.shape[1]):
        for j in range(len(centers)):
            column[j] = centers[j, a]
        for i in range(len(points)):
            row, origin = exponents[i, offset:], points[i, a]
            for j in range(len(centers)):
                row[j] -= 0.5 * (column[j] - origin) ** 2
    return exponents


@kernel
def compute_whitener(gram: Array, scales: Array, radial_scale: float) -> tuple[Array, Index]:
    """Return the square root N of the coefficients' prior covariance, and the centers that are not redundant.

    N is diag(scales), followed by the block radial_scale L⁻ᵀ, where L L' is `gram` at those centers.
    """
    size, offset, rank = len(gram), len(scales), 0
    inverse, kept = np.zeros((size, size)), np.empty(size, np.intp)
    column = np.empty(size)
    for center in range(size):
        for j in range(rank):
            column[j] = gram[center, kept[j]]
        pivot, new_row = 1.0 + JITTER, inverse[rank]
        new_row[:] = 0.0
        for j in range(rank):
            row, entry = inverse[j], 0.0
            for k in range(j + 1):
                entry += row[k] * column[k]
            pivot -= entry * entry
            for k in range(j + 1):
                new_row[k] -= entry * row[k]
        if pivot > MIN_PIVOT:
            new_row[rank], kept[rank], factor = 1.0, center, 1 / np.sqrt(pivot)
            rank += 1
            for k in range(rank):
                new_row[k] *= factor
    whitener = np.zeros((offset + rank, offset + rank))
    for j in range(offset):
        whitener[j, j] = scales[j]
    for j in range(rank):
        for k in range(j + 1):
            whitener[offset + k, offset + j] = radial_scale * inverse[j, k]
    return whitener, kept[:rank]


@kernel
def compute_offset_moments(values: Array, multipliers: Array, points: Array, centers: Array) -> Array:
    """Return Σ_j m_ij k_ij [1, Δ, upper triangle of Δ Δ'] for each row i, with Δ = c_j - v_i.

    values, multipliers: k and m, whose last len(centers) columns are read. One row of m serves every i.
    """
    (n, d), count = points.shape, len(centers)
    moments = np.empty((n, 1 + d + d * (d + 1) // 2))
    columns, offsets, products = np.empty((d, count)), np.empty((d, count)), np.empty(count)
    for j in range(count):
        for a in range(d):
            columns[a, j] = centers[j, a]
    for i in range(n):
        row = values[i, values.shape[1] - count :]
        factors = multipliers[min(i, len(multipliers) - 1), multipliers.shape[1] - count :]
        total = 0.0
        for j in range(count):
            products[j] = row[j] * factors[j]
            total += products[j]
        moments[i, 0] = total
        for a in range(d):
            total, origin = 0.0, points[i, a]
            for j in range(count):
                offsets[a, j] = columns[a, j] - origin
                total += products[j] * offsets[a, j]
            moments[i, 1 + a] = total
        index = 1 + d
        for a in range(d):
            for b in range(a, d):
                total = 0.0
                for j in range(count):
                    total += products[j] * offsets[a, j] * offsets[b, j]
                moments[i, index] = total
                index += 1
    return moments


@kernel
def update_hyperparameters(
    information: Array, gradient: Array, root: Array, log_variances: Array, precision: float, mean: float
) -> tuple[Array, Array]:
    """Return T and the two log variances after a bounded Newton step on the negative log posterior.

    information, gradient: of the negative log evidence, for the log variances and S. Both are overwritten.
    precision, mean: the prior's, of each entry of T and of each log variance.
    """
    d, size = len(root), len(gradient)
    for k in range(2):
        gradient[k] += (log_variances[k] - mean) / LOG_VARIANCE_SCALE**2
        information[k, k] += STEP_DAMPING
    positions, index = np.empty((d, d), np.intp), 2
    for a in range(d):
        for b in range(a, d):
            product, squares, multiplicity = 0.0, 0.0, 1 if a == b else 2
            for k in range(d):
                product += root[k, a] * root[k, b]
                squares += root[k, a] ** 2 + root[k, b] ** 2
            gradient[index] += multiplicity * (precision * product - METRIC_SHAPE * (a == b)) / 2
            information[index, index] += multiplicity * (STEP_DAMPING + precision * squares / 4)
            positions[a, b] = positions[b, a] = index
            index += 1
    for k in range(size):  # Gauss-Jordan elimination, which needs no pivoting here
        for j in range(size):
            ratio = information[j, k] / information[k, k] * (j != k)
            gradient[j] -= ratio * gradient[k]
            for column in range(k, size):
                information[j, column] -= ratio * information[k, column]
    step, divisor = np.empty(size), 1.0
    for k in range(size):
        step[k] = -gradient[k] / information[k, k]
        divisor = max(divisor, abs(step[k]) / MAX_LOG_STEP)
    new_root, new_variances = np.zeros((d, d)), np.empty(2)
    for a in range(d):
        for b in range(d):
            entry = (a == b) + step[positions[a, b]] / (2 * divisor)
            for k in range(d):  # exp(S / 2) to second order, which is positive definite
                entry += step[positions[a, k]] * step[positions[k, b]] / (8 * divisor**2)
            for k in range(d):
                new_root[k, b] += root[k, a] * entry
    for k in range(2):
        new_variances[k] = min(log_variances[k] + step[k] / divisor, MAX_LOG_VARIANCE)
    return new_root, new_variances


@kernel
def multiply_rows(first: Array, second: Array) -> Array:
    """Return the Kronecker product (n, k d) of each row of first (n, k) and second (n, d)."""
    (n, width), d = first.shape, second.shape[1]
    products = np.empty((n, width * d))
    for i in range(n):
        for j in range(width):
            for a in range(d):
                products[i, j * d + a] = first[i, j] * second[i, a]
    return products


@kernel
def profile_student_loss(squares: Array, counts: Array, degrees: Array) -> tuple[Array, Array]:
    """For each ν in `degrees`, minimize Σ count ((ν + 1) log(1 + square / (ν c)) + log c) / 2 over c.

    Returns the minima and each c, after four steps of Fisher scoring on log c from c = 1.
    """
    losses, factors, total_count = np.empty(len(degrees)), np.ones(len(degrees)), 0.0
    for count in counts:
        total_count += count
    for k, nu in enumerate(degrees):
        for _ in range(4):
            total, spread = 0.0, nu * factors[k]
            for i in range(len(squares)):
                total += counts[i] * squares[i] / (spread + squares[i])
            score = (nu + 1) * total / total_count - 1
            factors[k] *= np.exp(max(min(score * (nu + 3) / nu, 1.0), -1.0))
        total = 0.0
        for i in range(len(squares)):
            total += counts[i] * np.log(1 + squares[i] / (nu * factors[k]))
        losses[k] = ((nu + 1) * total + total_count * np.log(factors[k])) / 2
    return losses, factors
