"""Directional regression."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Method, Sample, hookimpl
from sdrplug.toolkit import Array
from sdrplug_plugins.moments.robust import SecondMomentMethod
from sdrplug_plugins.moments.save import mean_square
from sdrplug_plugins.moments.sir import between_slices
from sdrplug_plugins.moments.sliced import SlicedMethod


@dataclass(frozen=True, kw_only=True)
class DR(SecondMomentMethod, SlicedMethod):
    """Directional regression (Li and Wang 2007): M = 2 Σ_h f_h (S_h - I)² + 2 B² + 2 tr(B) B.

    S_h is the second moment of Z in slice h, and B is SIR's matrix. DR sees both monotone and symmetric
    dependence. `n_slices=None` gives about 5 slices.

    robust: True corrects for the kurtosis of X, False is the textbook estimator, and None corrects only
        where X is clearly not normal.
    """

    name = "dr"

    def candidate(self, sample: Sample) -> Array:
        shares, means, seconds = sample.slice_moments(self.n_slices)
        B = between_slices(shares, means)
        deviations = self.correct_kurtosis(sample, seconds - sample.covariance)
        return 2 * (mean_square(shares, deviations) + B @ B + B.trace(0, -1, -2)[..., None, None] * B)


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [DR]
