"""The iteration that `mave` and `opg` share: the kernel narrows from all predictors down to d scores."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from inspect import cleandoc
from typing import ClassVar

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, DirectionFit, Rows, check_choice, lazy, require_memory
from sdrplug_plugins.forward.local_linear.neighborhoods import Neighborhoods
from sdrplug_plugins.forward.moment_axes import find_moment_axes, sum_moments
from sdrplug_plugins.forward.whitened import WhitenedData, WhitenedMethod

MAX_ANCHOR_COUNT = 400  # each row is in at most this many neighborhoods, so the cost is linear in n
MAX_REGULARIZED_RANK, MIN_ROWS_PER_COMPONENT = 200, 3  # bound the principal components kept under shrinkage
MAX_LOCAL_RANK = 24  # a neighborhood cannot estimate more slopes, and they would cost their square
MAX_KERNEL_DIMENSION = 10  # in more dimensions, a neighborhood holds only its anchor
BANDWIDTH_FACTOR = 1.2  # of n^(-1 / (k + 4)) in k dimensions: near the normal reference rule
RIDGE = 0.05  # in rows; keeps a neighborhood with fewer rows than predictors solvable
DIMENSION_RATIO = 0.75  # a faster descent loses weak directions
REFINEMENT_COUNT, FULL_PASS_COUNT = 4, 2
# The Gaussian kernel on y's ranks, as a cosine series. Later terms have under 1% of the first one's variance.
RANK_BANDWIDTH, FREQUENCY_COUNT = 0.12, 5

# `describe` shows it after the docstring of each method.
OPTION_DOCUMENTATION = """
n_directions: the structural dimension d; by default, chosen by cross-validation.
subspace: "mean" for the central mean subspace; "central" for the central subspace, by regressing a
    kernel density of y's ranks (Xia 2007).
shrinkage: s in [0, 1) keeps the leading principal components and penalizes the smaller ones, after
    variable screening. None means 0 while n is at least five times the rank, and otherwise 0.9."""


class LocalSmoother:
    """Builds local regressions in the leading `rank` whitened coordinates."""

    def __init__(self, whitened: WhitenedData, is_central: bool, is_regularized: bool, seed: int) -> None:
        self.whitened, self.is_central, sample = whitened, is_central, whitened.sample
        limit = min(MAX_REGULARIZED_RANK, max(len(sample) // MIN_ROWS_PER_COMPONENT, 2))
        self.rank = min(whitened.rank, limit) if is_regularized else whitened.rank
        self.anchors = sample.subsample(MAX_ANCHOR_COUNT, seed)
        self.weight_factor = len(sample) / sample.n  # copies of a row add no information
        self.penalties = RIDGE * whitened.prior_scales[: self.rank] ** -2.0
        self.sample_rows = sample.X, self._compute_targets(sample), sample.weights * self.weight_factor
        self.axes: dict[int, Array] = {}  # the gradients' principal axes, by the kernel's dimension

    @lazy
    def all_rows(self) -> tuple[Rows, Array, Array]:
        data = self.whitened.data
        return self.whitened.rows, self._compute_targets(data), data.weights * self.weight_factor

    @lazy
    def moment_axes(self) -> Array:
        """An orthogonal matrix (r, r), in the order of the targets' trend and curvature."""
        Z, targets, weights = self.sample_rows
        sums = sum_moments(Z.head(len(weights))[:, : self.rank], targets.T, weights)
        axes = find_moment_axes(sums, self.whitened.prior_scales[: self.rank], np.empty((self.rank, 0)))[1]
        return np.asarray(np.linalg.qr(axes)[0])

    def build_neighborhoods(self, directions: Array, streaming: bool = False) -> Neighborhoods:
        """Return the neighborhoods in the scores of `directions`, of the sample or of all rows."""
        bandwidth = BANDWIDTH_FACTOR * len(self.whitened.sample) ** (-1 / (directions.shape[1] + 4))
        rows = self.all_rows if streaming else self.sample_rows
        return Neighborhoods(rows, self.anchors, directions, bandwidth, self.penalties)

    def compute_gradient_axes(self, directions: Array) -> Array:
        """Return the principal axes of the local slopes, within `directions` and the leading moment axes."""
        frame = np.linalg.qr(np.hstack([directions, self.moment_axes]))[0]
        size = max(MAX_LOCAL_RANK, directions.shape[1])
        return self.build_neighborhoods(directions).compute_gradient_axes(frame[:, :size])

    def find_start(self, d: int) -> Array:
        """Return d directions, from outer products of gradients under kernels of decreasing dimension."""
        k, axes = min(self.rank, max(MAX_KERNEL_DIMENSION, d + 1)), self.moment_axes
        while k > d:
            if k not in self.axes:
                self.axes[k] = self.compute_gradient_axes(axes[:, :k])
            k, axes = int(k * DIMENSION_RATIO), self.axes[k]
        return axes[:, :d]

    def _compute_targets(self, data: Data) -> Array:
        """Return the columns whose conditional means define the subspace."""
        sample = self.whitened.sample
        if data.categorical or not self.is_central:
            return np.asarray((data.targets - sample.target_mean) / (sample.target_scales + 1e-300))
        frequencies, columns = np.pi * np.arange(1, FREQUENCY_COUNT + 1), []
        for known, column in zip(sample.y.T, data.y.T, strict=True):
            values, codes = np.unique(known, return_inverse=True)
            shares = np.bincount(codes, sample.weights) / sample.n
            ranks = np.interp(column, values, np.cumsum(shares) - shares / 2)
            columns.append(
                np.cos(ranks[:, None] * frequencies) * np.exp(-((RANK_BANDWIDTH * frequencies) ** 2) / 2)
            )
        return np.hstack(columns)


