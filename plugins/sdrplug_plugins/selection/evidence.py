"""Chooses the structural dimension by the Bayesian evidence."""

import math
from dataclasses import dataclass
from typing import Any

from sdrplug import Data, Fit, Method, Selector, hookimpl
from sdrplug.toolkit import MarginalLikelihood, check_number

# An interaction of two scores can be invisible in any one, so the search never stops before this d.
MIN_LAST_DIMENSION = 2


@dataclass(frozen=True, kw_only=True)
class Evidence(Selector):
    """Maximize the log marginal likelihood, less `penalty` for each direction.

    The search goes up from the smallest d, and stops after the first that is no improvement.

    penalty: the log prior odds against each further direction.
    """

    name = "evidence"

    penalty: float = 2.0

    def __post_init__(self) -> None:
        check_number("penalty", self.penalty, 0)

    def select(self, method: Method[Any], data: Data, seed: int) -> Fit:
        if not isinstance(method, MarginalLikelihood):
            raise self.refusal(method, "a marginal likelihood")
        dimensions = [setting["n_directions"] for setting in method.settings(data)]
        results = method.compute_evidence(data, dimensions, seed)
        table, best_score = [], -math.inf
        for d, (log_evidence, get_fit) in zip(dimensions, results, strict=True):
            table.append({"n_directions": d, "log_evidence": float(log_evidence)})
            if len(table) == 1 or log_evidence - self.penalty * d > best_score:
                best_score, chosen, get_best_fit = log_evidence - self.penalty * d, d, get_fit
            elif d >= MIN_LAST_DIMENSION:
                break
        return self.conclude(get_best_fit(), {"n_directions": chosen}, table)


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [Evidence]
