"""Chooses d by a sequence of permutation tests."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Selector, hookimpl
from sdrplug.toolkit import (
    EvidenceTable,
    SpectralMethod,
    SpectralSelector,
    Spectrum,
    check_flag,
    check_integer,
    check_number,
)
from sdrplug_plugins.selection.resampling import Resampler


@dataclass(frozen=True, kw_only=True)
class Permutation(SpectralSelector):
    """Test d = 0, 1, ... by shuffling the later scores, and keep the first not rejected at `level`.

    A test uses at most `n_permutations` shuffles, and stops once it can no longer reject. Its p-value is
    valid for that stopping rule (Besag and Clifford 1991).

    reject_early: also stop, and reject, once the statistic is far beyond the spread of the first shuffles.
        The p-value is then only the bound that those shuffles give.
    confirm: check the choice against prediction error, as the default selectors do.
    """

    name = "permutation"

    level: float = 0.05
    n_permutations: int = 199
    reject_early: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("level", self.level, 0, 1, "()")
        check_integer("n_permutations", self.n_permutations, round(1 / self.level) - 1, 10**6)
        check_flag("reject_early", self.reject_early)

    def choose_dimension(
        self, method: SpectralMethod[Any], spectrum: Spectrum, seed: int
    ) -> tuple[int, EvidenceTable]:
        resampler = Resampler(method, spectrum, seed)
        *tested, largest = method.choices(spectrum)
        table = []
        for k in tested:
            test = resampler.run_permutation_test(k, self.level, self.n_permutations, self.reject_early)
            table.append({"n_directions": k, **test})
            if not test["rejected"]:
                return k, table
        return largest, table


# As a default, a stricter level is right more often.
CAUTIOUS = Permutation(level=0.02, n_permutations=49, reject_early=True)


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [Permutation]
