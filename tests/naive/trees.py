"""Oblivious trees, written directly."""

import numpy as np


def find_leaves(X, features, thresholds):
    return (X[:, features] > thresholds) @ 2 ** np.arange(len(features))[::-1]


def choose_splits(X, gradients, hessians, features, thresholds, penalty):
    """For each level, the index of the candidate with the largest gain."""

    def compute_gain(choices):
        levels = np.arange(len(choices))
        leaves = find_leaves(X, features[levels, choices], thresholds[levels, choices])
        return sum(
            gradients[leaves == k].sum() ** 2 / (hessians[leaves == k].sum() + penalty) for k in set(leaves)
        )

    chosen = []
    for _ in features:
        chosen.append(int(np.argmax([compute_gain([*chosen, index]) for index in range(features.shape[1])])))
    return chosen
