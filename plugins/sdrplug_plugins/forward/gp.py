"""Gaussian-process regression with a learned metric."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrplug import Data, Fit, LinearFit, Method, hookimpl
from sdrplug.toolkit import (
    Array,
    Setting,
    Table,
    check_flag,
    check_integer,
    compute_column_moments,
    compute_principal_axes,
    is_spectral,
    normalize_directions,
)
from sdrplug_plugins.forward.process.inputs import correct_scatter
from sdrplug_plugins.forward.process.model import ProcessModel, finish_model, train_on_sample
from sdrplug_plugins.forward.process.outliers import train_without_outliers

MAX_GRADIENT_ROWS = 300
MIN_GRADIENT_SHARE = 0.95  # of the mean squared gradient, which the default directions hold


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GaussianProcessFit(
    LinearFit, stored_name="sdrplug_plugins:GaussianProcessFit", stored_fields="model gradient_shares"
):
    """Predicts from all of X. `directions` are the leading axes of the average gradient outer product.

    gradient_shares: the share of the mean squared gradient along each axis, in decreasing order.
    """

    model: ProcessModel
    gradient_shares: Array

    stored_layout = "gradient_shares(_)"

    def predict_block(self, block: Array) -> Array:
        return self.model.predict_block(self._preprocess_block(block))

    def forecast_block(self, block: Array) -> Array:
        return self.model.forecast_block(self._preprocess_block(block))

    def refit(self, data: Data, seed: int) -> Fit:
        """Callers pass rows of `select_inliers`, so those are not screened again."""
        assert isinstance(self.spec, GaussianProcess)
        return replace(self.spec, robust=False).refit(data, seed)

    def _preprocess_block(self, block: Array) -> Array:
        assert isinstance(self.spec, GaussianProcess)
        return correct_scatter(block) if self.spec.scatter_correction else block

    def details(self) -> list[str | Table]:
        encoder, share = self.model.encoder, self.gradient_shares[: self.n_directions].sum()
        return [
            f"Inputs: {len(encoder.columns)} columns and {encoder.axes.shape[1]} principal components. "
            f"The directions hold {share:.0%} of the mean squared gradient.",
            *super().details(),
        ]


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(Method[GaussianProcessFit]):
    """Gaussian-process regression, with the metric learned by marginal likelihood.

    The metric has a scale for each column and a low-rank term. Monotone transforms of the columns and of y
    are learned with it. The posterior is exact up to 2,000 rows, and by Nyström's method beyond.

    n_directions: the columns of `transform`; by default, enough for 95% of the mean squared gradient.
        Predictions do not depend on it.
    robust: leave out gross outliers.
    scatter_correction: standardize each row of X first (standard normal variate), for spectra.
    """

    name = "gp"

    n_directions: int | None = None
    robust: bool = True
    scatter_correction: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("robust", self.robust)
        check_flag("scatter_correction", self.scatter_correction)
        if self.n_directions is not None:
            check_integer("n_directions", self.n_directions, 0)

    def fit(self, data: Data, seed: int) -> GaussianProcessFit:
        fit = self.refit(data, seed)
        if self.n_directions not in (None, fit.n_directions):
            raise ValueError(
                f"n_directions={self.n_directions} is too many: gp's inputs have rank {fit.n_directions}."
            )
        return fit

    def refit(self, data: Data, seed: int) -> GaussianProcessFit:
        mean, scales = compute_column_moments(data)
        prepared = data
        if self.scatter_correction:
            if len(mean) < 3:
                raise ValueError(f"scatter_correction needs at least 3 columns in X, got {len(mean)}.")
            prepared = data.replace_predictors(data.X.mapped(correct_scatter, len(mean)))
        trained, inliers = (
            train_without_outliers(prepared, seed)
            if self.robust
            else (train_on_sample(prepared, seed), prepared)
        )
        model = finish_model(trained, inliers)
        shares, directions = _compute_gradient_axes(model, trained.rows.coordinates, trained.sample.weights)
        count = self.n_directions
        if count is None:
            count = 1 + int(np.count_nonzero(np.cumsum(shares) < MIN_GRADIENT_SHARE))
        directions = model.encoder.decode_directions(directions[:, :count])
        if self.scatter_correction:  # its Jacobian at the mean row removes the offset and that row's shape
            shape = correct_scatter(mean[None])[0]
            directions -= directions.mean(axis=0) + np.outer(shape, shape @ directions) / len(shape)
        return GaussianProcessFit(
            spec=replace(self, n_directions=directions.shape[1]),
            schema=data.schema,
            sample=data.keepsake,
            n_directions=directions.shape[1],
            mean=mean,
            directions=normalize_directions(directions),
            scales=scales,
            model=model,
            gradient_shares=shares,
        ).record_screening(data, inliers)

    def path(self, data: Data, settings: Sequence[Setting], seed: int) -> Iterator[GaussianProcessFit]:
        return (replace(self, **setting).refit(data, seed) for setting in settings)

    def list_ensemble_candidates(self, data: Data, seed: int) -> list[Method[Any]]:
        corrected = replace(self, scatter_correction=True, robust=False)  # the first one screens the rows
        return [self, corrected] if is_spectral(data.keepsake.X.take()) else [self]


def _compute_gradient_axes(model: ProcessModel, coordinates: Array, weights: Array) -> tuple[Array, Array]:
    """The eigenvalue shares and axes (q, rank) of the average gradient outer product, for whitened inputs."""
    shares = weights / weights.sum()
    variances, axes = compute_principal_axes(coordinates - shares @ coordinates, shares, coordinates.shape[1])
    deviations, step = np.sqrt(np.maximum(variances, 1e-300)), -(-len(shares) // MAX_GRADIENT_ROWS)
    gradients = model.compute_gradients(coordinates[::step]) @ (axes * deviations)
    values, vectors = np.linalg.eigh((np.resize(shares[::step], len(gradients)) * gradients.T) @ gradients)
    values = np.maximum(values[::-1], 1e-300)
    return values / values.sum(), (axes / deviations) @ vectors[:, ::-1]


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [GaussianProcess]
