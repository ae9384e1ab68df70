"""The least-squares direction, for predictors on which the order of y does not identify a linear trend.

Cuts and slices see only the order of y. A predictor whose nonzero rows all lie beyond the outermost cut, such
as a rare dummy with a large effect, gets just the weight that puts them there. Under the linearity condition
the least-squares direction lies in the central subspace too, so it can replace one that predicts worse.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy.special import chdtri

from sdrplug import Data, Sample
from sdrplug.toolkit import Array, RidgePath, SpectralFit, SpectralMethod, Spectrum, Table, check_flag

SCREENING_LEVEL = 0.05  # of the test that spares most fits the comparison of errors
MAX_COMPARED_FLOATS = 2**21  # bounds the rows on which errors are compared
POLYNOMIAL_PENALTIES = np.array([1e3, 1e-1, 1e-3])
MAX_NONLINEAR_SCORES = 4  # later scores enter the polynomial linearly


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TrendFit(SpectralFit, stored_name="sdrplug_plugins:TrendFit", stored_fields="trend_count"):
    """`trend_count` is the number of leading directions that come from least squares."""

    trend_count: int = 0

    stored_layout = "trend_count>=0"

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"trend_count": 0} if version == 1 else fields

    def details(self) -> list[str | Table]:
        note = "Least squares predicts y better than the leading eigenvectors, so its slope comes first."
        return [*super().details(), note if self.trend_count else ""]


S = TypeVar("S", bound=TrendFit, covariant=True)


@dataclass(frozen=True, kw_only=True)
class TrendMethod(SpectralMethod[S]):
    """With `trend`, the least-squares direction replaces the nearest one if it predicts y clearly better."""

    trend: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("trend", self.trend)

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        return fields | {"trend": False} if version == 1 else fields

    def conclude(self, spectrum: Spectrum, d: int, data: Data) -> S:
        kept_count = min(d, int(np.count_nonzero(spectrum.values)))
        kept, others = spectrum.vectors[:, :kept_count], spectrum.vectors[:, kept_count:]
        leading = _find_better_directions(spectrum.sample, kept) if self.trend else None
        if leading is None:
            return super().conclude(spectrum, d, data)
        count = leading.shape[1]
        remainder = kept @ np.linalg.svd(leading.T @ kept)[2][count:].T  # the part orthogonal to `leading`
        vectors = np.linalg.qr(np.hstack([leading, remainder, others]))[0]
        return replace(super().conclude(spectrum._replace(vectors=vectors), d, data), trend_count=count)


def _find_better_directions(sample: Sample, vectors: Array) -> Array | None:
    """The leading least-squares directions, if they predict y clearly better than `vectors` (r, d) do."""
    (r, d), data = vectors.shape, sample.data
    if data.categorical or sample.shrunk or not (0 < d < r < sample.n - 1 and data.target_scales.all()):
        return None
    targets = ((data.y - data.target_mean) / data.target_scales).T.copy()
    slopes, L = np.column_stack([sample.cross_moment(target) for target in targets]), len(targets)
    explained = np.vdot(slopes, slopes)
    missed, noise = explained - np.square(vectors.T @ slopes).sum(), max(1 - explained / L, 1e-12)
    if missed * (sample.n - r - 1) <= chdtri((r - d) * L, SCREENING_LEVEL) * noise:
        return None
    leading = np.linalg.svd(slopes, full_matrices=False)[0][:, :d]
    return leading if _predicts_better(sample, leading @ (leading.T @ slopes), vectors) else None


def _predicts_better(sample: Sample, slopes: Array, vectors: Array) -> bool:
    """Whether least squares beats a cubic in Z @ vectors by a standard error, in leave-one-out error."""
    data, r = sample.data, sample.rank
    rows = data.replace_predictors(sample.rows).subsample(max(MAX_COMPARED_FLOATS // r, 4 * r), 0)
    Z, targets = rows.X.head(len(rows)), (rows.y - data.target_mean) / data.target_scales
    shares, scores = rows.weights / rows.n, Z @ vectors
    leverages = (rows.weights if rows.sampling else 1.0) * (1 + np.einsum("ij,ij->i", Z, Z)) / sample.n
    linear_residuals = (targets - Z @ slopes) / np.maximum(1 - leverages, 1e-6)[:, None]
    curved = scores[:, :MAX_NONLINEAR_SCORES]
    first, second = np.triu_indices(curved.shape[1])
    features = np.hstack([curved[:, first] * curved[:, second], curved**3])
    path = RidgePath(features, shares, POLYNOMIAL_PENALTIES, scores)
    cubic_residuals = path.solve_targets(targets, int(path.compute_errors(targets).argmin())).residuals
    optimism = (sample.n + r) / (sample.n - r)  # `vectors` were fitted to these rows, with about r parameters
    gains = (optimism * cubic_residuals**2 - linear_residuals**2).sum(axis=1)
    terms = (gains - shares @ gains) * (shares if rows.sampling else np.sqrt(shares / rows.n))
    standard_error = np.linalg.norm(terms if rows.groups is None else np.bincount(rows.groups, terms))
    return bool(shares @ gains > standard_error)
