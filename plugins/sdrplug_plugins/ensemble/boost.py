"""Gradient boosting of oblivious trees with random candidate splits."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sdrplug import Data, Fit, Method
from sdrplug.toolkit import (
    Array,
    Index,
    check_integer,
    check_number,
    compute_column_moments,
    normalize_log_weights,
    raise_if_cancelled,
    require_memory,
    view_read_only,
)
from sdrplug_plugins.ensemble.trees import add_leaf_values, fit_leaf_values, grow_tree
from sdrplug_plugins.forward.sampling import draw_sample
from sdrplug_plugins.forward.screening import select_columns

MIN_ROWS, MAX_ROWS, MAX_FLOATS = 1000, 50_000, 5_000_000  # bound the training sample
MAX_RANK = 2**16 - 1  # a column's further values share this rank
DEPTH = 6
MIN_CANDIDATES, MAX_CANDIDATES = 10, 40  # splits tried for each level: one for each column, within these
MAX_ENSEMBLE_OUTPUTS = 20  # beyond this, each output shapes too few trees to compete


def _compute_probabilities(logits: Array) -> Array:
    """The softmax of logits (K, n)."""
    probabilities = np.array(logits, order="C")
    normalize_log_weights(probabilities)
    return probabilities


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BoostedTreesFit(
    Fit, stored_name="sdrplug_plugins:BoostedTreesFit", stored_fields="baseline features thresholds values"
):
    """A sum of trees, which gives the prediction or the classes' logits. `transform` is the prediction."""

    baseline: Array  # (L,)
    features: Index  # (trees, depth)
    thresholds: Array  # (trees, depth)
    values: Array  # (trees, leaves, L)

    stored_layout = "baseline(L) features(t,depth)<P thresholds(t,depth) values(t,leaves,L)"

    def derive_dimensions(self) -> dict[str, int]:
        return {"leaves": 1 << self.features.shape[1]}

    def transform_block(self, block: Array) -> Array:
        return self.predict_block(block)

    def predict_block(self, block: Array) -> Array:
        totals = np.zeros((len(self.baseline), len(block)))
        features, thresholds, values = map(view_read_only, (self.features, self.thresholds, self.values))
        add_leaf_values(block.T.copy(), features, thresholds, values, totals)
        totals += self.baseline[:, None]
        return (totals if self.classes is None else _compute_probabilities(totals)).T


