"""One-dimensional mixtures of Student or truncated Gaussian terms: their densities and quantiles."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sdrplug.posterior.student import cap_df, compute_log_decay, compute_log_peak
from sdrplug.posterior.terms import compute_offsets
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.jit import kernel

MAX_HALLEY_STEPS = 200
FINAL_STEP = 1e-4  # in scales of the narrowest term: the error after such a step is about its cube
LEVEL_TOLERANCE = 1e-12  # relative
# The coefficients of (sinh(s/2) / (s/2))^(-1/2) in s². They give the Student tail to 1e-10 for
# df / 2 ≥ MIN_EXPANSION_SHAPE and s ≤ MAX_EXPANSION_LOG.
TAIL_SERIES = (1.0, -1 / 48, 1 / 2560, -61 / 7741440, 1261 / 7431782400, -79 / 20761804800)
MIN_EXPANSION_SHAPE, MAX_EXPANSION_LOG = 12.0, 0.7


class Marginals(NamedTuple):
    """One-dimensional mixtures, listed term by term. Each term is truncated to (low, high).

    Terms must be Gaussian if either limit is finite.
    """

    rows: Index
    weights: Array
    centers: Array
    scales: Array
    df: Array
    low: float = -np.inf
    high: float = np.inf

    def compute_densities(self, grid: Array) -> Array:
        """Each mixture's density at the points of `grid`, (n, len(grid))."""
        _, _, masses = self._compute_truncation()
        z = (grid - self.centers[:, None]) / self.scales[:, None]
        logs = (compute_log_peak(self.df, 1) + compute_log_decay(z.T**2, self.df, 1)).T
        terms = (self.weights / (self.scales * np.abs(masses)))[:, None] * np.exp(logs)
        densities = np.add.reduceat(terms, compute_offsets(self.rows)[:-1])
        return densities * ((self.low <= grid) & (grid <= self.high))

    def compute_quantiles(self, level: float) -> Array:
        """Each mixture's quantile, which lies between its terms' own quantiles."""
        if level > 0.5:  # the lower tail is the accurate one
            mirrored = self._replace(centers=-self.centers, low=-self.high, high=-self.low)
            return -mirrored.compute_quantiles(1 - level)
        signs, floors, masses = self._compute_truncation()
        df, index = np.unique(self.df, return_inverse=True)
        standard: Array
        if np.isinf(df).all():
            standard = signs * special.ndtri(floors + level * masses)
        else:
            standard = special.stdtrit(cap_df(df), level)[index]
        own = np.clip(self.centers + standard * self.scales, self.low, self.high)
        peaks, shares = np.exp(compute_log_peak(df, 1))[index], self.weights / masses
        table = np.column_stack([self.centers, signs / self.scales, self.df, peaks, floors, shares])
        offsets = compute_offsets(self.rows)
        return solve_quantiles(table, own, offsets, self._guess_quantiles(own, offsets, level), float(level))

    def _guess_quantiles(self, own: Array, offsets: Index, level: float) -> Array:
        """Exact for one term. The spread between the terms' own quantiles adds to that within a term."""
        sums = np.add.reduceat(self.weights * [own, self.scales], offsets[:-1], axis=1)
        between = np.add.reduceat(self.weights * (own - sums[0, self.rows]) ** 2, offsets[:-1])
        return np.asarray(sums[0] + special.ndtri(level) * (np.sqrt(sums[1] ** 2 + between) - sums[1]))

    def _compute_truncation(self) -> tuple[Array, Array, Array]:
        """A term's distribution function is (F(sign z) - floor) / mass. The sign avoids cancellation."""
        signs = np.where(self.centers < self.low, -1.0, 1.0)
        floors, ceilings = (
            special.ndtr(signs * (limit - self.centers) / self.scales)
            if np.isfinite(limit)
            else (signs * limit > 0).astype(np.float64)
            for limit in (self.low, self.high)
        )
        return signs, floors, ceilings - floors


@kernel
def evaluate_student(z: float, df: float, peak: float) -> tuple[float, float, float]:
    """The distribution function at z, the density, and the derivative of the log density.

    peak: the density at 0. The tail is I_x(a, 1/2) / 2 with a = df / 2 and x = exp(-s) = df / (df + z²).
    A recurrence raises a, and the remainder is expanded in incomplete gamma functions (DiDonato and
    Morris 1992).
    """
    if math.isinf(df):
        return math.erfc(-z / math.sqrt(2)) / 2, peak * math.exp(-z * z / 2), -z
    a, x, s = df / 2, df / (df + z * z), math.log1p(z * z / df)
    decay = math.exp(-(a + 0.5) * s)
    density, normalizer = peak * decay, peak * math.sqrt(df)  # the normalizer is 1 / B(a, 1/2)
    tail, term = 0.0, abs(z) * density / a
    while a < MIN_EXPANSION_SHAPE if s <= MAX_EXPANSION_LOG else term > 1e-17 * tail:
        tail += term
        term *= x * (a + 0.5) / (a + 1)
        normalizer *= (a + 0.5) / a
        decay, a = decay * x, a + 1
    if s <= MAX_EXPANSION_LOG:
        rate, order = a - 0.25, 0.5
        inverse_rate, root = 1 / rate, math.sqrt(x)
        integral = math.sqrt(math.pi * inverse_rate) * math.erfc(math.sqrt(rate * s))
        boundary = math.sqrt(s / root) * decay / root  # s^order exp(-rate s)
        for coefficient in TAIL_SERIES:
            tail += normalizer * coefficient * integral
            for _ in range(2):
                integral = (boundary + order * integral) * inverse_rate
                boundary, order = boundary * s, order + 1
    return (tail / 2 if z < 0 else 1 - tail / 2), density, -z * x * (1 + 1 / df)


@kernel
def solve_quantiles(table: Array, own: Array, offsets: Index, guesses: Array, level: float) -> Array:
    """Move each guess to its mixture's quantile, by Halley's method on the log of the distribution function.

    table: for each term its center, sign / scale, df, peak, floor, and weight / mass. own: their quantiles.
    """
    for row in range(len(guesses)):
        low, high, max_factor = np.inf, -np.inf, 0.0
        for k in range(offsets[row], offsets[row + 1]):
            low, high, max_factor = min(low, own[k]), max(high, own[k]), max(max_factor, abs(table[k, 1]))
        x = min(max(guesses[row], low), high)
        for _ in range(MAX_HALLEY_STEPS):
            total = slope = curvature = 0.0
            for k in range(offsets[row], offsets[row + 1]):
                factor, share = table[k, 1], table[k, 5]
                below, density, score = evaluate_student((x - table[k, 0]) * factor, table[k, 2], table[k, 3])
                total += share * (below - table[k, 4])
                slope += share * factor * density
                curvature += share * factor * density * factor * score
            low, high = (x, high) if total < level else (low, x)
            if abs(total - level) <= LEVEL_TOLERANCE * level or high - low <= 4e-16 * abs(x):
                break
            step = math.log(level / total) * total / slope if total > 0 else np.inf
            step /= min(max(1 + step * (curvature / slope - slope / total) / 2, 0.5), 2.0)
            if abs(step) * max_factor < FINAL_STEP:
                x = min(max(x + step, low), high)
                break
            x = x + step if low < x + step < high else (low + high) / 2
        guesses[row] = x
    return guesses
