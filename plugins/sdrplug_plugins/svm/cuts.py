"""The problems, one for each plane, that a response is turned into."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index, cut_values
from sdrplug_plugins.svm.loss import Loss
from sdrplug_plugins.svm.solver import compute_residuals

MAX_PLANES = 2000  # for one response
DEFAULT_CUT_COUNTS = {"lvr": 20, "ova": 5, "ovr": 5}


@dataclass(frozen=True, eq=False)
class Cuts:
    """Plane j gives a row in slice l of response `sources[j]` the cost weight * |rates[j, l]|.

    The rate's sign is the row's label ỹ. A rate of 0 leaves the row out.
    """

    loss: Loss
    sources: Index  # (h,)
    rates: Array  # (h, slices)
    sides: Array  # (h, 2): each plane's `upper` and `lower` for the loss
    shares: Array  # (h, 2): the shares of the rows that are negative, and positive
    values: Array  # (h,): rows are positive where y is above this; for a regression loss, the level τ
    chains: list[list[int]]  # runs of planes that are similar enough to start from each other
    balance: float = 0.0

    def get_loss(self, plane: int) -> Loss:
        if not self.loss.regression:
            return self.loss
        upper, lower = self.sides[plane].tolist()
        return self.loss._replace(upper=upper, lower=lower)

    def compute_residuals(
        self, plane: int, values: Array, labels: Index, margins: Array, weights: Array
    ) -> Array:
        """Replace a plane's decision values (b,) by its residuals, and return its signed costs."""
        costs, source = np.empty(len(values)), self.sources[plane]
        columns = labels[:, source].copy(), margins[:, source].copy()
        compute_residuals(values, self.rates[plane], *columns, weights, costs)
        return costs


def make_level_cuts(data: Data, loss: Loss, cost: float, level_count: int | None) -> tuple[Cuts, Index]:
    """A plane for each response and each of evenly spaced levels τ. All rows are in one slice."""
    levels, response_count = _make_grid(level_count or DEFAULT_CUT_COUNTS["lvr"]), data.y.shape[1]
    sources, values = np.arange(response_count).repeat(len(levels)), np.tile(levels, response_count)
    sides, rates = np.column_stack([values, 1 - values]), np.full((len(values), 1), cost / data.n)
    chains = [
        chain for first in range(0, len(values), len(levels)) for chain in _make_chains(first, len(levels))
    ]
    return Cuts(loss, sources, rates, sides, sides, values, chains), np.zeros(data.y.shape, np.intp)


def slice_columns(data: Data, scheme: str, cut_count: int | None) -> list[tuple[Array, Index, Array]]:
    """For each response: the cut points, each row's slice, and the slices' total weights."""
    classes = data.schema.classes
    count = len(classes) if classes is not None else 1 + (cut_count or DEFAULT_CUT_COUNTS[scheme])
    return [cut_values(column, data.weights, data.weighted, count) for column in data.y.T]


def make_cuts(
    slicings: list[tuple[Array, Index, Array]], loss: Loss, scheme: str, cost: float, balance: float,
    weight_count: int,
) -> tuple[Cuts, Index]:  # fmt: skip
    """A plane for each cut and class weight, and each row's slices (n, responses). No cut is empty."""
    slice_count = max(len(totals) for _, _, totals in slicings)
    n = slicings[0][2].sum()
    parts, chains, first = [], [], 0
    for source, (tops, _, totals) in enumerate(slicings):
        signs, values = _assign_signs(scheme, tops, slice_count, weight_count)
        masses = np.column_stack([(signs[:, : len(totals)] == side) @ totals for side in (-1, 1)])
        parts.append((np.full(len(values), source), signs, masses / n, values))
        chain_length = len(values) if scheme == "lvr" and weight_count == 1 else weight_count
        for start in range(first, first + len(values), max(chain_length, 1)):
            chains += _make_chains(start, chain_length)
        first += len(values)
    sources, signs, shares, values = map(np.concatenate, zip(*parts, strict=True))
    # w ∝ (the share of the row's side)^-balance, with mean 1 over all rows, times 2π or 2 (1 - π).
    factors = cost / n * shares**-balance / (shares ** (1 - balance)).sum(axis=1, keepdims=True)
    grid = np.tile(_make_grid(weight_count), len(values) // weight_count)[:, None]
    rates = 2 * signs * np.where(signs < 0, grid * factors[:, :1], (1 - grid) * factors[:, 1:])
    sides = np.full((len(values), 2), (loss.upper, loss.lower))
    labels = np.column_stack([labels for _, labels, _ in slicings])
    return Cuts(loss, sources, rates, sides, shares, values, chains, balance), labels


def _assign_signs(scheme: str, tops: Array, width: int, weight_count: int) -> tuple[Array, Array]:
    """Each plane's label for each slice (h, width), and the cut point below its positive slices."""
    count, slices = len(tops) + 1, np.arange(width)
    pairwise = scheme == "ova" and count > 2
    if (plane_count := weight_count * (count * len(tops) // 2 if pairwise else len(tops))) > MAX_PLANES:
        raise ValueError(
            f"{count} slices give {plane_count:,} weighted cuts or pairs, and the limit is {MAX_PLANES:,}. "
            "Use scheme='ovr', fewer cuts or weights, or 'sir'."
        )
    if pairwise:
        low, high = np.array(list(combinations(range(count), 2))).T
        signs, values = (slices == high[:, None]) * 1.0 - (slices == low[:, None]), tops[high - 1]
    elif scheme == "ovr" and count > 2:
        signs, values = np.where(slices == slices[:count, None], 1.0, -1.0), np.append(-np.inf, tops)
    else:
        signs, values = np.where(slices > slices[: len(tops), None], 1.0, -1.0), tops
    return signs.repeat(weight_count, axis=0), values.repeat(weight_count)


def _make_grid(count: int) -> Array:
    return np.arange(1, count + 1) / (count + 1)


def _make_chains(first: int, count: int) -> list[list[int]]:
    """`count` consecutive planes, ordered from the middle outwards."""
    middle = first + count // 2
    chains = list(range(middle, first + count)), list(range(middle - 1, first - 1, -1))
    return [chain for chain in chains if chain]