@dataclass(frozen=True, kw_only=True)
class BoostedTrees(Method[BoostedTreesFit]):
    """Gradient boosting (Friedman 2001) of oblivious trees, on at most 50,000 random rows.

    Each level takes the best of a few random splits, as in extremely randomized trees. It is a member of
    `auto`, for responses with steps and interactions.

    n_trees: by default 300, and fewer below 150 rows.
    learning_rate: by default it grows with the number of rows.
    """

    name = "boost"

    n_trees: int | None = None
    learning_rate: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.n_trees is not None:
            check_integer("n_trees", self.n_trees, 1, 10_000)
        if self.learning_rate is not None:
            check_number("learning_rate", self.learning_rate, 0, 1, "(]")

    def fit(self, data: Data, seed: int) -> BoostedTreesFit:
        width = max(data.X.shape[1], len(data.target_mean))
        sample = draw_sample(data, int(np.clip(MAX_FLOATS // width, MIN_ROWS, MAX_ROWS)), seed)
        weights, tree_count = (
            sample.weights / sample.weights.mean(),
            self.n_trees or min(300, 2 * len(sample)),
        )
        shape = tree_count, 1 << DEPTH, len(data.target_mean)
        require_memory(
            (shape[0] * shape[1] + 8 * len(sample)) * shape[2],
            f"Boosting {tree_count:,} trees for {shape[2]:,} targets or classes",
            "Use fewer trees, targets or classes.",
        )
        rate = float(self.learning_rate or 0) or min(
            0.3, (0.04 if data.categorical else 0.08) * max(1, len(sample) / 500) ** 0.35
        )
        mean, scales = compute_column_moments(data)
        varying, selected = np.flatnonzero(scales), np.empty(0, np.intp)
        X = sample.X.take()[:, varying]
        if len(varying) > max(MAX_CANDIDATES, len(sample)):  # random candidates would rarely hold a signal
            selected = select_columns((X - mean[varying]) / scales[varying], X[:, :0], sample)
        splits = _draw_splits(np.ascontiguousarray(X.T), selected, tree_count, seed)
        baseline = np.log(np.maximum(data.target_mean, 1e-300)) if data.categorical else data.target_mean
        targets = np.array(sample.targets.T - (0.0 if data.categorical else baseline[:, None]), order="C")
        totals, hessians = np.zeros(targets.shape), np.tile(weights, (len(targets), 1))
        chosen, values = np.empty((tree_count, DEPTH), np.intp), np.empty(shape)
        for tree in range(tree_count):
            raise_if_cancelled()
            predictions = totals
            if data.categorical:
                predictions = _compute_probabilities(totals + baseline[:, None])
                hessians = 2 * weights * predictions * (1 - predictions)
            gradients = weights * (targets - predictions)
            output = tree % len(targets)  # the outputs take turns at shaping the tree
            candidates = splits.features[tree], splits.cuts[tree]
            leaves = grow_tree(splits.ranks, gradients[output], hessians[output], *candidates, chosen[tree])
            fit_leaf_values(leaves, gradients, hessians, rate, values[tree], totals)
        index = *np.ogrid[:tree_count, :DEPTH], chosen
        return BoostedTreesFit(
            spec=self,
            schema=data.schema,
            sample=data.keepsake,
            baseline=baseline,
            features=varying[splits.features[index]],
            thresholds=splits.thresholds[index],
            values=values,
        )

    def list_ensemble_candidates(self, data: Data, seed: int) -> list[Method[Any]]:
        return [self] if len(data.target_mean) <= MAX_ENSEMBLE_OUTPUTS else []


class CandidateSplits(NamedTuple):
    """In the training rows, column > threshold is the same as rank > cut."""

    ranks: NDArray[np.uint16]  # (q, n): each value's index among its column's distinct values
    features: Index  # (trees, depth, candidates), like the other two
    cuts: Index
    thresholds: Array


def _draw_splits(columns: Array, selected: Index, tree_count: int, seed: int) -> CandidateSplits:
    """Draw splits of columns (q, n), each between a random row's value and the next larger one.

    selected: columns that share a quarter of the candidates, if there are any.
    """
    random, (column_count, row_count) = np.random.default_rng(seed), columns.shape
    shape = (tree_count, DEPTH, int(np.clip(column_count, MIN_CANDIDATES, MAX_CANDIDATES)))
    order = np.argsort(columns, axis=1)
    ordered, ordered_ranks = np.take_along_axis(columns, order, 1), np.zeros(columns.shape, np.intp)
    np.cumsum(np.diff(ordered) > 0, axis=1, out=ordered_ranks[:, 1:])
    np.minimum(ordered_ranks, MAX_RANK, out=ordered_ranks)
    ranks, levels = np.empty(columns.shape, np.uint16), np.empty(columns.shape)
    np.put_along_axis(ranks, order, ordered_ranks, 1)
    np.put_along_axis(levels, ordered_ranks, ordered, 1)
    features = random.integers(column_count, size=shape)
    if len(selected):
        features[..., ::4] = selected[features[..., ::4] % len(selected)]
    top_ranks = ordered_ranks[features, -1]
    cuts = np.minimum(
        ordered_ranks[features, random.integers(row_count, size=shape)], np.maximum(top_ranks - 1, 0)
    )
    lower, upper = levels[features, cuts], levels[features, np.minimum(cuts + 1, top_ranks)]
    thresholds = lower + random.random(shape) * (upper - lower)
    return CandidateSplits(ranks, features, cuts, np.where(thresholds < upper, thresholds, lower))
