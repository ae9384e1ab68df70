"""Kernels for a mixture's density and its modes. They read `Terms.build_table`, transposed for each row.

Modes are found by persistence-based clustering (Chazal, Guibas, Oudot and Skraba 2013) of the terms: a
ridge that many terms cover is one mode, however it curves and however many local maxima it has.
"""

import numpy as np

from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.jit import kernel
from sdrplug.runtime.vector_math import compute_decay, compute_log1p

GAUSSIAN_DF = 1e9  # from here the rounding of the Student formula exceeds its difference from the Gaussian
NEGLIGIBLE_LOG_RATIO = -30.0
NEIGHBOR_COUNT = 4  # the terms in other clusters that each term tries to connect to
MIN_VALLEY_LENGTH = 2.0  # two terms fewer scale units apart have no valley between them
MAX_PATH_LENGTH = 15.0  # two terms farther apart connect only through others
PROBE_DISTANCES = (2.5, 5.0)  # from each end, in its own scale units: a narrow term's valley is beside it
MAX_RIDGE_DROP = 8.0  # in log density: a segment that falls further is not beside a ridge
MIN_ASCENT_SHARE = 1e-9  # of the largest term at a point
MAX_ASCENT_STEPS = 100
ASCENT_TOLERANCE = 1e-12  # on the squared length of a step, in scale units


@kernel
def _compute_log_density(point: Array, table: Array, work: Array) -> float:
    """The log density at a point. work (2, m) gets each term's squared distance and relative density."""
    L, count = len(point), table.shape[1]
    for k in range(count):
        work[0, k] = 0.0
    for a in range(L):
        for k in range(count):
            work[1, k] = 0.0
        for b in range(a + 1):
            value, root = point[b], 2 + L + a * L + b
            for k in range(count):
                work[1, k] += table[root, k] * (value - table[2 + b, k])
        for k in range(count):
            work[0, k] += work[1, k] * work[1, k]
    distances, values, log_peaks, dfs = work[0], work[1], table[0], table[1]
    for k in range(count):
        student = (dfs[k] + L) * compute_log1p(distances[k] / dfs[k])
        values[k] = log_peaks[k] - (distances[k] if dfs[k] >= GAUSSIAN_DF else student) / 2
    top, total = -1e300, 0.0
    for k in range(count):
        top = values[k] if values[k] > top else top
    for k in range(count):
        values[k] = compute_decay(values[k] - top, NEGLIGIBLE_LOG_RATIO)
        total += values[k]
    return top + np.log(total)


@kernel
def _transpose_rows(table: Array, start: int, stop: int) -> Array:
    result = np.empty((table.shape[1], stop - start))
    for k in range(stop - start):
        for field in range(table.shape[1]):
            result[field, k] = table[start + k, field]
    return result


@kernel
def compute_log_densities(table: Array, offsets: Index, points: Array) -> Array:
    """Each row's log density (n, d) at its own points (n, d, L)."""
    result = np.empty((points.shape[0], points.shape[1]))
    for i in range(len(points)):
        row_table = _transpose_rows(table, offsets[i], offsets[i + 1])
        work = np.empty((2, row_table.shape[1]))
        for j in range(points.shape[1]):
            result[i, j] = _compute_log_density(points[i, j], row_table, work)
    return result


@kernel
def _compute_ascent_step(
    point: Array, table: Array, work: Array, bounds: Array, newton: bool, chord: Array
) -> Array:
    """Newton's step, or else the fixed-point step (Carreira-Perpiñán 2000), within the active bounds.

    work: as `_compute_log_density` left it at `point`. chord: a direction in which not to move, or 0.
    Entry L of the result is the step's squared length, or -1 if the Hessian is not negative definite.
    """
    L = len(point)
    system, pull, step = np.zeros((L, L + 1)), np.empty(L), np.zeros(L + 1)
    for k in range(table.shape[1]):
        if work[1, k] < MIN_ASCENT_SHARE:
            continue
        df = table[1, k]
        weight = work[1, k] * (df + L) / (df + work[0, k])
        for a in range(L):
            pull[a] = 0.0
        for c in range(L):
            root, standardized = 2 + L + c * L, 0.0
            for a in range(c + 1):
                standardized += table[root + a, k] * (table[2 + a, k] - point[a])
            for a in range(c + 1):
                pull[a] += table[root + a, k] * standardized
                for b in range(c + 1):
                    system[a, b] += weight * table[root + a, k] * table[root + b, k]
        curvature = weight * (df + L + 2) / (df + work[0, k]) if newton else 0.0
        for a in range(L):
            system[a, L] += weight * pull[a]
            for b in range(L):
                system[a, b] -= curvature * pull[a] * pull[b]
    slope, stiffness = 0.0, 1e-300
    for a in range(L):
        slope += chord[a] * system[a, L]
        for b in range(L):
            stiffness += chord[a] * system[a, b] * chord[b]
    for a in range(L):
        pull[a] = system[a, L]
        if point[a] <= bounds[0, a] if pull[a] < 0 else point[a] >= bounds[1, a]:
            for b in range(L + 1):
                system[a, b] = 1.0 if a == b else 0.0
    for a in range(L):  # Gauss-Jordan elimination
        if not system[a, a] > 0:
            step[L] = -1.0
            return step
        for b in range(L):
            factor = system[b, a] / system[a, a] if b != a else 0.0
            for c in range(L + 1):
                system[b, c] -= factor * system[a, c]
    for a in range(L):
        step[a] = system[a, L] / system[a, a] - chord[a] * slope / stiffness
        step[L] += step[a] * pull[a]
    return step


