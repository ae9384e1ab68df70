"""The inner loops of the mixtures. Rows run along the last axis, so that every loop is vectorised."""

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, Index

MAX_KERNEL_DIMENSION = 32  # LAPACK is faster than `inverse_cholesky` on larger matrices


@kernel
def standardise(block: Array, centre: Array, factors: Array) -> Array:
    out = np.empty(block.shape)
    for i in range(block.shape[0]):
        row, target = block[i], out[i]
        for j in range(len(row)):
            target[j] = (row[j] - centre[j]) * factors[j]
    return out


@kernel
def inverse_cholesky(matrices: Array) -> Array:
    """The inverse Cholesky factors of (K, J, J). A coordinate that repeats earlier ones gets a row of 0."""
    K, J, _ = matrices.shape
    inverses, row = np.zeros((K, J, J)), np.empty(J)
    for k in range(K):
        inverse = inverses[k]
        for i in range(J):
            column, solved = matrices[k, i], inverse[i]
            pivot = column[i]
            for j in range(i):
                value, other = 0.0, inverse[j]
                for m in range(j + 1):
                    value += other[m] * column[m]
                row[j] = value
                pivot -= value * value
            if pivot > 1e-14 * column[i]:
                scale = 1 / np.sqrt(pivot)
                solved[i] = scale
                for j in range(i):
                    factor, other = scale * row[j], inverse[j]
                    for m in range(j + 1):
                        solved[m] -= factor * other[m]
    return inverses


@kernel
def weighted_squares(block: Array, precisions: Array) -> Array:
    """precisions @ (block ** 2).T, two rows by four components at a time: BLAS is slow on this shape."""
    (b, D), K = block.shape, len(precisions)
    out = np.empty((K, b))
    for i in range(0, b, 2):
        j = min(i + 1, b - 1)
        x, y = block[i], block[j]
        for k in range(0, K, 4):
            ks = k, min(k + 1, K - 1), min(k + 2, K - 1), min(k + 3, K - 1)
            p0, p1, p2, p3 = precisions[ks[0]], precisions[ks[1]], precisions[ks[2]], precisions[ks[3]]
            x0 = x1 = x2 = x3 = y0 = y1 = y2 = y3 = 0.0
            for d in range(D):
                u, v = x[d] * x[d], y[d] * y[d]
                x0, x1, x2, x3 = x0 + p0[d] * u, x1 + p1[d] * u, x2 + p2[d] * u, x3 + p3[d] * u
                y0, y1, y2, y3 = y0 + p0[d] * v, y1 + p1[d] * v, y2 + p2[d] * v, y3 + p3[d] * v
            out[ks[0], i], out[ks[1], i], out[ks[2], i], out[ks[3], i] = x0, x1, x2, x3
            out[ks[0], j], out[ks[1], j], out[ks[2], j], out[ks[3], j] = y0, y1, y2, y3
    return out


@kernel
def expand_distances(
    products: Array, distances: Array, known: Array, quadratic: Array, shifts: Array
) -> None:
    """Finish the squared distances (K, b) from the products (K, J, b), which become (1, t, v).

    With x = (1, t) the rows of `known`: v = products[latent] - shifts x, and the distance gains
    x' quadratic x - 2 x' products[known] - |v|².
    """
    K, J, b = products.shape
    o = len(known)
    for k in range(K):
        distance = distances[k]
        for j in range(o):
            product, x = products[k, j], known[j]
            for m in range(j):
                factor, other = quadratic[k, j, m], known[m]
                for i in range(b):
                    product[i] -= factor * other[i]
            factor = quadratic[k, j, j]
            for i in range(b):
                distance[i] += x[i] * (factor * x[i] - 2 * product[i])
                product[i] = x[i]
        for j in range(o, J):
            v = products[k, j]
            for m in range(o):
                factor, x = shifts[k, j - o, m], known[m]
                for i in range(b):
                    v[i] -= factor * x[i]
            for i in range(b):
                distance[i] -= v[i] * v[i]
        for i in range(b):
            distance[i] = max(distance[i], 0.0)


@kernel
def weigh(regressors: Array, weights: Array) -> Array:
    """Multiply regressors x (K, J, b) by weights (K, b), and return the sums of weight x x' (K, J, J)."""
    K, J, b = regressors.shape
    sums, weighted = np.empty((K, J, J)), np.empty(b)
    for k in range(K):
        weight = weights[k]
        for j in range(J - 1, -1, -1):
            x = regressors[k, j]
            for i in range(b):
                weighted[i] = weight[i] * x[i]
            for m in range(j + 1):
                total, other = 0.0, regressors[k, m]
                for i in range(b):
                    total += weighted[i] * other[i]
                sums[k, j, m] = sums[k, m, j] = total
            for i in range(b):
                x[i] = weighted[i]
    return sums


@kernel
def sparse_sums(block: Array, regressors: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Sums of weight x x', weight x y' and weight y², visiting only the weights that are not 0."""
    K, J, b = regressors.shape
    D = block.shape[1]
    xx, xy, yy = np.zeros((K, J, J)), np.zeros((K, J, D)), np.zeros((K, D))
    for k in range(K):
        squares = yy[k]
        for i in range(b):
            weight = weights[k, i]
            if weight > 0:
                y = block[i]
                for d in range(D):
                    squares[d] += weight * y[d] * y[d]
                for j in range(J):
                    factor, total = weight * regressors[k, j, i], xy[k, j]
                    for d in range(D):
                        total[d] += factor * y[d]
                    for m in range(J):
                        xx[k, j, m] += factor * regressors[k, m, i]
    return xx, xy, yy


@kernel
def k_means(columns: Array, weights: Array, draws: Array, n_steps: int) -> Index:
    """Cluster the points in `columns` (m, n) by k-means++, with one uniform draw for each cluster."""
    m, n = columns.shape
    K = len(draws)
    centres, labels = np.zeros((K, m)), np.zeros(n, np.intp)
    nearest, distances = np.ones(n), np.empty(n)
    for step in range(n_steps + 1):
        for k in range(K):
            if step == 0:  # draw this centre in proportion to the squared distance from the earlier ones
                total = 0.0
                for i in range(n):
                    total += weights[i] * nearest[i]
                chosen, left = 0, draws[k] * total - weights[0] * nearest[0]
                while left >= 0 and chosen < n - 1:
                    chosen += 1
                    left -= weights[chosen] * nearest[chosen]
                for j in range(m):
                    centres[k, j] = columns[j, chosen]
            for i in range(n):
                distances[i] = 0.0
            for j in range(m):
                column, value = columns[j], centres[k, j]
                for i in range(n):
                    distances[i] += (column[i] - value) ** 2
            for i in range(n):
                if k == 0 or distances[i] < nearest[i]:
                    nearest[i], labels[i] = distances[i], k
        sums, masses = np.zeros((K, m)), np.zeros(K)
        for i in range(n):
            masses[labels[i]] += weights[i]
            for j in range(m):
                sums[labels[i], j] += weights[i] * columns[j, i]
        for k in range(K):
            for j in range(m if masses[k] > 0 else 0):
                centres[k, j] = sums[k, j] / masses[k]
    return labels
