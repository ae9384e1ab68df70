"""What the kernel methods share: one basis, and then the linear code."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sdrplug import Data, Sample, Selector
from sdrplug.toolkit import (
    Array,
    Spectrum,
    Table,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    combine_features,
    compute_column_moments,
    compute_peak_signs,
    compute_reciprocals,
    require_memory,
)
from sdrplug_plugins.kernel.bandwidth import choose_gamma
from sdrplug_plugins.kernel.basis import KERNELS, Basis, whiten_features
from sdrplug_plugins.svm.trend import TrendFit, TrendMethod

if TYPE_CHECKING:
    from typing_extensions import Self

_LANDMARKS, _TUNING_LANDMARKS, _TUNING_ROWS = 500, 250, 1500


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class KernelFit(
    TrendFit, stored_name="sdrplug_plugins:KernelFit", stored_fields="basis coefficients offsets"
):
    """Scores are kernel features @ coefficients - offsets, with mean 0 and variance 1 in training."""

    basis: Basis
    coefficients: Array
    offsets: Array

    # The training rows' scores are tidier than new rows' will be, so the link must not follow them closely.
    min_link_penalty = 0.01

    stored_layout = "n_directions=d coefficients(B,d) offsets(d)"

    def transform_block(self, block: Array) -> Array:
        return combine_features(self.basis.features, block, self.coefficients) - self.offsets

    def details(self) -> list[str | Table]:
        basis = self.basis
        settings = f", gamma={basis.gamma:.4g}, on {len(basis.landmarks)} landmark rows"
        return [f"Kernel: {basis.kernel}{'' if basis.kernel == 'linear' else settings}.", *super().details()]


class KernelSample(Sample):
    """A sample whose predictors are the features of a basis."""

    def __init__(self, data: Data, basis: Basis, n_basis: int | None, ridge: float) -> None:
        features = data.X.mapped(basis.features, len(basis.landmarks)).cached()
        super().__init__(replace(data, X=features), partial(whiten_features, basis, n_basis, ridge))
        self.basis = basis


@dataclass(frozen=True, kw_only=True)
class KernelMethod(TrendMethod[KernelFit]):
    """A method on kernel features: exact up to 500 distinct rows, and by Nyström's method beyond."""

    kernel: str | None = None
    gamma: float | None = None
    degree: int = 3
    n_basis: int | None = None
    ridge: float | None = None
    standardize: bool = True

    linear_selector: ClassVar[Selector]
    default_ridge: ClassVar[float] = 0.0
    assumptions: ClassVar[tuple[str, ...]] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("degree", self.degree, 1, 10)
        check_flag("standardize", self.standardize)
        if self.kernel is not None:
            check_choice("kernel", self.kernel, KERNELS)
        if self.ridge is not None:
            check_number("ridge", self.ridge, 0, 1e6)
        if self.gamma is not None:
            check_number("gamma", self.gamma, 0, ends="()")
        if self.n_basis is not None:
            check_integer("n_basis", self.n_basis, 1)

    def default_selector(self) -> str | Selector:
        """Cross-validation; or a selector for eigenvalues, where the features are just the predictors."""
        return self.linear_selector if (self.kernel, self.ridge) == ("linear", 0) else "cv"

    def get_max_dimension(self, data: Data) -> int:
        return self.n_basis or _LANDMARKS

    def tune(self, data: Data, seed: int) -> "Self":
        method = replace(self, kernel=self.kernel or "gaussian", ridge=self._get_ridge())
        if self.gamma is not None or self.kernel == "linear":
            return method
        sample = data.subsample(_TUNING_ROWS, seed).distinct
        basis = self._basis(data, sample, _TUNING_LANDMARKS, seed)
        gamma = choose_gamma(
            basis, sample, allow_linear=(self.kernel, self.ridge, self.n_basis) == (None,) * 3
        )
        if gamma is None:
            return replace(self, kernel="linear", ridge=0.0, standardize=True, trend=True)
        return replace(method, gamma=gamma)

    def sample(self, data: Data, seed: int) -> Sample:
        count = min(len(data), max(_LANDMARKS, 3 * (self.n_basis or 0)))
        require_memory(12 * count * count, f"A basis of {count:,} landmarks", "Use a smaller n_basis.")
        basis = self._basis(data, data.subsample(4 * count, seed).distinct, count, seed)
        return KernelSample(data, basis, self.n_basis, self._get_ridge())

    def assemble(self, spectrum: Spectrum, coefficients: Array, **fields: Any) -> KernelFit:
        assert isinstance(spectrum.sample, KernelSample)
        basis, white = spectrum.sample.basis, spectrum.sample.whitening
        if white.shrunk is not None:
            variances = white.shrunk @ spectrum.vectors[:, : coefficients.shape[1]] ** 2
            coefficients = coefficients / np.sqrt(variances)
        coefficients = coefficients * compute_peak_signs((basis.gram - white.mean) @ coefficients)
        return KernelFit(basis=basis, coefficients=coefficients, offsets=white.mean @ coefficients, **fields)

    def _get_ridge(self) -> float:
        return self.default_ridge if self.ridge is None else self.ridge

    def _basis(self, data: Data, sample: Data, count: int, seed: int) -> Basis:
        centre, scales = compute_column_moments(data)
        factors = compute_reciprocals(scales) if self.standardize else 1.0 * (scales > 0)
        if self.kernel == "linear" and len(centre) <= count:  # the axes span what any landmarks could
            return Basis("linear", 1.0, self.degree, centre, factors, np.eye(len(centre)))
        index = np.arange(len(sample))
        if len(sample) > count:  # the sample is sorted by y, so even steps cover all its values
            steps = np.arange(count) + np.random.default_rng(seed).random()
            index = (steps * len(sample) / count).astype(np.intp)
        landmarks = (sample.X.take(index) - centre) * factors
        return Basis(self.kernel or "gaussian", self.gamma or 1.0, self.degree, centre, factors, landmarks)
