"""Columns that are nearly constant, such as the indicator of a rare level.

A component's variance of such a column collapses to the noise floor. Any row with another value is then so
far away that this column alone picks its component, and stretches a Student posterior without limit.
"""

import numpy as np

from sdrplug.toolkit import Array

# With `dequantize`, a column's unusual values are at most this many noise standard deviations from its usual
# one. That is still decisive where they do separate components, and it changes only columns that have their
# usual value in about 15 of 16 rows or more.
MAX_JUMP_RATIO = 4.0


def measure_jumps(X: Array, weights: Array) -> Array:
    """For each column, the root mean square distance from its median of the values that differ from it.

    It is 0 for a column that is not sparse, and NaN for a constant one.
    """
    squares = np.square(X - np.median(X, axis=0))
    unusual_weights = weights @ (squares > 0)
    jumps = np.sqrt(weights @ squares / np.where(unusual_weights > 0, unusual_weights, np.nan))
    return np.where(MAX_JUMP_RATIO**2 * unusual_weights > weights.sum(), 0.0, jumps)
