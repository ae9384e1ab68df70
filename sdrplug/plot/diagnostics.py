"""Diagnostic plots: residuals, and the checks of a method's assumptions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from sdrplug.plot.canvas import axes, dots, label, make_grid
from sdrplug.plot.inputs import read_fit, read_shown, read_target, wrong_kind
from sdrplug.plot.smoother import draw_smoother
from sdrplug.reduction.linear_fit import LinearFit

# The axis labels of each check, with the name of its worst predictor.
AXIS_LABELS = {
    "linearity": ("a combination of the scores", "residual of {}"),
    "constant variance": ("a combination of the scores", "absolute residual of {}"),
    "skewness": ("normal quantile", "standardised {}"),
    "leverage": ("row", "hat value (largest: {})"),
}


def residuals(
    fit: Any, X: Any, y: Any, *, target: int | str = 0, max_points: int = 10_000, ax: Axes | None = None
) -> Axes:
    """Draw y minus its prediction against the prediction, with a local linear smoother.

    target: the column of y, by name or number.
    max_points: beyond this many rows, a random sample is drawn.
    """
    fit = read_fit(fit)
    if fit.classes is not None:
        raise wrong_kind(fit, "residuals when y holds classes", "summary")
    j, shown = read_target(fit, target), read_shown(fit, X, y, max_points)
    predicted = fit.predict(shown.X).reshape(shown.y.shape)[:, j]
    ax, errors = axes(ax), shown.y[:, j] - predicted
    ax.scatter(predicted, errors, **dots(len(errors)))
    ax.axhline(0, color="0.2", linewidth=0.8)
    draw_smoother(ax, predicted, errors)
    label(ax, f"predicted {fit.schema.response_names[j]}", "observed minus predicted", shown.title)
    return ax


def assumptions(
    fit: Any, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, axes: Any = None
) -> Any:
    """Draw the worst case of each check of `fit.check_assumptions`. A flat smoother is what should be seen.

    axes: a 2 × 2 array of Axes.
    """
    fit = read_fit(fit)
    if not isinstance(fit, LinearFit):
        raise wrong_kind(fit, "assumptions to check, since it is not linear", "residuals")
    report = fit.check_assumptions(X, y, sample_weight, groups=groups)
    grid = make_grid(axes, 2, 2, (4.4, 3.2))
    for ax, row in zip(grid.flat, report.table, strict=True):
        assumption = row["assumption"]
        if row["worst"] is None:
            label(ax, "", "", f"{assumption}: nothing to test")
            ax.set_axis_off()
            continue
        x, values = report.points[assumption]
        ax.scatter(x, values, **dots(len(x)))
        if assumption == "skewness":
            ax.axline((0, 0), slope=1, color="C3", linewidth=1.2)
        elif assumption == "leverage":
            ax.axhline(row["limit"], color="C3", linewidth=1.2)
            ax.set_ylim(0, 1.1 * max(row["limit"], np.max(values)))
        else:
            draw_smoother(ax, x, values)
        x_label, y_label = AXIS_LABELS[assumption]
        verdict = "fails" if row["failed"] else "no clear failure"
        label(ax, x_label, y_label.format(row["worst"]), f"{assumption}: {verdict}")
    return grid
