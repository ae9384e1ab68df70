"""Checks of a chosen dimension against prediction error, which assume nothing about the predictors."""

from functools import partial

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.linear_algebra import compute_gram_root
from sdrplug.spectral.method import Spectrum
from sdrplug.spectral.sample import Sample
from sdrplug.spectral.score_test import (
    compute_chi_square_tail,
    compute_score_p_value,
    multiply_columns,
    sum_unit_scores,
)

MAX_CURVED_DIRECTIONS = 6  # later scores enter the regression linearly
PARSIMONY_EXPONENT = 0.2  # doubling d must lower the mean squared error by 13%
# Against least squares on all scores, a choice may add this share of the error, and lose this of the signal.
MAX_ERROR_INCREASE, MAX_SIGNAL_LOSS = 0.1, 0.05
MIN_RELATIVE_ERROR = 0.01  # smaller errors come from estimating the directions, and are no reason for more
MAX_TARGET_COUNT = 32  # bounds the cost of many classes or targets; the others are left out


def compute_trend_p_value(sample: Sample, level: float) -> float:
    """The p-value that y is uncorrelated with its least-squares prediction from the other rows or groups.

    It is the larger of the score test's and the chi-square test's; only the latter if that is above `level`.
    """
    data = sample.whitened_data
    targets = _build_targets(data)
    targets = targets @ compute_gram_root((sample.weights * targets.T) @ targets, least_share=1e-9)
    white = sample.whitening
    (cross,) = white.rows.total(partial(_sum_cross_products, white.centre), targets, sample.weights)
    slopes = cross @ white.finish
    p_value = compute_chi_square_tail(sample.n * np.vdot(slopes, slopes), slopes.size)
    if p_value > level:
        return p_value
    return max(p_value, compute_score_p_value(sum_unit_scores(data, multiply_columns, targets)))


def choose_predictive_dimension(
    spectrum: Spectrum, choices: list[int], curved_count: int, keep_trend: bool
) -> tuple[int, Array]:
    """The positive d among `choices` with the least error * d^0.2, and the errors for d = 0, 1, ...

    An error is the generalized cross-validation error, over that of d = 0, of a regression of y on the first
    d scores that is a polynomial in the first `curved_count`. With `keep_trend`, the chosen d must also
    predict about as well as least squares on all the scores.
    """
    sample, count = spectrum.sample, choices[-1]
    data, curved_count = sample.data, int(np.clip(curved_count, 1, min(count, MAX_CURVED_DIRECTIONS)))
    targets, scores = _build_targets(data), sample.project_data(spectrum.vectors[:, :count]).X
    gram, cross = scores.total(partial(_sum_normal_equations, curved_count), targets, sample.weights)
    lower = np.linalg.cholesky(gram + 1e-9 * np.eye(len(gram)))
    term_counts = count_polynomial_terms(count, curved_count)
    polynomial = np.cumsum(np.square(np.linalg.solve(lower, cross)).sum(axis=1))[term_counts - 1]
    # The scores are orthonormal, and each is the first of its own terms.
    linear = np.append(0.0, np.cumsum(np.square(cross[term_counts[:-1]]).sum(axis=1)))
    unit_count = min(data.n, data.schema.group_count or np.inf) if data.schema.groups_detected else data.n
    total = (sample.weights @ targets**2).sum()
    errors = _estimate_errors(polynomial / total, term_counts, unit_count)
    if keep_trend:
        linear_errors = _estimate_errors(linear / total, np.arange(1, count + 2), unit_count)
        baseline = linear_errors[-1]
        limit = baseline + min(MAX_ERROR_INCREASE * baseline, MAX_SIGNAL_LOSS * max(1 - baseline, 0))
        # Polynomials fit class indicators better without classifying better, so only trends are compared.
        compared = linear_errors - baseline * np.sqrt(8 * count) / unit_count if data.categorical else errors
        choices = [d for d in choices if compared[d] <= max(limit, compared[choices].min())]
    return min(choices, key=lambda d: errors[d] * d**PARSIMONY_EXPONENT), errors


def _estimate_errors(explained: Array, term_counts: Array, unit_count: float) -> Array:
    """Generalized cross-validation errors from training R², relative to the first."""
    errors = (
        np.maximum(1 - explained, MIN_RELATIVE_ERROR) / np.maximum(1 - term_counts / unit_count, 1e-3) ** 2
    )
    return errors / errors[0]


def build_polynomial_terms(scores: Array, curved_count: int) -> Array:
    """A design matrix for standardized scores (n, d), whose leading columns use only the leading scores.

    It has an intercept and each score; and for the first `curved_count` a square, a cube and the products
    with earlier scores. Those are bounded, so that only the linear terms extrapolate.
    """
    columns = np.ascontiguousarray(scores.T)
    bounded = np.tanh(columns[:curved_count] / 2) * 2
    parts = [np.ones(len(scores))]
    for k, own in enumerate(bounded):
        parts += [columns[k], own * bounded[: k + 1], own * own * own]
    return np.vstack([*parts, columns[curved_count:]]).T


def count_polynomial_terms(score_count: int, curved_count: int) -> Array:
    """For d = 0 to `score_count`, the columns of `build_polynomial_terms` that use only the first d."""
    return np.cumsum([1] + [k + 3 if k < curved_count else 1 for k in range(score_count)])


def _build_targets(data: Data) -> Array:
    if data.categorical:
        classes = np.argsort(-data.target_mean, kind="stable")[:MAX_TARGET_COUNT]
        return (data.y == classes) - data.target_mean[classes]
    return ((data.y - data.target_mean) / data.target_scales)[:, :MAX_TARGET_COUNT]


def _sum_cross_products(center: Array, block: Array, targets: Array, shares: Array) -> tuple[Array]:
    return ((shares * targets.T) @ (block - center),)


def _sum_normal_equations(
    curved_count: int, scores: Array, targets: Array, shares: Array
) -> tuple[Array, Array]:
    roots = np.sqrt(shares)[:, None]
    design = roots * build_polynomial_terms(scores, curved_count)
    return design.T @ design, design.T @ (roots * targets)
