"""Student locally linear mapping."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Data, Method, hookimpl
from sdrplug.toolkit import Setting, check_number
from sdrplug_plugins.mixture.em import ALPHA_RANGE
from sdrplug_plugins.mixture.inliers import allows_heavy_tails, find_inliers
from sdrplug_plugins.mixture.method import Mixture

_FIRST_ALPHA, _LIGHT, _HEAVY = 50.0, 2000.0, 10.0


@dataclass(frozen=True, kw_only=True)
class SLLiM(Mixture):
    """Student locally linear mapping (Perthame, Forbes and Deleforge 2018): GLLiM, made robust.

    Each component is a Student law with its own tail weight α_k, so rows far from it count for little.
    Gross outliers are also kept out of the scaling, the start and the search for sizes. The options are
    those of 'gllim', and:

    first_alpha: every α_k at the start. Default 50; the selector searches it while a size is open.
    tied: ties the α_k as well as the Σ_k.
    """

    name = "sllim"
    student = True

    first_alpha: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.first_alpha is not None:
            check_number("first_alpha", self.first_alpha, *ALPHA_RANGE, "[]")

    def start_alpha(self) -> float:
        return self.first_alpha or _FIRST_ALPHA

    def vary_tails(self, settings: list[Setting], data: Data) -> list[Setting]:
        """The search's fits are too short to learn α, so it tries light tails and heavy ones."""
        if self.first_alpha is not None or "max_iter" not in settings[0]:
            return settings
        heavy = [s for s in settings if s["max_iter"] > 3 and s["pooling"] != 1 and len(data) >= 50]
        heavy = heavy if heavy and allows_heavy_tails(data) else []
        return [
            s | {"first_alpha": alpha} for some, alpha in ((settings, _LIGHT), (heavy, _HEAVY)) for s in some
        ]

    def has_light_tails(self, setting: Setting) -> bool:
        return bool(setting.get("first_alpha", self.start_alpha()) >= _LIGHT)

    def screen(self, data: Data, seed: int) -> Data:
        if self.init is not None:
            return data
        return find_inliers(data, seed)


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [SLLiM]
