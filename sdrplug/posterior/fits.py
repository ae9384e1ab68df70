"""Fits that give a whole distribution for y."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np

from sdrplug.data.cubes import accept_cubes, is_cube
from sdrplug.data.predictors import read_predictors
from sdrplug.data.rows import Rows
from sdrplug.fit import Fit
from sdrplug.posterior.distribution import Posterior
from sdrplug.posterior.maps import PosteriorMap
from sdrplug.posterior.noise import clean_row_noise, read_noise
from sdrplug.posterior.outliers import compute_equivalent_distances
from sdrplug.posterior.refinement import refine_posterior
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.memory import require_memory
from sdrplug.runtime.threads import serial_blas

MAX_BLOCK_FLOATS = 2**22  # in the posterior of one block of rows


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PosteriorFit(Fit, stored_fields=""):
    """A fit with a posterior. A subclass supplies `posterior_block`; `transform` is the posterior mean.

    In every method, `noise` is known measurement variance beyond that of the training data, in X's units
    squared: one number, one for each column, or one for each entry of X. Columns are matched by name.
    """

    # Whether blocks may hold NaN, for an unobserved channel, and `noise` may be (b, p).
    marginalizes_channels: ClassVar[bool] = False

    stored_layout = ""

    @abstractmethod
    def posterior_block(self, block: Array, noise: Array | None = None) -> Posterior:
        """The posterior for a block, whose columns may carry extra variances `noise` (p,)."""

    def outlier_block(self, block: Array, noise: Array | None = None) -> Array:
        """-log p(x) for each row of a block."""
        raise ValueError(f"{self.method!r} does not model X, so it has no outlier score.")

    def transform_block(self, block: Array) -> Array:
        return self.posterior_block(block).mean

    def predict_block(self, block: Array, noise: Array | None = None) -> Array:
        return self.transform_block(block) if noise is None else self.posterior_block(block, noise).mean

    def forecast_block(self, block: Array, noise: Array | None = None) -> Array:
        posterior = self.posterior_block(block, noise)
        return np.stack([posterior.mean, np.sqrt(posterior.variance)], axis=1)

    def forecast_degraded_block(self, block: Array, *noise: Array) -> Array:
        """`forecast_block`, then the share of each spread that a complete, noiseless row has: (b, 3, L)."""
        forecast = self.forecast_block(block, *noise)
        return np.concatenate([forecast, np.zeros_like(forecast[:, :1])], axis=1)

    @accept_cubes
    def transform(self, X: Any) -> Array:
        """The posterior mean, (n, L)."""
        return self.map_measurements(X, None, type(self).transform_block)

    @accept_cubes
    def predict(self, X: Any, noise: Any = None) -> Array:
        """Predict y, in the shape that it had in training."""
        self.prepare()
        return self.map_measurements(X, noise, _predict_response)

    @accept_cubes
    def predict_interval(self, X: Any, level: float = 0.9, noise: Any = None) -> tuple[Array, Array]:
        """(lower, upper) bounds that hold a new y with probability `level`, from held-out residuals."""
        factors = self.compute_interval_factors(level)
        limits = self.map_measurements(X, noise, partial(_predict_limits, factors, level))
        return limits[..., 0], limits[..., 1]

    def posterior(self, X: Any, noise: Any = None) -> Any:
        """The model's distribution of y for each row of X: a `Posterior`, or a `PosteriorMap` for a cube."""
        if is_cube(X):
            return PosteriorMap(self, X, noise)
        rows, variances = self.read_measurements(X, noise)
        (n, p), L = rows.shape, self.schema.n_targets
        own_noise = () if variances is None or variances.ndim == 1 else (variances,)
        step = partial(_list_posterior, self.without_sample(), None if own_noise else variances)
        with serial_blas:
            is_rowwise = own_noise or rows.total(lambda block: (np.isnan(block).sum(),))[0]
            component_count = self.posterior_block(np.empty((0, p))).weights.shape[1]
            row_floats = component_count * (L + 2 + (L * L + 1 if is_rowwise else 0))
            require_memory(
                3 * n * row_floats, f"The posterior of {n:,} rows", "Pass X in parts, or use predict."
            )
            height = max(1, MAX_BLOCK_FLOATS // (row_floats + p))
            (parts,) = rows.total(step, *own_noise, height=height)
        return replace(
            _concatenate_rows(parts), target_names=self.schema.target_names, bounds=self.schema.bounds
        )

    refine_posterior = refine_posterior

    @accept_cubes
    def compute_outlier_pvalues(self, X: Any, noise: Any = None) -> Array:
        """For each row, the probability that a row like the training rows is at least as unusual, (n,)."""
        self.require_outlier_model()
        return self.map_measurements(X, noise, _compute_pvalues)

    @accept_cubes
    def outlier_score(self, X: Any, noise: Any = None) -> Array:
        """-log p(x) for each row (n,): larger for rows that are unlike the training rows."""
        return self.map_measurements(X, noise, type(self).outlier_block)

    def read_measurements(self, X: Any, noise: Any) -> tuple[Rows, Array | None]:
        """Validated rows, and their variances: None, (p,) or (n, p)."""
        rows = read_predictors(X, self.schema, allow_nan=self.marginalizes_channels)
        variances = read_noise(noise, self.schema, rows.shape[0])
        if variances is not None and variances.ndim == 2 and not self.marginalizes_channels:
            raise ValueError(
                f"{self.method!r} takes noise as one number or one for each column, not each row."
            )
        return rows, variances

    def map_measurements(self, X: Any, noise: Any, function: Callable[..., Array]) -> Array:
        """`map_rows` for function(self, block, noise). A block with no noise omits the last argument."""
        rows, variances = self.read_measurements(X, noise)
        step = partial(function, self.without_sample() if rows.distributed else self)
        with serial_blas:
            if variances is None:
                return rows.map(step)
            if variances.ndim == 1:
                return rows.map(lambda block: step(block, variances))
            return rows.map(partial(_apply_row_noise, step), variances)


def _apply_row_noise(step: Callable[..., Array], block: Array, noise: Array) -> Array:
    variances = clean_row_noise(noise, block)
    return step(block) if variances is None else step(block, variances)


def _list_posterior(
    fit: PosteriorFit, shared_noise: Array | None, block: Array, row_noise: Array | None = None
) -> tuple[list[Posterior]]:
    noise = shared_noise if row_noise is None else clean_row_noise(row_noise, block)
    return ([fit.posterior_block(block, noise)],)


def _concatenate_rows(parts: list[Posterior]) -> Posterior:
    """One posterior for the rows of all parts. Shapes and df stay shared unless some part's are not."""

    def join(name: str, row_ndim: int) -> Array:
        arrays = [getattr(part, name) for part in parts]
        if len(parts) == 1 or all(array.ndim == row_ndim for array in arrays):
            return arrays[0]
        row_shape = arrays[0].shape[-row_ndim:]
        return np.concatenate(
            [np.broadcast_to(a, (len(b), *row_shape)) for a, b in zip(arrays, parts, strict=True)]
        )

    return Posterior(
        join("weights", 1), join("locations", 2), join("stretches", 1), join("shapes", 3), join("df", 1)
    )


def _predict_response(fit: PosteriorFit, block: Array, *noise: Array) -> Array:
    return fit.schema.format_response(fit.predict_block(block, *noise))


def _predict_limits(factors: Array, level: float, fit: PosteriorFit, block: Array, *noise: Array) -> Array:
    """Calibration saw no noise or NaN, so the spread that these add takes the normal quantile."""
    is_degraded = _find_degraded_rows(block, *noise)
    if is_degraded.any():
        forecast, z = fit.forecast_degraded_block(block, *noise), NormalDist().inv_cdf((1 + level) / 2)
        shares = np.where(is_degraded[:, None], forecast[:, 2], 1.0)
        factors = shares * factors[:, None] + (1 - shares) * np.array([-z, z])[:, None, None]
    else:
        forecast = fit.forecast_block(block)
    forecast[~is_degraded, 1] = fit.widen_spread(forecast[~is_degraded, 1], block[~is_degraded])
    return fit.build_limits(factors, forecast)


def _compute_pvalues(fit: PosteriorFit, block: Array, noise: Array | float = 0.0) -> Array:
    model, is_degraded = fit.outlier_model, _find_degraded_rows(block, noise)
    distances = model.compute_distances(block)
    variances = np.broadcast_to(noise, block.shape)[is_degraded]
    distances[is_degraded] = compute_equivalent_distances(model, block[is_degraded], variances)
    return model.convert_distances(distances)


def _find_degraded_rows(block: Array, noise: Array | float = 0.0) -> Array:
    """Which rows have an unobserved channel or any noise."""
    return np.asarray((np.isnan(block) | (noise > 0)).any(axis=1))
