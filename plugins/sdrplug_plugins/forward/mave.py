"""Minimum average variance estimation."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Method, hookimpl
from sdrplug.toolkit import Array
from sdrplug_plugins.forward.local_linear.method import REFINEMENT_COUNT, LocalLinearMethod, LocalSmoother
from sdrplug_plugins.forward.local_linear.neighborhoods import Neighborhoods


@dataclass(frozen=True, kw_only=True)
class MAVE(LocalLinearMethod):
    """Minimum average variance estimation (Xia, Tong, Li and Zhu 2002).

    B minimizes Σ_j Σ_i w_ij (y_i - a_j - b_j' B' (x_i - x_j))², with kernel weights w_ij in B'x.
    """

    name = "mave"

    def refine_directions(self, smoother: LocalSmoother, directions: Array) -> Array:
        for _ in range(REFINEMENT_COUNT):
            directions = smoother.build_neighborhoods(directions).minimize_average_variance()
        return smoother.build_neighborhoods(directions).compute_gradient_axes(directions)

    def step_on_all_rows(self, neighborhoods: Neighborhoods) -> Array:
        return neighborhoods.minimize_average_variance(is_exact=False)


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [MAVE]
