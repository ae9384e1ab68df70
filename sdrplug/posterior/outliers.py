"""Outlier distances of rows that have known measurement noise or unobserved channels."""

import numpy as np

from sdrplug.prediction.outliers import OutlierModel
from sdrplug.runtime.arrays import Array

MAX_WORK_FLOATS = 2**20  # in one temporary array


def compute_equivalent_distances(model: OutlierModel, block: Array, variances: Array) -> Array:
    """For rows with NaN or noise (b, p): the distance at which a complete, noiseless row is as improbable.

    The distance under the marginal law of the observed channels is χ² with fewer degrees of freedom. It is
    matched to the complete law by Wilson and Hilferty's cube root. NaN if a row has no observed channel.
    """
    is_observed = ~np.isnan(block) & (model.factors > 0)
    errors = np.where(is_observed, (block - model.mean) * model.factors, 0.0)
    roots = is_observed / np.sqrt(model.residual_variance + variances * model.factors**2)
    loadings = model.axes * np.sqrt(np.maximum(model.variances - model.residual_variance, 0.0))
    distances = np.empty(len(block))
    for rows in np.array_split(np.arange(len(block)), len(block) * loadings.size // MAX_WORK_FLOATS + 1):
        design, targets = roots[rows, :, None] * loadings, (roots[rows] * errors[rows])[..., None]
        transposed = design.transpose(0, 2, 1)
        latent = np.linalg.solve(transposed @ design + np.eye(loadings.shape[1]), transposed @ targets)
        distances[rows] = np.square(np.hstack([targets - design @ latent, latent])).sum(axis=(1, 2))
    df, full_df = (
        np.where(is_observed.any(axis=1), is_observed.sum(axis=1), np.nan),
        np.count_nonzero(model.factors),
    )
    z = (np.cbrt(distances / df) - 1 + 2 / (9 * df)) * np.sqrt(4.5 * df)
    return full_df * np.maximum(1 - 2 / (9 * full_df) + z / np.sqrt(4.5 * full_df), 0.0) ** 3
