"""Maps X to the coordinates that a kernel works on: standardized columns, or principal components."""

from dataclasses import dataclass

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import (
    Array,
    Index,
    Record,
    compute_column_moments,
    compute_peak_signs,
    compute_principal_axes,
    compute_reciprocals,
)
from sdrplug_plugins.forward.screening import (
    MIN_COLLINEAR_COLUMNS,
    UNSELECTED_PRIOR_RATIO,
    count_factors,
    is_collinear,
    select_columns,
)

COLLINEAR_COMPONENT_COUNT = 25
MAX_COLUMNS = 300  # beyond this, a length scale for each column costs more than the kernel matrix
WIDE_COMPONENT_COUNT = 100
# With fewer rows, a length scale for each column overfits. Columns that share factors need only one row each:
# screening would drop all but one of a correlated set.
MIN_ROWS_PER_COLUMN = 3


@dataclass(frozen=True, eq=False)
class InputEncoder(
    Record, stored_name="sdrplug_plugins:InputEncoder", stored_fields="mean factors columns axes"
):
    """Coordinates are the standardized `columns`, followed by the standardized X times `axes` (p, k)."""

    mean: Array
    factors: Array
    columns: Index
    axes: Array

    stored_layout = "mean(P) factors(P)>=0 columns(_)<P axes(P,_)"

    def derive_dimensions(self) -> dict[str, int]:
        return {"Q": len(self.columns) + self.axes.shape[1]}

    def encode_block(self, block: Array) -> Array:
        standardized = (block - self.mean) * self.factors
        return np.hstack([standardized[:, self.columns], standardized @ self.axes])

    def decode_directions(self, directions: Array) -> Array:
        """Convert directions in the coordinates to directions (p, d) in X's units."""
        decoded = self.axes @ directions[len(self.columns) :]
        decoded[self.columns] += directions[: len(self.columns)]
        return np.asarray(decoded * self.factors[:, None])


def fit_encoder(data: Data, sample: Data) -> InputEncoder:
    """Standardize by all rows, and choose the coordinates on a sample in memory."""
    mean, scales = compute_column_moments(data)
    factors, columns = compute_reciprocals(scales), np.flatnonzero(scales)
    plain = InputEncoder(mean, factors, columns, np.empty((len(mean), 0)))
    if len(columns) < MIN_COLLINEAR_COLUMNS:
        return plain
    standardized, shares = (sample.X.take() - mean) * factors, sample.weights / sample.n
    variances, axes = compute_principal_axes(standardized, shares, len(columns))
    if is_collinear(variances, len(columns)):
        return InputEncoder(
            mean, factors, columns[:0], _scale_axes(variances, axes, COLLINEAR_COMPONENT_COUNT)
        )
    factor_count = count_factors(variances, sample)
    if len(columns) <= min(MAX_COLUMNS, len(sample) / (1 if factor_count else MIN_ROWS_PER_COLUMN)):
        return plain
    columns = select_columns(standardized, standardized @ axes[:, :factor_count], sample)
    axes = _scale_axes(variances, axes, WIDE_COMPONENT_COUNT)
    if favored_count := len(columns) + factor_count:
        # The other components are mostly noise, and would dilute the kernel.
        axes[:, factor_count:] *= np.sqrt(min(1.0, UNSELECTED_PRIOR_RATIO * favored_count / axes.shape[1]))
    return InputEncoder(mean, factors, columns, axes)


def _scale_axes(variances: Array, axes: Array, count: int) -> Array:
    """Scale the leading axes halfway to whitening: small components carry signal, the smallest noise."""
    deviations, axes = np.sqrt(variances[:count]), axes[:, :count]
    return np.asarray(axes * compute_peak_signs(axes) / np.sqrt(deviations * deviations.mean()))


def correct_scatter(block: Array) -> Array:
    """The standard normal variate transform: each row gets mean 0 and variance 1."""
    centered = block - block.mean(axis=1, keepdims=True)
    return np.asarray(centered * compute_reciprocals(centered.std(axis=1, keepdims=True)))
