"""Sliced inverse regression."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sdrplug import Data, Method, Sample, Selector, hookimpl
from sdrplug.toolkit import Array, Index, SliceBasis, Spectrum, compute_score_p_value, multiply_columns
from sdrplug_plugins.moments.coordinates import compute_term_moments, correct_term_tests, find_term_bases
from sdrplug_plugins.moments.inference import apply_score_test, compute_mixture_tail, require_null_law
from sdrplug_plugins.moments.partial import StratifiedMethod
from sdrplug_plugins.selection.sequential import Sequential


def between_slices(shares: Array, means: Array) -> Array:
    """B = Σ_h f_h m_h m_h'."""
    return (shares * means.swapaxes(-1, -2)) @ means


@dataclass(frozen=True, kw_only=True)
class SIR(StratifiedMethod):
    """Sliced inverse regression (Li 1991): M = Σ_h f_h m_h m_h'.

    Slice h of y has share f_h, and m_h is the mean of Z in it. SIR finds monotone trends, and is blind
    to dependence that is symmetric about the mean. `n_slices=None` gives about 10 slices.

    strata: the name or index of a factor in X, within whose levels the directions are found.
    """

    name = "sir"
    default_slice_count = 10
    moment_order = 1
    assumptions = ("linearity",)

    def candidate(self, sample: Sample) -> Array:
        return between_slices(*sample.slice_means(self.n_slices, self.default_slice_count))

    def classical_selector(self) -> Selector:
        return Sequential(level=0.01)

    def rank_tests(self, spectrum: Spectrum) -> Iterator[dict[str, float]]:
        """n Σ_{j>k} λ_j is χ² with (r - k)(H - k - 1) degrees of freedom, for normal predictors."""
        sample = spectrum.sample
        require_null_law(sample)
        basis, labels = SliceBasis.from_sample(sample, self.n_slices, self.default_slice_count)
        scored, pooled = basis.needs_score_test(sample), basis.partition_count > 1
        if scored or pooled:
            shares, means = sample.slice_means(self.n_slices, self.default_slice_count)
            functions = np.linalg.svd(np.sqrt(shares)[:, None] * means)[0]  # of y, paired with the directions
        if pooled:
            covariance = functions.T @ basis.compute_covariance(labels, sample.weights) @ functions
        if scored:
            scores = spectrum.vectors.T @ basis.sum_mean_scores(sample, labels) @ functions
        slice_df, rank = basis.df, sample.rank
        statistics = (sample.n * np.add.accumulate(spectrum.values[::-1])).tolist()
        for k in range(min(rank, slice_df)):
            statistic, q = statistics[-k - 1], rank - k
            trace = trace_of_square = slice_df - k
            if pooled:
                trace, trace_of_square = covariance[k:, k:].trace(), np.square(covariance[k:, k:]).sum()
            p_value = compute_mixture_tail(statistic, trace, trace_of_square, q)
            test = {"statistic": statistic, "df": q * (slice_df - k), "p_value": p_value, "p_normal": p_value}
            if scored:
                score_p_value = compute_score_p_value(scores[:, k:, k:].reshape(len(scores), -1))
                test = apply_score_test(test, p_value, score_p_value, sample.data)
            yield test

    def coordinate_tests(self, data: Data) -> Iterator[dict[str, float]]:
        """T = n Σ_h f_h |mean_h(u)|², for u a term's standardized residuals on the others (Cook 2004)."""
        sample = self.sample(data, 0)
        shares, means = sample.slice_means(self.n_slices, self.default_slice_count)
        require_null_law(sample)
        basis, labels = SliceBasis.from_sample(sample, self.n_slices, self.default_slice_count)
        bases, slopes = find_term_bases(sample), np.sqrt(shares) * means.T
        moments = compute_term_moments(sample, labels, bases, partial(_build_features, basis, slopes, False))
        unexplained = basis.compute_covariance(labels, sample.weights) - slopes.T @ slopes
        traces, tests = (unexplained.trace(), np.vdot(unexplained, unexplained)), []
        for term_basis, term in zip(bases, moments, strict=True):
            statistic = sample.n * float(np.square(term_basis.T @ slopes).sum())
            general = compute_mixture_tail(statistic, term.trace, term.trace_of_square)
            constrained = compute_mixture_tail(statistic, *traces, term_basis.shape[1])
            tests.append(
                {
                    "statistic": statistic,
                    "p_value": general,
                    "p_general": general,
                    "p_constrained": constrained,
                }
            )
        build_scores = partial(_build_features, basis, slopes, True)
        return correct_term_tests(
            tests, "p_constrained", sample, (basis, labels), (bases, moments), build_scores
        )


def _build_features(
    basis: SliceBasis, slopes: Array, restricted: bool, Z: Array, labels: Index, bases: list[Array]
) -> Iterator[Array]:
    """u ⊗ e, with e the slice basis's residuals on Z; if `restricted`, on the other terms only."""
    residuals = basis.encode_labels(labels) - Z @ slopes
    for term_basis in bases:
        U = Z @ term_basis
        yield multiply_columns(U, residuals + U @ (term_basis.T @ slopes) if restricted else residuals)


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [SIR]
