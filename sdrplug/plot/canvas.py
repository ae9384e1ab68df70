"""Axes, text and colours."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from sdrplug.runtime.arrays import Array

# Text properties for users' names, which matplotlib would otherwise read as TeX.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def axes(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    if ax is None:
        from matplotlib import pyplot

        return pyplot.subplots(figsize=(5.6, 4.2), layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def make_grid(axes: Any, row_count: int, column_count: int, panel_size: tuple[float, float]) -> Array:
    """The given Axes as an array (row_count, column_count), or those of a new figure."""
    if axes is None:
        from matplotlib import pyplot

        size = column_count * panel_size[0], row_count * panel_size[1]
        return pyplot.subplots(row_count, column_count, figsize=size, layout="constrained", squeeze=False)[1]
    grid = np.array(axes, dtype=object)
    if grid.size != row_count * column_count or not all(isinstance(ax, Axes) for ax in grid.flat):
        raise TypeError(
            f"axes must hold {row_count} × {column_count} matplotlib Axes, got {grid.size} objects."
        )
    return grid.reshape(row_count, column_count)


def label(ax: Axes, x: str, y: str, title: str) -> None:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)
    ax.set_title(title, **LITERAL)


def legend(ax: Axes, entries: Sequence[tuple[Artist, str]], title: str | None = None) -> None:
    """A legend that shows its labels as typed. They are set afterwards, or `_a` would be dropped."""
    box = ax.legend(
        [handle for handle, _ in entries],
        ["-"] * len(entries),
        title=title,
        title_fontsize="small",
        fontsize="small",
        ncols=1 + (len(entries) - 1) // 7,
        columnspacing=0.8,
        handletextpad=0.4,
    )
    box.get_title().set(**LITERAL)
    for text, (_, words) in zip(box.get_texts(), entries, strict=True):
        text.set(text=words, **LITERAL)


def swatch(colour: Any) -> Line2D:
    """A dot for a legend."""
    return Line2D([], [], color=colour, marker="o", linestyle="")


def palette(count: int, ordered: bool = False) -> Array:
    """Distinct colours, (count, 4): from dark to light if they are `ordered`."""
    if ordered:
        return colormaps["viridis"](np.linspace(0, 0.9, count))
    if count <= 20:
        return colormaps["tab20"](np.r_[0:20:2, 1:20:2][:count])
    return colormaps["turbo"](np.linspace(0.05, 0.95, count))


def dots(count: int) -> dict[str, Any]:
    """Scatter options that keep `count` points legible."""
    size, alpha = np.interp(np.log10(count), [2, 4], [22, 4]), np.interp(np.log10(count), [2, 4], [0.9, 0.5])
    return {"s": size, "alpha": alpha, "linewidths": 0, "rasterized": count > 2000}


def whole_ticks(ax: Axes) -> None:
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, min_n_ticks=1))
