"""Chooses d by the ladle, confirmed by a permutation test."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sdrplug import Selector, hookimpl
from sdrplug.toolkit import (
    Array,
    EvidenceTable,
    SpectralMethod,
    SpectralSelector,
    Spectrum,
    check_integer,
    check_number,
    compute_eigenpairs,
    draw_resample,
    track_progress,
)
from sdrplug_plugins.selection.resampling import Resampler


@dataclass(frozen=True, kw_only=True)
class Ladle(SpectralSelector):
    """The ladle (Luo and Li 2016): the d where eigenvalues are small and eigenvectors are still stable.

    The ladle alone often finds directions in pure noise. So d is then lowered, down to 0, until a
    permutation test at `level` confirms its last direction.

    confirm: check the choice against prediction error, as the default selectors do.
    """

    name = "ladle"

    n_resamples: int = 20
    level: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("n_resamples", self.n_resamples, 2, 10**6)
        check_number("level", self.level, 1e-4, 1, "[]")

    def choose_dimension(
        self, method: SpectralMethod[Any], spectrum: Spectrum, seed: int
    ) -> tuple[int, EvidenceTable]:
        choices, r = method.choices(spectrum), spectrum.sample.rank
        if method.n_directions is None:
            choices = choices[: 1 + (r if r <= 10 else max(10, int(r / np.log(r))))]
        resampler = Resampler(method, spectrum, seed)
        curve = self._curve(resampler, choices[-1])
        rows = {k: {"n_directions": k, "ladle": float(curve[k])} for k in choices}
        index = min(range(len(choices)), key=lambda i: (choices[i] == 0, curve[choices[i]]))
        if choices[index] == r - 1 and choices[-1] == r:  # the ladle is not defined for the whole space
            index += 1
        while index > 0:
            test = resampler.run_permutation_test(choices[index - 1], self.level, reject_early=True)
            rows[choices[index - 1]] |= {
                name: test[name] for name in ("p_value", "level", "shuffles", "rejected")
            }
            if test["rejected"]:
                break
            index -= 1
        return choices[index], list(rows.values())

    def _curve(self, resampler: Resampler, last: int) -> Array:
        """f(k) / (1 + Σ f) + |λ_{k+1}| / Σ |λ| for k = 0 .. last, with f the bootstrap instability."""
        data, r = resampler.data, len(resampler.values)

        def instability(random: np.random.Generator) -> list[float]:
            resample = draw_resample(data, random)
            U = resample.X.head(len(resample))
            if not resample.y_varies or not np.ptp(U[:, 0]):
                return [0.0] * (last + 1)
            # A subsample's deviation is scaled down to what all the rows would show.
            deviation = (
                resampler.compute_matrix(U, resampler.response.with_data(resample))
                - resampler.observed_matrix
            )
            vectors = compute_eigenpairs(np.diag(resampler.values) + np.sqrt(resampler.share) * deviation)[1]
            return [1 - abs(np.linalg.det(vectors[:k, :k])) for k in range(last + 1)]

        draws = resampler.repeat(instability, 0, range(self.n_resamples))
        f = np.mean(list(track_progress(draws, "resampling", self.n_resamples)), axis=0)
        sizes = np.append(np.abs(resampler.values), 0.0)[: last + 1]
        curve = f / (1 + f.sum()) + sizes / max(sizes.sum(), 1e-300)
        if last == r > 1:
            curve[r] = 1.0
        return curve


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [Ladle]
