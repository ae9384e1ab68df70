"""The rows that the cuts' planes separate, in the form that passes read."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from sdrplug import Sample, kernel
from sdrplug.toolkit import Array, Index, Rows, Step, Totals, draw_rows, lazy, view_read_only
from sdrplug_plugins.svm.loss import Loss


@dataclass(frozen=True, eq=False)
class Design:
    """(z, 1) = row @ turn. Passes turn their small results, and never whiten the rows."""

    rows: Rows
    turn: Array  # (columns of the rows, r + 1)
    spreads: Array  # (r + 1,): the mean squares of (z, 1)
    labels: Index  # (n, responses): each row's slices
    margins: Array  # (n, responses)
    weights: Array
    copyable: bool  # False for the caller's own X, if it is large

    @classmethod
    def of(cls, sample: Sample, labels: Index, loss: Loss) -> "Design":
        white, data = sample.whitening, sample.data
        k, r = white.finish.shape
        turn = np.zeros((k + 1, r + 1))
        turn[:k, :r], turn[k, r] = white.finish, 1.0
        rows = white.rows.mapped(partial(_centred, white.centre + white.offset), k + 1)
        spreads = np.append(np.ones(r) if white.shrunk is None else white.shrunk, 1.0)
        if loss.regression:
            margins = (data.y - data.target_mean) / data.target_scales
        else:
            margins = np.full(labels.shape, loss.margin)
        copyable = rows.fits_in_cache or bool(white.rows.convert)
        return cls(rows, turn, spreads, labels, margins, data.weights, copyable)

    @property
    def size(self) -> int:
        return len(self.weights) * len(self.spreads)

    @lazy
    def penalty(self) -> Array:
        """P, with θ'Pθ / 2 = |ψ|²."""
        return np.diag(np.append(np.full(len(self.spreads) - 1, 2.0), 0.0))

    @property
    def whitened(self) -> Rows:
        """(z, 1), a block at a time."""
        return self.rows.mapped(partial(_turned, self.turn), len(self.spreads))

    def total(self, step: Step, height: int) -> Totals:
        """Sum step(block, labels, margins, weights) over the rows."""
        return self.rows.total(step, self.labels, self.margins, self.weights, height=height)

    def sample(self, size: int) -> "Design":
        """Some random rows, weighted to stand for all."""
        n = len(self.weights)
        index = draw_rows(n, size, 0)
        weights = self.weights[index] * (n / len(index))
        rows, labels, margins = self.rows.subset(index), self.labels[index], self.margins[index]
        return replace(self, rows=rows, labels=labels, margins=margins, weights=weights)


@kernel
def _with_ones(centre: Array, block: Array) -> Array:
    out = np.empty((len(block), len(centre) + 1))
    for i in range(len(block)):
        row, target = block[i], out[i]
        for j in range(len(row)):
            target[j] = row[j] - centre[j]
        target[len(row)] = 1.0
    return out


def _centred(centre: Array, block: Array) -> Array:
    return _with_ones(centre, view_read_only(block))


def _turned(turn: Array, block: Array) -> Array:
    return block @ turn
