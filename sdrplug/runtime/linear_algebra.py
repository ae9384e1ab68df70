"""Inverse square roots of covariance and Gram matrices."""

import numpy as np

from sdrplug.runtime.arrays import Array
from sdrplug.runtime.jit import kernel

# The mean variance inflation up to which products of the data lose less than about 1e-10.
MAX_VARIANCE_INFLATION = 1e5


@kernel
def compute_inverse_root(covariance: Array, scales: Array) -> tuple[Array, bool]:
    """W with W' covariance W = I, by Cholesky; and whether it is well enough conditioned for that.

    Columns of zero scale are left out.
    """
    used = np.empty(len(scales), np.intp)
    r = 0
    for j in range(len(scales)):
        if scales[j] > 0:
            used[r] = j
            r += 1
    lower, inverse = np.zeros((r, r)), np.zeros((r, r))
    root = np.zeros((r, len(scales)))
    inflation = 0.0
    for i in range(r):
        row, solved = lower[i], inverse[i]
        for j in range(i + 1):
            value = covariance[used[i], used[j]] / scales[used[i]] / scales[used[j]]
            other = lower[j]
            for k in range(j):
                value -= row[k] * other[k]
            if i == j and not value * MAX_VARIANCE_INFLATION > 1:
                return root.T, False
            row[j] = np.sqrt(value) if i == j else value / other[j]
        solved[i] = 1.0
        for j in range(i):
            other, factor = inverse[j], row[j]
            for k in range(j + 1):
                solved[k] -= factor * other[k]
        for k in range(i + 1):
            solved[k] /= row[i]
            inflation += solved[k] ** 2
            root[i, used[k]] = solved[k] / scales[used[k]]
    return root.T, inflation < MAX_VARIANCE_INFLATION * r


def compute_gram_root(gram: Array, least: float = 0.0, least_share: float = 0.0) -> Array:
    """R (m, k) with R' gram R = I.

    Where that is ill-conditioned, R leaves out eigenvalues below `least`, or `least_share` of the largest.
    """
    root, sound = compute_inverse_root(gram, np.sqrt(gram.diagonal()))
    if sound or not len(gram):
        return root
    values, vectors = np.linalg.eigh(gram)
    real = values > max(least, least_share * values[-1])
    return vectors[:, real] / np.sqrt(values[real])
