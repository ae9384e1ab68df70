"""Principal Hessian directions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from sdrplug import Method, Sample, hookimpl
from sdrplug.toolkit import (
    Array,
    Spectrum,
    check_flag,
    compute_chi_square_tail,
    compute_score_p_value,
    has_complex_design,
    sum_unit_scores,
)
from sdrplug_plugins.moments import inference
from sdrplug_plugins.moments.robust import SecondMomentMethod


@dataclass(frozen=True, kw_only=True)
class PHD(SecondMomentMethod):
    """Principal Hessian directions: M = E[e z z'], with eigenvalues ordered by magnitude.

    With `residuals`, e is the least-squares residual (Cook 1998); without, y - E[y] (Li 1992). pHd finds
    curvature, and is blind to a linear trend. It takes one numeric response, or two classes.

    robust: True corrects for the kurtosis of X, False is the textbook estimator, and None corrects only
        where X is clearly not normal.
    """

    name = "phd"
    pivot_power = 2
    most_classes = 2
    most_targets = 1
    finds_trends = False

    residuals: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_flag("residuals", self.residuals)

    def candidate(self, sample: Sample) -> Array:
        return self.correct_kurtosis(sample, self._compute_hessian(sample))

    def _compute_hessian(self, sample: Sample) -> Array:
        centered, slope, variance = self._fit_regression(sample)
        # If y is exactly linear, its residuals are rounding.
        return sample.residual_moment(centered, slope) * (variance > 0)

    def _fit_regression(self, sample: Sample) -> tuple[Array, Array, float]:
        """Centered y; the slope on Z that is subtracted from it; and the variance of the residuals."""
        y = sample.data.y[:, 0]
        centered = y - sample.weights @ y
        slope = sample.cross_moment(centered) if self.residuals else np.zeros(sample.rank)
        total = sample.weights @ centered**2
        variance = total - np.square(slope).sum(axis=-1).min()  # of a stack of shuffles, the largest
        return centered, slope, float(variance) if variance > 1e-13 * total else 0.0

    def rank_tests(self, spectrum: Spectrum) -> Iterator[dict[str, float]]:
        """T = n |E[e u u']|² / (2 var e), for u the last q = r - k scores, is χ² with q (q + 1) / 2 df."""
        sample, vectors, n = spectrum.sample, spectrum.vectors, spectrum.sample.n
        inference.require_null_law(sample)
        centered, slope, variance = self._fit_regression(sample)
        unit = np.sqrt(2 * variance * n / (n - 1)) or np.inf
        squares = np.square(vectors.T @ self._compute_hessian(sample) @ vectors / unit)
        errors = (centered - sample.rows.collect(partial(_multiply_block, slope))) / unit
        data = sample.project_data(vectors)
        traces = inference.compute_square_traces(data, errors)
        scored = has_complex_design(data) or not sample.is_normal
        if scored:
            scores = sum_unit_scores(data, _build_scores, errors)
        for k in range(sample.rank):
            statistic, df = n * float(squares[k:, k:].sum()), inference.count_square_terms(sample.rank - k)
            normal = compute_chi_square_tail(statistic, df)
            test = {"statistic": statistic, "df": df, "p_value": normal, "p_normal": normal}
            if self.residuals:
                test["p_value"] = test["p_general"] = inference.compute_mixture_tail(statistic, *next(traces))
            if scored:
                test = inference.apply_score_test(
                    test, test["p_value"], compute_score_p_value(scores[:, -df:]), data
                )
            yield test


def _multiply_block(slope: Array, Z: Array) -> Array:
    return Z @ slope


def _build_scores(U: Array, errors: Array) -> Array:
    return errors[:, None] * inference.build_square_terms(U)


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [PHD]