@kernel
def _ascend(point: Array, table: Array, work: Array, bounds: Array) -> float:
    """Move the point to the local maximum above it within the bounds, and return the log density there."""
    L = len(point)
    trial, level, newton = np.empty(L), _compute_log_density(point, table, work), True
    for _ in range(MAX_ASCENT_STEPS):
        step, length = _compute_ascent_step(point, table, work, bounds, newton, np.zeros(L)), 1.0
        if newton and not 0 <= step[L] < 1:  # beyond one scale unit it could jump to another maximum
            newton = False
            continue
        if step[L] < ASCENT_TOLERANCE:
            break
        while length > 1e-6:
            for a in range(L):
                trial[a] = min(max(point[a] + length * step[a], bounds[0, a]), bounds[1, a])
            trial_level = _compute_log_density(trial, table, work)
            if trial_level >= level:
                break
            length /= 4
        else:
            break
        for a in range(L):
            point[a] = trial[a]
        level, newton = trial_level, True
    return level


@kernel
def _find_valley_level(
    start: Array,
    end: Array,
    lengths: tuple[float, float],
    floor: float,
    table: Array,
    work: Array,
    bounds: Array,
) -> float:
    """The lowest log density at some points of a path, whose `lengths` are in the units of each end.

    The path is straight, unless its midpoint is below `floor` and bends towards a ridge. The search stops
    once it is below `floor`.
    """
    if max(lengths[0], lengths[1]) < MIN_VALLEY_LENGTH:
        return np.inf
    if min(lengths[0], lengths[1]) > MAX_PATH_LENGTH:
        return -np.inf
    L = len(start)
    middle, chord, point = np.empty(L), np.empty(L), np.empty(L)
    for a in range(L):
        middle[a], chord[a] = (start[a] + end[a]) / 2, end[a] - start[a]
    level = _compute_log_density(middle, table, work)
    if floor - MAX_RIDGE_DROP < level <= floor:
        step = _compute_ascent_step(middle, table, work, bounds, False, chord)
        for a in range(L):
            middle[a] = min(max(middle[a] + step[a], bounds[0, a]), bounds[1, a])
        level = _compute_log_density(middle, table, work)
    for distance in PROBE_DISTANCES:
        for side, origin in enumerate((start, end)):
            share = 2 * distance / lengths[side]
            if level > floor and share < 0.8:
                for a in range(L):
                    point[a] = origin[a] + share * (middle[a] - origin[a])
                level = min(level, _compute_log_density(point, table, work))
    return level


@kernel
def _cluster_terms(table: Array, points: Array, is_node: Array, bounds: Array, min_depth: float) -> Index:
    """For each term, the term whose entry of `points` (m, L) has been moved to its cluster's maximum.

    Nodes are visited in order of falling density. Two clusters merge if a path joins their maxima on which
    the log density stays within `min_depth` of the lower one. Other terms join the nearest node.
    """
    count = len(points)
    work, distances = np.empty((2, count)), np.empty((count, count))
    levels, bottlenecks, gaps = np.empty(count), np.empty(count), np.empty(count)
    labels = np.full(count, -1)
    for i in range(count):
        if is_node[i]:
            levels[i] = _compute_log_density(points[i], table, work)
            for k in range(count):
                distances[i, k] = work[0, k]
    while True:
        i = -1
        for k in range(count):
            if is_node[k] and labels[k] < 0 and (i < 0 or levels[k] > levels[i]):
                i = k
        if i < 0:
            break
        labels[i] = i
        for attempt in range(2):
            if attempt == 1:
                if labels[i] != i:
                    break
                levels[i] = _ascend(points[i], table, work, bounds)
                for k in range(count):
                    distances[i, k] = work[0, k]
            bottlenecks[i] = levels[i]  # the lowest level on the path from a term to its maximum
            for k in range(count):
                gaps[k] = distances[i, k] + distances[k, i] if labels[k] >= 0 else np.inf
            for _ in range(NEIGHBOR_COUNT):
                j, nearest = -1, np.inf
                for k in range(count):
                    if gaps[k] < nearest and labels[k] != labels[i]:
                        j, nearest = k, gaps[k]
                if j < 0:
                    break
                gaps[j], lower, higher = np.inf, labels[i], labels[j]
                if levels[lower] > levels[higher]:
                    lower, higher = higher, lower
                level, floor = min(bottlenecks[i], bottlenecks[j]), levels[lower] - min_depth
                if level > floor:
                    lengths = np.sqrt(distances[j, i]), np.sqrt(distances[i, j])
                    level = min(
                        level, _find_valley_level(points[i], points[j], lengths, floor, table, work, bounds)
                    )
                if level > floor:
                    for k in range(count):
                        if labels[k] == lower:
                            labels[k], bottlenecks[k] = higher, min(bottlenecks[k], level)
    for k in range(count):
        j = -1
        for i in range(0 if is_node[k] else count):
            if is_node[i] and (j < 0 or distances[i, k] < distances[j, k]):
                j = i
        labels[k] = labels[k if j < 0 else j]
    return labels


@kernel
def find_mode_masses(
    table: Array,
    offsets: Index,
    weights: Array,
    points: Array,
    is_node: Array,
    bounds: Array,
    min_depth: float,
) -> Array:
    """The mass (M,) of the mode to which each of `points` (M, L) has been moved; 0 for the other points."""
    masses = np.zeros(len(weights))
    for row in range(len(offsets) - 1):
        start, stop = offsets[row], offsets[row + 1]
        labels = _cluster_terms(
            _transpose_rows(table, start, stop), points[start:stop], is_node[start:stop], bounds, min_depth
        )
        for k in range(stop - start):
            masses[start + labels[k]] += weights[start + k]
    return masses
