"""Mixtures of many small components with full noise: the candidates for a sharp posterior."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Rows, thread_map
from sdrplug_plugins.mixture import em, loops
from sdrplug_plugins.mixture.assembly import assemble_fit
from sdrplug_plugins.mixture.components import Components
from sdrplug_plugins.mixture.emulator import draw_synthetic_rows
from sdrplug_plugins.mixture.fit import MixtureFit
from sdrplug_plugins.mixture.workspace import AXES, Workspace

if TYPE_CHECKING:
    from sdrplug_plugins.mixture.method import Mixture

# Regularization is left to averaging: these only keep the covariances invertible.
NOISE_FLOOR, POOLING = 1e-6, 1e-3
QUICK_ITERATIONS, THOROUGH_ITERATIONS = 50, 100
QUICK_TOL, THOROUGH_TOL = 5e-3, 5e-4  # nats for each row and iteration
QUICK_MEMBERS, THOROUGH_MEMBERS = 4, 10  # starts of the best sizes
QUICK_MAX_COMPONENTS, THOROUGH_MAX_COMPONENTS = 100, 300
FIRST_COMPONENTS = 64
ROWS_PER_DIMENSION = 12  # in each component of the first candidate; a third of that is the least
MAX_UNCOMPRESSED, MAX_FIRST_SCORES, MAX_SCORES = 6, 12, 24
MIN_SIGNAL_RATIO = 2.0  # of a principal variance to the median one, which stands for the noise
MIN_STEP_GAIN = 0.02  # nats; less is within the variation between starts
MAX_AVERAGING_GAIN = 0.2  # nats for each target: a fit farther than this below the baseline is hopeless
# The default's budget, in multiply-adds: a third of a typical search for `predict`, and more for each nat
# (up to 1) that it has gained.
QUICK_BASE_WORK, QUICK_WORK_PER_NAT = 2.5e9, 1.3e10
PAIR_OVERHEAD = (
    60  # multiply-adds that the exponential and the weights cost for a row and a Gaussian component
)
SYNTHETIC_MEMBERS, SYNTHETIC_RATIO, MAX_SYNTHETIC_ROWS = 5, 13, 120_000
ROWS_PER_REGION, SYNTHETIC_ROWS_PER_DIMENSION = 7500, 24


class LocalSearch:
    """A coordinate search over the numbers of components and of principal scores, which keeps its fits.

    evaluate: a fit's gain over a baseline in mean log density, on held-out rows.
    """

    def __init__(
        self,
        method: "Mixture",
        data: Data,
        evaluate: Callable[[MixtureFit], float],
        thorough: bool,
        seed: int,
    ) -> None:
        self.data, self.evaluate, self.thorough, self.seeds = data, evaluate, thorough, count(seed)
        iterations, tol = (THOROUGH_ITERATIONS, THOROUGH_TOL) if thorough else (QUICK_ITERATIONS, QUICK_TOL)
        self.method = replace(
            method,
            n_latent=0,
            covariance="full",
            noise_floor=NOISE_FLOOR if method.noise_floor is None else method.noise_floor,
            pooling=POOLING if method.pooling is None else method.pooling,
            max_iter=method.max_iter or iterations,
            tol=tol if method.tol is None else method.tol,
        )
        self.max_components = THOROUGH_MAX_COMPONENTS if thorough else QUICK_MAX_COMPONENTS
        self.workspace = Workspace(data, seed, self.max_components, robust=False, isotropic=False)
        if method.dequantize:
            self.workspace = self.workspace.dequantize_columns()
        self.D, self.L = len(self.workspace.frame.live), data.y.shape[1]
        self.scores: dict[tuple[int, int], float] = {}
        self.fits: list[MixtureFit] = []

    def run(self) -> list[MixtureFit]:
        """The fits that are worth stacking with the baseline."""
        r = self._count_signal_scores()
        K = int(np.clip(self._count_rows() / (ROWS_PER_DIMENSION * (r + self.L)), 1, FIRST_COMPONENTS))
        self._score_sizes(K, r)
        for axis, factors in ((0, (2.0, 0.5)), (1, (0.7, 1.4))):
            for factor in factors:
                K, r = self._climb([K, r], axis, factor)
        if self.scores[K, r] < -MAX_AVERAGING_GAIN * self.L and not self.thorough:
            return []
        repeats = (THOROUGH_MEMBERS if self.thorough else QUICK_MEMBERS) - 1
        repeats = int(np.clip(self._count_affordable_starts(K, r), 1, repeats))
        self.fits += self._fit_starts(partial(self._fit_real, K, r), repeats if K > 1 else 0)
        if self.thorough:
            pilot = self._fit_synthetic(r, next(self.seeds))
            self.fits.append(pilot)
            if self.evaluate(pilot) > self.scores[K, r]:
                self.fits += self._fit_starts(partial(self._fit_synthetic, r), SYNTHETIC_MEMBERS - 1)
        return self.fits

    def _count_affordable_starts(self, K: int, r: int) -> float:
        """How many more fits of these sizes, which have been scored, the budget allows."""
        if self.thorough:
            return np.inf
        overhead = PAIR_OVERHEAD * (2 if self.method.student else 1)
        pair_work = np.array([(fit.frame.width + self.L) ** 2 / 2 + overhead for fit in self.fits])
        work = pair_work * [fit.n_iter * fit.n_components * len(self.data) for fit in self.fits]
        budget = QUICK_BASE_WORK + QUICK_WORK_PER_NAT * np.clip(max(self.scores.values()), 0, 1)
        return float((budget - work.sum()) / work[list(self.scores).index((K, r))])

    def _count_rows(self) -> float:
        return min(len(self.data), self.data.n)

    def _count_signal_scores(self) -> int:
        if self.method.n_scores is not None or self.D <= MAX_UNCOMPRESSED:
            return min(self.method.n_scores or self.D, self.D)
        variances = self.workspace.shares @ self.workspace.scores(AXES) ** 2
        signal_count = np.count_nonzero(variances > MIN_SIGNAL_RATIO * np.median(variances))
        return int(min(max(signal_count, self.L + 1), MAX_FIRST_SCORES, self.D))

    def _climb(self, sizes: list[int], axis: int, factor: float) -> tuple[int, int]:
        """Multiply K (axis 0) or the number of scores (axis 1) by `factor` while that helps."""
        while (axis == 0 or self.method.n_scores is None) and self._count_affordable_starts(*sizes) >= 3:
            limit = self._count_rows() * 3 / (ROWS_PER_DIMENSION * (sizes[1] + self.L))
            limits = min(self.max_components, limit), min(self.D, MAX_SCORES)
            trial = sizes.copy()
            trial[axis] = max(1, int(min(round(sizes[axis] * factor), limits[axis])))
            if self._score_sizes(*trial) < self._score_sizes(*sizes) + MIN_STEP_GAIN:
                break
            sizes = trial
        return sizes[0], sizes[1]

    def _score_sizes(self, K: int, r: int) -> float:
        if (K, r) not in self.scores:
            self.fits.append(self._fit_real(K, r, next(self.seeds)))
            self.scores[K, r] = self.evaluate(self.fits[-1])
        return self.scores[K, r]

    def _fit_starts(self, fit: Callable[[int], MixtureFit], start_count: int) -> list[MixtureFit]:
        seeds = [next(self.seeds) for _ in range(start_count)]
        return list(thread_map(fit, seeds, 1e4 * len(self.data) * start_count))

    def _build_method(self, K: int, r: int) -> "Mixture":
        return replace(self.method, n_components=K, n_scores=None if r == self.D else r)

    def _fit_real(self, K: int, r: int, seed: int) -> MixtureFit:
        return self._build_method(K, r).fit_workspace(self.workspace, first_start=seed)

    def _fit_synthetic(self, r: int, seed: int) -> MixtureFit:
        """A mixture of the emulator's rows. Regions of y are fitted apart, so the cost is linear in rows."""
        random, method = np.random.default_rng(seed), self._build_method(1, r)
        frame, rows = self.workspace.coordinates(method.n_scores)
        known, weights = self.workspace.known, self.data.weights
        row_count = min(SYNTHETIC_RATIO * len(self.data), MAX_SYNTHETIC_ROWS)
        X, t = draw_synthetic_rows(rows.take(), known[:, 1:], weights, row_count, random)
        regions = loops.k_means(
            t.T.copy(), np.ones(row_count), random.random(row_count // ROWS_PER_REGION + 1), 2
        )
        parts = []
        for region in np.unique(regions):
            part = _fit_region(method, X[regions == region], t[regions == region], random)
            parts.append(replace(part, pi=part.pi * np.mean(regions == region)))
        components = Components.concatenate(parts)
        problem = method.build_problem(rows, known, weights, self.data.n)
        method = replace(method, n_components=len(components.pi))
        return assemble_fit(
            method, em.iterate(problem, components, 0, 0.0), frame, self.data, problem.pooling
        )


def _fit_region(method: "Mixture", X: Array, t: Array, random: np.random.Generator) -> Components:
    n, ones = len(X), np.ones(len(X))
    K = max(1, n // (SYNTHETIC_ROWS_PER_DIMENSION * (X.shape[1] + t.shape[1])))
    K = min(K, FIRST_COMPONENTS // 2)
    problem = method.build_problem(Rows.of(X), np.column_stack([ones, t]), ones, n)
    points = np.vstack([t.T / np.sqrt(t.shape[1]), X.T / np.sqrt(X.shape[1])]).copy()
    labels = np.unique(loops.k_means(points, ones, random.random(K), 2), return_inverse=True)[1]
    first = em.maximise(problem, em.assign(problem, np.eye(labels.max() + 1)[labels]), None)
    return em.iterate(problem, first, 25, 0.0).components
