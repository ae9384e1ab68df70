"""One data set, prepared once for all the settings that are fitted to it."""

from collections.abc import Callable, Hashable
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Index, Rows, compute_principal_axes, draw_rows
from sdrplug_plugins.mixture import loops
from sdrplug_plugins.mixture.frame import Frame, find_frame
from sdrplug_plugins.mixture.screen import fit_screen
from sdrplug_plugins.mixture.sparse_columns import MAX_JUMP_RATIO, measure_jumps

T = TypeVar("T")

SAMPLE_ROWS = 2000
AXES = 40  # the start looks for clusters and latent factors among this many principal components


class Workspace:
    """One data set, standardised, with a bounded sample of it for starts."""

    def __init__(self, data: Data, seed: int, most_components: int, *, robust: bool, isotropic: bool) -> None:
        self.data, self.seed = data, seed
        self._memo: dict[Hashable, Any] = {}
        self.frame = find_frame(data)
        size = max(SAMPLE_ROWS, 50 * most_components)
        self.index = draw_rows(len(data), size, seed)
        self.sample = data.take(self.index)
        self.weights = self.sample.weights
        X = self.sample.X.head(len(self.sample))
        self.screen = fit_screen(self.sample.distinct, self.frame) if robust else None
        if self.screen is not None:
            self.weights = self.weights * ~self.screen.suspects(X, self.sample.y)
            self.frame = self.screen.frame
        self.shares = self.weights / self.weights.sum()
        if isotropic:
            self.frame = self.frame.with_one_scale()
        self.standard, self.known = self.frame.standardise(X), self.frame.known(data.y)
        self.column_floors: Array | None = None  # the least noise variance of each live column

    def dequantize_columns(self) -> "Workspace":
        """This workspace with each sparse column scaled by its jumps, and a noise floor of 1 there."""

        def compute() -> Workspace:
            # A column that is constant in the sample may differ in a single row of the data.
            jumps = np.nan_to_num(
                measure_jumps(self.standard, self.sample.weights), nan=np.sqrt(len(self.data))
            )
            factors = np.maximum(jumps / MAX_JUMP_RATIO, 1.0)
            other, scales = copy(self), self.frame.scales.copy()
            scales[self.frame.live] *= factors
            other.frame, other.standard = replace(self.frame, scales=scales), self.standard / factors
            other._memo, other.column_floors = (
                {},
                np.where(jumps > 0, np.minimum(jumps / MAX_JUMP_RATIO, 1.0) ** 2, 0.0),
            )
            return other

        return self.memo("dequantized", compute) if self.column_floors is None else self

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def axes(self, m: int) -> Array:
        """The sample's m leading principal axes, or as many as it has."""
        most = max(m, 4 * AXES)
        return self.memo(("axes", most), lambda: compute_principal_axes(self.standard, self.shares, most))[1][
            :, :m
        ]

    def in_frame(self, frame: Frame) -> Array:
        """The sample's rows, in a frame from `coordinates`."""
        return self.standard if frame.basis is None else self.scores(frame.width)

    def scores(self, m: int) -> Array:
        """The sample's rows on `axes(m)`."""
        return self.memo(("scores", m), lambda: self.standard @ self.axes(m))

    def coordinates(self, n_scores: int | None) -> tuple[Frame, Rows]:
        """The frame of all columns, or of the leading principal scores, and all the rows in it."""

        def compute() -> tuple[Frame, Rows]:
            frame = self.frame
            if n_scores is not None:
                frame = replace(frame, basis=np.ascontiguousarray(self.axes(n_scores)))
                outside = (self.standard**2).sum(axis=1) - (self.in_frame(frame) ** 2).sum(axis=1)
                hidden = max(1, len(frame.live) - frame.width)
                frame = replace(frame, leftover=max(float(self.shares @ outside / hidden), 1e-10))
            return frame, self.data.X.mapped(frame.apply, frame.width).cached()

        return self.memo(("coordinates", n_scores), compute)

    def _sort_points(self) -> tuple[Array, Index]:
        """The sample's points for k-means, in an order that is the same for permuted or repeated rows."""
        t, scores = self.known[self.index, 1:], self.scores(AXES)
        points = np.vstack([t.T / np.sqrt(t.shape[1]), scores.T / np.sqrt(self.standard.shape[1])])
        order = np.argsort(np.square(points).sum(axis=0).astype(np.float32), kind="stable")
        return points.take(order, axis=1), order

    def clusters(self, K: int, y_weight: float, attempt: int) -> Array:
        """One-hot responsibilities of the sample's rows, from k-means on t and y together."""

        def compute() -> Array:
            if K == 1:
                return np.ones((len(self.index), 1))
            # Starts are averaged, so they should differ: each weighs the targets at random, and takes only
            # one step of k-means.
            random, L = np.random.default_rng([self.seed, K, attempt]), self.known.shape[1] - 1
            points, order = self.memo("points", self._sort_points)
            points = points.copy()
            points[:L] *= y_weight * np.exp(random.standard_normal((L, 1)))
            labels = np.empty(len(self.index), np.intp)
            labels[order] = loops.k_means(points, self.weights[order], random.random(K), 1)
            return np.eye(K)[labels]

        return self.memo(("clusters", K, y_weight, attempt), compute)
