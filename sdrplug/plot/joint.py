"""The joint posterior of two targets."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sdrplug.plot.canvas import axes, label, legend
from sdrplug.plot.forecasts import read_posterior_rows
from sdrplug.plot.inputs import read_fit, read_target
from sdrplug.posterior.distribution import Posterior
from sdrplug.runtime.arrays import Array

REGION_PROBABILITIES = (0.99, 0.9, 0.5)
DRAW_COUNT, GRID_SIZE = 4000, 100
MIN_MARKED_MASS, MAX_MARKED_MODES = 0.05, 5


def joint_posterior(
    fit: Any, X: Any, y: Any = None, *, targets: Any = (0, 1), noise: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the 50%, 90% and 99% highest-density regions of two targets, and the modes, for one row of X.

    y: the observed response of that row, which is drawn as a star.
    targets: two columns of y, by name or number. The others are integrated out.
    noise: as for `fit.posterior`.
    """
    fit = read_fit(fit)
    posterior, observed, _ = read_posterior_rows(fit, X, y, noise, 1)
    if fit.schema.n_targets == 1:
        raise ValueError("joint_posterior needs two targets, and y had one. Try plot.posterior.")
    pair = [read_target(fit, target) for target in targets] if np.ndim(np.array(targets, object)) else []
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ValueError(f"targets must be two different columns of y, got {targets!r}.")
    marginal = _select_targets(posterior, pair)
    draws = marginal.sample(DRAW_COUNT)
    thresholds = np.quantile(marginal.logpdf(draws), 1 - np.array(REGION_PROBABILITIES))
    limits = np.tile([[-np.inf], [np.inf]], 2) if marginal.bounds is None else marginal.bounds
    grid = np.meshgrid(*map(_build_axis, draws[0].T, limits.T))
    levels = marginal.logpdf(np.dstack(grid).reshape(1, -1, 2)).reshape(grid[0].shape)
    ax, colors = axes(ax), colormaps["Blues"](np.linspace(0.25, 0.8, len(thresholds)))
    ax.contourf(*grid, levels, [*thresholds, levels.max() + 1], colors=colors)
    entries: list[tuple[Artist, str]] = [
        (Patch(color=color), f"{probability:.0%} region")
        for color, probability in zip(colors[::-1], REGION_PROBABILITIES[::-1], strict=True)
    ]
    (locations,), (masses,) = posterior.find_modes(MAX_MARKED_MODES)
    locations, masses = locations[masses >= MIN_MARKED_MASS][:, pair], masses[masses >= MIN_MARKED_MASS]
    entries.append((ax.plot(*locations.T, "x", color="C1", mew=2, clip_on=False)[0], "mode and its mass"))
    for location, mass in zip(locations, masses, strict=True):
        box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 1}
        ax.annotate(
            f"{mass:.0%}", tuple(location), (8, -4), textcoords="offset points", size="small", bbox=box
        )
    if observed is not None:
        entries.append((ax.plot(*observed[0, pair], "*", color="C3", ms=10, clip_on=False)[0], "observed"))
    label(ax, fit.schema.response_names[pair[0]], fit.schema.response_names[pair[1]], fit.method)
    ax.set_xlim(ax.get_xlim())
    ax.set_ylim(ax.get_ylim())
    ax.scatter(draws[0, :500, 0], draws[0, :500, 1], s=0)  # the legend avoids points, but not contours
    legend(ax, entries)
    return ax


def _select_targets(posterior: Posterior, pair: list[int]) -> Posterior:
    """The marginal of two targets. It ignores the bounds of the others."""
    return replace(
        posterior,
        locations=posterior.locations[..., pair],
        shapes=posterior.shapes[..., pair, :][..., pair],
        target_names=None,
        bounds=None if posterior.bounds is None else posterior.bounds[:, pair],
    )


def _build_axis(draws: Array, limits: Array) -> Array:
    """Grid lines that span the draws within the limits, and are closer where the draws are dense."""
    low, high = np.quantile(draws, [0.001, 0.999])
    ends = np.clip([low - 0.15 * (high - low), high + 0.15 * (high - low)], *limits)
    quantiles = np.quantile(draws, np.linspace(0.001, 0.999, GRID_SIZE))
    return np.union1d(np.linspace(ends[0], ends[1], GRID_SIZE), quantiles)
