"""The candidates that a selector compares for a mixture."""

from collections.abc import Sequence
from itertools import product
from typing import TYPE_CHECKING, NamedTuple

from sdrplug import Data
from sdrplug.toolkit import Setting, listed

if TYPE_CHECKING:
    from sdrplug_plugins.mixture.method import Mixture


class _Plan(NamedTuple):
    """Every combination of these is a candidate."""

    components: tuple[int, ...]
    latents: tuple[int, ...]
    floors: tuple[float, ...]
    poolings: tuple[float, ...]
    steps: int  # EM iterations: in a search, more cost time and predict no better
    compress: bool = False  # whether to work in principal scores, which is faster
    least_rows: int = 0
    y_weight: float = 1.0


# With many latent responses the floor decides how many are used: it takes the part of PLS's rank.
_PLANS = (
    _Plan((1,), (0, 2, 6), (1e-4,), (0.01,), 4),
    _Plan((1,), (40,), (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1, 0.5, 2.0), (0.01,), 1),
    _Plan((3, 8, 20), (0, 2), (1e-4,), (0.01, 1.0), 4),
    # Slices of y keep apart the several solutions that X may allow.
    _Plan((6, 10, 16), (0, 2), (1e-4,), (0.01,), 3, y_weight=30.0),
    _Plan((3, 8), (8,), (1e-4, 1e-2), (1.0,), 4),
    _Plan((3, 6, 12), (20,), (1e-6, 1e-5, 1e-4, 1e-3, 1e-2, 0.1), (0.3,), 1, compress=True),
    _Plan((6, 12), (20,), (1e-6, 1e-5, 1e-4, 1e-3), (0.1,), 1, compress=True, y_weight=5.0),
    _Plan((2, 6, 16), (20,), (1e-6, 1e-3, 0.1), (10.0,), 3, compress=True),
    _Plan((12, 30), (8,), (1e-5, 1e-2), (0.1,), 6, compress=True, least_rows=500),
    _Plan((25, 50), (2, 6), (1e-5,), (0.01,), 4, compress=True, least_rows=1500),
)
_SCORES = 40


def most_components(n: float, n_targets: int) -> int:
    """Each component needs enough rows for its own regression on y."""
    return max(1, int(n // (n_targets + 2)))


def _fits_in_memory(method: "Mixture", K: int, D: int) -> bool:
    try:
        method.require_noise_memory(K, D)
    except ValueError:
        return False
    return True


def _size_pairs(
    method: "Mixture", data: Data, components: Sequence[int], latents: Sequence[int]
) -> list[tuple[int, int]]:
    """(K, Lw): the caller's candidates, or else those of the defaults that the data can support."""
    n, width = len(data), min(data.X.shape[1], method.n_scores or data.X.shape[1])
    most = max(1, min(n / 6, most_components(0.75 * n, data.y.shape[1])))
    components = [K for K in components if most >= K and _fits_in_memory(method, K, width)]
    deepest = min(width - 1, max(0, int(0.8 * n) - 2)) if method.structure.is_diagonal else 0
    latents = sorted({min(Lw, deepest) for Lw in latents})
    return list(product(listed(method.n_components, components), listed(method.n_latent, latents)))


def held_out_grid(method: "Mixture", data: Data, averaging: bool) -> list[Setting]:
    """Short fits over sizes, noise floors and pooling."""
    n, D = data.X.shape
    # A single model is kept in the caller's columns, where it can be read.
    may_compress = averaging and method.n_scores is None and method.n_latent is None
    may_compress &= min(D, n) > 1.2 * _SCORES and not method.structure.needs_original_columns
    settings: list[Setting] = []
    for plan in (plan for plan in _PLANS if n >= plan.least_rows):
        extra: Setting = {"n_scores": _SCORES} if plan.compress and may_compress else {}
        if plan.y_weight != 1 and method.y_weight == 1:
            extra["y_weight"] = plan.y_weight
        if method.max_iter is None and method.tol is None:
            extra |= {"max_iter": plan.steps, "tol": 0.0}
        floors = plan.floors if method.noise_floor is None else [method.noise_floor]
        poolings = plan.poolings if method.pooling is None else [method.pooling]
        pairs = _size_pairs(method, data, plan.components, plan.latents)
        for (K, Lw), floor, pooling in product(pairs, floors, poolings):
            setting = {"n_components": K, "n_latent": Lw, "noise_floor": floor, "pooling": pooling, **extra}
            if K == 1 and method.pooling is None:
                setting["pooling"] = 0.01  # a single component is the whole data already
            if setting not in settings:
                settings.append(setting)
    return settings


def likelihood_grid(method: "Mixture", data: Data) -> list[Setting]:
    """Sizes alone: the likelihood would always prefer the least regularisation."""
    pairs = _size_pairs(method, data, [1, 2, 3, 4, 5, 6, 8, 10, 14, 20], [0, 1, 2, 3, 4, 6, 8, 12, 16, 20])
    return [{"n_components": K, "n_latent": Lw} for K, Lw in pairs]
