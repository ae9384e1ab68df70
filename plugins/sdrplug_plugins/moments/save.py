"""Sliced average variance estimation."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sdrplug import Data, Method, Sample, hookimpl
from sdrplug.toolkit import (
    Array,
    Index,
    SliceBasis,
    Spectrum,
    compute_score_p_value,
    has_complex_design,
    multiply_columns,
    sum_unit_scores,
)
from sdrplug_plugins.moments import inference
from sdrplug_plugins.moments.coordinates import compute_term_moments, correct_term_tests, find_term_bases
from sdrplug_plugins.moments.partial import StratifiedMethod
from sdrplug_plugins.moments.robust import SecondMomentMethod
from sdrplug_plugins.moments.sir import between_slices


def mean_square(shares: Array, matrices: Array) -> Array:
    """Σ_h f_h A_h², for symmetric matrices A (..., H, r, r)."""
    stacked = (np.sqrt(shares)[:, None, None] * matrices).reshape(
        *matrices.shape[:-3], -1, matrices.shape[-1]
    )
    return stacked.swapaxes(-1, -2) @ stacked


@dataclass(frozen=True, kw_only=True)
class SAVE(SecondMomentMethod, StratifiedMethod):
    """Sliced average variance estimation (Cook and Weisberg 1991): M = Σ_h f_h (I - V_h)².

    V_h is the covariance of Z in slice h. SAVE sees symmetric dependence, and needs more rows than SIR
    for a monotone trend. `n_slices=None` gives about 5 slices.

    robust: True corrects for the kurtosis of X, False is the textbook estimator, and None corrects only
        where X is clearly not normal.
    strata: the name or index of a factor in X, within whose levels the directions are found.
    """

    name = "save"
    default_slice_count = 5

    def candidate(self, sample: Sample) -> Array:
        shares, means, deviations = self._compute_deviations(sample)
        if not self.is_robust(sample):
            return mean_square(shares, deviations)
        # In each stratum, M = Σ f (V_h - mean V)² + B². B holds first moments only, and needs no correction.
        matrix = np.zeros(deviations.shape[1:])
        for members in sample.slice_strata == np.unique(sample.slice_strata)[:, None]:
            within = np.where(members, shares, 0.0)
            B, share = between_slices(within, means), within.sum()
            centered = deviations[within > 0] - np.tensordot(within / share, deviations, 1)
            matrix += mean_square(within[within > 0], self.correct_kurtosis(sample, centered)) + B @ B / share
        return matrix

    def _compute_deviations(self, sample: Sample) -> tuple[Array, Array, Array]:
        """The shares f (H,), the means (H, r), and I - V_h (H, r, r)."""
        shares, means, seconds = sample.slice_moments(self.n_slices, self.default_slice_count)
        return shares, means, sample.covariance - seconds + means[..., None] * means[..., None, :]

    def rank_tests(self, spectrum: Spectrum) -> Iterator[dict[str, float]]:
        """T = (n/2) Σ_h f_h |I - cov_h(U)|², for U the last r - k scores (Shao, Cook and Weisberg 2007)."""
        sample, vectors, r = spectrum.sample, spectrum.vectors, spectrum.sample.rank
        inference.require_null_law(sample)
        shares, _, deviations = self._compute_deviations(sample)
        squares = np.tensordot(shares, (vectors.T @ deviations @ vectors) ** 2, 1)
        basis, labels = SliceBasis.from_sample(sample, self.n_slices, self.default_slice_count)
        totals, data = _summarize_basis(basis, labels, sample.weights), sample.project_data(vectors)
        scored = has_complex_design(data) or not sample.is_normal
        if scored:
            scores = sum_unit_scores(data, partial(_build_scores, basis), labels)
        factors = np.full(
            len(data), np.sqrt(sample.n / (sample.n - 1))
        )  # the published test divides by n - 1
        for k, traces in enumerate(inference.compute_square_traces(data, factors)):
            test = _build_test(sample.n / 2 * float(squares[k:, k:].sum()), r - k, totals, *traces)
            if scored:
                end, count = inference.count_square_terms(r), inference.count_square_terms(r - k)
                rows = np.r_[end - count : end, end + k : end + r]
                part = scores.reshape(len(scores), end + r, -1)[:, rows].reshape(len(scores), -1)
                test = inference.apply_score_test(test, test["p_general"], compute_score_p_value(part), data)
            yield test

    def coordinate_tests(self, data: Data) -> Iterator[dict[str, float]]:
        """The rank test's statistic, for U a term's standardized residuals on the others."""
        sample = self.sample(data, 0)
        shares, _, deviations = self._compute_deviations(sample)
        inference.require_null_law(sample)
        basis, labels = SliceBasis.from_sample(sample, self.n_slices, self.default_slice_count)
        bases, totals, tests = (
            find_term_bases(sample),
            _summarize_basis(basis, labels, sample.weights),
            [],
        )
        moments = compute_term_moments(sample, labels, bases, _build_term_squares)
        for term_basis, term in zip(bases, moments, strict=True):
            squares = np.square(term_basis.T @ deviations @ term_basis).sum(axis=(1, 2))
            statistic, q = sample.n / 2 * float(shares @ squares), term_basis.shape[1]
            tests.append(_build_test(statistic, q, totals, term.trace, term.trace_of_square))
        build_scores = partial(_build_term_scores, basis)
        return correct_term_tests(tests, "p_general", sample, (basis, labels), (bases, moments), build_scores)


def _build_scores(basis: SliceBasis, U: Array, labels: Index) -> Array:
    """The products of the slice basis with u u' - I and with u, which all have mean 0 under the null."""
    return multiply_columns(
        np.hstack([inference.build_square_terms(U) / np.sqrt(2), U]), basis.encode_labels(labels)
    )


def _build_term_squares(Z: Array, labels: Index, bases: list[Array]) -> Iterator[Array]:
    return (inference.build_square_terms(Z @ term_basis) for term_basis in bases)


def _build_term_scores(basis: SliceBasis, Z: Array, labels: Index, bases: list[Array]) -> Iterator[Array]:
    return (_build_scores(basis, Z @ term_basis, labels) for term_basis in bases)


def _summarize_basis(basis: SliceBasis, labels: Index, weights: Array) -> tuple[int, float, float]:
    """The degrees of freedom of the slices, and tr C and tr C² for the covariance C of their basis.

    The statistic compares each slice with the pooled covariance, so differences between strata count too.
    """
    pooled = basis._replace(strata=np.zeros_like(basis.strata))
    covariance = pooled.compute_covariance(labels, weights)
    return pooled.df, float(covariance.trace()), float(np.vdot(covariance, covariance))


def _build_test(
    statistic: float, q: int, totals: tuple[int, float, float], trace: float, trace_of_square: float
) -> dict[str, float]:
    """The p-values, from `_summarize_basis` and the traces of cov(vec u u')."""
    count, (slice_df, first, second) = inference.count_square_terms(q), totals
    general = inference.compute_mixture_tail(statistic, first * trace / 2, second * trace_of_square / 4)
    normal = inference.compute_mixture_tail(statistic, first, second, count)
    df = slice_df * count
    return {"statistic": statistic, "df": df, "p_value": general, "p_normal": normal, "p_general": general}


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [SAVE]
