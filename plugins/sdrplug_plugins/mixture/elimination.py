"""Schur complements of many small symmetric matrices, computed up to LANES at a time in vector registers.

For a positive definite A (q, q) and a border B (m, q), the results are -B A⁻¹ B' and log |A|. The matrices
run along the last axis.
"""

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, Index

LANES = 80  # long enough to repay the set-up of a vector loop; a power of 2 would collide in the cache
MAX_PRODUCT = (
    1e100  # of inverse roots of pivots, before its logarithm is taken: one more factor cannot overflow
)
MIN_RELATIVE_PIVOT = 1e-15  # a smaller pivot is rounding error


@kernel
def _eliminate_tile(tile: Array, size: int, pivot_count: int, log_determinants: Array) -> None:
    """Cholesky steps on the first `pivot_count` columns of the lower triangles tile[:size, :size, lane]."""
    flat, lanes = tile.reshape(-1), np.uint64(tile.shape[2])
    stride, step = np.uint64(tile.shape[1]) * lanes, np.uint64(4) * lanes
    totals, scales, products = np.empty(LANES), np.empty(LANES), np.ones(LANES)
    log_determinants[:] = 0.0
    for j in range(size):
        depth = min(j, pivot_count)
        for i in range(j, size):
            left, right = np.uint64(i) * stride, np.uint64(j) * stride
            target = left + np.uint64(j) * lanes
            for lane in range(lanes):
                totals[lane] = flat[target + lane]
            for _ in range(depth // 4):
                for lane in range(lanes):
                    a, b = left + lane, right + lane
                    first = flat[a] * flat[b] + flat[a + lanes] * flat[b + lanes]
                    a, b = a + lanes + lanes, b + lanes + lanes
                    totals[lane] -= first + flat[a] * flat[b] + flat[a + lanes] * flat[b + lanes]
                left, right = left + step, right + step
            for _ in range(depth % 4):
                for lane in range(lanes):
                    totals[lane] -= flat[left + lane] * flat[right + lane]
                left, right = left + lanes, right + lanes
            if i == j:
                for lane in range(lanes):
                    pivot = max(totals[lane], MIN_RELATIVE_PIVOT * flat[target + lane])
                    scales[lane] = 1 / np.sqrt(pivot) if j < pivot_count else 1.0
                    products[lane] *= scales[lane]
            for lane in range(lanes):
                flat[target + lane] = totals[lane] * scales[lane]
        for lane in range(lanes):
            if j == size - 1 or not 1 / MAX_PRODUCT < products[lane] < MAX_PRODUCT:
                log_determinants[lane] -= 2 * np.log(products[lane])
                products[lane] = 1.0


@kernel
def _store_corners(tile: Array, offset: int, corners: Array, start: int) -> None:
    m, _, b = corners.shape
    first, count = np.uint64(start), np.uint64(min(LANES, b - start))
    for i in range(m):
        for j in range(m):
            high, low = np.uint64(offset + max(i, j)), np.uint64(offset + min(i, j))
            for lane in range(count):
                corners[i, j, first + lane] = tile[high, low, lane]


@kernel
def eliminate_pivots(packed: Array, borders: Array, corners: Array, log_determinants: Array) -> None:
    """Fill `corners` (m, m, b) and `log_determinants` (b,).

    packed: (q (q + 1) / 2, b), the lower triangles of A, row by row. borders: (m, q, b).
    """
    m, q, b = borders.shape
    tile, logs = np.ones((q + m, q + m, min(LANES, b))), np.empty(LANES)
    for offset in range(0, b, LANES):
        start = min(offset, b - tile.shape[2])  # the last tile overlaps, so that no lane holds stale values
        first, count = np.uint64(start), np.uint64(tile.shape[2])
        for i in range(q + m):
            for j in range(i + 1):
                if i < q:
                    for lane in range(count):
                        tile[i, j, lane] = packed[np.uint64(i * (i + 1) // 2 + j), first + lane]
                elif j < q:
                    for lane in range(count):
                        tile[i, j, lane] = borders[np.uint64(i - q), j, first + lane]
                else:
                    for lane in range(count):
                        tile[i, j, lane] = 0.0
        _eliminate_tile(tile, q + m, q, logs)
        _store_corners(tile, q, corners, start)
        for lane in range(count):
            log_determinants[first + lane] = logs[lane]


@kernel
def eliminate_missing(
    features: Array, slopes: Array, table: Array, missing: Index, corners: Array, log_determinants: Array
) -> None:
    """`eliminate_pivots` for A = P[M, M] and B = G[M]', where each row has its own set M.

    table: (U, U + m), the matrix [P, G]. Row i adds slopes (U, r) @ features[i] to G's first column.
    missing: (b, 1 + max |M|), each row's |M| and then M. Rows sorted by |M| take the least time.
    """
    (b, r), m, U = features.shape, len(corners), np.uint64(len(table))
    size = missing.shape[1] - 1 + m
    tile, logs = np.empty((size, size, min(LANES, b))), np.empty(LANES)
    for start in range(0, b, LANES):
        count, q = min(LANES, b - start), 0
        for lane in range(count):
            q = max(q, missing[start + lane, 0])
        for i in range(q + m):  # pads the shorter sets with an identity matrix
            for j in range(i + 1):
                value = 1.0 if i == j and i < q else 0.0
                for lane in range(tile.shape[2]):
                    tile[i, j, lane] = value
        for lane in range(count):
            row = np.uint64(start + lane)
            for i in range(missing[row, 0]):
                column = np.uint64(missing[row, 1 + i])
                for j in range(i + 1):
                    tile[i, j, lane] = table[column, np.uint64(missing[row, 1 + j])]
                for j in range(m):
                    tile[np.uint64(q + j), i, lane] = table[column, U + np.uint64(j)]
                total = 0.0
                for j in range(r):
                    total += slopes[column, j] * features[row, j]
                tile[np.uint64(q), i, lane] += total
        _eliminate_tile(tile, q + m, q, logs)
        _store_corners(tile, q, corners, start)
        for lane in range(count):
            log_determinants[np.uint64(start + lane)] = logs[lane]
