"""Drops the members of an average that hardly change its predictions."""

from dataclasses import replace

import numpy as np

from sdrplug import Data
from sdrplug.toolkit import Array, AveragedFit, Index, view_read_only

MIN_ROWS = 500  # with fewer, the held-out error that sets the tolerance is too uncertain
MAX_PROBE_ROWS = 2000
# As a share of the mean squared error (so 1% of the RMSE), or of the explained variance if that is less.
MAX_ERROR_INCREASE = 0.02


def prune_members(fit: AveragedFit, data: Data, squared_errors: Array, seed: int) -> AveragedFit:
    """Backward elimination, by the change in predictions for each parameter saved. It reads no y.

    squared_errors: (L,), the average's held-out mean squared errors in y's units.
    """
    if len(data) < MIN_ROWS or len(fit.members) == 1:
        return fit
    probe = _draw_probe_rows(data, seed)
    predictions = np.array([member.predict_block(probe) for member in fit.members])
    average = (fit.member_weights[:, None] * predictions).sum(axis=0)
    deviations = (predictions - average).transpose(2, 0, 1)
    scales = np.minimum(squared_errors, average.var(axis=0))
    scales = np.maximum(scales, 1e-20 * fit.y_scales**2)
    grams = deviations @ deviations.transpose(0, 2, 1) / (len(probe) * scales[:, None, None])
    costs = np.array([getattr(member, "n_parameters", 1) for member in fit.members])
    kept, weights, change = np.arange(len(costs)), fit.member_weights, 0.0
    while len(kept) > 1:
        trials = [_reweight_members(grams, np.delete(kept, index)) for index in range(len(kept))]
        changes = np.array([trial[1] for trial in trials])
        if changes.min() > MAX_ERROR_INCREASE:
            break
        best = np.where(changes > MAX_ERROR_INCREASE, np.inf, (changes - change) / costs[kept]).argmin()
        kept, (weights, change) = np.delete(kept, best), trials[best]
    order = np.argsort(-weights.sum(axis=1), kind="stable")[: np.count_nonzero(weights.any(axis=1))]
    return replace(
        fit, members=tuple(fit.members[index] for index in kept[order]), member_weights=weights[order]
    )


def _draw_probe_rows(data: Data, seed: int) -> Array:
    """New rows with the mean and covariance of X: members agree far better on their training rows.

    If X lies on a curved manifold these rows leave it, members disagree there, and few are dropped.
    """
    sample = data.subsample(MAX_PROBE_ROWS, seed).distinct
    X, shares = sample.X.take(), sample.weights / sample.n
    first, second = np.random.default_rng(seed).choice(len(X), (2, MAX_PROBE_ROWS), p=shares)
    mean = shares @ X
    return view_read_only(mean + (X[first] + X[second] - 2 * mean) / np.sqrt(2))


def _reweight_members(grams: Array, kept: Index) -> tuple[Array, float]:
    """Weights (kept, L) that best reproduce the whole average, and the largest mean squared difference."""
    grams = grams[:, kept[:, None], kept]
    ridge = 0.01 * MAX_ERROR_INCREASE + 1e-9 * grams.max()  # equal members share their weight
    weights = np.linalg.solve(grams + ridge * np.eye(len(kept)), np.ones((len(grams), len(kept), 1)))[..., 0]
    weights = np.maximum(weights, 0.0)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights.T, float(np.einsum("li,lij,lj->l", weights, grams, weights).max())
