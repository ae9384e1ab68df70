"""Solves all cuts together on rows that are not held in memory, in a few passes.

Each pass summarises the rows by a gradient and a Hessian, with the loss's corner rounded over the band
0 < r < δ. Newton steps alternate with narrowing the band. Once few rows are near the margin they are
fetched, and the in-memory solver treats them exactly, with all the others in its quadratic term. A step
of zero from that model is the optimality condition of the whole problem.
"""

from functools import partial

import numpy as np

from sdrplug.toolkit import Array, thread_map, track_progress
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.design import Design
from sdrplug_plugins.svm.loss import Loss
from sdrplug_plugins.svm.solver import solve
from sdrplug_plugins.svm.survey import Request, Survey, compute_gram, evaluate_rounded_loss, survey

_MOST_PASSES = 200
_FIRST_WIDTH, _LAST_WIDTH, _STEP = 0.3, 1e-6, 2e-8
_TIES = 0.01  # many rows in a band this narrow may be copies of a few
_ATTEMPTS = 4  # exact steps at one width. Narrowing then goes on, which converges whatever they do.


class _Line:
    """A step that is under trial, with (share of the step, objective, slope) at the ends of a bracket."""

    def __init__(self, start: Array, step: Array, objective: float, gradient: Array, exact: bool) -> None:
        self.start, self.step, self.gradient, self.exact = start, step, gradient, exact
        self.first = self.low = (0.0, objective, float(gradient @ step))
        self.high: tuple[float, float, float] | None = None
        self.share, self.trials = 1.0, 0

    def retry(self, objective: float, gradient: Array) -> Array | None:
        """None if the trial is good enough, and otherwise the next: where the bracket's tangents cross."""
        here = self.share, objective, float(gradient @ self.step)
        lower = objective <= self.first[1] * (1 + 1e-12)
        level = self.exact or self.high is None or abs(here[2]) < -0.5 * self.first[2]
        self.trials += 1
        if self.trials > 12 or (lower and level):
            return None
        if self.exact:  # its slopes are those of the rounded loss
            self.share /= 3
        else:
            self.low, self.high = (here, self.high) if here[2] < 0 and self.high else (self.low, here)
            (a, fa, sa), (b, fb, sb) = self.low, self.high
            self.share = a + (b - a) * np.clip((sb - (fb - fa) / (b - a)) / max(sb - sa, 1e-300), 0.01, 0.9)
        return self.start + self.share * self.step


