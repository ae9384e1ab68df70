"""What the coordinate tests of SIR and SAVE share. A term is a column of X, or a whole factor."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from sdrplug import Sample
from sdrplug.toolkit import (
    Array,
    Index,
    SliceBasis,
    compute_score_p_value,
    has_complex_design,
    require_memory,
    sum_unit_scores,
)
from sdrplug_plugins.moments.inference import apply_score_test

# Maps (Z, the rows' slices, term bases) to each term's features (b, D).
FeatureBuilder: TypeAlias = Callable[[Array, Index, list[Array]], Iterator[Array]]

MIN_EXPECTED_COUNT = 5  # effective rows of a term in the smallest slice: the usual rule for chi-square tests


class TermMoments(NamedTuple):
    """For C the covariance of a term's features."""

    trace: float
    trace_of_square: float
    effective_row_count: float  # n / (1 + var |u|²): about the rows of a rare level


def find_term_bases(sample: Sample) -> list[Array]:
    """For each term, an orthonormal basis (r, q) of its residuals on the other terms, in Z's coordinates.

    q leaves out the term's columns that are constant, or combinations of others.
    """
    white = sample.whitening
    matrix = white.matrix * white.scales[:, None]
    axes, bases = np.linalg.qr(matrix)[0], []
    for _, columns in sample.data.schema.terms:
        leverages, combinations = np.linalg.eigh(axes[list(columns)] @ axes[list(columns)].T)
        bases.append(np.linalg.qr(matrix[list(columns)].T @ combinations[:, leverages > 1 - 1e-8])[0])
    return bases


def compute_term_moments(
    sample: Sample, labels: Index, bases: list[Array], build_features: FeatureBuilder
) -> list[TermMoments]:
    """Each term's moments, from one pass."""
    widths = [features.shape[1] for features in build_features(sample.rows.head(1), labels[:1], bases)]
    require_memory(
        4 * sum(width**2 for width in widths), "The coordinate tests", "Use fewer slices or levels."
    )
    step = partial(_sum_term_moments, build_features, bases)
    height = max(256, 2**19 // max(*widths, sample.rank))
    sums, moments = iter(sample.rows.total(step, labels, sample.weights, height=height)), []
    for products, mean, variance in zip(sums, sums, sums, strict=True):
        C = products - np.outer(mean, mean)
        moments.append(TermMoments(float(C.trace()), float(np.vdot(C, C)), sample.n / (1 + variance)))
    return moments


def correct_term_tests(
    tests: list[dict[str, float]],
    model_column: str,
    sample: Sample,
    slices: tuple[SliceBasis, Index],
    terms: tuple[list[Array], list[TermMoments]],
    build_features: FeatureBuilder,
) -> Iterator[dict[str, float]]:
    """The tests, with the score test of `build_features` applied where the textbook test does not hold."""
    (basis, labels), (bases, moments) = slices, terms
    unreliable = has_complex_design(sample.data) or (sample.class_strata is not None and not sample.is_normal)
    min_row_count = np.inf if unreliable else MIN_EXPECTED_COUNT / basis.probabilities.min()
    indexes = [j for j, term in enumerate(moments) if term.effective_row_count < min_row_count]
    if indexes:
        chosen = [bases[j] for j in indexes]
        widths = [features.shape[1] for features in build_features(sample.rows.head(1), labels[:1], chosen)]
        scores = sum_unit_scores(
            sample.whitened_data, partial(_join_features, build_features, chosen), labels
        )
        for j, part in zip(indexes, np.split(scores, np.cumsum(widths)[:-1], axis=1), strict=True):
            tests[j] = apply_score_test(
                tests[j], tests[j][model_column], compute_score_p_value(part), sample.data
            )
    return iter(tests)


def _sum_term_moments(
    build_features: FeatureBuilder, bases: list[Array], Z: Array, labels: Index, shares: Array
) -> tuple[Array, ...]:
    sums: list[Array] = []
    for basis, features in zip(bases, build_features(Z, labels, bases), strict=True):
        deviations = np.square(Z @ basis).sum(axis=1) - basis.shape[1]
        sums += [(shares * features.T) @ features, shares @ features, shares @ deviations**2]
    return tuple(sums)


def _join_features(build_features: FeatureBuilder, bases: list[Array], Z: Array, labels: Index) -> Array:
    # The column of zeros keeps the width positive if no term can be tested.
    return np.hstack([*build_features(Z, labels, bases), np.zeros((len(Z), 1))])
