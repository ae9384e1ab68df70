"""The option that the sliced methods share."""

from dataclasses import dataclass

from sdrplug import CandidateMethod
from sdrplug.toolkit import MAX_SLICES, check_integer


def check_slices(n_slices: int | None) -> None:
    if n_slices is not None:
        check_integer("n_slices", n_slices, 2, MAX_SLICES)


@dataclass(frozen=True, kw_only=True)
class SlicedMethod(CandidateMethod):
    """A method on the moments of Z within slices of y."""

    n_slices: int | None = None

    pivot_power = 1
    uses_ranks = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_slices(self.n_slices)
