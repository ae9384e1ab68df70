"""The outer product of gradients."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Method, hookimpl
from sdrplug.toolkit import Array
from sdrplug_plugins.forward.local_linear.method import REFINEMENT_COUNT, LocalLinearMethod, LocalSmoother
from sdrplug_plugins.forward.local_linear.neighborhoods import Neighborhoods


@dataclass(frozen=True, kw_only=True)
class OPG(LocalLinearMethod):
    """The outer product of gradients (Xia, Tong, Li and Zhu 2002).

    B holds the leading eigenvectors of Σ_j b_j b_j', for local linear slopes b_j with kernel weights in B'x.
    """

    name = "opg"

    def refine_directions(self, smoother: LocalSmoother, directions: Array) -> Array:
        """MAVE's steps come first: they cost less, and reach the predictors beyond the local slopes'."""
        for _ in range(REFINEMENT_COUNT - 1):
            directions = smoother.build_neighborhoods(directions).minimize_average_variance()
        return smoother.compute_gradient_axes(directions)[:, : directions.shape[1]]

    def step_on_all_rows(self, neighborhoods: Neighborhoods) -> Array:
        return neighborhoods.approximate_gradient_axes()[:, : neighborhoods.directions.shape[1]]


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [OPG]
