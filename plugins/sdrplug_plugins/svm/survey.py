"""What one pass over the rows finds out about each cut: its loss, gradient, Hessian and nearest rows."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdrplug import kernel
from sdrplug.toolkit import Array, Index, compute_fingerprints, view_read_only
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.design import Design
from sdrplug_plugins.svm.loss import Loss
from sdrplug_plugins.svm.solver import evaluate_loss


class Fetched:
    """Parts of the rows near the margin, as (z, 1, margin, sign, cost); None if over `limit` differ."""

    def __init__(self, count: int, limit: int, parts: list[Array] | None) -> None:
        if parts is not None and sum(map(len, parts)) > limit:
            rows = np.vstack(parts)  # discrete data puts thousands of copies on the margin
            _, firsts, groups = np.unique(
                compute_fingerprints(rows[:, :-1]), return_index=True, return_inverse=True
            )
            costs = np.bincount(groups, rows[:, -1])
            parts = [np.column_stack([rows[firsts, :-1], costs])] if len(firsts) <= 0.9 * limit else None
        self.count, self.limit, self.parts = count, limit, parts

    def __add__(self, other: "Fetched") -> "Fetched":
        parts = None if self.parts is None or other.parts is None else self.parts + other.parts
        return Fetched(self.count + other.count, self.limit, parts)


class Request(NamedTuple):
    """What a pass should find out about one cut."""

    cut: int
    theta: Array
    width: float
    hessian: bool
    limit: int


class Survey(NamedTuple):
    """What it found, for each of h requests. The last three hold objects, which add as numbers do."""

    losses: Array  # (h, 2): the true loss, and the rounded one
    pulls: Array  # (h, 2, m): of the rows off the band, and on it
    off: Array  # the Hessian of the rows off the band, or 0 if it was not asked for
    on: Array
    fetched: Array


def evaluate_rounded_loss(loss: Loss, residuals: Array, costs: Array, width: float, out: Array) -> Array:
    """The loss, and the loss with its corner rounded over the band 0 < r < width, for signed costs.

    `out` (5, n) gets cost * φ' off and on the band, |cost| φ'' likewise, and which rows are near the band.
    """
    total = evaluate_loss(loss, residuals, costs, out[0], out[2])
    return np.array([total, total + _round_corner(loss, residuals, costs, width, out)])


@kernel
def _round_corner(loss: Loss, residuals: Array, costs: Array, width: float, out: Array) -> float:
    """Write φ as a corner at r = 0 less lower * r, and make the corner quadratic on the band."""
    q, change, inverse_power = loss.power, 0.0, 1 / loss.power
    top = (loss.upper + loss.lower) * width**q
    ramp = q * top / (width * width) if width > 0 else 0.0
    for i in range(len(residuals)):
        r, size = residuals[i], abs(costs[i])
        inside, beyond = (r > 0) & (r < width), (r > 0) & (r >= width)
        corner = (out[0, i] + loss.lower) * r * inverse_power
        change += size * ((ramp * r * r / 2 - corner) * inside + (q / 2 - 1) * top * beyond)
        out[0, i], out[1, i] = costs[i] * (-loss.lower if inside else out[0, i]), costs[i] * ramp * r * inside
        out[2, i], out[3, i] = 0.0 if inside else size * out[2, i], size * ramp * inside
        out[4, i] = (size > 0) & (abs(r - width / 4) < width)
    return change


@kernel
def _curved_rows(Z: Array, bends: Array, slopes: Array, pull: Array) -> Array:
    """sqrt(bend) z for the rows that have a bend. Their slope * z is added to `pull`."""
    count = 0
    for bend in bends:
        count += bend > 0
    rows, count = np.empty((count, Z.shape[1])), 0
    for i in range(len(Z)):
        if bends[i] > 0:
            z, row, root, slope = Z[i], rows[count], np.sqrt(bends[i]), slopes[i]
            for j in range(len(z)):
                row[j] = root * z[j]
                pull[j] += slope * z[j]
            count += 1
    return rows


def compute_gram(Z: Array, bends: Array, slopes: Array, pull: Array) -> Array:
    rows = _curved_rows(view_read_only(Z), bends, slopes, pull)
    return rows.T @ rows


def survey(design: Design, cuts: Cuts, requests: list[Request]) -> Survey:
    """One pass over the rows."""
    return Survey(*design.total(partial(_survey_block, cuts, requests), max(2048, 2**20 // len(design.turn))))


def _survey_block(
    cuts: Cuts, requests: list[Request], Z: Array, labels: Index, margins: Array, weights: Array
) -> Survey:
    h, (b, m) = len(requests), Z.shape
    values, out = np.array([request.theta for request in requests]) @ Z.T, np.empty((5, b))
    found = Survey(np.empty((h, 2)), np.zeros((h, 2, m)), *np.zeros((3, h), object))
    for k, (j, _, width, hessian, limit) in enumerate(requests):
        costs = cuts.compute_residuals(j, values[k], labels, margins, weights)
        found.losses[k] = evaluate_rounded_loss(cuts.get_loss(j), values[k], costs, width, out)
        values[k] = out[0]  # from here on, the weights of the gradient off the band
        if hessian and not cuts.loss.piecewise_linear:
            found.off[k] = compute_gram(Z, out[2], out[0], found.pulls[k, 0])
        if width:
            found.on[k] = compute_gram(Z, out[3], out[1], found.pulls[k, 1])
        near, parts = np.flatnonzero(out[4] > 0) if width else (), None
        if limit and width:
            columns = margins[near, cuts.sources[j]], np.sign(costs[near]), np.abs(costs[near])
            parts = [np.column_stack([Z[near], *columns])]
        found.fetched[k] = Fetched(len(near), limit, parts)
    found.pulls[:, 0] = values @ Z  # of all rows off the band, curved or not
    return found
