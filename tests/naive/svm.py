"""The objective ψ'Σψ + Σ_i c_i (1 - s_i (ψ'(x_i - mean) - t))₊^q of one cut, and its minimum."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special


class Problem(NamedTuple):
    """θ = (ψ, t), and the objective is θ' penalty θ + costs @ (1 - rows @ θ)₊^q."""

    rows: np.ndarray
    costs: np.ndarray
    penalty: np.ndarray
    q: float


def problem(X, signs, cost, q=1.0, balance=0.5, shrinkage=0.0, weights=None):
    """Rows with sign 0 count towards the mean and Σ, but have no loss."""
    weights = np.ones(len(X)) if weights is None else weights
    centred = X - np.average(X, axis=0, weights=weights)
    Sigma = (weights * centred.T) @ centred / weights.sum()
    penalty = np.pad(Sigma + shrinkage / (1 - shrinkage) * np.diag(Sigma.diagonal()), (0, 1))
    w = sum((signs == side) * weights * weights[signs == side].sum() ** -balance for side in (-1, 1))
    rows = signs[:, None] * np.column_stack([centred, -np.ones(len(X))])
    return Problem(rows[w > 0], cost * w[w > 0] / w.sum(), penalty, q)


def objective(theta, problem):
    rows, costs, penalty, q = problem
    return theta @ penalty @ theta + costs @ np.maximum(1 - rows @ theta, 0) ** q


def gradient(theta, problem):
    rows, costs, penalty, q = problem
    r = 1 - rows @ theta
    return 2 * penalty @ theta - (costs * q * np.maximum(r, 0) ** (q - 1) * (r > 0)) @ rows


def minimise(problem):
    """The minimum for q > 1, by a general optimiser."""
    start = np.zeros(len(problem.penalty))
    return optimize.minimize(objective, start, (problem,), "BFGS", gradient, options={"gtol": 1e-11}).x


def violation(theta, problem, slack=1e-6):
    """How far 0 is from the subgradients at residuals within `slack`, relative to the size of their terms."""
    rows, costs, penalty, q = problem
    r = 1 - rows @ theta
    low, high = (q * np.maximum(x, 0) ** (q - 1) * (x > 0) for x in (r - slack, r + slack))
    room = costs * (high - low)
    free = (room > 0) & (room >= np.sort(room)[-100:][0])  # the other rows' slopes hardly vary
    left = 2 * penalty @ theta - (costs * np.where(free, low, (low + high) / 2)) @ rows
    if free.any():
        pulls = (room * rows.T)[:, free]
        size = np.abs(pulls).max()
        left = left - pulls @ optimize.lsq_linear(pulls / size, left / size, (0, 1), "bvls", tol=1e-14).x
    return np.linalg.norm(left) / np.linalg.norm((costs * high) @ np.abs(rows))


def directions(X, normals):
    """The eigenvalues and directions of Σ ψ ψ', formed in whitened coordinates."""
    root = np.linalg.cholesky(np.atleast_2d(np.cov(X.T, bias=True))).T
    values, vectors = np.linalg.eigh(root @ normals @ normals.T @ root.T)
    return values[::-1], np.linalg.solve(root, vectors[:, ::-1])


def population_slope(cut, noise, cost, q, balance=0.5):
    """The limit of ψ for a cut of y = x + noise ε, with x and ε standard normal."""
    below = special.ndtr(cut / np.hypot(1, noise))
    shares = np.array([below, 1 - below])
    sides = shares**-balance / (shares ** (1 - balance)).sum()
    nodes, steps = np.polynomial.legendre.leggauss(200)

    def value(theta):
        slope, offset = np.exp(theta[0]), theta[1]
        total = slope**2
        for sign, weight in zip((-1, 1), sides, strict=True):
            half = np.clip((1 + sign * offset) / slope + 8, 0, 16) / 2
            x = sign * (half * (nodes + 1) - 8)  # from 8 deviations out on the wrong side, up to the margin
            density = np.exp(-x * x / 2) / np.sqrt(2 * np.pi) * special.ndtr(sign * (x - cut) / noise)
            losses = np.maximum(1 - sign * (slope * x - offset), 0) ** q
            total += cost * weight * half * steps @ (density * losses)
        return total

    return np.exp(optimize.minimize(value, [0.0, cut]).x[0])


def compute_bfgs_inverse(inverse, moves, changes):
    """The inverse Hessian after a BFGS update for each move and its change of gradient."""
    for move, change in zip(moves, changes, strict=True):
        V = np.eye(len(move)) - np.outer(change, move) / (move @ change)
        inverse = V.T @ inverse @ V + np.outer(move, move) / (move @ change)
    return inverse
