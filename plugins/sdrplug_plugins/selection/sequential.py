"""Chooses d by a sequence of tests with known null distributions."""

from dataclasses import dataclass
from typing import Any

from sdrplug import Data, Fit, Method, Selector, hookimpl
from sdrplug.toolkit import EvidenceTable, RankTests, SpectralMethod, SpectralSelector, Spectrum, check_number

MIN_LISTED_TESTS = 10


@dataclass(frozen=True, kw_only=True)
class Sequential(SpectralSelector):
    """Test d = 0, 1, ... in turn, and keep the first that is not rejected at `level`.

    confirm: check the choice against prediction error, as the default selectors do.
    """

    name = "sequential"

    level: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("level", self.level, 0, 1, "()")

    def select(self, method: Method[Any], data: Data, seed: int) -> Fit:
        if not (isinstance(method, SpectralMethod) and isinstance(method, RankTests)):
            raise self.refusal(method, "a rank test with a known null law")
        return super().select(method, data, seed)

    def choose_dimension(
        self, method: SpectralMethod[Any], spectrum: Spectrum, seed: int
    ) -> tuple[int, EvidenceTable]:
        assert isinstance(method, RankTests)
        choices = method.choices(spectrum)
        accepted, table = [], []
        for k, test in enumerate(method.rank_tests(spectrum)):
            table.append({"n_directions": k, **test})
            if test["p_value"] > self.level and k in choices:
                accepted.append(k)
            if (accepted or k >= choices[-1]) and len(table) >= MIN_LISTED_TESTS:
                break
        return accepted[0] if accepted else next((k for k in choices if k >= len(table)), choices[-1]), table


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [Sequential]
