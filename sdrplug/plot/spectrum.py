"""Eigenvalues and loadings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sdrplug.data.response import read_numbers
from sdrplug.inference.bootstrap import Bootstrap
from sdrplug.options import check_integer
from sdrplug.plot.canvas import LITERAL, axes, label, legend, palette, swatch, whole_ticks
from sdrplug.plot.inputs import read_columns, read_fit, wrong_kind
from sdrplug.reduction.linear_fit import LinearFit
from sdrplug.runtime.arrays import Array
from sdrplug.spectral.fits import SpectralFit


def eigenvalues(fit: Any, *, top: int = 20, ax: Axes | None = None) -> Axes:
    """Draw the `top` leading eigenvalues, with their signs. Those of the kept directions are coloured."""
    fit = read_fit(fit)
    if not isinstance(fit, SpectralFit):
        raise wrong_kind(fit, "eigenvalues", "evidence")
    check_integer("top", top, 1)
    ax, values, d = axes(ax), fit.eigenvalues[:top], fit.n_directions
    places = np.arange(1, len(values) + 1)
    ax.bar(places, values, color=["C0" if k <= d else "0.7" for k in places])
    ax.axhline(0, color="0.2", linewidth=0.8)
    ax.set_xlim(0.4, len(values) + 0.6)
    whole_ticks(ax)
    which = "" if len(values) == len(fit.eigenvalues) else f" (first {top} of {len(fit.eigenvalues)})"
    label(ax, f"direction{which}", "eigenvalue", f"{fit.method}: {d or 'none'} kept")
    return ax


def loadings(
    fit: Any,
    *,
    directions: int | Sequence[int] | None = None,
    standardize: bool = True,
    top: int = 20,
    positions: Any = None,
    intervals: Bootstrap | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each predictor's weight in a linear fit's directions, as named bars.

    directions: columns of `fit.directions`, from 0. By default, the first three at most.
    standardize: use predictors of unit variance, so that bars are comparable. False draws `fit.directions`.
    top: draw only this many predictors, those with the largest loadings.
    positions: a number for each predictor, such as its wavelength. All are then drawn, as curves.
    intervals: the fit's `sdrplug.bootstrap`, whose intervals are drawn as error bars or bands.
    """
    fit = read_fit(fit)
    if not isinstance(fit, LinearFit):
        raise wrong_kind(fit, "loadings, since it is not linear", "summary")
    check_integer("top", top, 1)
    p, d = fit.directions.shape
    columns = read_columns(range(min(d, 3)) if directions is None else directions, d)
    values = fit.compute_loadings(standardize)[:, columns]
    what, limits = "standardised loading" if standardize else "loading", None
    if intervals is not None:
        limits = _read_limits(fit, intervals, standardize)[..., columns]
        what += f", with {100 * intervals.level:g}% intervals"
    if positions is not None and (positions := read_numbers(positions, "positions")).shape != (p,):
        raise ValueError(f"positions must hold one number for each of the {p} predictors.")
    ax, colours = axes(ax), palette(d)[columns]
    if positions is not None:
        order = np.argsort(positions)
        ax.axhline(0, color="0.2", linewidth=0.8)
        for k, colour in enumerate(colours):
            ax.plot(positions[order], values[order, k], color=colour)
            if limits is not None:
                ax.fill_between(positions[order], *limits[:, order, k], color=colour, alpha=0.25, linewidth=0)
        label(ax, "position", what, fit.method)
    else:
        order = np.argsort(-np.abs(values).max(axis=1), kind="stable")[:top]
        places, height, names = np.arange(len(order)), 0.8 / len(columns), fit.feature_names
        for k, colour in enumerate(colours):
            centers = places - 0.4 + (k + 0.5) * height
            ax.barh(centers, values[order, k], height, color=colour)
            if limits is not None:
                ax.hlines(centers, limits[0, order, k], limits[1, order, k], "0.1", linewidth=1)
        ax.axvline(0, color="0.2", linewidth=0.8)
        ax.set_yticks(places, [names[j] for j in order], **LITERAL)
        ax.set_ylim(len(order) - 0.4, -0.6)
        label(ax, what, "", fit.method if p <= top else f"{fit.method} (largest {top} of {p:,})")
    if d > 1:
        legend(ax, [(swatch(c), f"direction {k + 1}") for k, c in zip(columns, colours, strict=True)])
    return ax


def _read_limits(fit: LinearFit, intervals: Any, standardize: bool) -> Array:
    """The lower and upper limits (2, p, d) of the loadings."""
    if not isinstance(intervals, Bootstrap) or not np.array_equal(intervals.directions, fit.directions):
        raise TypeError("intervals must be the result of sdrplug.bootstrap for this fit.")
    if not standardize:
        return np.array([intervals.lower, intervals.upper])
    limits = np.array([(row["lower"], row["upper"]) for row in intervals.table])
    return limits.reshape(fit.n_directions, -1, 2).T
