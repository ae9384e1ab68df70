"""Validated training data, whose rows keep their identity and their group."""

from dataclasses import dataclass, replace

import numpy as np

from sdrplug.data import splitter
from sdrplug.data.fingerprints import compute_fingerprints
from sdrplug.data.rows import Rows
from sdrplug.data.schema import Schema
from sdrplug.record import lazy
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.memory import require_memory


@dataclass(frozen=True, eq=False)
class Data:
    """Rows of X with their response y (n, L) and positive weights (n,).

    For classes, y's one column holds each row's index in `schema.classes`. Frequency weights are counts of
    rows. Sampling weights are scaled to sum to Kish's effective sample size, (Σw)² / Σw².
    """

    X: Rows
    y: Array
    weights: Array
    schema: Schema
    weighted: bool = False  # False guarantees that every weight is 1
    sampling: bool = False  # whether the weights are unequal sampling weights, and not counts
    groups: Index | None = None  # each row's group code; rows of different groups are independent
    cv: int | splitter.Folds | None = None  # the caller's fold count, or folds in the caller's numbering
    source_rows: tuple[int, Index] | None = None  # the caller's row count, and these rows' indexes there

    def __len__(self) -> int:
        return len(self.y)

    @lazy
    def n(self) -> float:
        """The sample size: the sum of the weights."""
        return float(self.weights.sum() if self.weighted else len(self.y))

    @property
    def categorical(self) -> bool:
        return self.schema.classes is not None

    @property
    def row_index(self) -> Index:
        """Each row's index in the caller's X."""
        return np.arange(len(self)) if self.source_rows is None else self.source_rows[1]

    @lazy
    def unit_codes(self) -> Index:
        """Each row's independent sampling unit, numbered from 0: its group, or else the row itself."""
        return np.arange(len(self)) if self.groups is None else np.unique(self.groups, return_inverse=True)[1]

    @property
    def unit_count(self) -> int:
        """The number of independent sampling units."""
        return int(self.unit_codes.max()) + 1

    @property
    def has_counts(self) -> bool:
        """Whether every weight is a whole number of rows."""
        return not self.weighted or (not self.sampling and bool((self.weights % 1 == 0).all()))

    @lazy
    def targets(self) -> Array:
        """y if it is numeric, and otherwise one indicator column per class."""
        classes = self.schema.classes
        if classes is None:
            return self.y
        what = f"The indicators of {len(classes):,} classes in {len(self):,} rows"
        require_memory(len(self) * len(classes), what, "Use fewer rows or classes.")
        return (self.y == np.arange(len(classes))).astype(np.float64)

    @lazy
    def target_mean(self) -> Array:
        """The weighted mean of `targets`."""
        if self.schema.classes is None:
            return self.weights @ self.y / self.n
        return np.bincount(self.y[:, 0].astype(np.intp), self.weights, len(self.schema.classes)) / self.n

    @lazy
    def target_scales(self) -> Array:
        """The divisors that make the targets' errors comparable: standard deviations, or 1 for classes."""
        if self.categorical:
            return np.ones(len(self.target_mean))
        return np.sqrt(self.weights @ (self.y - self.target_mean) ** 2 / self.n)

    @property
    def y_varies(self) -> bool:
        """Whether no column of y is constant."""
        return bool((self.y != self.y[0]).any(axis=0).all())

    @property
    def varies(self) -> bool:
        """Whether these rows, which are few, can be fitted: neither X nor any column of y is constant."""
        return self.y_varies and bool((self.X.head(len(self)) != self.X.head(1)).any())

    def has_distinct_rows(self, count: float) -> bool:
        """Whether the rows are worth at least `count` distinct ones. Copies and replicates count once."""
        if min(self.n, len(self)) < count:
            return False
        size = min(len(self), int(1.5 * count))
        if len(set(self.y[:size, 0].tolist())) >= count:
            return True
        if self.groups is not None:
            _, first_rows, codes = np.unique(self.groups, return_index=True, return_inverse=True)
            if (self.y == self.y[first_rows[codes]]).all():  # replicates, and not clusters
                return len(first_rows) >= count
        if len(np.unique(self.X.subset(np.arange(size)).collect(compute_fingerprints))) >= count:
            return True
        keys = self.X.collect(compute_fingerprints)
        return len(np.unique(keys)) >= count or splitter.is_discrete_design(self, keys)

    def subset(self, index: Index, weights: Array | None = None) -> "Data":
        """Some rows, in increasing order, without copying X; optionally with other weights."""
        return self._select_rows(self.X.subset(index), index, weights)

    def take(self, index: Index, weights: Array | None = None) -> "Data":
        """Like `subset`, but a private copy in memory."""
        return self._select_rows(Rows.of(self.X.take(index)), index, weights)

    def subsample(self, size: int, seed: int) -> "Data":
        """A private copy of at most about `size` random rows. Rare classes stay represented."""
        if len(self) <= size:
            return self.replace_predictors(Rows.of(self.X.take()))
        return self.take(*splitter.draw_subsample(self, size, seed))

    def replace_predictors(self, X: Rows) -> "Data":
        """The same rows, with other predictors."""
        unchanged = self.weighted, self.sampling, self.groups, self.cv, self.source_rows
        return Data(X, self.y, self.weights, self.schema, *unchanged)

    @lazy
    def keepsake(self) -> "Data":
        """The bounded private sample that a fit keeps for its deferred work."""
        return self.subsample(min(5000, max(1000, 500_000 // self.X.shape[1])), 0)

    @lazy
    def distinct(self) -> "Data":
        """These rows in memory, in a canonical order (by y), with exact copies merged into weights.

        Whatever is computed from the result depends neither on the order of the rows, nor on whether they
        came repeated or counted. Copies stay separate rows where they are separate observations: in a
        discrete design, and in different groups or different folds of the caller's.
        """
        X, order = self.X.take(), np.argsort(self.y[:, 0])
        if np.diff(self.y[order, 0]).all() and not self.weighted:  # no ties, and so no copies
            return self._select_rows(Rows.of(X[order]), order, None)
        centered = X - X.min(axis=0)
        centered -= self.weights @ centered / self.n
        centered /= np.maximum(np.abs(centered).max(axis=0), 1e-300)
        # Ties in y are ordered by distance from the center, which does not depend on X's units.
        distances, keys = (
            np.einsum("ij,ij->i", centered, centered).astype(np.float32),
            compute_fingerprints(X),
        )
        roles = splitter.compute_split_keys(self)
        order = np.lexsort((roles, keys, distances, *self.y.T[::-1]))
        changes = np.diff(self.y[order], axis=0).any(axis=1)
        changes |= (np.diff(keys[order]) != 0) | (np.diff(roles[order]) != 0)
        starts = np.flatnonzero(np.r_[True, changes])
        weights = self.weights[order]
        merged = np.add.reduceat(weights, starts)
        if not splitter.is_discrete_design(self, keys):
            order, weights = order[starts], merged
        elif self.has_counts:
            repeats = np.minimum(merged, np.ceil(merged * splitter.MAX_EXPANDED_ROWS / self.n))
            order = np.repeat(order[starts], repeats.astype(np.intp))
            weights = np.repeat(merged / repeats, repeats.astype(np.intp))
        result = self._select_rows(Rows.of(X[order]), order, weights)
        return replace(result, weighted=bool((weights != 1).any()))

    def expand_counts(self, size: int, seed: int) -> "Data":
        """At most about `size` rows in memory, with frequency weights written out as repeated rows."""
        if not self.has_counts or (len(self) > size and not self.weighted):
            return self.subsample(size, seed)
        data = self.distinct if len(self) <= size else self
        index = splitter.draw_counted_rows(data, size, seed)
        drawn = replace(data.take(index, np.ones(len(index))), weighted=False)
        return drawn if drawn.varies else self.subsample(size, seed)

    def _select_rows(self, X: Rows, index: Index, weights: Array | None) -> "Data":
        source_count, source_index = self.source_rows or (len(self), None)
        return Data(
            X,
            self.y[index],
            self.weights[index] if weights is None else weights,
            self.schema,
            self.weighted or weights is not None,
            self.sampling,
            None if self.groups is None else self.groups[index],
            self.cv,
            (source_count, index if source_index is None else source_index[index]),
        )
