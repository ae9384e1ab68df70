"""Ridge regression on standardized columns."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sdrplug import Data, Fit, Method
from sdrplug.toolkit import (
    Array,
    Index,
    RidgePath,
    compute_column_moments,
    compute_principal_axes,
    compute_reciprocals,
    make_folds,
)
from sdrplug_plugins.forward.process.softmax import SoftmaxCalibration, fit_softmax_calibration
from sdrplug_plugins.forward.sampling import draw_sample, find_held_out_groups

MAX_SEARCH_ROWS = 2000
FOLD_COUNT, MIN_SPLIT_ROWS = 5, 10
MAX_MEAN_LEVERAGE = 1 - 1e-4  # closer to interpolation, leave-one-out residuals are underestimated
PENALTIES = 10.0 ** np.arange(3, -8.5, -0.5)  # for each row; strongest first, so that it wins a tie


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RidgeFit(
    Fit, stored_name="sdrplug_plugins:RidgeFit", stored_fields="mean coefficients target_mean softmax"
):
    """Predicts target_mean + (X - mean) @ coefficients. `transform` is the prediction."""

    mean: Array
    coefficients: Array  # (p, L)
    target_mean: Array
    softmax: SoftmaxCalibration | None

    stored_layout = "mean(P) coefficients(P,L) target_mean(L)"

    def transform_block(self, block: Array) -> Array:
        return self.predict_block(block)

    def predict_block(self, block: Array) -> Array:
        values = self.target_mean + (block - self.mean) @ self.coefficients
        return values if self.softmax is None else self.softmax.compute_probabilities(values)


@dataclass(frozen=True, kw_only=True)
class Ridge(Method[RidgeFit]):
    """Ridge regression, with each target's penalty chosen by held-out error. It is a member of `auto`.

    The error is leave-one-out, unless there are `groups` or `cv`.
    For classes it predicts their indicators, and calibrates a softmax of those on the same residuals.
    """

    name = "ridge_cv"

    def fit(self, data: Data, seed: int) -> RidgeFit:
        mean, scales = compute_column_moments(data)
        sample, factors = draw_sample(data, MAX_SEARCH_ROWS, seed), compute_reciprocals(scales)
        features, basis = (sample.X.take() - mean) * factors, None
        if len(mean) > len(sample):
            basis = compute_principal_axes(features, sample.weights / sample.n, len(sample))[1]
            features = features @ basis
        sample = replace(sample, cv=data.cv, groups=find_held_out_groups(sample))
        predictions, tested = _predict_held_out(features, sample, seed)
        # errors: (penalties, L), or a single column for classes
        errors = np.array(
            [tested.weights @ (predictions(k) - tested.targets) ** 2 for k in range(len(PENALTIES))]
        )
        errors = errors.sum(axis=1, keepdims=True) if data.categorical else errors
        chosen = np.argmax(errors <= errors.min(axis=0) * (1 + 1e-6), axis=0)
        gram, cross = data.X.total(
            partial(_sum_products, mean, factors, basis, data.target_mean), data.targets, data.weights
        )
        variances, axes = np.linalg.eigh(gram / data.n)
        penalties = PENALTIES[chosen] * min(1.0, MAX_SEARCH_ROWS / len(data))
        coefficients = axes @ (axes.T @ cross / data.n / (np.maximum(variances, 0)[:, None] + penalties))
        softmax = None
        if data.categorical:
            softmax = fit_softmax_calibration(predictions(chosen[0]), tested, sample.target_mean)
        return RidgeFit(
            spec=self,
            schema=data.schema,
            sample=data.keepsake,
            mean=mean,
            coefficients=factors[:, None] * (coefficients if basis is None else basis @ coefficients),
            target_mean=data.target_mean,
            softmax=softmax,
        )

    def list_ensemble_candidates(self, data: Data, seed: int) -> list[Method[Any]]:
        return [self]


def _find_folds(sample: Data, seed: int) -> list[tuple[Index, Index]]:
    """Return the folds of `groups` or `cv`, if any, without test rows of a class that training lacks."""
    if (sample.cv is None and sample.groups is None) or len(sample) < MIN_SPLIT_ROWS:
        return []
    folds, y = list(make_folds(sample, FOLD_COUNT, seed)), sample.y[:, 0]
    if sample.categorical:
        folds = [(train, test[np.isin(y[test], y[train])]) for train, test in folds]
    return [(train, test) for train, test in folds if len(test)]


def _predict_held_out(features: Array, sample: Data, seed: int) -> tuple[Callable[[int], Array], Data]:
    """Return the function from a penalty's index to the held-out predictions, and the rows those are for."""
    folds = _find_folds(sample, seed)
    if not folds:
        path = RidgePath(features, sample.weights / sample.n, PENALTIES)
        centered = sample.targets - sample.target_mean
        last = int(np.count_nonzero(path.degrees_of_freedom < MAX_MEAN_LEVERAGE * len(sample))) - 1
        return lambda index: sample.targets - path.solve_targets(centered, min(index, last)).residuals, sample
    parts = []
    for train, test in folds:
        shares = sample.weights[train] / sample.weights[train].sum()
        centered, target_mean = features - shares @ features[train], shares @ sample.targets[train]
        variances, axes = compute_principal_axes(centered[train], shares, features.shape[1])
        cross = axes.T @ ((shares * centered[train].T) @ (sample.targets[train] - target_mean))
        parts.append((target_mean, centered[test] @ axes, variances, cross))

    def predict_folds(index: int) -> Array:
        return np.vstack(
            [mean + scores / (values + PENALTIES[index]) @ cross for mean, scores, values, cross in parts]
        )

    return predict_folds, sample.subset(np.concatenate([test for _, test in folds]))


def _sum_products(
    mean: Array,
    factors: Array,
    basis: Array | None,
    target_mean: Array,
    block: Array,
    targets: Array,
    weights: Array,
) -> tuple[Array, Array]:
    roots, scores = np.sqrt(weights)[:, None], (block - mean) * factors
    scores = roots * (scores if basis is None else scores @ basis)
    return scores.T @ scores, scores.T @ (roots * (targets - target_mean))
