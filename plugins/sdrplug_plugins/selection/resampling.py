"""Refits a candidate matrix to shuffled or resampled rows, in the coordinates of its eigenvectors."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy.special import chdtri, stdtrit

from sdrplug import Sample
from sdrplug.toolkit import (
    MIN_RELATIVE_EIGENVALUE,
    Array,
    Rows,
    SpectralMethod,
    Spectrum,
    Whitening,
    draw_permutation,
    has_complex_design,
    lazy,
    thread_map,
    track_progress,
)
from sdrplug_plugins.selection.shuffles import ShuffleStack, exchange

T = TypeVar("T")

MIN_SAMPLE_ROWS, ROWS_PER_SCORE = 2000, 20
MIN_BATCH_SIZE, MAX_BATCH_SIZE = 5, 15  # shuffles
MAX_STACKED_FLOATS = 2**17  # a stack stays in cache; larger shuffles run one by one, on threads
HEAVY_TAIL_SHARE = 0.03  # the share of long rows that marks heavy tails
CLEAR_LEVEL = 5e-4  # far below any selector's level, for the null is only roughly lognormal


class Resampler:
    """Works on a bounded sample of the scores U = Z V, however large the data.

    Under heavy tails a few long rows would make eigenvalues of their own. They are then shortened, which
    leaves an elliptical distribution elliptical, and so d unchanged. Extreme values of y are clipped too.
    """

    def __init__(self, method: SpectralMethod[Any], spectrum: Spectrum, seed: int) -> None:
        sample, size = spectrum.sample, max(MIN_SAMPLE_ROWS, ROWS_PER_SCORE * spectrum.sample.rank)
        regular = method.accepts_stacks() and sample.is_normal and not has_complex_design(sample.data)
        if regular and method.uses_ranks and sample.n > size:  # the null then scales from fewer rows
            size = max(MIN_SAMPLE_ROWS // 2, ROWS_PER_SCORE * sample.rank)
        self.method, self.seed = method, seed
        self.data = sample.scores(spectrum.vectors, size, seed)
        self.U = self.data.X.take()
        self.shrunk, self.back = sample.whitening.shrunk, spectrum.vectors.T
        self.values = spectrum.values
        # The variance of the noise in all the rows' candidate matrix, over that in the sample's.
        self.share = min(1.0, self.data.n / sample.n)
        heavy = np.mean(_compute_excess_lengths(self.U) > 1) > HEAVY_TAIL_SHARE
        # Under weights or groups, a subsample's null distribution does not scale to that of all rows.
        unscalable = self.share < 1 and has_complex_design(sample.data)
        if self.shrunk is None and (heavy or unscalable or (self.share == 1 and not method.uses_ranks)):
            larger = 10 * size if unscalable else int(np.clip(sample.n / 30, size, 10 * size))
            data = self.data if larger == size else sample.scores(spectrum.vectors, larger, seed)
            U = data.X.take() / _compute_excess_lengths(data.X.head(len(data)))[:, None] ** heavy
            y = data.y if method.uses_ranks or data.categorical else _clip_extremes(data.y)
            trimmed = method.decompose(sample.with_data(replace(data, X=Rows.of(U), y=y)))
            if trimmed.sample.rank == sample.rank:
                self.U = trimmed.sample.Z @ trimmed.vectors
                self.data = trimmed.sample.data.replace_predictors(Rows.of(self.U))
                self.values, self.share = trimmed.values, 1.0
        self.power = None if unscalable else method.pivot_power
        self.response = sample.with_data(self.data)

    @lazy
    def observed_matrix(self) -> Array:
        """The sample's own candidate matrix, in U's coordinates."""
        return np.diag(self.values) if self.share == 1 else self.compute_matrix(self.U, self.response)

    def compute_matrix(self, U: Array, response: Sample) -> Array:
        """The candidate matrix of scores U and the y of `response`, in U's coordinates."""
        if self.shrunk is None:
            sample = response.with_predictors(Rows.of(U))
            matrix = self.method.candidate(sample)
            if sample.rank == U.shape[1] and sample.whitening.rough is None:
                return matrix  # Cholesky whitening leaves each score close to what it was
            left, _, right = np.linalg.svd(sample.whitening.matrix, full_matrices=False)
            return left @ right @ matrix @ (left @ right).T
        # A ridge is kept as it is, in the coordinates where it is diagonal.
        rows, mean = Rows.of(U @ self.back), response.weights @ U @ self.back
        r = len(mean)
        white = Whitening(rows, mean, np.zeros(r), np.eye(r), mean, np.ones(r), shrunk=self.shrunk)
        return self.back @ self.method.candidate(response.with_predictors(rows, white)) @ self.back.T

    def repeat(self, job: Callable[[np.random.Generator], T], stream: int, numbers: range) -> Iterator[T]:
        """Run job once for each number, each time with a generator of its own."""
        work = 3.0 * len(numbers) * self.U.size * max(self.U.shape[1], 40)
        return thread_map(lambda b: job(np.random.default_rng([self.seed, stream, b])), numbers, work)

    def run_permutation_test(
        self, k: int, level: float, max_count: int | None = None, reject_early: bool = False
    ) -> dict[str, Any]:
        """Test d = k by |λ_{k+1}|, against at most `max_count` refits with the later scores shuffled.

        The test stops at the h-th refit that reaches the statistic, for the least h that rules out rejection.
        After m refits the p-value is then h / m, and otherwise (count + 1) / (m + 1).
        """
        max_count = max_count or math.ceil(1 / level - 1e-9) - 1
        if self.share < 1 and self.power is None:
            statistic, scale = float(_compute_magnitudes(self.observed_matrix)[k]), 1.0
        else:
            statistic, scale = abs(float(self.values[k])), self.share ** (1 / (self.power or 1))
        stop_count, exceeding_count = max(1, int(level * (max_count + 1) + 1e-9)), 0
        null: list[float] = []
        clear = False
        for value in track_progress(self._draw_null(k, max_count), "resampling", max_count):
            null.append(scale * value)
            exceeding_count += null[-1] >= statistic * (1 - 1e-9)
            if reject_early and not exceeding_count and len(null) % MIN_BATCH_SIZE == 0:
                clear = _is_clear(statistic, null)
            if clear or exceeding_count == stop_count:
                break
        stopped = exceeding_count == stop_count
        p_value = exceeding_count / len(null) if stopped else (exceeding_count + 1) / (len(null) + 1)
        return {
            "statistic": statistic,
            "null_mean": sum(null) / max(len(null), 1),
            "p_value": p_value,
            "level": level,
            "shuffles": len(null),
            "rejected": clear or p_value <= level * (1 + 1e-9),
        }

    def _compute_statistics(self, matrices: Array, k: int) -> Array:
        """|λ_{k+1}| of shuffled candidate matrices (..., r, r), as it would be if the first k were clear.

        In a subsample they need not be: noise can outrank them, and the null would be too small. So the
        leading block is then eliminated.
        """
        if k == 0 or self.share == 1 or self.power is None:
            return _compute_magnitudes(matrices)[..., k]
        later, cross = matrices[..., k:, k:], matrices[..., :k, k:]
        if self.power == 1:  # the Schur complement; for a higher power its second term is negligible
            leading = matrices[..., :k, :k] + MIN_RELATIVE_EIGENVALUE * abs(self.values[0]) * np.eye(k)
            later = later - cross.swapaxes(-1, -2) @ np.linalg.solve(leading, cross)
        return _compute_magnitudes(later)[..., 0]

    def _draw_null(self, k: int, count: int) -> Iterator[float]:
        """Draws of |λ_{k+1}| under d = k, computed in batches as they are needed.

        For k > 0 each row keeps the length of its later scores and takes their direction from another
        row. Under heavy tails that length depends on y although no further direction does.
        """
        data, radial = self.data, k > 0 and self.U.shape[1] - k > 2
        lengths = np.linalg.norm(self.U[:, k:], axis=1) + 1e-100 if radial else np.ones(len(self.U))
        class_strata = self.response.class_strata
        strata = None if class_strata is None else class_strata[data.y[:, 0].astype(np.intp)]

        stacked = self.method.accepts_stacks() and self.shrunk is None and not data.weighted
        stacked = stacked and self.U.size <= MAX_STACKED_FLOATS

        def draw_statistic(random: np.random.Generator) -> float:
            sources, responses = draw_permutation(data, random, strata), [self.response]
            U = exchange(self.U, k, lengths, np.arange(len(data)), sources[None])[0]
            if data.sampling:  # the weights may depend on y or on X: take the larger of the two nulls
                responses.append(self.response.with_data(replace(data, weights=data.weights[sources])))
            return max(float(self._compute_statistics(self.compute_matrix(U, each), k)) for each in responses)

        max_batch_size = min(MAX_BATCH_SIZE, MAX_STACKED_FLOATS // self.U.size) if stacked else MAX_BATCH_SIZE
        start, random = 0, np.random.default_rng([self.seed, k + 1])
        while start < count:
            numbers = range(start, min(count, start + min(max(start, MIN_BATCH_SIZE), max_batch_size)))
            if stacked:
                sources = np.array([draw_permutation(data, random, strata) for _ in numbers])
                stack = ShuffleStack(self.response, self.U, k, lengths, sources)
                yield from self._compute_statistics(self.method.candidate(stack), k).tolist()
            else:
                yield from self.repeat(draw_statistic, k + 1, numbers)
            start = numbers.stop


def _is_clear(statistic: float, null: list[float]) -> bool:
    """Whether a t test puts the statistic far outside the null draws, on a log scale."""
    logs, count = np.log(np.maximum(null, 1e-300)), len(null)
    mean = logs.sum() / count
    deviation = math.sqrt(np.square(logs - mean).sum() / (count - 1) * (1 + 1 / count))
    return bool(math.log(statistic) > mean - stdtrit(count - 1, CLEAR_LEVEL) * deviation)


def _compute_excess_lengths(U: Array) -> Array:
    """Each row's length as a multiple of what 1% of normal rows pass, and at least 1."""
    squares = np.einsum("ij,ij->i", U, U)
    middle, far = chdtri(U.shape[1], [0.5, 0.01])
    return np.sqrt(np.maximum(squares / max(np.median(squares) * far / middle, 0.25 * far), 1.0))


def _clip_extremes(y: Array) -> Array:
    """y without its most extreme values, unless they are all that varies."""
    low, high = np.quantile(y, [0.02, 0.98], axis=0, method="nearest")
    return np.where(low < high, np.clip(y, low, high), y)


def _compute_magnitudes(matrices: Array) -> Array:
    """The eigenvalues' magnitudes (..., r), in decreasing order."""
    return np.sort(np.abs(np.linalg.eigvalsh(matrices)))[..., ::-1]
