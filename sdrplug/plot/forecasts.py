"""Predictions against observations, and posterior densities."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sdrplug.data.predictors import read_predictors
from sdrplug.data.response import read_targets
from sdrplug.plot.canvas import axes, dots, label, legend, palette
from sdrplug.plot.inputs import read_fit, read_shown, read_target, wrong_kind
from sdrplug.posterior.distribution import Posterior
from sdrplug.posterior.fits import PosteriorFit
from sdrplug.runtime.arrays import Array

_MOST_BARS = 150
_MOST_CURVES = 10


def predictions(
    fit: Any,
    X: Any,
    y: Any,
    *,
    level: float | None = 0.9,
    target: int | str = 0,
    max_points: int = 10_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw predicted against observed y. An interval holds its observation if it crosses the diagonal.

    level: that of the intervals, which are drawn for at most 150 rows; None for no intervals.
    target: the column of y, by name or number.
    max_points: beyond this many rows, a random sample is drawn.
    """
    fit = read_fit(fit)
    if fit.classes is not None:
        raise wrong_kind(fit, "numeric predictions when y holds classes", "summary")
    j, shown = read_target(fit, target), read_shown(fit, X, y, max_points)
    n, observed, name = len(shown.y), shown.y[:, j], fit.schema.response_names[j]
    predicted = fit.predict(shown.X).reshape(n, -1)[:, j]
    bounds = None if level is None else fit.predict_interval(shown.X, level)
    ax = axes(ax)
    ax.scatter(observed, predicted, color="C0", zorder=2, **dots(n))
    ax.axline((observed.mean(),) * 2, slope=1, color="0.2", linewidth=0.8, zorder=3)
    if level is not None and bounds is not None:
        lower, upper = (bound.reshape(n, -1)[:, j] for bound in bounds)
        some = np.arange(n) if n <= _MOST_BARS else _spread(predicted, _MOST_BARS // 2)
        bars = ax.vlines(observed[some], lower[some], upper[some], "C1", linewidth=0.8, alpha=0.8)
        bars.set_zorder(1 if n <= 1000 else 2.5)
        held = np.mean((lower <= observed) & (observed <= upper))
        legend(ax, [(bars, f"{100 * level:g}% intervals: {held:.0%} hold y")])
    label(ax, f"observed {name}", f"predicted {name}", shown.title)
    return ax


def posterior(
    fit: Any, X: Any, y: Any = None, *, target: int | str = 0, noise: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw the posterior density of one target, for one row of X or for up to ten.

    y: the observed responses of those rows, which are drawn as dashed lines.
    target: the column of y, by name or number.
    noise: as for `fit.posterior`.
    """
    fit = read_fit(fit)
    laws, observed, names = read_posterior_rows(fit, X, y, noise, _MOST_CURVES)
    j, n = read_target(fit, target), len(laws)
    ends = laws.quantile([0.001, 0.999])[..., j]
    ax = axes(ax)
    entries: list[tuple[Artist, str]] = []
    for i, colour in enumerate(palette(n)):
        grid, density = _compute_marginal(laws[i], j, *ends[:, i])
        entries.append((ax.plot(grid, density, color=colour)[0], f"row {names[i]}"))
        ax.fill_between(grid, density, color=colour, alpha=0.15, linewidth=0)
        if observed is not None:
            ax.axvline(observed[i, j], color=colour, linestyle="--", linewidth=1)
    ax.set_ylim(bottom=0)
    dashes = "" if observed is None else " (dashed: observed)"
    label(ax, fit.schema.response_names[j] + dashes, "posterior density", fit.method)
    if n > 1:
        legend(ax, entries)
    return ax


def read_posterior_rows(
    fit: Any, X: Any, y: Any, noise: Any, max_count: int
) -> tuple[Posterior, Array | None, Any]:
    """The posterior of one row of X or of up to `max_count`, their observed y (n, L), and their labels."""
    if not isinstance(fit, PosteriorFit):
        raise wrong_kind(fit, "posterior", "predictions")
    if np.ndim(X) < 2 and (fit.schema.n_features > 1 or np.size(X) == 1):
        X, y = _as_row(X), None if y is None else _as_row(y)
    n = read_predictors(X, fit.schema).shape[0]
    if not 1 <= n <= max_count:
        allowed = "1 posterior" if max_count == 1 else f"1 to {max_count} posteriors"
        raise ValueError(f"One picture shows {allowed}, and X has {n:,} rows: pass X[:{min(3, max_count)}].")
    observed = None if y is None else read_targets(y, fit.schema)
    if observed is not None and len(observed) != n:
        raise ValueError(f"X has {n} rows but y has {len(observed)}.")
    result = fit.posterior(X, noise)
    if np.isnan(result.weights).any():
        raise ValueError("A row of X has no observed entry, so it has no posterior to draw.")
    return result, observed, X.index if hasattr(X, "iloc") else range(n)


def _spread(values: Array, count: int) -> Array:
    """The places of at most `count` values that cover the range evenly."""
    order = np.argsort(values)
    return order[np.unique(np.searchsorted(values[order], np.linspace(values.min(), values.max(), count)))]


def _as_row(values: Any) -> Any:
    return (
        values.to_frame().T if hasattr(values, "iloc") and values.ndim == 1 else np.reshape(values, (1, -1))
    )


def _compute_marginal(row: Posterior, target: int, low: float, high: float) -> tuple[Array, Array]:
    """A grid, and one row's density of a target on it. The grid is finer at the peaks, however narrow."""
    variances = row.stretches[0] * row.shapes[..., target, target].ravel()
    heaviest = np.argsort(-row.weights[0])[:20]
    near = row.locations[0, heaviest, target] + np.sqrt(variances[heaviest]) * np.linspace(-5, 5, 41)[:, None]
    grid = np.union1d(np.linspace(low, high, 300), near[(low < near) & (near < high)])
    return grid, row.compute_marginal_density(target, grid)[0]
