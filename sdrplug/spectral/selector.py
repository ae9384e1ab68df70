"""The base of the selectors that choose d from one eigendecomposition."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from sdrplug.data.dataset import Data
from sdrplug.fit import Fit
from sdrplug.method import Method
from sdrplug.options import check_flag
from sdrplug.registry import lookup
from sdrplug.selector import Selector
from sdrplug.spectral.confirmation import (
    MAX_CURVED_DIRECTIONS,
    choose_predictive_dimension,
    compute_trend_p_value,
)
from sdrplug.spectral.kurtosis import is_near_elliptical
from sdrplug.spectral.method import SpectralMethod, Spectrum

EvidenceTable: TypeAlias = list[dict[str, Any]]

TREND_LEVEL = 0.01  # adds at most this to the rate of false signals
MIN_TESTED_GROUPS = 8  # no p-value from G groups is much below 2^(1 - G), so fewer cannot reach 0.01


@dataclass(frozen=True, kw_only=True)
class SpectralSelector(Selector):
    """Subclass it, and give `name` and `choose_dimension`.

    confirm: check the choice against prediction error, as a method's default selector does. That error
        decides if d is 0 but least squares predicts held-out rows, or if a moment method's X is not
        elliptical. With very few groups, `cv` chooses instead.
    """

    confirm: bool = False

    def __post_init__(self) -> None:
        check_flag("confirm", self.confirm)

    @abstractmethod
    def choose_dimension(
        self, method: SpectralMethod[Any], spectrum: Spectrum, seed: int
    ) -> tuple[int, EvidenceTable]:
        """One of `method.choices(spectrum)`, and table rows that each have an `n_directions`."""

    def select(self, method: Method[Any], data: Data, seed: int) -> Fit:
        if not isinstance(method, SpectralMethod):
            raise self.refusal(method, "a candidate matrix")
        if self.confirm and (data.schema.group_count or MIN_TESTED_GROUPS) < MIN_TESTED_GROUPS:
            return lookup("cv", Selector)().select(method, data, seed)
        spectrum = method.decompose(method.sample(data, seed))
        method = method.resolve_options(spectrum.sample)
        choose = self._choose_confirmed_dimension if self.confirm else self.choose_dimension
        d, table = choose(method, spectrum, seed)
        return self.conclude(method.conclude(spectrum, d, data), {"n_directions": d}, table)

    def _choose_confirmed_dimension(
        self, method: SpectralMethod[Any], spectrum: Spectrum, seed: int
    ) -> tuple[int, EvidenceTable]:
        sample, choices, tested = spectrum.sample, method.choices(spectrum), method
        irregular = method.moment_order > 0 and not (sample.is_normal or is_near_elliptical(sample.rows))
        # Tests of second moments then keep rejecting, so only the first few are run.
        overshoots = irregular and method.moment_order == 2
        if overshoots:
            tested = replace(method, n_directions=choices[: MAX_CURVED_DIRECTIONS + 1])
        d, table = self.choose_dimension(tested, spectrum, seed)
        if d == 0 and method.finds_trends and table:
            table[0]["p_trend"] = compute_trend_p_value(sample, TREND_LEVEL)
            if table[0]["p_trend"] > TREND_LEVEL:
                return d, table
        elif d == 0 or not irregular:
            return d, table
        choices = [k for k in choices if k and (k >= d or overshoots) and (k <= d or method.finds_trends)]
        if not choices:
            return d, table
        d, errors = choose_predictive_dimension(spectrum, choices, d, method.finds_trends)
        if all(row["n_directions"] != d for row in table):
            table.append({"n_directions": d})
        for row in table:
            row["prediction_error"] = float(errors[min(row["n_directions"], len(errors) - 1)])
        return d, table
