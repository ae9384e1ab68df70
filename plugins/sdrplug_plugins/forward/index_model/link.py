"""The link function of `gpsdr` for a numeric response."""

from dataclasses import dataclass, replace

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, Record
from sdrplug_plugins.forward.index_model.families import LOG_SCALE_RANGE, Family, StudentFamily
from sdrplug_plugins.forward.index_model.smoothing import (
    Basis,
    Hyperparameters,
    Prior,
    Regression,
    SmoothFunction,
)

CORRECTION_PRIOR = Prior(1.0, -8.0, (0, 12, 32, 48, 60))  # under symmetric noise there is nothing to correct
CORRECTION_STEP_COUNT = 6


@dataclass(frozen=True, eq=False)
class LocationScaleLink(
    Record,
    stored_name="sdrplug_plugins:LocationScaleLink",
    stored_fields="score_matrix center loadings locations log_scales corrections log_scale_range",
):
    """y = center + (f(u) + exp(g(u)) noise) @ loadings, for u = scores @ score_matrix.

    corrections: for each component, the mean of y less the location f. They differ under skewed noise.
    log_scale_range: (2, L): g is not extrapolated beyond its range in the training rows.
    """

    score_matrix: Array  # (d, d)
    center: Array  # (L,)
    loadings: Array  # (L, L)
    locations: tuple[SmoothFunction, ...]
    log_scales: tuple[SmoothFunction, ...]
    log_scale_range: Array
    corrections: tuple[SmoothFunction, ...] = ()

    stored_layout = (
        "score_matrix(I,S) center(L) loadings(c,L) locations(c) log_scales(c) log_scale_range(2,c)~"
    )

    def derive_dimensions(self) -> dict[str, int]:
        return {"c": len(self.corrections or self.locations)}

    def predict(self, scores: Array) -> Array:
        """Return the mean (n, L)."""
        components = self._evaluate_functions(self.locations, scores)
        if self.corrections:
            components += self._evaluate_functions(self.corrections, scores)
        return np.asarray(self.center + components @ self.loadings)

    def forecast(self, scores: Array) -> Array:
        """Return the mean and the scale of the noise, (n, 2, L)."""
        variances = np.exp(
            2 * np.clip(self._evaluate_functions(self.log_scales, scores), *self.log_scale_range)
        )
        return np.stack([self.predict(scores), np.sqrt(variances @ self.loadings**2)], axis=1)

    def correct_mean(self, scores: Array, data: Data, residual_mean: Array | None) -> "LocationScaleLink":
        """Return the link that predicts the mean: add a least-squares regression of the residuals.

        residual_mean: the mean residual (L,), if more rows than those of `data` are known.
        """
        shares, points = data.weights / data.n, scores @ self.score_matrix
        residuals = data.y - self.predict(scores)
        residual_mean = shares @ residuals if residual_mean is None else residual_mean
        log_scales = np.clip(self._evaluate_functions(self.log_scales, scores), *self.log_scale_range)
        components = np.linalg.solve(self.loadings.T, residuals.T)
        parts = zip(components, np.exp(2 * log_scales.T), strict=True)
        corrections = tuple(_fit_correction(points, values, variances, shares) for values, variances in parts)
        return replace(
            self,
            center=self.center
            + residual_mean
            - shares @ self._evaluate_functions(corrections, scores) @ self.loadings,
            corrections=corrections,
            log_scale_range=np.array([log_scales.min(axis=0), log_scales.max(axis=0)]),
        )

    def _evaluate_functions(self, functions: tuple[SmoothFunction, ...], scores: Array) -> Array:
        return np.column_stack([function.evaluate(scores @ self.score_matrix) for function in functions])


def build_link(
    family: Family, functions: list[SmoothFunction], score_matrix: Array
) -> LocationScaleLink | None:
    """Return the link, if there are scores and the functions describe every column of a numeric y."""
    if not (
        len(score_matrix) and isinstance(family, StudentFamily) and len(functions) == 2 * len(family.center)
    ):
        return None
    loadings, limits = np.linalg.inv(family.projection), np.array(LOG_SCALE_RANGE)[:, None]
    return LocationScaleLink(
        score_matrix, family.center, loadings, tuple(functions[::2]), tuple(functions[1::2]), limits
    )


def _fit_correction(points: Array, residuals: Array, variances: Array, shares: Array) -> SmoothFunction:
    """Regress the residuals on the points. A row's variance averages the model's and the overall one."""
    unit = np.sqrt(shares @ residuals**2) + 1e-300
    precisions = len(shares) * shares * 2 / (1 + variances / (shares @ variances))
    kernel = Hyperparameters(CORRECTION_PRIOR, 0.5 * np.eye(points.shape[1]), np.full(2, -4.0))
    center_points = points[kernel.select_centers(points)]
    for _ in range(CORRECTION_STEP_COUNT):
        regression = Regression(Basis(center_points, kernel), points, precisions, residuals / unit)
        kernel = kernel.take_step(regression.compute_derivatives(kernel))
    return regression.basis.build_function(unit * regression.coefficients)
