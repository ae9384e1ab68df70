"""Cross-validates the candidates, and averages the best."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from sdrplug import Data, Fit, Method, Selector, hookimpl
from sdrplug.toolkit import Array, AveragedFit, check_integer, fit_candidates
from sdrplug_plugins.selection.heldout import hold_out
from sdrplug_plugins.selection.pruning import prune_members
from sdrplug_plugins.selection.scoring import HeldOut, choose_huber_scale, evidence, huber
from sdrplug_plugins.selection.sharpening import sharpen_posterior

_PICKS = 20


@dataclass(frozen=True, kw_only=True)
class Stack(Selector):
    """Average the candidates that together best predict held-out rows, with weights for each target.

    Each target picks candidates greedily, with repeats (Caruana et al. 2004). About `n_members` models
    are then refitted to all rows; a heavily weighted candidate is refitted from several starts. By
    default that is 40 on small data, where averaging gains most, and falls to 4 on large data. Unless
    `n_members` is given, members that hardly change the prediction are then dropped.

    From 500 rows, the posterior also mixes models that raise its density on a held-out fold.
    """

    name = "stack"

    n_folds: int | None = None
    n_members: int | None = None

    thorough: ClassVar[bool] = False  # whether to search at length for the best posterior

    def __post_init__(self) -> None:
        if self.n_folds is not None:
            check_integer("n_folds", self.n_folds, 2, 1000)
        if self.n_members is not None:
            check_integer("n_members", self.n_members, 1, 1000)

    def select(self, method: Method[Any], data: Data, seed: int) -> Fit:
        if not method.has_posterior:
            raise self.refusal(method, "a posterior")
        trusted = method.screen(data, seed)
        held = hold_out(method, trusted, self.n_folds, seed, averaging=True)
        budget = self.n_members or int(np.clip(900 / np.sqrt(len(data)), 4, 40))
        weights = _greedy_weights(held, budget)
        shares = weights.mean(axis=1)
        starts = np.where(shares > 0, np.maximum(1, (shares * budget).astype(int)), 0)
        starts = np.minimum(starts, [method.useful_starts(setting) for setting in held.settings])
        picks = np.repeat(np.arange(len(shares)), starts)
        picks = picks[np.argsort(-shares[picks], kind="stable")]
        fit = AveragedFit(
            spec=method,
            schema=data.schema,
            sample=trusted.keepsake,
            members=tuple(
                fit_candidates([replace(method, **held.settings[c]) for c in picks], trusted, seed)
            ),
            member_weights=weights[picks] / starts[picks, None],
            y_mean=trusted.target_mean,
            y_scales=trusted.target_scales,
        )
        if self.n_members is None and not self.thorough:
            squared_errors = held.shares @ np.einsum("cl,cnl->nl", weights, held.errors) ** 2
            fit = prune_members(fit, trusted, squared_errors * trusted.target_scales**2, seed)
        fit = sharpen_posterior(fit, trusted, self.thorough, seed)
        rows = [row | {"weight": float(share)} for row, share in zip(evidence(held), shares, strict=True)]
        rows.sort(key=lambda row: (-row["weight"], row["error"]))
        chosen = {size: getattr(fit.members[0].spec, size) for size in method.sizes}
        chosen["n_members"] = len(fit.members)
        return self.conclude(fit.record_screening(data, trusted), chosen, rows)


def _greedy_weights(held: HeldOut, most: int) -> Array:
    """(candidates, L), with columns that sum to 1 and at most `most` rows in use."""
    C, _, L = held.errors.shape
    errors, typical = np.ascontiguousarray(held.errors.transpose(2, 0, 1)), choose_huber_scale(held.errors)
    counts, sums = np.zeros((C, L)), np.zeros((L, errors.shape[2]))
    for pick in range(1, _PICKS + 1):
        for j in range(L):
            scores = huber((sums[j] + errors[j]) / pick, typical[j]) @ held.shares
            if np.count_nonzero(used := counts.any(axis=1)) >= most:
                scores[~used] = np.inf
            best = scores.argmin()
            counts[best, j] += 1
            sums[j] += errors[j, best]
    return counts / _PICKS


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [Stack]
