"""Chooses a ridge for wide data by held-out error."""

from functools import partial
from typing import Any

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.rows import Rows
from sdrplug.data.splitter import make_folds
from sdrplug.options import listed
from sdrplug.reduction.whitening import Whitening
from sdrplug.runtime.arrays import Array, Index
from sdrplug.runtime.principal_axes import compute_principal_axes
from sdrplug.runtime.threads import thread_map
from sdrplug.spectral.confirmation import (
    MAX_CURVED_DIRECTIONS,
    build_polynomial_terms,
    count_polynomial_terms,
)
from sdrplug.spectral.method import SpectralMethod
from sdrplug.spectral.sample import Sample

RIDGES = 10.0 ** np.array([2, 1.33, 0.67, 0, -0.67, -1.33, -2, -2.67, -3.33, -4, -5, -6, -7, -8])
FALLBACK_SHRINKAGE = 0.5  # for data with too few rows to hold some out
MIN_ROWS_FOR_FOUR_FOLDS = 100  # smaller data has five
# Ridges below the first share of the least variance differ little, and one at the second stands for them all.
SMALL_RIDGE_SHARE, NEGLIGIBLE_RIDGE_SHARE = 0.25, 0.03
MAX_ROW_LOSS = 2.0  # in variances of y; bounds the loss smoothly, so that an outlier cannot choose the ridge
LOOKAHEAD = 4  # smaller ridges that are tried past the best
MIN_SQUARED_EIGENVALUE = 1e-14  # of the largest; smaller ones are rounding


def shrink_sample(sample: Sample, shrinkage: float) -> Sample:
    """The sample under a ridge. Repeated calls share the sample's decomposition."""
    if not shrinkage:
        return sample
    return sample.with_whitening(sample.whitening.with_ridge(shrinkage / (1 - shrinkage)))


def choose_shrinkage(method: SpectralMethod[Any], sample: Sample, seed: int) -> float:
    """The shrinkage whose directions best predict held-out rows or groups."""
    data, principal = sample.data.distinct, sample.whitening.principal
    assert principal.variances is not None
    order = np.argsort(sample.data.row_index)
    positions = order[np.searchsorted(sample.data.row_index[order], data.row_index)]
    components = principal.rows.collect(principal.apply)[positions] * np.sqrt(principal.variances)
    try:
        indexes = make_folds(data, 5 if len(data) < MIN_ROWS_FOR_FOUR_FOLDS else 4, seed)
    except ValueError:
        return FALLBACK_SHRINKAGE
    folds = [_Fold(data, components, train, test) for train, test in indexes if data.subset(train).varies]
    if not folds:
        return FALLBACK_SHRINKAGE
    sizes = [d for d in listed(method.n_directions, (1, 2, 3)) if d] or [1]
    least, work = min(fold.variances[-1] for fold in folds), 50.0 * len(folds) * len(data) * sample.rank**2
    ridges = RIDGES[SMALL_RIDGE_SHARE * least < RIDGES]
    if len(ridges) < len(RIDGES):
        ridges = np.append(ridges, NEGLIGIBLE_RIDGE_SHARE * least)
    errors = []
    for ridge in ridges:
        evaluate_fold = partial(_Fold.compute_errors, method=method, ridge=ridge, sizes=sizes)
        errors.append(np.sum(list(thread_map(evaluate_fold, folds, work)), axis=0).min())
        # Stop only once the error has clearly turned: it can be flat while the ridge is still far too large.
        if len(errors) > np.argmin(errors) + LOOKAHEAD and errors[-1] > 1.2 * min(errors):
            break
    ridge = ridges[np.argmax(errors <= min(errors) * (1 + 1e-6))]
    return float(ridge / (1 + ridge))


class _Fold:
    """Training and held-out rows on the training rows' principal components, which every ridge shares."""

    def __init__(self, data: Data, components: Array, train: Index, test: Index) -> None:
        self.train, self.test, self.units = data.subset(train), data.subset(test), data.target_scales
        shares = self.train.weights / self.train.n
        centered = components - shares @ components[train]
        self.variances, axes = compute_principal_axes(centered[train], shares, len(train))
        self.scores, self.indexes = centered @ (axes / np.sqrt(self.variances)), (train, test)
        rows, rank = Rows.of(self.scores[train]), len(self.variances)
        zeros = np.zeros(rank)
        whitening = Whitening(
            rows, zeros, zeros, np.eye(rank), zeros, np.ones(rank), variances=self.variances
        )
        self.sample = Sample.given(self.train.replace_predictors(rows), whitening)
        self.moments: dict[tuple[Any, ...], tuple[Array, ...]] = {}

    def compute_errors(self, method: SpectralMethod[Any], ridge: float, sizes: list[int]) -> Array:
        """For each d, the held-out error of a polynomial in the scores: a cheap stand-in for the link."""
        from scipy.linalg import eigh

        sample, (train, test) = _RidgeSample(self, ridge), self.indexes
        matrix, rank = method.compute_candidate(sample), len(self.variances)
        squares, vectors = eigh(
            matrix @ matrix, subset_by_index=(max(0, rank - sizes[-1]), rank - 1), check_finite=False
        )
        vectors = (
            sample.factors[:, None] * vectors[:, squares > MIN_SQUARED_EIGENVALUE * squares[-1]][:, ::-1]
        )
        count = vectors.shape[1]
        curved_count = min(count, MAX_CURVED_DIRECTIONS)
        design = build_polynomial_terms(
            self.scores @ (vectors / np.linalg.norm(vectors, axis=0)), curved_count
        )
        term_counts, penalties = count_polynomial_terms(count, curved_count), np.ones(design.shape[1])
        penalties[0] = penalties[term_counts[:-1]] = 1e-9  # the intercept and the linear terms
        weighted = design[train].T * self.train.weights
        gram, cross, errors = weighted @ design[train] + np.diag(penalties), weighted @ self.train.targets, []
        for end in term_counts[np.minimum(sizes, count)]:
            predictions = design[test, :end] @ np.linalg.solve(gram[:end, :end], cross[:end])
            squares = np.square((predictions - self.test.targets) / self.units)
            errors.append(self.test.weights @ (squares / (1 + squares / MAX_ROW_LOSS)).sum(axis=1))
        return np.array(errors)


class _RidgeSample(Sample):
    """A fold under a ridge, which only rescales the components: their slice moments are computed once."""

    def __init__(self, fold: _Fold, ridge: float) -> None:
        super().__init__(fold.sample.data)
        self._fold, self._whitening = fold, fold.sample.whitening.with_ridge(ridge)
        self.factors = np.sqrt(fold.variances / (fold.variances + ridge))

    def slice_means(self, n_slices: int | None = None, default: int = 10) -> tuple[Array, Array]:
        shares, means = self._get_moments(Sample.slice_means, n_slices, default)
        return shares, means * self.factors

    def slice_moments(self, n_slices: int | None = None, default: int = 5) -> tuple[Array, Array, Array]:
        shares, means, seconds = self._get_moments(Sample.slice_moments, n_slices, default)
        return shares, means * self.factors, seconds * np.outer(self.factors, self.factors)

    def _get_moments(self, compute: Any, *arguments: int | None) -> tuple[Array, ...]:
        key, cache = (compute, *arguments), self._fold.moments
        if key not in cache:
            cache[key] = compute(self._fold.sample, *arguments)
        return cache[key]
