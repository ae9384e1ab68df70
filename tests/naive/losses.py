"""The losses of the principal SVMs from their formulas, and their minima by general-purpose optimizers."""

import numpy as np
from scipy import optimize, special


def compute_loss(name, u, level=None):
    """The loss and its derivative, at the margins u = ỹ f(x) or the residuals u = y - f(x)."""
    asymmetry = None if level is None else np.abs(level - (u <= 0))
    return {
        "hinge": lambda: (np.maximum(1 - u, 0), -1.0 * (u < 1)),
        "squared_hinge": lambda: (np.maximum(1 - u, 0) ** 2, -2 * np.maximum(1 - u, 0)),
        "logistic": lambda: (np.logaddexp(0, -u), -special.expit(-u)),
        "least_squares": lambda: ((1 - u) ** 2, -2 * (1 - u)),
        "quantile": lambda: (asymmetry * np.abs(u), asymmetry * np.sign(u)),
        "asymmetric_least_squares": lambda: (asymmetry * u**2, 2 * asymmetry * u),
    }[name]()


def minimize_objective(name, X, y, costs, level=None):
    """The (ψ, t) that minimizes ψ'Σψ + Σ_i costs_i loss_i, with f(x) = ψ'(x - mean) - t.

    y holds labels ±1; or, with a `level`, the standardized response.
    """
    (n, p), penalty = X.shape, np.pad(np.cov(X.T, bias=True), (0, 1))
    design = np.column_stack([X - X.mean(axis=0), -np.ones(n)])
    slopes, intercepts = (y[:, None] * design, np.zeros(n)) if level is None else (-design, y)
    if name not in ("hinge", "quantile"):

        def evaluate_objective(theta):
            values, derivatives = compute_loss(name, intercepts + slopes @ theta, level)
            return theta @ penalty @ theta + costs @ values, 2 * penalty @ theta + (
                costs * derivatives
            ) @ slopes

        start = optimize.minimize(evaluate_objective, np.zeros(p + 1), method="BFGS", jac=True).x
        return optimize.root(lambda theta: evaluate_objective(theta)[1], start, tol=1e-13).x

    # A quadratic program in (θ, slacks), with each slack above both linear pieces a + b u of the loss.
    pieces = [(0, 0), (1, -1)] if name == "hinge" else [(0, level), (0, level - 1)]
    matrix = np.vstack([np.hstack([-b * slopes, np.eye(n)]) for _, b in pieces])
    bounds = np.concatenate([a + b * intercepts for a, b in pieces])
    return optimize.minimize(
        lambda v: v[: p + 1] @ penalty @ v[: p + 1] + costs @ v[p + 1 :],
        np.append(np.zeros(p + 1), np.full(n, 5.0)),
        method="SLSQP",
        jac=lambda v: np.append(2 * penalty @ v[: p + 1], costs),
        constraints={"type": "ineq", "fun": lambda v: matrix @ v - bounds, "jac": lambda v: matrix},
        options={"ftol": 1e-15, "maxiter": 500},
    ).x[: p + 1]
