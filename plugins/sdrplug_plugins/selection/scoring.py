"""How candidates are judged by their held-out predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrplug import Data, PosteriorFit
from sdrplug.toolkit import Array, Setting

MIN_TYPICAL_ERROR = 1e-6  # in standard deviations of y; smaller errors are rounding, and rank nothing
_SHARP = 0.5  # nats a row
MAX_TAIL_ASYMMETRY = 3.0  # in standard errors; nine wild rows cannot exceed it
MIN_LOG_DENSITY = -8.0  # for each row, so that a few wild rows decide nothing
STACKING_ITERATIONS = 30  # EM stops early, and so leaves similar candidates with similar weights
MIN_WEIGHT_RATIO = 0.15  # to the largest weight: a lighter member is not worth its time


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The candidates that finished, and their errors (candidates, n, L) in standard deviations of y."""

    settings: list[Setting]
    errors: Array
    densities: Array  # (candidates, n): the log posterior density of standardised y; 0 if there is none
    shares: Array  # (n,): the rows' weights, summing to 1

    def only(self, kept: Array) -> "HeldOut":
        return HeldOut([self.settings[c] for c in kept], self.errors[kept], self.densities[kept], self.shares)


def losses(errors: Array) -> Array:
    """Squared error up to a few times the best candidate's typical error, and linear beyond.

    A few wild rows then cannot decide the choice, while ordinary rows count as they do in the RMSE.
    """
    return huber(errors, choose_huber_scale(errors))


def typical_error(errors: Array) -> Array:
    return np.maximum(np.abs(errors).mean(axis=1).min(axis=0), MIN_TYPICAL_ERROR)


def choose_huber_scale(errors: Array) -> Array:
    """`typical_error` for each target, doubled while the errors beyond the quadratic part are one-sided.

    A one-sided tail is part of the mean, and a loss that discounts it would favor biased candidates.
    """
    scales = typical_error(errors)
    for target, index in enumerate(np.abs(errors).mean(axis=1).argmin(axis=0)):
        column = errors[index, :, target]
        while True:
            excess = column - np.clip(column, -2 * scales[target], 2 * scales[target])
            if not abs(excess.sum()) > MAX_TAIL_ASYMMETRY * np.linalg.norm(excess):
                break
            scales[target] *= 2
    return scales


def huber(errors: Array, typical: Array | float) -> Array:
    sizes = np.abs(errors)
    inside = np.minimum(sizes, 2 * typical)
    return inside * (2 * sizes - inside)


def sharpest(held: HeldOut) -> Array:
    """The candidates with the best posteriors, if those are far better at little cost in error; or none.

    Where X allows several solutions, their mean says little, and squared error cannot tell a model that
    knows them from one that knows nothing.
    """
    shares, typical = held.shares / held.shares.sum(), typical_error(held.errors)
    order = (losses(held.errors).mean(axis=2) @ shares).argsort()
    if len(shares) < 50 or typical.max() < 0.2:  # too little evidence, or one solution is plain
        return order[:0]
    scores = held.densities @ shares
    sharp = np.flatnonzero(scores >= max(np.sort(scores)[-5:][0], scores.max() - _SHARP / 5))

    def merit(best: Array) -> float:
        loss = shares @ huber(held.errors[best].mean(axis=0), typical).mean(axis=1)
        density = (np.logaddexp.reduce(held.densities[best]) - np.log(len(best))) @ shares
        return density - 3 * np.log(loss + 1e-300)

    return np.sort(sharp) if merit(sharp) > merit(order[:5]) + _SHARP else sharp[:0]


def compute_log_densities(fit: PosteriorFit, test: Data, units: Array) -> Array:
    """The log posterior density (n,) of each test row's y, measured in `units`."""
    parts = zip(
        np.array_split(test.X.head(len(test)), count := len(test) // 256 + 1),
        np.array_split(test.y, count),
        strict=True,
    )
    densities = np.concatenate([fit.posterior_block(block).logpdf(y) for block, y in parts])
    return np.maximum(densities + np.log(units).sum(), MIN_LOG_DENSITY - test.y.shape[1] + 1)


def fit_density_weights(log_densities: Array, shares: Array) -> Array:
    """Weights for the mixture of candidates with log densities (candidates, n), by EM; 0 for light ones."""
    densities = np.exp(np.maximum(log_densities - log_densities.max(axis=0), -200))
    weights = np.ones(len(densities))
    for _ in range(2):
        for _ in range(STACKING_ITERATIONS):
            weights *= densities @ (shares / (weights @ densities))
        weights[weights < MIN_WEIGHT_RATIO * weights.max()] = 0.0
    return weights / weights.sum()


def compute_t_statistic(values: Array, shares: Array) -> float:
    """The weighted mean of values (n,), in standard errors."""
    mean = shares @ values
    return float(mean / (np.linalg.norm((values - mean) * shares) + 1e-300))


def evidence(held: HeldOut) -> list[dict[str, Any]]:
    """A row for each candidate that finished, with its RMSE in standard deviations of y."""
    errors = np.sqrt((held.shares @ held.errors**2).mean(axis=1))
    return [{**setting, "error": float(error)} for setting, error in zip(held.settings, errors, strict=True)]
