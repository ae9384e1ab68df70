"""Kernel sliced inverse regression."""

from dataclasses import dataclass, replace
from typing import Any

from sdrplug import Method, Sample, hookimpl
from sdrplug.toolkit import Array
from sdrplug_plugins.kernel.method import KernelMethod
from sdrplug_plugins.moments.sir import between_slices
from sdrplug_plugins.moments.sliced import check_slices
from sdrplug_plugins.selection.permutation import CAUTIOUS


@dataclass(frozen=True, kw_only=True)
class KernelSIR(KernelMethod):
    """Kernel sliced inverse regression (Wu 2008): SIR on kernel features, giving nonlinear scores.

    kernel: "gaussian" exp(-γ |x - x'|²), "laplacian" exp(-γ |x - x'|₁), "polynomial" (γ x·x' + 1)^degree,
        or "linear". Columns are scaled to variance 1 first, unless `standardize` is False. None is Gaussian,
        unless gamma, ridge and n_basis are None too and a linear model predicts y as well.
    gamma: γ. None chooses it from the data.
    ridge: added to the features' covariance, as a share of its largest eigenvalue. Default 0.002.
    n_basis: keep only this many principal components of the features.
    trend: as for 'psvm', where the ridge is 0. It is turned on when the linear kernel is chosen.
    """

    name = "ksir"

    trend: bool = False
    n_slices: int | None = None

    linear_selector = replace(CAUTIOUS, confirm=True)
    pivot_power = 1
    uses_ranks = True
    default_ridge = 0.002

    def __post_init__(self) -> None:
        super().__post_init__()
        check_slices(self.n_slices)

    def candidate(self, sample: Sample) -> Array:
        return between_slices(*sample.slice_means(self.n_slices))


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [KernelSIR]
