"""Chooses sizes by an information criterion."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrplug import Data, Fit, Method, Sample, Selector, hookimpl
from sdrplug.toolkit import (
    EvidenceTable,
    Likelihood,
    SignalTest,
    SliceBasis,
    SpectralMethod,
    SpectralSelector,
    Spectrum,
    check_number,
    compute_score_p_value,
)
from sdrplug_plugins.selection.resampling import Resampler

SIGNAL_SLICE_COUNT = 4


@dataclass(frozen=True, kw_only=True)
class BIC(SpectralSelector):
    """Minimise a Bayesian information criterion.

    For a likelihood it is -2 log L + (parameters) log n. For a candidate matrix it is
    -Σ_{j≤d} |λ_j| + d (a |λ_1| log(n) / √n + noise), with a the method's `bic_weight`, and noise the largest
    eigenvalue of shuffled data. That cannot see noise, so d is 0 unless a test at `level` finds a signal.

    confirm: check the choice of d against prediction error, as the default selectors do.
    """

    name = "bic"

    level: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("level", self.level, 1e-4, 1, "[]")

    def select(self, method: Method[Any], data: Data, seed: int) -> Fit:
        if isinstance(method, SpectralMethod):
            return super().select(method, data, seed)
        if not isinstance(method, Likelihood):
            raise self.refusal(method, "a likelihood or a candidate matrix")
        ranked = sorted(method.bic_table(data, seed), key=lambda pair: pair[1])
        chosen = ranked[0][0]
        fit = replace(method, **chosen).fit(data, seed)
        return self.conclude(fit, chosen, ({**setting, "bic": bic} for setting, bic in ranked))

    def choose_dimension(
        self, method: SpectralMethod[Any], spectrum: Spectrum, seed: int
    ) -> tuple[int, EvidenceTable]:
        choices, sizes, data = method.choices(spectrum), np.abs(spectrum.values), spectrum.sample.data
        test: dict[str, Any]
        if isinstance(method, SignalTest) and not spectrum.sample.shrunk:
            p_value, noise = _compute_signal_p_value(method, spectrum.sample), 0.0
            test = {"p_value": p_value, "level": self.level, "rejected": p_value <= self.level}
        else:
            test = Resampler(method, spectrum, seed).run_permutation_test(0, self.level, reject_early=True)
            noise = test.pop("null_mean") * sizes[0] / max(test.pop("statistic"), 1e-300)
        unit_count = min(data.n, data.schema.group_count or data.n)
        penalty = method.bic_weight * sizes[0] * np.log(unit_count) / np.sqrt(unit_count) + noise
        criterion = np.append(0.0, np.cumsum(penalty - sizes))
        d = min(choices, key=lambda k: (k == 0, criterion[k])) if test["rejected"] else choices[0]
        return d, [{"n_directions": k, "bic": float(criterion[k])} | ({} if k else test) for k in choices]


def _compute_signal_p_value(method: SignalTest, sample: Sample) -> float:
    """The method's p-value; or the score test's for the slices' means, where that applies and is larger."""
    p_value = method.signal_p_value(sample)
    basis, labels = SliceBasis.from_sample(sample, None, SIGNAL_SLICE_COUNT)
    if not basis.needs_score_test(sample):
        return p_value
    scores = basis.sum_mean_scores(sample, labels)
    return max(p_value, compute_score_p_value(scores.reshape(len(scores), -1)))


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [BIC]
