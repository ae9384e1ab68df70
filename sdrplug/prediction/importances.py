"""How much each predictor moves a fit's prediction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from sdrplug.data.predictors import read_predictors
from sdrplug.data.splitter import draw_rows
from sdrplug.fit import Fit
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.threads import raise_if_cancelled, serial_blas, thread_map

# Each column costs a prediction for every row, so wide X gets fewer rows.
MIN_ROWS, MAX_ROWS, MAX_ENTRIES_READ = 20, 2000, 10**8


def compute_importances(fit: Fit, X: Any) -> Array:
    """The root mean square change (p, L) in prediction when one column takes another row's value, over √2.

    Its square estimates the total effect of Sobol' (Jansen 1999). For a linear model it is |coefficient|
    times the column's standard deviation. For classes, the predictions are the probabilities.
    """
    rows = read_predictors(X, fit.schema)
    row_count, column_count = rows.shape
    if row_count < 2:
        raise ValueError(f"compute_importances needs at least 2 rows in X, got {row_count}.")
    size = int(np.clip(MAX_ENTRIES_READ // column_count**2, MIN_ROWS, MAX_ROWS))
    block = np.random.default_rng(0).permutation(rows.take(draw_rows(row_count, size, 0)))
    columns = [(column, term) for _, term in fit.schema.terms for column in term]
    fit.prepare()
    with serial_blas:
        predict_changed = fit.bind_block(block)
        measure = partial(_measure_change, predict_changed, block, predict_changed([], block[:, :0]))
        return np.array(list(thread_map(measure, columns, 20.0 * block.size * column_count)))


def _measure_change(
    predict_changed: Callable[[Sequence[int], Array], Array],
    block: Array,
    baseline: Array,
    target: tuple[int, tuple[int, ...]],
) -> Array:
    """The importance (L,) of `target`: a column, and all the columns of its term."""
    raise_if_cancelled()
    column, term = target
    changed, values = block[:, term], np.roll(block[:, column], 1)
    if len(term) > 1:  # a row has one level of a factor
        changed[values == 1] = 0.0
    changed[:, term.index(column)] = values
    return np.sqrt(np.mean((predict_changed(term, changed) - baseline) ** 2, axis=0) / 2)
