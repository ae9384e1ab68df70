"""The link function for a numeric response: its conditional mean and spread, given the scores."""

from dataclasses import dataclass

import numpy as np

from sdrplug.prediction.smoother import Curve, ScoreTable, Smoother, fit_curve
from sdrplug.runtime.arrays import Array

MIN_RELATIVE_SPREAD = 0.2  # no row's spread is below this share of the average
MIN_SPREAD_PENALTY = 1e-2  # absolute residuals are noisy, so their curve is kept smooth


@dataclass(frozen=True, eq=False)
class RegressionLink(Curve, stored_name="sdrplug:RegressionLink", stored_fields="spread min_spread"):
    """A curve for the mean, and one on the same basis for the mean absolute residual."""

    spread: Array  # (1 + d + m, L)
    min_spread: Array  # (L,)

    stored_layout = "spread(1+I+M,L) min_spread(L)>=0"

    def forecast(self, scores: Array) -> Array:
        """The mean and the expected size of its error, (n, 2, L). The error grows away from the data."""
        points = self.standardize_scores(scores)
        values = self.compute_values(points, np.hstack([self.coefficients, self.spread]))
        values = values.reshape(len(scores), 2, len(self.min_spread))
        distances = np.einsum("ij,ij->i", points, points) / (1 + len(self.origin))
        values[:, 1] = np.maximum(values[:, 1], self.min_spread) * np.sqrt(1 + distances / 25)[:, None]
        return values


def fit_regression_link(
    rows: ScoreTable, cells: ScoreTable | None, units: Array, min_penalty: float
) -> RegressionLink:
    """Fit the mean to `cells` if there are any, and otherwise to `rows`; and the spread to `rows`."""
    curve, residuals, smoother = fit_curve(cells or rows, units, min_penalty)
    if cells is not None:
        points = curve.standardize_scores(rows.scores)
        residuals = rows.targets - curve.compute_values(points, curve.coefficients)
        smoother = Smoother(points, rows, curve.centers, curve.width)
    sizes = np.abs(residuals) / np.where(units > 0, units, 1.0)
    spread, _ = smoother.solve_targets(sizes, smoother.choose_penalty(sizes, MIN_SPREAD_PENALTY)[1])
    min_spread = MIN_RELATIVE_SPREAD * (rows.weights @ sizes) / rows.weights.sum() + 1e-12
    return RegressionLink(**curve.get_fields(), spread=spread * units, min_spread=min_spread * units)
