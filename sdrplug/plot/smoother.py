"""The smooth curve that is drawn through a scatterplot."""

import numpy as np
from matplotlib.axes import Axes

from sdrplug.runtime.arrays import Array

SPAN = 0.5  # the share of the rows that each local fit uses
GRID_SIZE = 60
END_QUANTILE = 0.005  # the curve stops short of the most extreme rows, which it would only interpolate


def compute_local_linear_fit(x: Array, y: Array, grid: Array) -> Array:
    """Cleveland's (1979) local linear regression of y on x, with tricube weights, at each point of `grid`."""
    offsets = x - grid[:, None]
    radii = np.quantile(np.abs(offsets), SPAN, axis=1, keepdims=True) * (1 + 1e-6) + 1e-300
    weights = (1 - (np.minimum(np.abs(offsets), radii) / radii) ** 3) ** 3
    weights /= weights.sum(axis=1, keepdims=True)
    centers = (weights * offsets).sum(axis=1)
    offsets -= centers[:, None]
    variances = (weights * offsets**2).sum(axis=1) + 1e-12 * x.var() + 1e-300
    return weights @ y - centers * ((weights * offsets) @ (y - y.mean())) / variances


def draw_smoother(ax: Axes, x: Array, y: Array) -> None:
    grid = np.linspace(np.quantile(x, END_QUANTILE), np.quantile(x, 1 - END_QUANTILE), GRID_SIZE)
    ax.plot(grid, compute_local_linear_fit(x, y, grid), color="C3", linewidth=1.8, zorder=4)
