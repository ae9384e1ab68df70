"""Plots of the scores: the summary plot, y against each direction, and the scatterplot matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from sdrplug.data.frames import convert_to_array, require_same_row_order
from sdrplug.data.labels import MISSING_CODE, encode_labels
from sdrplug.fit import Fit
from sdrplug.plot.canvas import LITERAL, axes, dots, label, legend, make_grid, palette, swatch
from sdrplug.plot.inputs import Shown, read_columns, read_fit, read_scores, read_target
from sdrplug.plot.smoother import draw_smoother
from sdrplug.posterior.fits import PosteriorFit
from sdrplug.reduction.linear_fit import LinearFit
from sdrplug.runtime.arrays import Array

MAX_NAMED_CLASSES = 21
DEFAULT_PANEL_COUNT, MAX_PANEL_COUNT = 4, 8
HISTOGRAM_BIN_COUNT = 25


@dataclass(frozen=True, eq=False)
class _Colors:
    """What colours the points: numbers, or indexes into `labels`."""

    values: Array
    labels: list[Any] | None
    title: str | None
    ordered: bool = False

    def get_palette(self) -> Array:
        assert self.labels is not None
        return palette(len(self.labels), self.ordered)

    def draw_points(self, ax: Axes, x: Array, y: Array, size_factor: float = 1.0) -> Any:
        style = dots(len(x))
        style["s"] *= size_factor
        if self.labels is not None:
            return ax.scatter(x, y, c=self.get_palette()[self.values], **style)
        low, high = np.quantile(self.values, [0.01, 0.99])  # a few outliers would use up the colours
        norm = Normalize(low, high) if low < high else Normalize()
        del style["alpha"]  # the colour bar would fade too
        return ax.scatter(x, y, c=self.values, norm=norm, **style)

    def draw_key(self, ax: Axes, points: Any, colorbar_axes: Any) -> None:
        if self.labels is None:
            ax.figure.colorbar(points, ax=colorbar_axes, extend="both").set_label(self.title or "", **LITERAL)
        elif len(present := np.unique(self.values)) <= MAX_NAMED_CLASSES:
            legend(ax, [(swatch(self.get_palette()[k]), str(self.labels[k])) for k in present], self.title)


def summary(
    fit: Any,
    X: Any,
    y: Any,
    *,
    directions: int | Sequence[int] | None = None,
    target: int | str = 0,
    held_out: bool | None = None,
    max_points: int = 10_000,
    ax: Axes | None = None,
) -> Axes:
    """Draw y against the reduced predictors.

    directions: columns of `transform`, from 0. One is drawn against y, and two against each other with y
        as the colour. By default, the first two if there are two; for a posterior, the target's mean.
    target: the column of y, by name or number.
    held_out: score each training row by a refit that did not see it. None does so for wide data.
    max_points: beyond this many rows, a random sample is drawn. Rare classes stay in it.
    """
    fit = read_fit(fit)
    j, (shown, scores) = read_target(fit, target), read_scores(fit, X, y, max_points, held_out)
    default = [j] if isinstance(fit, PosteriorFit) else [0, 1][: scores.shape[1]]
    columns = read_columns(default if directions is None else directions, scores.shape[1])
    if len(columns) > 2:
        raise ValueError(f"One picture shows one or two directions, not {len(columns)}.")
    ax, colors = axes(ax), _color_by_response(fit, shown, j)
    if len(columns) == 1:
        _draw_response(ax, scores[:, columns[0]], colors)
        y_label = fit.schema.response_names[j]
    else:
        colors.draw_key(ax, colors.draw_points(ax, *scores[:, columns].T), ax)
        y_label = _orient_axis(ax.yaxis, fit, columns[1])
    label(ax, _orient_axis(ax.xaxis, fit, columns[0]), y_label, shown.title)
    return ax


def marginals(
    fit: Any,
    X: Any,
    y: Any,
    *,
    directions: int | Sequence[int] | None = None,
    target: int | str = 0,
    held_out: bool | None = None,
    max_points: int = 10_000,
    axes: Any = None,
) -> Array:
    """Draw y against each direction (by default the first four), with a local linear smoother.

    axes: one Axes for each direction. The other arguments are as for `summary`.
    """
    fit = read_fit(fit)
    j, (shown, scores) = read_target(fit, target), read_scores(fit, X, y, max_points, held_out)
    columns, colors = _read_panel_columns(directions, scores), _color_by_response(fit, shown, j)
    grid = make_grid(axes, 1, len(columns), (3.8, 3.4))[0]
    for index, (ax, column) in enumerate(zip(grid, columns, strict=True)):
        positions = _draw_response(ax, scores[:, column], colors)
        if colors.labels is None or colors.ordered or positions.max() == 1:
            draw_smoother(ax, scores[:, column], positions)
        y_label, title = ("", "") if index else (fit.schema.response_names[j], shown.title)
        label(ax, _orient_axis(ax.xaxis, fit, column), y_label, title)
    return grid


def pairs(
    fit: Any,
    X: Any,
    y: Any,
    *,
    groups: Any = None,
    directions: int | Sequence[int] | None = None,
    target: int | str = 0,
    held_out: bool | None = None,
    max_points: int = 10_000,
    axes: Any = None,
) -> Array:
    """Draw the scatterplot matrix of the directions (by default the first four) and a numeric y.

    groups: a label for each row, or the name of a column of X, that colours the points. By default, y.
    axes: a square array of Axes. The other arguments are as for `summary`.
    """
    fit = read_fit(fit)
    j, (shown, scores) = read_target(fit, target), read_scores(fit, X, y, max_points, held_out)
    columns = _read_panel_columns(directions, scores)
    colors = _color_by_response(fit, shown, j) if groups is None else _color_by_group(groups, X, shown)
    variables = [*scores[:, columns].T, *([shown.y[:, j]] if shown.labels is None else [])]
    count, points = len(variables), None
    grid = make_grid(axes, count, count, (max(2.2, 5 / count),) * 2)
    for (row, column), ax in np.ndenumerate(grid):
        if row == column:
            _draw_histogram(ax, variables[row], colors)
        else:
            points = colors.draw_points(ax, variables[column], variables[row], 0.5)
        x_label, y_label = (
            _orient_axis(axis, fit, columns[k]) if k < len(columns) else fit.schema.response_names[j]
            for axis, k in ((ax.xaxis, column), (ax.yaxis, row))
        )
        if row == column:
            ax.yaxis.set_inverted(False)
        title = shown.title if row == column == 0 else ""
        label(ax, x_label if row == count - 1 else "", "" if column else y_label, title)
        ax.tick_params(labelbottom=row == count - 1, labelleft=column == 0)
    grid[0, -1].tick_params(left=False, right=True, labelright=True)  # the first panel is a histogram
    if colors.labels is not None:
        grid[0, 0].set_ylim(top=2 * grid[0, 0].get_ylim()[1])  # room for the legend
    colors.draw_key(grid[0, 0], points, grid)
    return grid


def _read_panel_columns(directions: Any, scores: Array) -> list[int]:
    default = range(min(scores.shape[1], DEFAULT_PANEL_COUNT))
    columns = read_columns(default if directions is None else directions, scores.shape[1])
    if len(columns) > MAX_PANEL_COUNT:
        raise ValueError(f"One figure shows at most {MAX_PANEL_COUNT} directions, not {len(columns)}.")
    return columns


def _orient_axis(axis: Any, fit: Fit, column: int) -> str:
    """Point a score's axis as its standardised loadings do, and return its label."""
    if isinstance(fit, PosteriorFit):
        return f"posterior mean of {fit.schema.response_names[column]}"
    is_reversed = isinstance(fit, LinearFit) and column < fit.n_directions and fit.loading_signs[column] < 0
    if is_reversed:
        axis.set_inverted(True)
    return f"direction {column + 1}" + (" (axis reversed)" if is_reversed else "")