class _Cut:
    """One cut's progress. `advance` takes what a pass found at `theta`, and moves to the next trial."""

    def __init__(self, theta: Array, loss: Loss, cost: float, done: bool, penalty: Array) -> None:
        self.theta, self.loss, self.done, self.penalty = theta, loss, done, penalty
        self.width, self.last_width = 0.0 if loss.smooth else _FIRST_WIDTH, _LAST_WIDTH * min(1.0, cost)
        self.inverse: Array | None = None  # of the Hessian, for a smooth loss
        self.line: _Line | None = None
        self.limit, self.near = max(2000, 30 * len(theta)), np.inf
        self.attempts = _ATTEMPTS

    def request(self, cut: int, turn: Array) -> Request:
        fetch = self.near < 2 * self.limit or self.width < _TIES
        return Request(cut, turn @ self.theta, self.width, self.inverse is None, self.limit * fetch)

    def advance(self, losses: Array, pulls: Array, off: Array, on: Array, near: int, rows: Array) -> None:
        theta, line, self.near = self.theta, self.line, near
        (true, rounded), gradient = losses + theta[:-1] @ theta[:-1], self.penalty @ theta - pulls.sum(axis=0)
        if line is not None and (trial := line.retry(true if line.exact else rounded, gradient)) is not None:
            self.theta, self.inverse = trial, None
            return
        step, length = self._step(off + on, gradient, true), float(np.linalg.norm(theta))
        # How far the step moves the rows near the margin, in widths of the band.
        shift = np.sqrt(abs(step @ on @ step) / (on[-1, -1] or 1)) + np.linalg.norm(step) / max(1, length) / 2
        shift /= self.width or np.inf
        again = line is not None and line.exact and line.trials == 1
        if line is not None and line.exact and near > self.limit:
            self.attempts = 0
        exact = len(rows) > 0 and self.attempts > 0 and (shift < 0.5 or again)
        if exact:
            self.attempts -= 1
            step = self._exact(theta, rows, pulls.sum(axis=0), off + on) - theta
        self.theta, self.line = theta + step, _Line(theta, step, true if exact else rounded, gradient, exact)
        if exact or on[-1, -1] == 0:  # the model had the true loss
            idle = again and line is not None and true >= line.first[1] * (1 - 1e-13)  # then t is not unique
            self.done = bool(np.linalg.norm(step[:-1] if idle else step) <= _STEP * length)
        elif shift < 0.2 and (near > self.limit or self.attempts == 0):
            self._narrow(theta, gradient, pulls[1], self.penalty + off + on, on)

    def _step(self, found: Array, gradient: Array, objective: float) -> Array:
        if self.width:
            return _newton(self.penalty + found, gradient, objective)
        if self.inverse is None:
            self.inverse = np.linalg.inv(_damped(self.penalty + found, gradient, objective))
        elif self.line is not None:  # BFGS keeps it fresh without another costly pass
            moved, change = self.theta - self.line.start, gradient - self.line.gradient
            if (curvature := moved @ change) > 0:
                bent = self.inverse @ change
                other = ((1 + change @ bent / curvature) / 2 * moved - bent) / curvature
                self.inverse += np.array([moved, other]).T @ np.array([other, moved])
        return -self.inverse @ gradient

    def _narrow(self, theta: Array, gradient: Array, pull: Array, hessian: Array, on: Array) -> None:
        """Narrow the band, and predict the move by supposing that its rows stay in it."""
        self.done = self.width <= self.last_width
        for factor in (100.0, float(np.clip(1.5 * self.near / self.limit, 2, 6))):
            extra = factor ** (2 - self.loss.power) - 1
            self.theta = theta + _newton(hessian + extra * on, gradient - extra * pull, 0.0)
            # They do stay when ψ shrinks with the band, for then a whole side lies on the margin.
            if self.done or np.linalg.norm(self.theta[:-1]) < 0.5 * self.width / factor:
                break
        self.width, self.near, self.line = self.width / factor, self.near / min(factor, 6), None
        self.attempts = _ATTEMPTS

    def _exact(self, theta: Array, rows: Array, pull: Array, hessian: Array) -> Array:
        """Take the fetched rows out of the summary, and minimise with their true loss."""
        Z, margins = np.ascontiguousarray(rows[:, :-3]), rows[:, -3].copy()
        signs, costs, theta, out = (
            rows[:, -2],
            rows[:, -2] * rows[:, -1],
            theta.copy(),
            np.empty((5, len(rows))),
        )
        evaluate_rounded_loss(self.loss, margins - signs * (Z @ theta), costs, self.width, out)
        others = np.zeros_like(hessian)
        if not self.loss.piecewise_linear:
            others = hessian - compute_gram(Z, out[2] + out[3], out[0], np.zeros(len(theta)))
        linear = pull - (out[0] + out[1]) @ Z + others @ theta
        solve(self.loss, Z, costs, margins, self.penalty + others, linear, theta)
        return theta


def _damped(hessian: Array, gradient: Array, objective: float) -> Array:
    """The offset has no penalty to bound its step, and a whole interval of offsets may be optimal."""
    damped = hessian.copy()
    damped[-1, -1] = max(damped[-1, -1], abs(gradient[-1]), 1e-3 * objective)
    return damped


def _newton(hessian: Array, gradient: Array, objective: float) -> Array:
    return -np.linalg.solve(_damped(hessian, gradient, objective), gradient)


def _advance(turn: Array, states: list[_Cut], found: Survey, place: int) -> None:
    """Hand one cut its part of a pass's findings, in whitened coordinates."""
    losses, pulls, *hessians, fetched = (part[place] for part in found)
    off, on = (turn.T @ H @ turn if np.ndim(H) else np.zeros((turn.shape[1],) * 2) for H in hessians)
    rows = np.vstack([np.empty((0, len(turn) + 3)), *(fetched.parts or ())])
    rows = np.hstack([rows[:, :-3] @ turn, rows[:, -3:]])
    states[place].advance(losses, pulls @ turn, off, on, len(rows) or fetched.count, rows)


def refine(design: Design, cuts: Cuts, planes: Array, costs: Array, solved: Array) -> tuple[Array, Array]:
    """From planes that are roughly right, find those not yet `solved`. Return all, and which now are."""
    h, m = planes.shape
    states = [_Cut(planes[j], cuts.get_loss(j), costs[j], solved[j], design.penalty) for j in range(h)]
    for _ in track_progress(range(_MOST_PASSES), "passes"):
        if not (going := [(j, state) for j, state in enumerate(states) if not state.done]):
            break
        requests = [state.request(j, design.turn) for j, state in going]
        found = survey(design, cuts, requests)
        advance = partial(_advance, design.turn, [state for _, state in going], found)
        list(thread_map(advance, range(len(going)), 2000.0 * len(going) * m * m))
    return np.array([state.theta for state in states]), np.array([state.done for state in states])
