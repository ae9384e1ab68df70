"""The linear principal SVMs, and their fit."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sdrplug import CandidateMethod, Data
from sdrplug.toolkit import Array, CandidateFit, Spectrum, Table, serial_blas
from sdrplug_plugins.moments.inference import require_null_law
from sdrplug_plugins.moments.sir import SIR
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.principal_svm import PrincipalSVM
from sdrplug_plugins.svm.sandwich import compute_normal_variances
from sdrplug_plugins.svm.trend import TrendFit

if TYPE_CHECKING:
    from typing_extensions import Self

# The loss adds curvature along Σ, which dilutes a ridge. On spectra and on correlated normal columns, the
# best ridge is SIR's times about 1 + RIDGE_FACTOR * sqrt(cost).
RIDGE_FACTOR = 3.0


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PSVMFit(
    TrendFit, CandidateFit, stored_name="sdrplug_plugins:PSVMFit", stored_fields="cuts normals offsets"
):
    """A linear fit, with a plane for each cut: (X - mean) @ normals - offsets is positive where y > cut.

    cuts, offsets: (h,). normals: (p, h). Several responses, pairs of slices and class weights follow one
        another. For a regression loss, `cuts` holds the levels τ, and a plane is in y's units.
    """

    cuts: Array
    normals: Array
    offsets: Array

    stored_layout = "cuts(_) normals(P,c) offsets(c)"

    def standard_errors(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Array:
        """Asymptotic standard errors (p, h) of the normals, from the training data.

        They allow for sampling weights, and for dependence within `groups`. A hinge normal that is exactly 0
        is not asymptotically normal, and gets NaN.
        """
        assert isinstance(self.spec, LinearSVM)
        with serial_blas:
            sample = self.spec.sample(self.read_training_data(X, y, sample_weight, groups), 0)
            require_null_law(sample)
            cuts, labels, planes = self.spec.solve_planes(sample)
            variances = compute_normal_variances(sample, cuts, labels, planes)
        return _get_response_units(cuts, sample.data)[1] * np.sqrt(variances)

    def details(self) -> list[str | Table]:
        parts, zero_count = super().details(), int(np.count_nonzero(~self.normals.any(axis=0)))
        if 2 * zero_count > len(self.cuts) and (self.n_directions == 0 or len(np.unique(self.cuts)) > 1):
            parts.append(
                f"{zero_count} of {len(self.cuts)} normals are 0. "
                "If y depends on X symmetrically, try 'dr' or 'kpsvm'."
            )
        return parts


@dataclass(frozen=True, kw_only=True)
class LinearSVM(PrincipalSVM, CandidateMethod):
    """A principal SVM on the whitened predictors."""

    assumptions: ClassVar[tuple[str, ...]] = ("linearity",)

    def tune(self, data: Data, seed: int) -> "Self":
        """Scale the ridge that SIR chooses. A search over the planes is no more accurate, and far slower."""
        if self.shrinkage is not None:
            return self
        if (shrinkage := SIR(n_directions=self.n_directions).tune(data, seed).shrinkage) is None:
            return self
        factor = 1 + RIDGE_FACTOR * (self.cost or self.get_loss().default_cost) ** 0.5
        return replace(self, shrinkage=factor * shrinkage / (1 + (factor - 1) * shrinkage))

    def assemble(self, spectrum: Spectrum, coefficients: Array, **fields: Any) -> PSVMFit:
        (cuts, _, planes), sample = spectrum.extra, spectrum.sample
        origins, units = _get_response_units(cuts, sample.data)
        return PSVMFit(
            cuts=cuts.values,
            normals=units * sample.whitening.coefficients(planes[:, :-1].T),
            offsets=-units * planes[:, -1] - origins,
            **self.linear_fields(spectrum, coefficients),
            **fields,
        )

    def classical_selector(self) -> str:
        return "bic"


def _get_response_units(cuts: Cuts, data: Data) -> tuple[Array, Array]:
    """The origin and the unit (h,) of each plane's decision value: y's for a regression loss."""
    if cuts.loss.regression:
        return data.target_mean[cuts.sources], data.target_scales[cuts.sources]
    return np.zeros(len(cuts.sources)), np.ones(len(cuts.sources))
