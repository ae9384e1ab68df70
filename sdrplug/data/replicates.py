"""Finds replicates: rows that share y, and are near copies of each other in X.

Two rows are near if the root mean square of their standardized differences is below `NEAR_DISTANCE`. Tied
responses and compact classes make near pairs too, so the data has replicates only if, around many rows, the
near copies are a set of their own: either no other row is within `ISOLATION_RATIO` times their distance, or
most rows with that y are near while few with the adjacent values are.

Exact copies are not replicates: they equal frequency weights, and the splitter keeps them together itself.
"""

import numpy as np

from sdrplug.data.fingerprints import compute_fingerprints
from sdrplug.data.rows import Rows
from sdrplug.runtime.arrays import Array, Index

NEAR_DISTANCE = 0.25  # two scans with noise of a tenth of each column's spread are 0.14 apart
ISOLATION_RATIO = 1.6
MAX_CHANCE_RATIO = 1 / 3  # of the evidence against replicates to the evidence for them
MAX_REPLICATE_COUNT = 100
MIN_GROUP_COUNT = 8  # fewer compact sets are classes or treatments
MIN_REPLICATED_SHARE = 0.35  # of the probed rows
MAX_PROBED_ROWS = 8192  # in larger data, replicates that are farther apart seldom meet in a subsample
PROBE_COUNT = 32
MAX_EMBEDDING_WIDTH = 128  # wider rows are compared on evenly spaced columns


def find_replicates(X: Rows, y: Array) -> Index | None:
    """Each row's group code, or None if the data has no replicates."""
    row_count, column_count = X.shape
    first_target = np.sort(y[:MAX_PROBED_ROWS, 0])
    tie_count = np.count_nonzero(first_target[1:] == first_target[:-1])
    if row_count < 2 * MIN_GROUP_COUNT or 2 * tie_count < MIN_REPLICATED_SHARE * len(first_target):
        return None
    from sdrplug.data import replicate_kernels as kernels  # loads Numba

    head = X.head(MAX_PROBED_ROWS if column_count <= 512 else 2**22 // column_count + 256)
    keys = y[:, 0].copy() if y.shape[1] == 1 else compute_fingerprints(y).astype(np.float64)
    columns, factors = kernels.select_columns(head, MAX_EMBEDDING_WIDTH)
    if not len(columns):
        return None
    squared_radius = NEAR_DISTANCE**2 * len(columns)
    required = MIN_REPLICATED_SHARE * min(PROBE_COUNT, len(head))
    probes = kernels.find_nearest_ties(head, keys, columns, factors, squared_radius, PROBE_COUNT)
    if len(probes) < required:
        return None
    radii = _measure_replicate_radii(head[:, columns] * factors, y[: len(head)], probes, squared_radius)
    if len(radii) < required:
        return None
    points = X.collect(lambda block: (block[:, columns] - head[0, columns]) * factors)
    positions = points @ np.linalg.svd(points[: len(head) : len(head) // 64 + 1], False)[2][0]
    # Twice the typical distance joins every scan of a sample.
    squared_radius = min(squared_radius, 4 * float(np.quantile(radii, 0.75)))
    groups = kernels.link_near_rows(points, keys, positions, np.lexsort((positions, keys)), squared_radius)
    return groups if len(np.unique(groups)) >= MIN_GROUP_COUNT else None


def _measure_replicate_radii(points: Array, y: Array, probes: Index, squared_radius: float) -> Array:
    """For each probe row that has replicates, the squared distance to the farthest of them."""
    points = points - points[0]
    lengths = np.einsum("ij,ij->i", points, points)
    distances = lengths[probes, None] + lengths - 2 * points[probes] @ points.T
    distances[distances < 1e-12 * (1 + lengths)] = np.inf  # the probe itself, and its exact copies
    tied = (y[probes, None] == y).all(axis=2)
    candidates = np.where(tied & (distances < squared_radius), distances, 0.0)
    by_response = _find_radii_by_response(distances, tied, candidates, y[:, 0], y[probes, 0])
    return max(by_response, _find_isolated_radii(distances, tied, squared_radius), key=len)


def _find_radii_by_response(
    distances: Array, tied: Array, candidates: Array, y: Array, values: Array
) -> Array:
    """The radii of the probes whose ties are few and mostly near, while rows with adjacent y are not near."""
    radii, order = [], np.argsort(y, kind="stable")
    for row_distances, ties, near, value in zip(distances, tied, candidates, values, strict=True):
        tie_count, radius = int(ties.sum()), near.max()
        if tie_count * MIN_GROUP_COUNT <= len(y) and 3 * (np.count_nonzero(near) + 1) >= tie_count and radius:
            others = order[~ties[order]]
            middle, reach = np.searchsorted(y[others], value), 4 * tie_count
            adjacent = row_distances[others[max(0, middle - reach) : middle + reach]]
            if np.mean(adjacent < 1.2 * radius) < MAX_CHANCE_RATIO * np.count_nonzero(near) / (tie_count - 1):
                radii.append(radius)
    return np.array(radii)


def _find_isolated_radii(distances: Array, tied: Array, squared_radius: float) -> Array:
    """The radii at the one scale within which most probes have only ties, and beyond which comes a gap."""
    nearest = np.argsort(distances, axis=1)[
        :, : min(MAX_REPLICATE_COUNT, distances.shape[1] // MIN_GROUP_COUNT)
    ]
    distances, tied = (np.take_along_axis(values, nearest, axis=1) for values in (distances, tied))
    best = np.empty(0)
    for scale in squared_radius * 0.7 ** np.arange(60):
        inside = distances < scale
        crowded = ((distances < ISOLATION_RATIO**2 * scale) & ~(inside & tied)).any(axis=1) | inside[:, -1]
        isolated = inside[:, 0] & ~crowded
        if crowded.sum() <= MAX_CHANCE_RATIO * isolated.sum() and isolated.sum() > len(best):
            best = np.where(inside, distances, 0).max(axis=1)[isolated]
    return best
