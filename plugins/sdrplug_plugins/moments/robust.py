"""The option that the methods on second moments share."""

from copy import copy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sdrplug import CandidateMethod, Sample, Selector
from sdrplug.toolkit import Array, check_flag
from sdrplug_plugins.selection.permutation import CAUTIOUS

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True, kw_only=True)
class SecondMomentMethod(CandidateMethod):
    """A method on second moments of Z. Their noise is largest along directions of high kurtosis."""

    robust: bool | None = None

    moment_order = 2
    assumptions = ("linearity", "constant variance")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.robust is not None:
            check_flag("robust", self.robust)

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"robust": False} if version == 1 else fields

    def classical_selector(self) -> Selector:
        return CAUTIOUS

    def is_robust(self, sample: Sample) -> bool:
        """Whether the correction for kurtosis applies to this sample."""
        return not sample.is_normal if self.robust is None else self.robust

    def resolve_options(self, sample: Sample) -> "Self":
        if self.robust is not None:
            return self
        resolved = copy(self)  # `replace` would check every option again, at 5% of a small fit
        object.__setattr__(resolved, "robust", self.is_robust(sample))
        return resolved

    def accepts_stacks(self) -> bool:
        return self.robust is False

    def describe_estimator(self) -> str:
        if self.robust:
            return "The second moments were corrected for the kurtosis of X (robust=True)."
        return "This is the textbook estimator, with no correction for kurtosis (robust=False)."

    def correct_kurtosis(self, sample: Sample, matrices: Array) -> Array:
        """K^(-1/2) A K^(-1/2) for each matrix A (..., r, r), if `robust` applies; otherwise A."""
        if self.is_robust(sample):
            return sample.kurtosis_root @ matrices @ sample.kurtosis_root
        return matrices
