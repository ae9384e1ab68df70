"""Importances of the predictors."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sdrplug.data.predictors import read_predictors
from sdrplug.data.response import read_numbers
from sdrplug.data.spectra import is_spectral
from sdrplug.data.splitter import draw_rows
from sdrplug.options import check_integer
from sdrplug.plot.canvas import LITERAL, axes, label, legend, palette, swatch
from sdrplug.plot.inputs import read_fit

MAX_PROBE_ROWS = 200


def importances(fit: Any, X: Any, *, top: int = 20, positions: Any = None, ax: Axes | None = None) -> Axes:
    """Draw `fit.compute_importances(X)` for each target or class: curves for spectra, and otherwise bars.

    Several numeric targets have different units, so each one's values are divided by their largest.

    top: draw bars for only this many predictors, the most important.
    positions: a number for each predictor, such as its wavelength. All are then drawn, as curves.
    """
    fit = read_fit(fit)
    check_integer("top", top, 1)
    rows = read_predictors(X, fit.schema)
    row_count, column_count = rows.shape
    if positions is not None and (positions := read_numbers(positions, "positions")).shape != (column_count,):
        raise ValueError(f"positions must hold one number for each of the {column_count} predictors.")
    values, quantity = fit.compute_importances(X), "importance"
    names = fit.schema.response_names if fit.classes is None else [str(name) for name in fit.classes]
    if fit.classes is None and len(names) > 1:
        values, quantity = values / np.maximum(values.max(axis=0), 1e-300), "relative importance"
    ax, colors = axes(ax), palette(len(names))
    if positions is not None or is_spectral(rows.take(draw_rows(row_count, MAX_PROBE_ROWS, 0))):
        abscissas = np.arange(column_count) if positions is None else positions
        order = np.argsort(abscissas)
        for curve, color in zip(values.T, colors, strict=True):
            ax.plot(abscissas[order], curve[order], color=color)
        ax.set_ylim(bottom=0)
        label(ax, "column" if positions is None else "position", quantity, fit.method)
    else:
        order = np.argsort(-values.max(axis=1), kind="stable")[:top]
        ticks, height, predictors = np.arange(len(order)), 0.8 / len(names), fit.feature_names
        for index, color in enumerate(colors):
            ax.barh(ticks - 0.4 + (index + 0.5) * height, values[order, index], height, color=color)
        ax.set_yticks(ticks, [predictors[column] for column in order], **LITERAL)
        ax.set_ylim(len(order) - 0.4, -0.6)
        suffix = f" (largest {top} of {column_count:,})" if column_count > top else ""
        label(ax, quantity, "", fit.method + suffix)
    if len(names) > 1:
        legend(ax, [(swatch(color), name) for color, name in zip(colors, names, strict=True)])
    return ax
