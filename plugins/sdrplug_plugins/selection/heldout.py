"""Held-out predictions for a method's candidates. Hopeless candidates drop out early."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sdrplug import Data, Fit, Method, PosteriorFit
from sdrplug.toolkit import (
    Array,
    Index,
    Setting,
    draw_rows,
    fit_candidates,
    make_folds,
    split_data,
    thread_map,
    track_progress,
)
from sdrplug_plugins.selection.scoring import HeldOut, compute_t_statistic, losses, sharpest

_SEARCH_ROWS = 3000
_ALWAYS_KEPT = 24
_LEAST_DENSITY = -8.0  # so that a few wild rows decide nothing
# Unless the best candidate beats the mean of y by this many standard errors, the noise in the ranking is over
# a tenth of the signal, and the search goes on with SEARCH_GROWTH times the rows and half the candidates.
SETTLED_T, SEARCH_GROWTH, MIN_FINALISTS = 7.0, 8, 8


def draw_search_rows(data: Data, seed: int) -> Data:
    """The bounded sample of the rows on which candidates are compared."""
    return data.subsample(_SEARCH_ROWS, seed).distinct


def split_search_rows(search: Data, n_folds: int | None, seed: int) -> list[tuple[Data, Data]]:
    """By default 5 folds: 4 on large data, and up to 20 on small data, where every row counts."""
    return split_data(
        search, n_folds or (4 if len(search) >= 2000 else int(np.clip(600 // len(search), 5, 20))), seed
    )


def estimate_work(search: Data) -> float:
    """The multiply-adds of a round of folds. Small fits are mostly Python, which threads only slow down."""
    return 200.0 * len(search) * search.X.shape[1]


def hold_out(
    method: Method[Any], data: Data, n_folds: int | None, seed: int, averaging: bool = False
) -> HeldOut:
    """Cross-validate the method's candidates on a sample of the rows, and on more if that settles nothing."""
    search = draw_search_rows(data, seed)
    settings, unit = method.settings(search, averaging), search.target_scales
    folds = split_search_rows(search, n_folds, seed)

    def judge(settings: list[Setting], number: int) -> tuple[Array, Array, Array]:
        train, test = folds[number]
        fits = fit_candidates([replace(method, **setting) for setting in settings], train, seed + number)
        return *_errors(fits, test, unit), test.weights

    def extend(held: HeldOut, stage: range) -> HeldOut:
        results = thread_map(partial(judge, held.settings), stage, estimate_work(search))
        found = [
            (held.errors, held.densities, held.shares),
            *track_progress(results, "cross-validating", len(stage)),
        ]
        return HeldOut(held.settings, *map(np.hstack, zip(*found, strict=True)))

    C, numbers = len(settings), range(len(folds))
    first = max(2, int(0.4 * len(folds))) if C > _ALWAYS_KEPT and len(search) >= 60 else len(folds)
    held = HeldOut(settings, np.empty((C, 0, len(unit))), np.empty((C, 0)), np.empty(0))
    held = extend(held, numbers[:first])
    if numbers[first:]:
        held = extend(held.only(_prune_candidates(held)), numbers[first:])
    held = replace(held, shares=held.shares / held.shares.sum())
    if len(sharp := sharpest(held)):
        return held.only(sharp)
    size, test_targets = _SEARCH_ROWS, np.vstack([test.targets for _, test in folds])
    while 2 * size < len(data) and not _is_settled(held, (data.target_mean - test_targets) / unit):
        size = SEARCH_GROWTH * size if 2 * SEARCH_GROWTH * size < len(data) else len(data)
        sample = data.subset(draw_rows(len(data), size, seed))
        train, test = (sample.subset(index) for index in make_folds(sample, 3, seed)[-1])
        if train.y_varies:
            finalists = held.only(
                np.sort(_rank_candidates(held)[: max(MIN_FINALISTS, len(held.settings) // 2)])
            )
            held, test_targets = (
                _evaluate_finalists(method, finalists.settings, train, test, unit, seed),
                test.targets,
            )
    return held


def _is_settled(held: HeldOut, null_errors: Array) -> bool:
    """Whether, for each target, the best candidate clearly beats the constant with `null_errors` (n, L)."""
    row_losses = losses(np.concatenate([null_errors[None], held.errors])).transpose(2, 0, 1)
    gains = (table[0] - table[(table @ held.shares).argmin()] for table in row_losses)
    return len(held.settings) == 1 or all(
        compute_t_statistic(gain, held.shares) > SETTLED_T for gain in gains
    )


def _evaluate_finalists(
    method: Method[Any], settings: list[Setting], train: Data, test: Data, unit: Array, seed: int
) -> HeldOut:
    """The errors on one large fold, which is read in blocks."""
    fits = fit_candidates([replace(method, **setting) for setting in settings], train, seed)
    errors = [(fit.predict_fold(train, test) - test.targets) / unit for fit in fits]
    densities = np.broadcast_to(0.0, (len(settings), len(test)))
    return HeldOut(settings, np.array(errors), densities, test.weights / test.weights.sum())


def _errors(fits: Iterable[Fit], test: Data, unit: Array) -> tuple[Array, Array]:
    """Each fit's errors and log densities on the test rows, with y in units of `unit`."""
    block, predictions, densities = test.X.head(len(test)), [], []
    for fit in fits:
        if isinstance(fit, PosteriorFit):
            posterior = fit.posterior_block(block)
            predictions.append(posterior.mean)
            densities.append(posterior.logpdf(test.y) + np.log(unit).sum())
        else:
            predictions.append(fit.predict_block(block))
            densities.append(np.zeros(len(test)))
    return (np.array(predictions) - test.targets) / unit, np.maximum(densities, _LEAST_DENSITY)


def _rank_candidates(held: HeldOut) -> Index:
    """The candidates in the order of their best rank for any one target."""
    ranks = losses(held.errors).mean(axis=1).argsort(axis=0).argsort(axis=0).min(axis=1)
    return np.argsort(ranks, kind="stable")


def _prune_candidates(held: HeldOut) -> Index:
    """The candidates that rank well, or have the sharpest posteriors."""
    return np.union1d(_rank_candidates(held)[: max(_ALWAYS_KEPT, len(held.settings) // 3)], sharpest(held))
