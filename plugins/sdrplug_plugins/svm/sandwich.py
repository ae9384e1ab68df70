"""The asymptotic covariance of a plane: H⁻¹ cov(mean of g) H⁻¹, for g a row's gradient."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sdrplug import Data, Sample
from sdrplug.toolkit import Array, Index, Rows
from sdrplug_plugins.svm.cuts import Cuts
from sdrplug_plugins.svm.design import Design
from sdrplug_plugins.svm.solver import evaluate_loss

CORNER_TOLERANCE = 1e-7  # residuals this small are at the loss's corner
MAX_LEVERAGE = 0.99


@dataclass(frozen=True, eq=False)
class _Plane:
    """Plane `index` of `cuts` at its minimum θ, for n rows. A corner's curvature is spread over ±width."""

    cuts: Cuts
    index: int
    theta: Array
    n: float
    width: float = 0.0

    def compute_residuals(self, Z: Array, labels: Index, margins: Array) -> tuple[Array, Array]:
        """Each row's residual, and its signed cost λ w."""
        values = Z @ self.theta
        costs = self.cuts.compute_residuals(self.index, values, labels, margins, np.full(len(Z), self.n))
        return values, costs

    def compute_derivatives(self, residuals: Array) -> tuple[Array, Array]:
        """φ' and φ''. At a corner, φ' is the mean of its two sides."""

        def evaluate_at(shift: float) -> Array:
            out = np.empty((2, len(residuals)))
            evaluate_loss(self.cuts.get_loss(self.index), residuals + shift, residuals, out[0], out[1])
            return out

        if self.cuts.loss.smooth:
            slopes, curvatures = evaluate_at(0.0)
            return slopes, curvatures
        slopes = (evaluate_at(CORNER_TOLERANCE)[0] + evaluate_at(-CORNER_TOLERANCE)[0]) / 2
        return slopes, (evaluate_at(self.width)[0] - evaluate_at(-self.width)[0]) / (2 * self.width)

    def sum_derivatives(self, Z: Array, labels: Index, margins: Array, shares: Array) -> tuple[Array, Array]:
        """The loss's Hessian, and its gradient on the negative and the positive side (2, m)."""
        residuals, costs = self.compute_residuals(Z, labels, margins)
        slopes, curvatures = self.compute_derivatives(residuals)
        gradients = -(np.array([costs < 0, costs > 0]) * (shares * costs * slopes)) @ Z
        if self.cuts.loss.piecewise_linear and not self.cuts.loss.regression:
            # The band's rows stand for the margin itself: off it, they would add curvature along ψ.
            normal = np.append(self.theta[:-1], 0.0)
            Z = Z + np.outer(np.sign(costs) * residuals, normal / (normal @ normal))
        return (shares * np.abs(costs) * curvatures * Z.T) @ Z, gradients

    def compute_terms(self, inverse: Array, Z: Array, labels: Index, margins: Array, masses: Array) -> Array:
        """Each row's gradient g, then the indicators of its side. `masses` is one observation's share."""
        residuals, costs = self.compute_residuals(Z, labels, margins)
        slopes, curvatures = self.compute_derivatives(residuals)
        if self.cuts.loss.smooth:  # each row has moved the plane towards itself, as in least squares
            leverages = masses * np.abs(costs) * curvatures * np.einsum("ij,ij->i", Z @ inverse, Z)
            slopes = slopes / np.sqrt(1 - np.minimum(leverages, MAX_LEVERAGE))
        terms = np.column_stack([-(costs * slopes)[:, None] * Z, costs < 0, costs > 0])
        terms[:, :-3] += 2 * Z[:, :-1] * (Z[:, :-1] @ self.theta[:-1])[:, None]  # Σ is estimated too
        return terms


