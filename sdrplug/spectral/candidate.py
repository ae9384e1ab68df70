"""`CandidateMethod`: a linear method for which a plugin writes one formula."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from sdrplug.data.dataset import Data
from sdrplug.options import check_number
from sdrplug.reduction.linear_fit import normalize_directions
from sdrplug.reduction.whitening import Whitening
from sdrplug.registry import lookup
from sdrplug.runtime.arrays import Array
from sdrplug.selector import Selector
from sdrplug.spectral.fits import CandidateFit
from sdrplug.spectral.method import SpectralMethod, Spectrum
from sdrplug.spectral.sample import Sample
from sdrplug.spectral.selector import SpectralSelector
from sdrplug.spectral.shrinkage import choose_shrinkage, shrink_sample

if TYPE_CHECKING:
    from typing_extensions import Self

_ROWS_PER_RANK = 3

# `tune` leaves its whitening here for the fit that follows: on wide data that is half of the fit's cost.
_whitenings: WeakKeyDictionary[Data, Whitening] = WeakKeyDictionary()


@dataclass(frozen=True, kw_only=True)
class CandidateMethod(SpectralMethod[CandidateFit]):
    """A linear method. Subclass it, and give `name` and `candidate`.

    shrinkage: s in [0, 1) adds s / (1 - s) to the diagonal of the predictors' correlation matrix. None
        means 0 while n is at least three times the rank, and otherwise chooses s by held-out error.
    """

    shrinkage: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.shrinkage is not None:
            check_number("shrinkage", self.shrinkage, 0, 1)

    def tune(self, data: Data, seed: int) -> "Self":
        if self.shrinkage is not None or data.has_distinct_rows(_ROWS_PER_RANK * data.X.shape[1]):
            return self
        sample = Sample(data)
        _whitenings[data] = sample.whitening
        if data.has_distinct_rows(_ROWS_PER_RANK * sample.rank):
            return replace(self, shrinkage=0.0)
        return replace(self, shrinkage=choose_shrinkage(self.pilot(), sample, seed))

    def describe_estimator(self) -> str:
        """A sentence for `summary` on the variant that was used, if the method has several."""
        return ""

    def pilot(self) -> "Self":
        """A cheaper stand-in, for the many fits that choose the shrinkage."""
        return self

    def sample(self, data: Data, seed: int) -> Sample:
        whitening = _whitenings.pop(data, None)
        return shrink_sample(
            Sample(data) if whitening is None else Sample.given(data, whitening), self.shrinkage or 0.0
        )

    def assemble(self, spectrum: Spectrum, coefficients: Array, **fields: Any) -> CandidateFit:
        return CandidateFit(**self.linear_fields(spectrum, coefficients), **fields)

    def linear_fields(self, spectrum: Spectrum, coefficients: Array) -> dict[str, Any]:
        """The fields that `CandidateFit` adds, for a method that returns a subclass of it."""
        white = spectrum.sample.whitening
        return {
            "mean": white.mean,
            "directions": normalize_directions(coefficients),
            "signature": spectrum.values,
            "scales": white.scales,
            "redundant": white.redundant,
        }

    def default_selector(self) -> str | Selector:
        if self.shrinkage:
            return "cv"
        selector = self.classical_selector()
        selector = lookup(selector, Selector)() if isinstance(selector, str) else selector
        return replace(selector, confirm=True) if isinstance(selector, SpectralSelector) else selector

    def classical_selector(self) -> str | Selector:
        """The default selector when there is no ridge."""
        return "permutation"
