"""How unusual a row is: its Mahalanobis distance under probabilistic PCA, calibrated on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.scales import compute_column_moments, compute_reciprocals
from sdrplug.data.splitter import make_folds
from sdrplug.record import Record
from sdrplug.runtime.arrays import Array, compute_weighted_quantile
from sdrplug.runtime.principal_axes import compute_principal_axes

MAX_ROWS, MAX_WIDE_ROWS, WIDE_COLUMN_COUNT = 2000, 400, 200  # these bound the Gram matrices
MAX_COMPONENTS, ROWS_PER_COMPONENT = 20, 8
MIN_VARIANCE = 1e-8  # of standardized X in any direction; less is rounding
OUTLIER_SEED = 1_000_033


@dataclass(frozen=True, eq=False)
class OutlierModel(
    Record,
    stored_name="sdrplug:OutlierModel",
    stored_fields="mean factors axes variances residual_variance held_out_distances max_distance",
):
    """Standardized X has `variances` along `axes` (p, m), and `residual_variance` in all other directions."""

    mean: Array
    factors: Array
    axes: Array
    variances: Array
    residual_variance: float
    held_out_distances: Array  # in increasing order
    max_distance: float  # up to which a row counts as within the training data

    stored_layout = (
        "mean(P) factors(P)>=0 axes(P,m) variances(m)>0 residual_variance>0 held_out_distances(1+_)>0"
    )

    def compute_distances(self, block: Array) -> Array:
        """Each row's squared Mahalanobis distance."""
        standardized = (block - self.mean) * self.factors
        squares = np.square(standardized @ self.axes)
        residuals = np.einsum("ij,ij->i", standardized, standardized) - squares.sum(axis=1)
        return squares @ (1 / self.variances) + np.maximum(residuals, 0) / self.residual_variance

    def compute_pvalues(self, block: Array) -> Array:
        """The conformal p-value of each row. Beyond all held-out rows it falls with the distance."""
        return self.convert_distances(self.compute_distances(block))

    def convert_distances(self, distances: Array) -> Array:
        """The p-values of squared distances."""
        reference = self.held_out_distances
        exceeding = len(reference) - np.searchsorted(reference, distances * (1 - 1e-6))
        tail = reference[-1] / np.maximum(distances, reference[-1])
        return (exceeding + 1) / (len(reference) + 1) * tail

    def compute_excess(self, block: Array) -> Array:
        """How far each row is beyond the training rows, in units of their range of distances; 0 within."""
        typical = self.held_out_distances[len(self.held_out_distances) // 2]
        excess = np.maximum(self.compute_distances(block) - self.max_distance, 0)
        return excess / max(self.max_distance - typical, 0.1 * self.max_distance)


def fit_outlier_model(sample: Data) -> OutlierModel | None:
    """The model of the sample's X. None if there are too few rows to hold some out."""
    size = MAX_WIDE_ROWS if sample.X.shape[1] > WIDE_COLUMN_COUNT else MAX_ROWS
    data = sample.subsample(size, OUTLIER_SEED).distinct
    unit_count = data.unit_count
    try:
        folds = make_folds(data, 10 if unit_count < 100 else 5, OUTLIER_SEED)
        factors = compute_reciprocals(compute_column_moments(sample)[1])
    except ValueError:
        return None
    X, component_count = data.X.take(), int(np.clip(unit_count // ROWS_PER_COMPONENT, 1, MAX_COMPONENTS))

    def fit_rows(rows: Array, weights: Array) -> OutlierModel:
        shares = weights / weights.sum()
        mean = shares @ rows
        standardized = (rows - mean) * factors
        variances, axes = compute_principal_axes(standardized, shares, component_count)
        remaining = shares @ np.square(standardized).sum(axis=1) - variances.sum()
        remaining_count = np.count_nonzero(factors) - len(variances)
        # In a direction in which no row varied, one row of n could have.
        floor = 1 / unit_count if len(variances) < component_count else MIN_VARIANCE
        residual_variance = max(float(remaining / max(remaining_count, 1)), floor)
        return OutlierModel(
            mean, factors, axes, np.maximum(variances, MIN_VARIANCE), residual_variance, np.empty(0), np.inf
        )

    parts = [fit_rows(X[train], data.weights[train]).compute_distances(X[test]) for train, test in folds]
    distances, weights = np.concatenate(parts), np.concatenate([data.weights[test] for _, test in folds])
    reference = compute_weighted_quantile(distances, weights, np.arange(1, len(weights) + 1) / len(weights))
    model = fit_rows(X, data.weights)
    in_sample = sample.X.collect(model.compute_distances).max()
    max_distance = float(max(in_sample, reference[int(0.99 * len(reference))]))
    return replace(model, held_out_distances=np.maximum(reference, 1e-300), max_distance=max_distance)
