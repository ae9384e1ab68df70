"""Monotone piecewise-linear transforms of the coordinates and of y (Snelson et al. 2003)."""

from dataclasses import dataclass

import numpy as np

from sdrplug.toolkit import Array, Record, compute_reciprocals, compute_weighted_quantile

SLOPE_CORRELATION = 0.8  # in the prior, between the log slopes of adjacent segments
RESIDUAL_QUANTILE_COUNT = 32
MAX_LINE_SHARE = 0.95  # keeps the mean function increasing where the line is flat


@dataclass(frozen=True, eq=False)
class RampBasis(Record, stored_name="sdrplug_plugins:RampBasis", stored_fields="knots means"):
    """For each of q columns, B centered functions that each rise by 1 between two adjacent knots."""

    knots: Array  # (q, B + 1); equal knots make an empty segment
    means: Array  # (q, B)

    stored_layout = "means(Q,r) knots(Q,1+r)"

    @property
    def widths(self) -> Array:
        return np.diff(self.knots)

    def compute_ramps(self, values: Array) -> Array:
        """Return the basis (n, q, B) at values (n, q)."""
        ramps = (values[:, :, None] - self.knots[:, :-1]) * compute_reciprocals(self.widths)
        return np.asarray(np.clip(ramps, 0, 1, out=ramps) - self.means)

    def compute_excess(self, values: Array) -> Array:
        """How far values (n, q) lie beyond the outer knots."""
        return np.asarray(values - np.clip(values, self.knots[:, 0], self.knots[:, -1]))

    def compute_derivatives(self, values: Array) -> Array:
        """The derivatives (n, q, B) of the ramps within the outer knots; at a knot, both sides' mean."""
        points = values[:, :, None]
        inside = (self.knots[:, :-1] <= points) & (points <= self.knots[:, 1:]) & (self.widths > 0)
        return np.asarray(inside * compute_reciprocals(self.widths * inside.sum(axis=2, keepdims=True)))


def fit_ramp_basis(values: Array, weights: Array, segment_count: int) -> RampBasis:
    """Place the knots at equally spaced quantiles of each column of values (n, q)."""
    levels = np.linspace(0, 1, segment_count + 1)[1:-1]
    inner = np.array([compute_weighted_quantile(column, weights, levels) for column in values.T])
    knots = np.column_stack([values.min(axis=0), inner, values.max(axis=0)])
    ramps = RampBasis(knots, np.zeros(1)).compute_ramps(values)
    return RampBasis(knots, np.tensordot(weights / weights.sum(), ramps, 1))


def compute_slope_prior(segment_count: int) -> Array:
    """M (B - 1, B), such that log slopes e M are smooth, centered and of variance 1 for standard normal e."""
    index, centering = np.arange(segment_count), np.eye(segment_count) - 1 / segment_count
    covariance = centering @ SLOPE_CORRELATION ** np.abs(index[:, None] - index) @ centering
    variances, axes = np.linalg.eigh(covariance)
    return np.asarray((axes[:, 1:] * np.sqrt(variances[1:] * segment_count / variances[1:].sum())).T)


def compute_cell_derivatives(basis: RampBasis, y: Array) -> Array:
    """The ramps' mean derivatives (n, B) between the values of y (n,) next to each row's.

    These give the likelihood's Jacobian. A derivative at a point would reward a steep segment beside a tie.
    """
    levels, index = np.unique(y, return_inverse=True)
    padded = np.r_[levels[0], levels, levels[-1]][:, None]
    ramps = basis.compute_ramps(padded)[:, 0]
    return np.asarray(((ramps[2:] - ramps[:-2]) * compute_reciprocals(padded[2:] - padded[:-2]))[index])


@dataclass(frozen=True, eq=False)
class PiecewiseLinear(Record, stored_name="sdrplug_plugins:PiecewiseLinear", stored_fields="inputs outputs"):
    """An increasing function, given at its breakpoints."""

    inputs: Array
    outputs: Array

    stored_layout = "inputs(2+k) outputs(2+k)"

    def evaluate_points(self, points: Array) -> Array:
        """Continue the outer segments beyond the breakpoints."""
        lower_slope, upper_slope = np.diff(self.outputs)[[0, -1]] / np.diff(self.inputs)[[0, -1]]
        below, above = np.minimum(points - self.inputs[0], 0), np.maximum(points - self.inputs[-1], 0)
        return np.asarray(
            np.interp(points, self.inputs, self.outputs) + lower_slope * below + upper_slope * above
        )

    def invert_function(self) -> "PiecewiseLinear":
        return PiecewiseLinear(self.outputs, self.inputs)


def compute_mean_function(
    warp: PiecewiseLinear, latent: Array, residuals: Array, weights: Array
) -> PiecewiseLinear:
    """E[y] as a function of the latent prediction, by Duan's (1983) smearing estimate.

    latent, residuals: the warped y (n,) and its held-out residuals. The result is unbiased on those rows.
    """
    levels = (np.arange(RESIDUAL_QUANTILE_COUNT) + 0.5) / RESIDUAL_QUANTILE_COUNT
    errors, inverse = compute_weighted_quantile(residuals, weights, levels), warp.invert_function()
    margin = 1 + np.abs(errors).max()
    grid = np.linspace(warp.outputs[0] - margin, warp.outputs[-1] + margin, 1024)
    means = inverse.evaluate_points(grid[:, None] + errors).mean(axis=1)
    shares, y, held_out = weights / weights.sum(), inverse.evaluate_points(latent), latent - residuals
    smeared = PiecewiseLinear(grid, means).evaluate_points(held_out)
    # Smearing assumes that errors add on the latent scale. Where they add to y, a line fits better.
    centered, curve = held_out - shares @ held_out, smeared - shares @ smeared
    slope = max(0.0, float((shares * centered) @ y / (shares @ centered**2 + 1e-300)))
    difference = slope * centered - curve
    mix = np.clip((shares * difference) @ (y - curve) / (shares @ difference**2 + 1e-300), 0, MAX_LINE_SHARE)
    values = (1 - mix) * (means - shares @ smeared) + mix * slope * (grid - shares @ held_out)
    return PiecewiseLinear(grid, shares @ y + values)
