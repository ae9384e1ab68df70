"""A selector's evidence. Only the shape of its table is used, so any selector's can be drawn."""

from numbers import Real
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sdrplug.fit import Fit
from sdrplug.options import check_choice, option_names
from sdrplug.plot.canvas import axes, label, legend, swatch, whole_ticks
from sdrplug.plot.inputs import read_fit
from sdrplug.runtime.arrays import Array

_LEAST_P = 1e-12  # smaller p-values would squeeze the part of the axis where decisions are made


def evidence(fit: Any, *, column: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw a column of `fit.selection.table` against the first size, and ring what was chosen.

    A second size is shown by colour. If the table has a `weight`, rings show the weights.

    column: by default `p_value` if every row has one, and otherwise the first column of numbers that is
        not an option of the method.
    """
    fit = read_fit(fit)
    selection = fit.selection
    numbers = _numbers(fit)
    column = _measure(fit, numbers, column)
    values = numbers[column]
    sizes = [size for size in fit.spec.sizes if size in numbers]
    sizes = [size for size in sizes if np.nanmin(numbers[size]) < np.nanmax(numbers[size])] or sizes[:1]
    places = numbers[sizes[0]] if sizes else np.arange(1.0, len(values) + 1)
    ax, what = axes(ax), column
    if column == "p_value":
        what += f" (at least {_LEAST_P:g})" if np.nanmin(values) < _LEAST_P else ""
        values = np.maximum(values, _LEAST_P)
        ax.set(yscale="log", ylim=(min(np.nanmin(values), 0.01) / 5, 5))
    elif 0 < 100 * np.nanmin(values) < np.nanmax(values):
        ax.set_yscale("log")
    entries: list[tuple[Artist, str]] = []
    # Rows share a place when other options vary too, and a line through them would mean nothing.
    joined = len(set(zip(places, *(numbers[size] for size in sizes), strict=True))) == len(places)
    if len(sizes) > 1:
        levels = np.unique(numbers[sizes[1]])
        for level, colour in zip(levels, colormaps["viridis"](np.linspace(0, 0.9, len(levels))), strict=True):
            rows = numbers[sizes[1]] == level
            _series(ax, places[rows], values[rows], colour, joined)
            entries.append((swatch(colour), f"{level:g}"))
    else:
        _series(ax, places, values, "C0", joined)
    if "weight" in numbers:
        areas = np.where(numbers["weight"] > 0, 50 + 900 * numbers["weight"], 0)
        verdict = f"{np.count_nonzero(areas)} of {len(areas)} averaged"
    else:
        shared = [name for name in selection.chosen if name in numbers]
        picked = [all(row.get(name) == selection.chosen[name] for name in shared) for row in selection.table]
        areas = 160.0 * np.array(picked) * bool(shared)
        verdict = ", ".join(f"{size}={selection.chosen[size]}" for size in sizes if size in selection.chosen)
        if sizes and sizes[0] in selection.chosen:  # the choice may lie beyond the last row
            ax.axvline(selection.chosen[sizes[0]], color="C3", linestyle=":", linewidth=1, zorder=1)
    ringed = areas > 0
    ax.scatter(places[ringed], values[ringed], areas[ringed], facecolors="none", edgecolors="C3", zorder=3)
    ax.margins(0.08)
    left, right = ax.get_xlim()
    ax.set_xlim(min(left, np.nanmin(places) - 0.5), max(right, np.nanmax(places) + 0.5))
    whole_ticks(ax)
    title = f"{fit.method} by {selection.selector}" + (f": {verdict}" if verdict else "")
    label(ax, sizes[0] if sizes else "row of the table", what, title)
    if entries:
        legend(ax, entries, sizes[1])
    return ax


def _numbers(fit: Fit) -> dict[str, Array]:
    """The table's columns of numbers, with NaN where a row has no finite one."""
    table, found = fit.selection.table, {}
    if fit.selection.selector is None:
        raise ValueError("The sizes were pinned, so there is no evidence to draw: leave a size open.")
    for name in dict.fromkeys(name for row in table for name in row):
        cells = [row.get(name) for row in table]
        values = np.array(
            [c if isinstance(c, Real) and not isinstance(c, bool) else np.nan for c in cells], float
        )
        if np.isfinite(values).any():
            found[name] = np.where(np.isfinite(values), values, np.nan)
    return found


def _measure(fit: Fit, numbers: dict[str, Array], column: str | None) -> str:
    measures = [name for name in numbers if name not in option_names(type(fit.spec))]
    if not measures:
        raise ValueError(f"The {fit.selection.selector!r} selector left no numbers to draw in its table.")
    if column is not None:
        check_choice("column", column, measures)
        return column
    return "p_value" if "p_value" in numbers and not np.isnan(numbers["p_value"]).any() else measures[0]


def _series(ax: Axes, places: Array, values: Array, colour: Any, joined: bool) -> None:
    order = np.argsort(places)
    ax.plot(places[order], values[order], "o-" if joined else "o", color=colour, markersize=4, linewidth=1.2)
