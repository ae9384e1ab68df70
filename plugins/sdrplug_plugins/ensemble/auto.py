"""Stacks fits from several families."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sdrplug import Data, EnsembleFit, Fit, Method, hookimpl, methods
from sdrplug.toolkit import (
    Array,
    EnsembleMember,
    Index,
    Table,
    check_choice,
    draw_rows,
    find_method_class,
    make_folds,
    option_names,
    thread_map,
    track_progress,
)
from sdrplug_plugins.ensemble.boost import BoostedTrees
from sdrplug_plugins.ensemble.ridge import Ridge
from sdrplug_plugins.ensemble.weights import HeldOut, estimate_stack_error, fit_member_weights

FOLD_COUNT = 5
MIN_STACKED_ROWS = 10  # fewer held-out rows say nothing about the weights
ENOUGH_HELD_OUT_ROWS, MAX_TEST_ROWS = 2000, 20_000  # further folds and rows would not change the weights
MAX_CANONICAL_ROWS = 5000  # up to this, the folds do not depend on the order of the rows
WORK_PER_ROW = 1e6  # multiply-adds, roughly


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class StackFit(
    EnsembleFit, stored_name="sdrplug_plugins:StackFit", stored_fields="candidates held_out_error"
):
    """A stack of `members`.

    candidates: each candidate's mean weight and held-out error; those of weight 0 are not members.
    held_out_error: the stack's log loss, or its RMSE in standard deviations of y, on rows that neither the
        members nor the weights were fitted to. None if there were too few rows.
    """

    candidates: Table
    held_out_error: float | None

    stored_layout = ""

    def combine_forecasts(self, forecasts: Array) -> Array:
        """Spreads of different families share no unit, so their mean is geometric."""
        log_spreads = self.combine_predictions(np.log(forecasts[:, :, 1]))
        return np.stack([self.combine_predictions(forecasts[:, :, 0]), np.exp(log_spreads)], axis=1)

    def refit(self, data: Data, seed: int) -> "StackFit":
        return replace(self, sample=None, members=tuple(member.refit(data, seed) for member in self.members))

    def details(self) -> list[str | Table]:
        if self.held_out_error is None:
            return ["There were too few rows to hold some out, so the weights are equal.", self.candidates]
        metric = "RMSE in standard deviations of y" if self.classes is None else "log loss"
        return [f"The stack's held-out error ({metric}) is {self.held_out_error:.4g}.", self.candidates]

    def __repr__(self) -> str:
        return f"<StackFit auto: {', '.join(member.method for member in self.members)}>"


@dataclass(frozen=True, kw_only=True)
class Auto(Method[StackFit]):
    """Stacking (Breiman 1996) of every method that offers candidates, with weights for each target.

    All candidates predict the same held-out folds. The weights are not negative and sum to 1, and candidates
    that add nothing are dropped.

    families: the names of the methods to draw candidates from. By default, all that offer some.
    """

    name = "auto"

    families: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.families is not None:
            if not isinstance(self.families, list | tuple) or not self.families:
                raise TypeError(f"families must be a non-empty list of method names, not {self.families!r}.")
            object.__setattr__(self, "families", tuple(self.families))

    def list_candidates(self, data: Data, seed: int) -> list[Method[Any]]:
        """The candidates of the chosen families that take this response."""
        types = {name: find_method_class(name) for name in methods()}
        offering = [name for name, cls in types.items() if issubclass(cls, EnsembleMember)]
        candidates = []
        for name in dict.fromkeys(self.families or offering):
            check_choice("family", name, offering)
            method = types[name]()
            try:
                method.check_response(data)
            except ValueError:
                continue
            candidates += method.list_ensemble_candidates(data, seed)
        if not candidates:
            raise ValueError(f"None of the families {self.families} offers a candidate for this data.")
        return candidates

    def fit(self, data: Data, seed: int) -> StackFit:
        candidates = self.list_candidates(data, seed)
        fits = list(
            thread_map(lambda candidate: candidate.fit(data, seed), candidates, WORK_PER_ROW * len(data))
        )
        # The candidate that finds the most outliers screens the rows for all.
        inliers = min((fit.select_inliers(data) for fit in fits), key=len)
        rows: list[dict[str, Any]] = [
            {"candidate": _describe_candidate(candidate)} for candidate in candidates
        ]
        weights, error = np.full((len(candidates), data.y.shape[1]), 1 / len(candidates)), None
        if (result := _predict_folds(fits, data, inliers, seed)) is not None:
            held_out, trusted = result
            weights, error = (
                fit_member_weights(held_out.select_rows(trusted)),
                estimate_stack_error(held_out, trusted),
            )
            rows = [
                row | {"error": held_out.compute_error(values)}
                for row, values in zip(rows, held_out.values, strict=True)
            ]
        shares = weights.mean(axis=1)
        order = np.argsort(-shares, kind="stable")
        kept = order[shares[order] > 0]
        return StackFit(
            spec=self,
            schema=data.schema,
            sample=data.keepsake,
            members=tuple(
                fits[index]
                if len(fits[index].select_inliers(data)) <= len(inliers)
                else candidates[index].fit(inliers, seed)
                for index in kept
            ),
            member_weights=weights[kept],
            candidates=Table(rows[index] | {"weight": float(shares[index])} for index in order),
            held_out_error=error,
        ).record_screening(data, inliers)


def _describe_candidate(candidate: Method[Any]) -> str:
    """The name, and the options that differ from their defaults."""
    values = {name: getattr(candidate, name) for name in option_names(type(candidate))}
    changed = [
        f"{name}={value!r}" for name, value in values.items() if value != getattr(type(candidate), name, None)
    ]
    return f"{candidate.name}({', '.join(changed)})" if changed else candidate.name


def _predict_folds(fits: list[Fit], data: Data, inliers: Data, seed: int) -> tuple[HeldOut, Array] | None:
    """The candidates' held-out predictions, and which of those rows are inliers. None if rows are too few."""
    if len(data) <= MAX_CANONICAL_ROWS:
        data = data.distinct
    if len(data) < MIN_STACKED_ROWS or data.unit_count < 2:
        return None
    trusted = np.isin(data.row_index, inliers.row_index)
    folds = [
        (train[trusted[train]], test[draw_rows(len(test), MAX_TEST_ROWS, seed)])
        for train, test in make_folds(data, FOLD_COUNT, seed)
    ]
    if data.cv is None and data.groups is None:
        folds = folds[: -(-ENOUGH_HELD_OUT_ROWS // len(folds[0][1]))]
    results = thread_map(
        partial(_predict_fold, fits, data, inliers.target_scales, seed), folds, WORK_PER_ROW * len(data)
    )
    scored = [
        (test, values)
        for (_, test), values in zip(folds, track_progress(results, "stacking", len(folds)), strict=True)
        if values is not None
    ]
    if not scored:
        return None
    tests, values = zip(*scored, strict=True)
    rows, fold_numbers = np.concatenate(tests), np.repeat(np.arange(len(tests)), list(map(len, tests)))
    weights = data.weights[rows] / data.weights[rows].mean()
    return HeldOut(np.hstack(values), weights, fold_numbers, data.categorical), trusted[rows]


def _predict_fold(
    fits: list[Fit], data: Data, scales: Array, seed: int, fold: tuple[Index, Index]
) -> Array | None:
    """The values of `HeldOut` for one fold; None if its training rows are constant."""
    train, test = data.subset(fold[0]), data.take(fold[1])
    if not len(train) or not train.keepsake.varies:
        return None
    predictions = np.array([test.X.map(fit.refit(train, seed).predict_block) for fit in fits])
    return (
        (predictions * test.targets).sum(axis=2, keepdims=True)
        if data.categorical
        else (predictions - test.y) / scales
    )


@hookimpl
def sdrplug_methods() -> list[type[Method[Any]]]:
    return [Auto, BoostedTrees, Ridge]
