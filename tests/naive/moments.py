"""SIR, SAVE, pHd and DR from their definitions, on rows whitened by QR."""

import numpy as np
from scipy import linalg, stats


def whiten(X, shrinkage=0.0):
    """Z and W, with Z = (X - mean) W and W'(Σ + ridge diag Σ) W = I."""
    centred = X - X.mean(axis=0)
    ridge = np.diag(X.std(axis=0)) * np.sqrt(shrinkage / (1 - shrinkage))
    Q, R = np.linalg.qr(np.vstack([centred / np.sqrt(len(X)), ridge]))
    return np.sqrt(len(X)) * Q[: len(X)], linalg.solve_triangular(R, np.eye(len(R)))


def second_moment(Z):
    return Z.T @ Z / len(Z)


def slices(Z, labels):
    """Each slice's share and rows."""
    return [(np.mean(labels == h), Z[labels == h]) for h in np.unique(labels)]


def sir(Z, labels):
    return sum(f * np.outer(rows.mean(axis=0), rows.mean(axis=0)) for f, rows in slices(Z, labels))


def save(Z, labels):
    gaps = [(f, second_moment(Z) - second_moment(rows - rows.mean(axis=0))) for f, rows in slices(Z, labels)]
    return sum(f * gap @ gap for f, gap in gaps)


def dr(Z, labels):
    """The pairwise definition: Σ f_h f_k (2I - E[(z - z')(z - z')' | h, k])²."""
    M = 0.0
    for f, left in slices(Z, labels):
        for g, right in slices(Z, labels):
            differences = (left[:, None] - right).reshape(-1, Z.shape[1])
            gap = 2 * second_moment(Z) - second_moment(differences)
            M = M + f * g * gap @ gap
    return M


def residual(values, X):
    design = np.column_stack([np.ones(len(X)), X])
    return values - design @ np.linalg.lstsq(design, values, rcond=None)[0]


def phd(Z, y, residuals=True):
    errors = residual(y, Z) if residuals else y - y.mean()
    return np.mean([e * np.outer(z, z) for e, z in zip(errors, Z, strict=True)], axis=0)


def decompose(M, W):
    """Eigenvalues by falling magnitude; directions of unit length, with their largest entry positive."""
    values, vectors = np.linalg.eigh(M)
    order = np.argsort(-np.abs(values))
    directions = [v / np.linalg.norm(v) * np.sign(max(v, key=abs)) for v in (W @ vectors[:, order]).T]
    return values[order], np.transpose(directions)


def fit(method, X, y, shrinkage=0.0, **options):
    """Eigenvalues and directions. For the sliced methods, y holds the slices."""
    Z, W = whiten(X, shrinkage)
    return decompose({"sir": sir, "save": save, "dr": dr, "phd": phd}[method](Z, y, **options), W)


def distance(A, B):
    """The Frobenius distance between the projections on two column spaces."""
    return np.linalg.norm(A @ np.linalg.pinv(A) - B @ np.linalg.pinv(B))


def mixture_tail(statistic, C, copies=1):
    a, b = copies * np.trace(C), copies * np.trace(C @ C)
    return stats.chi2.sf(statistic * a / b, a * a / b)


def standard_residual(X, j):
    u = residual(X[:, j], np.delete(X, j, axis=1))
    return u / u.std()


def sir_coordinate_test(X, labels, j):
    Z, u, levels = whiten(X)[0], standard_residual(X, j), np.unique(labels)
    statistic = len(X) * sum(f * rows.mean() ** 2 for f, rows in slices(u, labels))
    values = np.append(np.linalg.eigvalsh(sir(Z, labels))[::-1], np.zeros(len(levels)))[: len(levels) - 1]
    scores = [u * residual(1.0 * (labels == h), X) / np.sqrt(np.mean(labels == h)) for h in levels]
    return {
        "statistic": statistic,
        "p_constrained": mixture_tail(statistic, np.diag(1 - values)),
        "p_general": mixture_tail(statistic, np.cov(scores, bias=True)),
    }


def save_coordinate_test(X, labels, j):
    u, df = standard_residual(X, j), len(np.unique(labels)) - 1
    statistic = len(X) / 2 * sum(f * (1 - rows.var()) ** 2 for f, rows in slices(u, labels))
    return {
        "statistic": statistic,
        "df": df,
        "p_normal": stats.chi2.sf(statistic, df),
        "p_general": mixture_tail(statistic, np.array([[np.var(u * u) / 2]]), df),
    }


def square_covariance(U, factors, weights):
    """The covariance of factor * vec(u u' - I)."""
    terms = [c * (np.outer(u, u) - np.eye(len(u))).ravel() for c, u in zip(factors, U, strict=True)]
    return np.atleast_2d(np.cov(np.transpose(terms), aweights=weights, bias=True))


def group_sums(rows, groups, n_groups, weights):
    """Each group's weighted sum of rows, and of their outer products."""
    sums, products = np.zeros((n_groups, rows.shape[1])), np.zeros((n_groups, *rows.shape[1:] * 2))
    for row, h, weight in zip(rows, groups, weights, strict=True):
        sums[h] += weight * row
        products[h] += weight * np.outer(row, row)
    return sums, products


def kurtosis_root(Z):
    """K^(-1/2), for K = E[|z|² z z'] / (r + 2) with eigenvalues of at least 1."""
    values, vectors = np.linalg.eigh(np.mean([z @ z * np.outer(z, z) for z in Z], axis=0) / (Z.shape[1] + 2))
    return vectors @ np.diag(np.maximum(values, 1) ** -0.5) @ vectors.T


def robust_candidate(method, Z, y):
    """The candidate matrix with its second moments corrected. For the sliced methods, y holds the slices."""
    root = kurtosis_root(Z)
    if method == "phd":
        return root @ phd(Z, y) @ root
    B, identity = sir(Z, y), np.eye(Z.shape[1])
    if method == "dr":
        deviations = [(f, second_moment(rows) - identity) for f, rows in slices(Z, y)]
    else:
        deviations = [(f, np.cov(rows.T, bias=True) - identity + B) for f, rows in slices(Z, y)]
    squares = sum(f * root @ A @ root @ root @ A @ root for f, A in deviations)
    return 2 * (squares + B @ B + np.trace(B) * B) if method == "dr" else squares + B @ B


def sign_flip_statistics(scores):
    """Σ_{g≠h} ε_g ε_h S_g'S_h for every choice of signs ε; the first has all signs positive."""
    signs = 1 - 2 * (np.arange(2 ** len(scores))[:, None] >> np.arange(len(scores)) & 1)
    return np.sum((signs @ scores) ** 2, axis=1) - np.sum(scores**2)
