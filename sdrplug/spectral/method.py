"""Methods whose directions are the leading eigenvectors of a candidate matrix."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.method import Setting
from sdrplug.options import listed
from sdrplug.reduction.method import ReductionMethod
from sdrplug.runtime.arrays import Array
from sdrplug.spectral.fits import SpectralFit
from sdrplug.spectral.sample import Sample

if TYPE_CHECKING:
    from typing_extensions import Self

S = TypeVar("S", bound=SpectralFit, covariant=True)

MIN_RELATIVE_EIGENVALUE = 1e-13  # eigenvalues below this share of the largest are rounding


class Spectrum(NamedTuple):
    """A candidate matrix's eigenvalues (r,), by falling magnitude, and its eigenvectors (r, r)."""

    sample: Sample
    values: Array
    vectors: Array
    extra: Any = None  # whatever else the method found on the way


def compute_eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """Eigenvalues by falling magnitude, with those lost in rounding set to 0, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    sizes = np.abs(values)
    order = (-sizes).argsort(kind="stable")
    values[sizes < MIN_RELATIVE_EIGENVALUE * sizes[order[0]]] = 0.0
    return values[order], vectors.take(order, axis=1)


@dataclass(frozen=True, kw_only=True)
class SpectralMethod(ReductionMethod[S]):
    """Whiten, form a symmetric matrix, and keep its leading eigenvectors."""

    # If n |λ|^power has a null law free of n, that power: resampling may then work on a subsample.
    pivot_power: ClassVar[int | None] = None
    # Whether y matters only through its order, so that extreme values do no harm.
    uses_ranks: ClassVar[bool] = False
    # 1 or 2 if it rests on inverse moments up to that order: its default d then allows for non-normal X.
    moment_order: ClassVar[int] = 0
    # The `bic` selector charges a direction bic_weight * λ_1 * log(n) / sqrt(n), beside the noise level.
    bic_weight: ClassVar[float] = 0.15

    @abstractmethod
    def candidate(self, sample: Sample) -> Array:
        """The symmetric matrix (r, r), in whitened coordinates."""

    @abstractmethod
    def sample(self, data: Data, seed: int) -> Sample:
        """The whitened data."""

    @abstractmethod
    def assemble(self, spectrum: Spectrum, coefficients: Array, **fields: Any) -> S:
        """The fit, from the coefficients of its directions and the fields that all spectral fits share."""

    def resolve_options(self, sample: Sample) -> "Self":
        """The method with the options that depend on the whitened data fixed, for the fit and its refits."""
        return self

    def accepts_stacks(self) -> bool:
        """Whether `candidate` also works on moments with a leading axis, one entry for each shuffle."""
        return False

    def decompose(self, sample: Sample) -> Spectrum:
        return Spectrum(sample, *compute_eigenpairs(self.compute_candidate(sample)))

    def compute_candidate(self, sample: Sample) -> Array:
        """`candidate`, checked."""
        matrix = np.asarray(self.candidate(sample), dtype=np.float64)
        if matrix.shape != (sample.rank, sample.rank) or not np.isfinite(matrix).all():
            raise ValueError(
                f"{self.name}'s candidate matrix must be finite, with shape {(sample.rank,) * 2}."
            )
        return matrix

    def conclude(self, spectrum: Spectrum, d: int, data: Data) -> S:
        """The fit to `data` that keeps d directions."""
        _require_rank(d, spectrum.sample)
        white, vectors = spectrum.sample.whitening, spectrum.vectors
        if d and spectrum.values[d - 1] == 0:
            # Any basis of the null space would do. The principal components are one that is reproducible.
            known = np.count_nonzero(spectrum.values)
            turn = np.linalg.svd(white.scales[:, None] * white.coefficients(vectors[:, known:]), False)[2]
            vectors = np.hstack([vectors[:, :known], vectors[:, known:] @ turn[::-1].T])
        resolved = self.resolve_options(spectrum.sample)
        return self.assemble(
            spectrum,
            white.coefficients(vectors[:, :d]),
            spec=resolved if self.n_directions == d else replace(resolved, n_directions=d),
            schema=data.schema,
            sample=data.keepsake,
            eigenvalues=spectrum.values,
            n_directions=d,
        )

    def choices(self, spectrum: Spectrum) -> list[int]:
        """The values of d that a selector may choose, in increasing order."""
        choices = listed(self.n_directions, range(np.count_nonzero(spectrum.values) + 1))
        _require_rank(choices[-1], spectrum.sample)
        return choices

    def fit(self, data: Data, seed: int) -> S:
        assert isinstance(self.n_directions, int)
        return self.conclude(self.decompose(self.sample(data, seed)), self.n_directions, data)

    def path(self, data: Data, settings: Sequence[Setting], seed: int) -> Iterator[S]:
        """One decomposition serves every d. Past the last informative direction, the fit stays the same."""
        methods = (replace(self, **setting) for setting in settings)
        for shared, run in groupby(methods, lambda method: replace(method, n_directions=None)):
            spectrum = shared.decompose(shared.sample(data, seed))
            informative_count, fit = int(np.count_nonzero(spectrum.values)), None
            for method in run:
                assert isinstance(method.n_directions, int)
                d = min(method.n_directions, informative_count)
                if fit is None or fit.n_directions != d:
                    fit = shared.conclude(spectrum, d, data)
                yield fit

    def refit(self, data: Data, seed: int) -> S:
        return next(self.path(data, [{}], seed))


def _require_rank(d: int, sample: Sample) -> None:
    if d > sample.rank:
        raise ValueError(f"n_directions={d} is too many: the predictors have rank {sample.rank}.")