def compute_normal_variances(sample: Sample, cuts: Cuts, labels: Index, planes: Array) -> Array:
    """The variance (p, h) of each entry of each normal, in X's units."""
    white, (h, m), design = sample.whitening, planes.shape, Design.of(sample, labels, cuts.loss)
    rows, balance = design.whitened.cached(), cuts.balance
    variances = np.full((len(white.mean), h), np.nan)
    for j, theta in enumerate(planes):
        shares, plane = cuts.shares[j], _Plane(cuts, j, theta, sample.n)
        if not cuts.loss.smooth:
            if not (width := _choose_width(plane, rows, design)):
                continue
            plane = _Plane(cuts, j, theta, sample.n, width)
        hessian, gradients = rows.total(plane.sum_derivatives, labels, design.margins, sample.weights)
        inverse = np.linalg.pinv(hessian + design.penalty)
        # The sides' weights depend on their estimated shares: sensitivity[a, b] = ∂ log w_b / ∂ share_a.
        sensitivity = (
            -np.diag(balance / shares)
            - ((1 - balance) * shares**-balance / (shares ** (1 - balance)).sum())[:, None]
        )
        influence = white.matrix @ (inverse @ np.hstack([np.eye(m), (sensitivity @ gradients).T]))[:-1]
        covariance = _compute_mean_covariance(plane, inverse, rows, design, sample.data)
        variances[:, j] = np.maximum((influence @ covariance * influence).sum(axis=1), 0)
    return variances


def _choose_width(plane: _Plane, rows: Rows, design: Design) -> float:
    """The half-width of a box kernel for the residuals' density at 0, at the usual rate n^(-1/5)."""
    rate = 1.2 * (plane.n * plane.cuts.shares[plane.index].min()) ** -0.2
    if not plane.cuts.loss.regression:  # the scores' standard deviation is |ψ|
        return min(0.9, rate * float(np.linalg.norm(plane.theta[:-1])))
    residuals = rows.collect(partial(_get_residuals, plane), design.labels, design.margins)
    order = np.argsort(residuals)
    quartiles = np.searchsorted(
        np.cumsum(design.weights[order]), plane.n * np.array([0.25, 0.75]) * (1 + 1e-9)
    )
    spread = np.ptp(residuals[order[quartiles]]) / 1.35  # a robust standard deviation
    return float(0.6 * rate * spread) if spread > CORNER_TOLERANCE else 0.0


def _get_residuals(plane: _Plane, Z: Array, labels: Index, margins: Array) -> Array:
    return plane.compute_residuals(Z, labels, margins)[0]


def _compute_mean_covariance(plane: _Plane, inverse: Array, rows: Rows, design: Design, data: Data) -> Array:
    """The covariance of the weighted mean of the rows' terms. A frequency weight counts independent rows."""
    shares = data.weights / data.n
    masses = shares if data.sampling else np.full(len(data), 1 / data.n)
    compute_terms, aligned = partial(plane.compute_terms, inverse), (design.labels, design.margins, masses)
    if data.groups is None:
        mean, cross, products = rows.total(partial(_sum_terms, compute_terms), *aligned, shares)
        return (
            products
            - np.outer(mean, cross)
            - np.outer(cross, mean)
            + (shares @ masses) * np.outer(mean, mean)
        )
    terms, codes = rows.collect(compute_terms, *aligned), np.unique(data.groups, return_inverse=True)[1]
    if (group_count := codes.max() + 1) < 2:
        raise ValueError("Standard errors need at least 2 groups, got 1.")
    sums = np.array([np.bincount(codes, shares * column) for column in (terms - shares @ terms).T])
    return sums @ sums.T * (group_count / (group_count - 1))


def _sum_terms(
    compute_terms: partial[Array], Z: Array, labels: Index, margins: Array, masses: Array, shares: Array
) -> tuple[Array, Array, Array]:
    terms = compute_terms(Z, labels, margins, masses)
    return shares @ terms, (shares * masses) @ terms, (shares * masses * terms.T) @ terms
