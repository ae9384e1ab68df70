"""Slices of about equal weight that keep ties together."""

import numpy as np


def cuts(values, weights, n_slices, few_values=0, few_rows=0.0):
    """The top of every slice but the last: the values whose cumulative weights are nearest to equal steps."""
    tops, total = np.unique(values)[:-1], weights.sum()
    below = {top: weights[values <= top].sum() for top in tops}
    if len(tops) < max(n_slices, few_values):
        wanted = list(tops)
    else:
        wanted = [min(tops, key=lambda t: abs(n_slices * below[t] - h * total)) for h in range(1, n_slices)]
    kept, previous = [], 0.0
    for top in wanted:
        if below[top] > previous and min(below[top] - previous, total - below[top]) >= few_rows:
            kept.append(top)
            previous = below[top]
    return np.array(kept or sorted(wanted, key=lambda t: abs(2 * below[t] - total))[:1])


def labels(values, n_slices):
    return np.searchsorted(cuts(values, np.ones(len(values)), n_slices), values)