@dataclass(frozen=True, kw_only=True)
class LocalLinearMethod(WhitenedMethod[DirectionFit]):
    """A method on local linear regressions."""

    subspace: str = "mean"

    row_limit: ClassVar[int] = 4000

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.__doc__ = f"{cleandoc(cls.__doc__ or '')}\n{OPTION_DOCUMENTATION}"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("subspace", self.subspace, ("mean", "central"))

    @abstractmethod
    def refine_directions(self, smoother: LocalSmoother, directions: Array) -> Array:
        """Return the estimate (r, d) on the sample, strongest first, from the orthonormal `directions`."""

    @abstractmethod
    def step_on_all_rows(self, neighborhoods: Neighborhoods) -> Array:
        """Return the next directions (r, d), after one pass."""

    def build_fitter(self, whitened: WhitenedData, seed: int) -> Callable[[int], DirectionFit]:
        smoother = LocalSmoother(whitened, self.subspace == "central", bool(self.shrinkage), seed)
        return lambda d: DirectionFit(**whitened.build_fields(self, self._find_vectors(smoother, d)))

    def _find_vectors(self, smoother: LocalSmoother, d: int) -> Array:
        rank = smoother.whitened.rank
        if not 0 < d <= smoother.rank:
            return np.eye(rank, d)
        r, L = smoother.rank, smoother.sample_rows[1].shape[1]
        require_memory(
            r * r * (4 * d * d + 3 * L) + 5 * MAX_ANCHOR_COUNT * r * L,
            f"Fitting {d} directions to predictors of rank {r:,} and {L:,} response columns",
            "Use fewer directions, targets or classes, or screen the columns first.",
        )
        directions = self.refine_directions(smoother, smoother.find_start(d))
        if smoother.whitened.is_subsampled:
            # Gradients in all the rows also find a signal that is too weak for the sample.
            directions = smoother.build_neighborhoods(directions, streaming=True).approximate_gradient_axes()[
                :, :d
            ]
            for _ in range(FULL_PASS_COUNT):
                directions = self.step_on_all_rows(smoother.build_neighborhoods(directions, streaming=True))
        return np.asarray(np.eye(rank, smoother.rank) @ directions)
