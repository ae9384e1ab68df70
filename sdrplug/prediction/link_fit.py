"""Fits that reduce X to a few scores, and predict through a link function."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sdrplug.data.dataset import Data
from sdrplug.data.splitter import split_data
from sdrplug.fit import Fit
from sdrplug.prediction.classifier import ClassLink, fit_class_link
from sdrplug.prediction.link import fit_regression_link
from sdrplug.prediction.smoother import FULL_BASIS, SEARCH_BASIS, ScoreTable, fit_curve
from sdrplug.record import lazy
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.threads import serial_blas
from sdrplug.table import Table

if TYPE_CHECKING:
    from typing_extensions import Self

MAX_CELL_COUNT = 4096
PROBE_ROW_COUNT = 1000
# A link has about 10 degrees of freedom per score. With this many rows' worth of explained variance per
# score, its estimation error is under 2% of the signal.
MIN_SIGNAL_PER_SCORE = 500
MIN_ROWS_PER_PARAMETER = 20  # with fewer, the training scores separate classes better than new rows' do
CROSS_FIT_FOLD_COUNT, CROSS_FIT_SEED = 4, 1_000_039


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class LinkFit(Fit, stored_fields="n_directions link"):
    """A subclass supplies `transform_block`; the link is fitted on first use.

    target_mean: the mean of the targets over all training rows, which is the prediction if d is 0.
    cells: the means of all training rows within cells of the scores, if `sample` is too small for the link.
    overfitted: whether a class link's term weights must come from held-out rows.
    provisional: whether the link only ranks candidates in a search. It then has a small basis and no spread.
    """

    n_directions: int
    target_mean: Array | None = None
    cells: ScoreTable | None = None
    overfitted: bool | None = None
    provisional: bool | None = None

    min_link_penalty: ClassVar[float] = 0.0

    stored_layout = "link"

    def derive_dimensions(self) -> dict[str, int]:
        """I is the number of the link function's inputs."""
        return {"I": self.n_directions}

    @classmethod
    def upgrade_fields(cls, fields: dict[str, Any], version: int) -> dict[str, Any]:
        fields = super().upgrade_fields(fields, version)
        if version == 1:
            del fields["level"]  # the link holds it
        return fields

    @lazy
    def link(self) -> Any:
        """The regression of y on the scores."""
        if self.sample is None:
            return None
        with serial_blas:
            data = self.select_inliers(self.sample).distinct
            rows = ScoreTable(data.X.map(self.transform_block), data.targets, data.weights, data.groups)
            constant = self.target_mean if self.n_directions == 0 else None
            table, options = self.cells or rows, SEARCH_BASIS if self.provisional else FULL_BASIS
            if data.categorical:
                classifier = fit_class_link(table, self.min_link_penalty, options)
                if self.overfitted:
                    classifier = self._cross_fit_classifier(classifier, data)
                return classifier if constant is None else replace(classifier, priors=constant)
            if self.provisional:
                link = fit_curve(table, data.target_scales, self.min_link_penalty, options)[0]
            else:
                link = fit_regression_link(rows, self.cells, data.target_scales, self.min_link_penalty)
        return link if constant is None else replace(link, coefficients=constant[None])

    def summarize_data(self, data: Data) -> "Self":
        fit = super().summarize_data(data)
        if self.n_directions == 0:
            return replace(fit, target_mean=self.select_inliers(data).target_mean)
        if data.categorical and not data.has_distinct_rows(
            MIN_ROWS_PER_PARAMETER * self.count_score_parameters()
        ):
            fit = replace(fit, overfitted=True)
        if self.sample is None or len(data) < 2 * len(self.sample):
            return fit
        step = max(1, len(self.sample) // PROBE_ROW_COUNT)
        scores = self.transform_block(np.ascontiguousarray(self.sample.X.head(len(self.sample))[::step]))
        explained = _compute_explained_share(scores, self.sample, step)
        if explained * len(self.sample) > MIN_SIGNAL_PER_SCORE * self.n_directions * (1 - explained):
            return fit
        return replace(fit, cells=_summarize_cells(self.without_sample(), scores, self.select_inliers(data)))

    def count_score_parameters(self) -> int:
        """The number of parameters that were fitted for each score."""
        return self.schema.n_features

    def _cross_fit_classifier(self, classifier: ClassLink, data: Data) -> ClassLink:
        parts = []
        try:
            for train, test in split_data(data, CROSS_FIT_FOLD_COUNT, CROSS_FIT_SEED):
                fit: Any = self.refit(train, CROSS_FIT_SEED)
                parts.append(
                    (fit.link.compute_terms(test.X.map(fit.transform_block)), test.targets, test.weights)
                )
        except ValueError:  # too few rows to hold some out
            return classifier
        terms, targets, weights = zip(*parts, strict=True)
        return classifier.refit_term_weights(np.dstack(terms), np.vstack(targets), np.hstack(weights))

    def prepare(self) -> None:
        _ = self.link

    def predict_fold(self, train: Data, test: Data) -> Array:
        return Fit.predict_fold(replace(self, provisional=True), train, test)

    def predict_block(self, block: Array) -> Array:
        return self.link.predict(self.transform_block(block))

    def forecast_block(self, block: Array) -> Array:
        return self.link.forecast(self.transform_block(block))

    def details(self) -> list[str | Table]:
        if self.n_directions:
            return super().details()
        fallback = "the mean of y" if self.classes is None else "the commonest class"
        finding = "No signal was found" if self.selection.selector else "No signal is modelled"
        note = f"{finding}: n_directions = 0. transform has no columns, and predict gives {fallback}."
        return [note, *super().details()]


def _compute_explained_share(scores: Array, sample: Data, step: int) -> float:
    """The R² of the least explained target, or of all classes together, on the scores and their squares."""
    points = (scores - scores.mean(axis=0)) / (scores.std(axis=0) + 1e-300)
    roots = np.sqrt(sample.weights[::step])[:, None]
    design = roots * np.hstack([np.ones_like(roots), points, points**2])
    targets = roots * (sample.targets[::step] - sample.target_mean)
    cross = design.T @ targets
    gram = design.T @ design
    explained = (cross * np.linalg.solve(gram + 1e-9 * gram[0, 0] * np.eye(len(gram)), cross)).sum(axis=0)
    totals = np.square(targets).sum(axis=0) + 1e-300
    return float(explained.sum() / totals.sum() if sample.categorical else (explained / totals).min())


def _summarize_cells(fit: LinkFit, probe_scores: Array, data: Data) -> ScoreTable:
    """One pass over all rows: their means within a grid of quantiles of the leading scores."""
    d = probe_scores.shape[1]
    axis_count = min(d, int(np.log2(MAX_CELL_COUNT)))
    bin_count = min(int(MAX_CELL_COUNT ** (1 / axis_count) + 1e-9), len(probe_scores))
    edges = np.quantile(probe_scores[:, :axis_count], np.arange(1, bin_count) / bin_count, axis=0).T
    edges += 1e-9 * probe_scores[:, :axis_count].std(axis=0)[:, None]  # rounding must not split a tie
    (sums,) = data.X.total(partial(_sum_cells, fit, edges), data.y, data.weights)
    sums = sums[sums[:, 0] > 0]
    means = sums[:, 1:] / sums[:, :1]
    return ScoreTable(means[:, :d], means[:, d:], sums[:, 0])


def _sum_cells(fit: LinkFit, edges: Array, block: Array, y: Array, weights: Array) -> tuple[Array]:
    """For each cell, the sums of the weights, the scores and the targets."""
    scores, shape = fit.transform_block(block), (edges.shape[1] + 1,) * len(edges)
    bins = [np.searchsorted(axis_edges, scores[:, j]) for j, axis_edges in enumerate(edges)]
    cells, cell_count = np.ravel_multi_index(bins, shape), int(np.prod(shape))
    columns = [np.ones(len(y)), *scores.T, *(y.T if fit.classes is None else ())]
    sums = np.column_stack([np.bincount(cells, weights * column, cell_count) for column in columns])
    if fit.classes is None:
        return (sums,)
    class_count = len(fit.classes)
    counts = np.bincount(cells * class_count + y[:, 0].astype(np.intp), weights, cell_count * class_count)
    return (np.hstack([sums, counts.reshape(cell_count, class_count)]),)
