"""Cumulative slicing and an eigenvalue-ratio selector, as a third party would publish them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

import sdrplug
from sdrplug.options import check_number
from sdrplug.spectral.method import SpectralMethod


@dataclass(frozen=True, kw_only=True)
class CumulativeSlicing(sdrplug.CandidateMethod):
    """Cumulative slicing (Zhu, Zhu and Feng 2010): M = E[m(Y) m(Y)'], with m(t) = E[z 1(y ≤ t)].

    Every observed y is a threshold, so there is no number of slices to choose. Several responses, or
    the indicators of classes, add their matrices.

    trim: leave out the thresholds that have less than this share of the rows on one side.
    """

    name = "cume"
    pivot_power = 1

    trim: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("trim", self.trim, 0, 0.5)

    def candidate(self, sample: sdrplug.Sample) -> NDArray[Any]:
        matrix = np.zeros((sample.rank, sample.rank))
        for y in sample.y.T:
            order = np.argsort(y)
            ends = np.flatnonzero(np.append(np.diff(y[order]) > 0, True))  # the last row of each tie
            weights = sample.weights[order]
            means = np.cumsum(weights[:, None] * sample.Z[order], axis=0)[ends]
            below = np.cumsum(weights)[ends]
            shares = np.diff(below, prepend=0) * (np.minimum(below, 1 - below) >= self.trim - 1e-9)
            matrix += (shares * means.T) @ means
        return matrix


@dataclass(frozen=True, kw_only=True)
class EigenvalueRatio(sdrplug.Selector):
    """Keep the d with the steepest fall: the least (|λ_{d+1}| + c) / (|λ_d| + c), with c = ridge |λ_1|.

    A ratio cannot tell noise from signal, so d is 0 only if nothing else is on offer.
    """

    name = "ratio"

    ridge: float = 0.05

    def __post_init__(self) -> None:
        check_number("ridge", self.ridge, 0, 1, "(]")

    def select(self, method: sdrplug.Method[Any], data: sdrplug.Data, seed: int) -> sdrplug.Fit:
        if not isinstance(method, SpectralMethod):
            raise self.refusal(method, "a candidate matrix")
        spectrum = method.decompose(method.sample(data, seed))
        sizes = np.append(np.abs(spectrum.values), 0.0)
        sizes = sizes / (sizes[0] or 1.0) + self.ridge
        ratios = {k: float(sizes[k] / sizes[k - 1]) for k in method.choices(spectrum) if k > 0}
        d = min(ratios, key=ratios.__getitem__, default=0)
        table = [{"n_directions": k, "ratio": ratio} for k, ratio in ratios.items()]
        return self.conclude(method.conclude(spectrum, d, data), {"n_directions": d}, table)


@sdrplug.hookimpl
def sdrplug_methods() -> list[type[sdrplug.Method[Any]]]:
    return [CumulativeSlicing]


@sdrplug.hookimpl
def sdrplug_selectors() -> list[type[sdrplug.Selector]]:
    return [EigenvalueRatio]
