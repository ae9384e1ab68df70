"""Reads the limits of a numeric response."""

from typing import Any

import numpy as np

from sdrplug.runtime.arrays import Array


def read_bounds(bounds: Any, y: Array, target_names: list[str]) -> Array:
    """(low, high) as an array (2, L), infinite on an open side. Every row of y (n, L) must lie within it."""
    limits = np.empty((2, y.shape[1]))
    try:
        for row, side, default in zip(limits, bounds, (-np.inf, np.inf), strict=True):
            if hasattr(side, "keys") and set(target_names) <= set(side.keys()):
                side = [side[name] for name in target_names]
            row[:] = [default if value is None else value for value in np.atleast_1d(side)]
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"bounds must be (low, high), each None, a number, or {y.shape[1]} numbers; got {bounds!r}."
        ) from error
    if not (limits[0] < limits[1]).all():
        raise ValueError(f"bounds must have low < high, got {bounds!r}.")
    for row, column in np.argwhere((y < limits[0]) | (y > limits[1]))[:1]:
        raise ValueError(
            f"{target_names[column]!r} has the value {y[row, column]:g}, which is outside its bounds "
            f"({limits[0, column]:g}, {limits[1, column]:g})."
        )
    return limits
