"""Checks what the plots are given, and picks the rows to draw."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sdrplug.data.fingerprints import compute_fingerprints
from sdrplug.data.frames import require_same_row_order
from sdrplug.data.predictors import encode_factors, find_incomplete_rows, read_raw_predictors
from sdrplug.data.response import read_response, read_targets
from sdrplug.data.validation import read_data_like
from sdrplug.evaluation.held_out_scores import compute_held_out_scores
from sdrplug.fit import Fit
from sdrplug.options import check_flag, check_integer, unknown
from sdrplug.runtime.arrays import Array, Index

_FEW = 30  # rows that are drawn of a rare class
MAX_ROWS_PER_WIDE_COLUMN = 5  # with fewer, a training score explains over a fifth of a random y


def read_fit(fit: Any) -> Fit:
    """A fit, or the fit inside a fitted estimator."""
    found = getattr(fit, "fit_", fit)
    if not isinstance(found, Fit):
        raise TypeError(
            f"Expected a fit from sdrplug.run, or a fitted sdrplug estimator, not {type(fit).__name__}. "
            "From a pipeline, pass the step itself."
        )
    return found


def wrong_kind(fit: Fit, what: str, instead: str) -> TypeError:
    return TypeError(f"A {fit.method!r} fit has no {what}. Try plot.{instead}.")


def read_columns(directions: Any, width: int) -> list[int]:
    """One or several columns of `transform`, as a list."""
    if width == 0:
        raise ValueError(
            "The fit has no directions to draw: n_directions is 0. See plot.eigenvalues and plot.evidence, "
            "or fit again with n_directions=1."
        )
    columns = list(directions) if np.ndim(directions) else [directions]
    if not columns:
        raise ValueError("directions is empty.")
    for column in columns:
        check_integer("A direction, counted from 0,", column, 0, width - 1)
    return columns


def read_target(fit: Fit, target: int | str) -> int:
    """The place of a column of y, given by name or number."""
    names = fit.schema.response_names
    if not isinstance(target, str):
        check_integer("target", target, 0, len(names) - 1)
        return target
    if target not in names:
        raise ValueError(unknown("target", target, names))
    return names.index(target)


@dataclass(frozen=True, eq=False)
class Shown:
    """The rows to draw, in random order. For classes, y's one column holds indexes into `labels`."""

    X: Array
    y: Array
    labels: list[Any] | None
    index: Index  # of each row, in the caller's X
    source_count: int  # the rows of the caller's X
    subject: str

    @property
    def title(self) -> str:
        count = len(self.index)
        return self.subject + (
            f" ({count:,} of {self.source_count:,} rows)" if count < self.source_count else ""
        )


def read_shown(fit: Fit, X: Any, y: Any, max_points: int) -> Shown:
    """All the rows, or about `max_points` of them. If the fit dropped incomplete rows, so does this."""
    check_integer("max_points", max_points, 1)
    rows, labels, allow_nan = read_raw_predictors(X, fit.schema), None, fit.schema.dropped_rows is not None
    if fit.classes is None:
        values = read_targets(y, fit.schema, allow_nan)
    else:
        codes, seen, _ = read_response(y, "categorical", allow_nan)
        assert seen is not None
        # The training classes come first, so that each keeps its colour whichever rows are drawn.
        labels, values = list(dict.fromkeys([*fit.classes.tolist(), *seen.tolist()])), codes[:, None]
    n = rows.shape[0]
    if n != len(values):
        raise ValueError(f"X has {n} rows but y has {len(values)}.")
    require_same_row_order(X=X, y=y)
    complete = np.arange(n)
    if allow_nan:
        complete = complete[~(find_incomplete_rows(rows) | np.isnan(values).any(axis=1))]
    if not len(complete):
        raise ValueError("X has no rows to draw.")
    values, random = values[complete], np.random.default_rng(0)
    index = np.sort(random.choice(len(complete), min(len(complete), max_points), replace=False))
    if labels is not None and seen is not None:
        values = np.array([labels.index(name) for name in seen.tolist()])[values.astype(np.intp)]
        index = _with_rare_classes(index, values[:, 0])
    order = random.permutation(len(index))  # so that no class is painted over another
    block = encode_factors(rows, fit.schema, complete)[0].take(complete[index])
    return Shown(block[order], values[index[order]], labels, complete[index[order]], n, fit.method)


def read_scores(fit: Fit, X: Any, y: Any, max_points: int, held_out: bool | None) -> tuple[Shown, Array]:
    """The rows to draw and their scores. If `held_out`, training rows get cross-validated scores."""
    if held_out is not None:
        check_flag("held_out", held_out)
    shown, sample = read_shown(fit, X, y, max_points), fit.sample
    scores = fit.transform(shown.X)
    if held_out is None:
        held_out = (
            sample is not None and MAX_ROWS_PER_WIDE_COLUMN * fit.schema.n_features > fit.schema.n_stored
        )
    if not held_out or not scores.shape[1]:
        return shown, scores
    if sample is None:  # a loaded fit keeps no rows, so X and y are taken to be its training data
        sample = read_data_like(fit.schema, X, y).keepsake
    indexes = {key: index for index, key in enumerate(sample.X.collect(compute_fingerprints).tolist())}
    matches = np.array([indexes.get(key, -1) for key in compute_fingerprints(shown.X).tolist()])
    is_training = matches >= 0
    if not is_training.any():
        return shown, scores
    scores[is_training] = compute_held_out_scores(fit, sample)[matches[is_training]]
    # If the sample is only part of the training rows, another row cannot be told from a new one.
    kept = ~np.isnan(scores[:, 0]) & (is_training | (len(sample) == fit.schema.n_stored))
    subject = f"{fit.method}, held-out scores"
    return replace(shown, X=shown.X[kept], y=shown.y[kept], index=shown.index[kept], subject=subject), scores[
        kept
    ]


def _with_rare_classes(index: Index, codes: Index) -> Index:
    counts = np.bincount(codes)
    drawn = np.bincount(codes[index], minlength=len(counts))
    few = max(1, min(_FEW, len(index) // (4 * len(counts))))
    rare = np.flatnonzero(drawn < np.minimum(counts, few))
    return np.unique(np.concatenate([index, *(np.flatnonzero(codes == code)[:few] for code in rare)]))
