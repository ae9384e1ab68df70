"""The loss and its gradient at many planes in one pass over the rows, in double or in single precision."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from sdrplug.toolkit import Array, Index, Totals, thread_map
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.design import Design
from sdrplug_plugins.svm.solver import evaluate_planes

MIN_SINGLE_PRECISION_COLUMNS = 100  # with fewer, the matrix products are not most of a pass
MAX_CACHE_MULTIPLE = 2  # the memory of cached rows and of their centered copy, which float32 replaces
# The typical relative error of a single-precision gradient, before whitening amplifies it.
ROUNDING_FACTOR = 4 * float(np.finfo(np.float32).eps)
MAX_RELATIVE_ERROR = 3e-3  # beyond this, the exact passes of the refinement cost what the others save


class Evaluator:
    """Evaluates planes on the rows of a design."""

    relative_error = 0.0  # of a gradient's change since the last exact pass

    def __init__(self, design: Design, cuts: Cuts) -> None:
        self.design, self.cuts = design, cuts
        self.height = max(256, 2**17 // max(len(design.spreads), len(cuts.sources)))

    def evaluate(self, active: Index, planes: Array, exact: bool) -> tuple[Array, Array]:
        """The loss and total curvature (k, 2) of the cuts `active`, and minus the gradient (k, m)."""
        turn = self.design.turn
        totals, sums = self.design.total(partial(_sum_block, self.cuts, active, planes @ turn.T), self.height)
        return totals, sums @ turn


class MixedPrecisionEvaluator(Evaluator):
    """Holds a float32 copy of the rows, and applies it only to changes since the last exact pass.

    The rounding error is then proportional to those changes, and vanishes as the planes converge.
    """

    def __init__(self, design: Design, cuts: Cuts, scales: Array, relative_error: float) -> None:
        super().__init__(design, cuts)
        self.relative_error, self.scaled_turn = relative_error, design.turn / scales[:, None]
        self.rows = design.rows.collect(partial(_scale_to_float32, scales))
        # At the last exact pass: the planes and gradients, and each row's decision values and cost * φ'.
        self.planes, self.sums = np.zeros((2, len(cuts.sources), len(design.spreads)))
        self.values, self.slopes = np.zeros((2, len(cuts.sources), len(self.rows)))

    def evaluate(self, active: Index, planes: Array, exact: bool) -> tuple[Array, Array]:
        design = self.design
        if exact:
            step = partial(self._record_block, active, planes @ design.turn.T)
            totals, sums = design.rows.total(step, np.arange(len(self.rows)), height=self.height)
            self.planes[active], self.sums[active] = planes, sums @ design.turn
            return totals, self.sums[active]
        moves = ((planes - self.planes[active]) @ self.scaled_turn.T).astype(np.float32)
        height = 4 * self.height
        blocks = [slice(start, start + height) for start in range(0, len(self.rows), height)]
        parts = thread_map(partial(self._sum_changes, active, moves), blocks, 2.0 * len(active) * design.size)
        totals, changes = reduce(lambda left, right: (left[0] + right[0], left[1] + right[1]), parts)
        return totals, self.sums[active] + changes @ self.scaled_turn

    def _record_block(self, active: Index, planes: Array, block: Array, index: Index) -> Totals:
        span = slice(index[0], index[-1] + 1)
        self.values[active, span] = values = planes @ block.T
        totals = _apply_loss(self.cuts, active, values, *self._get_responses(span))
        self.slopes[active, span] = values
        return totals, values @ block

    def _sum_changes(self, active: Index, moves: Array, span: slice) -> Totals:
        block, values = self.rows[span], self.values[active, span]
        values += (block @ moves.T).T
        totals = _apply_loss(self.cuts, active, values, *self._get_responses(span))
        values -= self.slopes[active, span]
        return totals, (values.astype(np.float32) @ block).astype(np.float64)

    def _get_responses(self, span: slice) -> tuple[Index, Array, Array]:
        return self.design.labels[span], self.design.margins[span], self.design.weights[span]


def make_evaluator(design: Design, cuts: Cuts) -> Evaluator:
    """The mixed-precision evaluator where it is faster and its copy is small; otherwise the plain one."""
    m, h = design.rows.shape[1], len(cuts.sources)
    is_faster = m > max(MIN_SINGLE_PRECISION_COLUMNS, 2 * h)
    row_floats = m // 2 + 2 * h  # in float64 units: the copy, and each cut's value and slope
    is_small = replace(design.rows, width=row_floats // MAX_CACHE_MULTIPLE).fits_in_cache
    if is_faster and is_small and design.copyable:
        # Scaled by these, a row's length is what whitening multiplies its rounding error by.
        scales = np.maximum(np.linalg.norm(design.turn, axis=1), 1e-300)
        amplification = (
            np.linalg.norm(design.rows.head(256) * scales, axis=1).mean() / design.spreads.sum() ** 0.5
        )
        if (relative_error := ROUNDING_FACTOR * max(1.0, amplification)) <= MAX_RELATIVE_ERROR:
            return MixedPrecisionEvaluator(design, cuts, scales, relative_error)
    return Evaluator(replace(design, rows=design.rows.cached()), cuts)


def _sum_block(cuts: Cuts, active: Index, planes: Array, block: Array, *responses: Array) -> Totals:
    values = planes @ block.T
    return _apply_loss(cuts, active, values, *responses), values @ block


def _apply_loss(
    cuts: Cuts, active: Index, values: Array, labels: Index, margins: Array, weights: Array
) -> Array:
    """Replace decision values (k, b) by cost * φ', and return the totals (k, 2)."""
    tables = cuts.sides, cuts.rates, cuts.sources, active
    return evaluate_planes(cuts.loss, *tables, values, labels.T.copy(), margins.T.copy(), weights)


def _scale_to_float32(scales: Array, block: Array) -> Array:
    return np.multiply(block, scales, out=np.empty(block.shape, np.float32))