def _color_by_response(fit: Fit, shown: Shown, target: int) -> _Colors:
    is_named = shown.labels is None or fit.schema.target_names is not None
    title = fit.schema.response_names[target] if is_named else None
    return _Colors(shown.y[:, target], shown.labels, title, fit.schema.ordered)


def _color_by_group(groups: Any, X: Any, shown: Shown) -> _Colors:
    title = groups if isinstance(groups, str) else getattr(groups, "name", None)
    groups = X[groups] if isinstance(groups, str) else groups
    require_same_row_order(X=X, groups=groups)
    entries = convert_to_array(groups, "groups")
    if entries.shape != (shown.source_count,):
        raise ValueError(f"X has {shown.source_count} rows but groups has shape {entries.shape}.")
    codes, labels = encode_labels(entries)
    codes = np.where(codes == MISSING_CODE, len(labels), codes)[shown.index]
    return _Colors(codes, [*labels.tolist(), "(missing)"], None if title is None else str(title))


def _draw_response(ax: Axes, scores: Array, colors: _Colors) -> Array:
    """Draw y against one score, and return each row's height. Classes are jittered about theirs."""
    if colors.labels is None:
        ax.scatter(scores, colors.values, **dots(len(scores)))
        return colors.values
    present, positions = np.unique(colors.values, return_inverse=True)
    ticks = range(0, len(present), 1 + (len(present) - 1) // MAX_NAMED_CLASSES)
    ax.set_yticks(ticks, [str(colors.labels[present[k]]) for k in ticks], **LITERAL)
    colors.draw_points(ax, scores, positions + np.random.default_rng(0).uniform(-0.3, 0.3, len(scores)))
    return positions


def _draw_histogram(ax: Axes, values: Array, colors: _Colors) -> None:
    edges = np.histogram_bin_edges(values, HISTOGRAM_BIN_COUNT)
    if colors.labels is None or len(present := np.unique(colors.values)) > MAX_NAMED_CLASSES:
        ax.hist(values, edges.tolist(), color="0.6")
    else:
        for code in present:
            ax.hist(
                values[colors.values == code],
                edges.tolist(),
                color=tuple(colors.get_palette()[code]),
                alpha=0.5,
            )
    ax.set_yticks([])
