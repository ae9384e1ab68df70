"""Stacking weights (Breiman 1996), from the members' held-out predictions."""

from typing import NamedTuple

import numpy as np

from sdrplug.toolkit import Array, Index

MAX_ITERATIONS = 100
MIN_WEIGHT = 0.05  # a smaller weight is within its sampling error, and the member would only cost time
MIN_PROBABILITY = 1e-12
PRIOR_PRECISION = 25.0  # a priori, each weight is within about 0.2 of an equal share
HUBER_RATIO = 3.0  # errors beyond this multiple of the mean absolute error count linearly


class HeldOut(NamedTuple):
    """For numbers, errors (members, n, L) in standard deviations of y. For classes, the probability given to
    each row's class, (members, n, 1)."""

    values: Array
    weights: Array  # (n,), with mean about 1
    folds: Index  # (n,)
    categorical: bool

    def select_rows(self, mask: Array) -> "HeldOut":
        return HeldOut(self.values[:, mask], self.weights[mask], self.folds[mask], self.categorical)

    def compute_error(self, values: Array) -> float:
        """The log loss, or the mean over the targets of the root mean square, of values (n, L)."""
        if self.categorical:
            return -float(np.average(np.log(np.maximum(values[:, 0], MIN_PROBABILITY)), weights=self.weights))
        return float(np.sqrt(np.average(values**2, axis=0, weights=self.weights)).mean())


def fit_member_weights(held_out: HeldOut) -> Array:
    """Return weights (members, L) that are not negative, and sum to 1 for each target."""
    solve = _maximize_likelihood if held_out.categorical else _minimize_error
    member_weights = np.zeros(held_out.values.shape[::2])
    for target, values in enumerate(held_out.values.transpose(2, 0, 1)):
        members = np.arange(len(values))
        while (weights := solve(values[members], held_out.weights)).min() < MIN_WEIGHT:
            members = np.delete(members, weights.argmin())
        member_weights[members, target] = weights
    return member_weights


def _minimize_error(errors: Array, row_weights: Array) -> Array:
    """Minimize Huber's loss by reweighted least squares. The weights sum to 1, and may be negative."""
    weights = np.full(len(errors), 1 / len(errors))
    limit = HUBER_RATIO * float((np.abs(errors) @ row_weights).min() / row_weights.sum()) + 1e-12
    for _ in range(MAX_ITERATIONS // 10):
        gram = (errors * row_weights * limit / np.maximum(np.abs(weights @ errors), limit)) @ errors.T
        ridge = PRIOR_PRECISION * gram.diagonal().min() / len(row_weights) + 1e-12 * gram.trace() + 1e-100
        weights = np.linalg.solve(gram + ridge * np.eye(len(gram)), np.ones(len(gram)))
        weights /= weights.sum()
    return weights


def _maximize_likelihood(probabilities: Array, row_weights: Array) -> Array:
    """The weights of a mixture, by EM. Stopping early shrinks them towards equality."""
    probabilities = np.maximum(probabilities, MIN_PROBABILITY)
    weights = np.full(len(probabilities), 1 / len(probabilities))
    for _ in range(MAX_ITERATIONS):
        weights *= probabilities @ (row_weights / (weights @ probabilities)) / row_weights.sum()
    return weights


def estimate_stack_error(held_out: HeldOut, trusted: Array) -> float:
    """The stack's error, where the weights for each row come from the `trusted` rows of the other folds."""
    parts = held_out.folds if np.ptp(held_out.folds) else np.arange(len(trusted)) % 2
    combined = held_out.values.mean(axis=0)
    for part in np.unique(parts):
        if (others := trusted & (parts != part)).any():
            weights = fit_member_weights(held_out.select_rows(others))
            combined[parts == part] = np.einsum("ml,mnl->nl", weights, held_out.values[:, parts == part])
    return held_out.compute_error(combined)
