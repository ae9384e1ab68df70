"""The loops behind `find_replicates`. `keys` are equal for rows that share y."""

import numpy as np

from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.jit import kernel

SCALE_ROW_COUNT = 64  # evenly spaced rows that estimate each column's spread
MAX_LINK_COMPARISONS = 2000  # for each row, so that the cost stays linear in n


@kernel
def select_columns(X: Array, max_count: int) -> tuple[Index, Array]:
    """At most `max_count` evenly spaced columns that vary, and the reciprocals of their spreads."""
    n, p = X.shape
    row_count, step = min(n, SCALE_ROW_COUNT), -(-p // max_count)
    columns, factors, count = np.empty(max_count, np.intp), np.empty(max_count), 0
    for j in range(0, p, step):
        total = squares = 0.0
        for k in range(row_count):
            value = X[k * n // row_count, j] - X[0, j]
            total += value
            squares += value * value
        variance = squares / row_count - (total / row_count) ** 2
        if variance > 0:
            columns[count], factors[count] = j, 1 / np.sqrt(variance)
            count += 1
    return columns[:count], factors[:count]


@kernel
def find_nearest_ties(
    X: Array, keys: Array, columns: Index, factors: Array, squared_radius: float, probe_count: int
) -> Index:
    """Of `probe_count` evenly spaced rows, those with a tied row that is near and differs in most columns."""
    n, count = len(X), 0
    probe_count = min(probe_count, n)
    found = np.empty(probe_count, np.intp)
    for k in range(probe_count):
        probe = k * n // probe_count
        for i in range(n):
            if keys[i] == keys[probe]:
                distance, changed = 0.0, 0
                for j in range(len(columns)):
                    difference = (X[i, columns[j]] - X[probe, columns[j]]) * factors[j]
                    distance += difference * difference
                    changed += difference != 0
                    if distance >= squared_radius:
                        break
                if distance < squared_radius and 2 * changed > max(len(columns), 4):
                    found[count] = probe
                    count += 1
                    break
    return found[:count]


@kernel
def link_near_rows(
    points: Array, keys: Array, positions: Array, order: Index, squared_radius: float
) -> Index:
    """Give each row the group of the nearest earlier tied row within the radius, or a new group.

    `positions` are the points' coordinates on one unit vector, and `order` sorts by key, then position.
    """
    groups, group_count = np.empty(len(order), np.intp), 0
    for a in range(len(order)):
        i, best = order[a], squared_radius
        groups[i] = group_count
        for b in range(a - 1, max(-1, a - MAX_LINK_COMPARISONS), -1):
            other = order[b]
            if keys[other] != keys[i] or (positions[i] - positions[other]) ** 2 >= best:
                break
            distance = 0.0
            for j in range(points.shape[1]):
                distance += (points[i, j] - points[other, j]) ** 2
            if distance < best:
                groups[i], best = groups[other], distance
        group_count += groups[i] == group_count
    return groups
