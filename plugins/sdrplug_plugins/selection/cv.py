"""Chooses sizes by cross-validation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrplug import Data, Fit, Method, Selector, hookimpl
from sdrplug.toolkit import (
    Array,
    Setting,
    check_integer,
    fit_candidates,
    make_folds,
    thread_map,
    track_progress,
)
from sdrplug_plugins.selection.heldout import draw_search_rows, estimate_work, hold_out, split_search_rows
from sdrplug_plugins.selection.scoring import HeldOut, evidence, losses

# A search over one size stops this many candidates after its choice; later while it has found no signal.
LOOKAHEAD, NULL_LOOKAHEAD = 2, 6
MAX_CONFIRMED_CANDIDATES = 4


@dataclass(frozen=True, kw_only=True)
class CV(Selector):
    """Keep the one candidate that best predicts held-out rows.

    Where there is a single size, keep the smallest that is within one standard error of the best.
    """

    name = "cv"

    n_folds: int | None = None

    def __post_init__(self) -> None:
        if self.n_folds is not None:
            check_integer("n_folds", self.n_folds, 2, 1000)

    def select(self, method: Method[Any], data: Data, seed: int) -> Fit:
        inliers = method.screen(data, seed)
        if len(method.sizes) == 1:
            held, best = self._search_one_size(method, inliers, seed)
            rows = evidence(held)
        else:
            held = hold_out(method, inliers, self.n_folds, seed)
            scores = _compute_losses(held, data) @ held.shares
            best, rows = int(scores.argmin()), evidence(held)
            rows = [rows[index] for index in np.argsort(scores)]
        chosen = held.settings[best]
        fit = replace(method, **chosen).fit(inliers, seed).record_screening(data, inliers)
        return self.conclude(fit, chosen, rows)

    def _search_one_size(self, method: Method[Any], data: Data, seed: int) -> tuple[HeldOut, int]:
        search = draw_search_rows(data, seed)
        settings, folds = method.settings(search), split_search_rows(search, self.n_folds, seed)
        held, best = _advance_folds(method, settings, folds, search, seed)
        if best == 0 and len(settings) > 1 and len(data) > 2 * len(search) and not method.is_listed():
            # A signal too weak for the subsample may be clear in all rows: hold out one fold of those.
            train, test = (data.subset(index) for index in make_folds(data, 5, seed)[-1])
            if train.y_varies:
                return _advance_folds(
                    method, settings[:MAX_CONFIRMED_CANDIDATES], [(train, test)], data, seed
                )
        return held, best


def _advance_folds(
    method: Method[Any], settings: list[Setting], folds: list[tuple[Data, Data]], data: Data, seed: int
) -> tuple[HeldOut, int]:
    """Evaluate the settings in turn on all folds, until larger ones stop helping. Return the index chosen."""
    candidates = [replace(method, **setting) for setting in settings]
    paths = [_evaluate_path(candidates, *fold, seed + k) for k, fold in enumerate(folds)]
    weights = np.concatenate([test.weights for _, test in folds])
    groups = None if data.groups is None else np.concatenate([test.groups for _, test in folds])
    targets = np.vstack([test.targets for _, test in folds])
    errors = []
    for count in track_progress(range(1, len(settings) + 1), "cross-validating"):
        predictions = np.vstack(list(thread_map(next, paths, estimate_work(data))))
        if data.categorical:  # overconfidence, which the final link corrects, must not hide a signal
            predictions = _shrink_to_priors(predictions, data.target_mean, targets, weights)
        errors.append((predictions - targets) / data.target_scales)
        held = HeldOut(settings[:count], np.array(errors), np.zeros((count, 0)), weights / weights.sum())
        best = _choose_simplest(_compute_losses(held, data), held.shares, groups)
        if count > best + (LOOKAHEAD if best else NULL_LOOKAHEAD) and not method.is_listed():
            break
    return held, best


def _evaluate_path(candidates: list[Method[Any]], train: Data, test: Data, seed: int) -> Iterator[Array]:
    """Each candidate's predictions for the test rows."""
    previous, predictions = None, np.empty(0)
    for fit in fit_candidates(candidates, train, seed):
        if fit is not previous:
            predictions = fit.predict_fold(train, test)
        previous = fit
        yield predictions


def _shrink_to_priors(probabilities: Array, priors: Array, targets: Array, weights: Array) -> Array:
    """The blend of held-out probabilities and the priors that has the least Brier score."""
    deviations = probabilities - priors
    covariance, variance = (
        weights @ (deviations * other).sum(axis=1) for other in (targets - priors, deviations)
    )
    return priors + np.clip(covariance / max(variance, 1e-300), 0, 1) * deviations


def _compute_losses(held: HeldOut, data: Data) -> Array:
    return (held.errors**2 if data.categorical else losses(held.errors)).mean(axis=2)


def _choose_simplest(row_losses: Array, shares: Array, groups: Array | None) -> int:
    """The first candidate whose mean loss is within one standard error of the least."""
    scores = row_losses @ shares
    differences = row_losses - row_losses[scores.argmin()]
    terms = (differences - (differences @ shares)[:, None]) * shares
    if groups is not None:
        terms = np.array([np.bincount(groups, row) for row in terms])
    return int(np.argmax(scores <= scores.min() + np.linalg.norm(terms, axis=1) + 1e-12))


@hookimpl
def sdrplug_selectors() -> list[type[Selector]]:
    return [CV]
