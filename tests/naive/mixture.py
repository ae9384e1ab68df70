"""GLLiM and SLLiM on dense joint laws.

θ is a dict of pi, c, Gamma, A, b, Sigma and alpha, in the papers' form. `low` is the response, followed
by any latent coordinates, and `high` the predictors.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special, stats


class Law(NamedTuple):
    """A Student law, or a Gaussian one if df is infinite."""

    centre: np.ndarray
    shape: np.ndarray
    df: float

    def logpdf(self, x):
        if np.isinf(self.df):
            return stats.multivariate_normal(self.centre, self.shape).logpdf(x)
        return stats.multivariate_t(self.centre, self.shape, self.df).logpdf(x)

    def marginal(self, index):
        return Law(self.centre[index], self.shape[np.ix_(index, index)], self.df)

    def regress(self, wanted, given, values):
        """At rows of values: the centres of `wanted`, their shape before stretching, and the distances."""
        gaps, cross = values - self.centre[given], self.shape[np.ix_(given, wanted)]
        root = np.linalg.cholesky(self.marginal(given).shape)
        gaps, cross = np.linalg.solve(root, gaps.T).T, np.linalg.solve(root, cross)
        shape = self.marginal(wanted).shape - cross.T @ cross
        return self.centre[wanted] + gaps @ cross, shape, (gaps * gaps).sum(axis=-1)

    def conditional(self, wanted, given, value):
        centre, shape, distance = self.regress(wanted, given, value)
        stretch = 1 if np.isinf(self.df) else (self.df + distance) / (self.df + len(given))
        return Law(centre, stretch * shape, self.df + len(given))


def dense(Sigma):
    return np.diag(Sigma) if Sigma.ndim == 1 else Sigma


def joint_laws(theta, noise=0.0):
    """Each component's law of (low, high), with extra variances `noise` in high."""
    laws = []
    for k, (c, Gamma, A, b) in enumerate(zip(*(theta[key] for key in ("c", "Gamma", "A", "b")), strict=True)):
        shape = np.block([[Gamma, Gamma @ A.T], [A @ Gamma, A @ Gamma @ A.T + dense(theta["Sigma"][k])]])
        df = np.inf if theta["alpha"] is None else 2 * theta["alpha"][k]
        shape = shape if np.isinf(df) else shape / theta["alpha"][k]
        shape[len(c) :, len(c) :] += noise * np.eye(len(b))
        laws.append(Law(np.concatenate([c, A @ c + b]), shape, df))
    return laws


def coordinates(theta, Lt):
    """Where t, w and high are in a joint law."""
    D, L = theta["A"].shape[1:]
    return np.arange(Lt), np.arange(Lt, L), np.arange(L, L + D)


def log_joint(theta, index, values, noise=0.0):
    """log π_k p_k (K, n) of some coordinates."""
    logs = [np.atleast_1d(law.marginal(index).logpdf(values)) for law in joint_laws(theta, noise)]
    return np.log(theta["pi"])[:, None] + logs


def factorised_log_density(theta, low, high):
    """log Σ_k π_k p(low | k) p(high | low, k), for one row."""
    logs = []
    for k, pi in enumerate(theta["pi"]):
        c, Gamma, Sigma = theta["c"][k], theta["Gamma"][k], dense(theta["Sigma"][k])
        centre = theta["A"][k] @ low + theta["b"][k]
        if theta["alpha"] is None:
            first, second = Law(c, Gamma, np.inf), Law(centre, Sigma, np.inf)
        else:
            alpha, rate = theta["alpha"][k], 1 + (low - c) @ np.linalg.solve(Gamma, low - c) / 2
            first = Law(c, Gamma / alpha, 2 * alpha)
            second = Law(centre, Sigma * rate / (alpha + len(c) / 2), 2 * alpha + len(c))
        logs.append(np.log(pi) + first.logpdf(low) + second.logpdf(high))
    return special.logsumexp(logs)


def condition(theta, wanted, given, value, noise=0.0):
    """The weights and the laws of some coordinates, given one row of others."""
    weights = special.softmax(log_joint(theta, given, value, noise)[:, 0])
    return weights, [law.conditional(wanted, given, value) for law in joint_laws(theta, noise)]


def posterior(theta, Lt, x, noise=0.0):
    t, _, high = coordinates(theta, Lt)
    return condition(theta, t, high, x, noise)


def mean(weights, laws):
    return weights @ np.array([law.centre for law in laws])


def covariance(weights, laws):
    gaps = [law.centre - mean(weights, laws) for law in laws]
    parts = [law.shape / (1 - 2 / law.df) + np.outer(gap, gap) for law, gap in zip(laws, gaps, strict=True)]
    return np.tensordot(weights, parts, 1)


def logpdf(weights, laws, x):
    return special.logsumexp([np.atleast_1d(law.logpdf(x)) for law in laws], axis=0, b=weights[:, None])


def cdf(weights, laws, j, x):
    z = np.array([(x - law.centre[j]) / np.sqrt(law.shape[j, j]) for law in laws])
    return weights @ np.array([stats.t.cdf(value, law.df) for value, law in zip(z, laws, strict=True)])


def peaks(weights, laws):
    """The maxima above the components' centres that a dip to half their height parts from all higher ones."""

    def depth(x):
        return -logpdf(weights, laws, x)

    found = []
    tops = [optimize.minimize(lambda x: depth(x)[0], law.centre, jac="3-point", tol=1e-9) for law in laws]
    for top in sorted(tops, key=lambda top: top.fun):
        if all(depth(np.linspace(top.x, other, 2000)).max() > top.fun + np.log(2) for other in found):
            found.append(top.x)
    return np.array(found)


def observed_log_joint(theta, X, y):
    t, _, high = coordinates(theta, y.shape[1])
    return log_joint(theta, np.r_[t, high], np.hstack([y, X]))


def log_likelihood(theta, X, y, pooling=0.0):
    """With pooling, EM's objective: every component also sees that many rows' worth of all the data."""
    logs = observed_log_joint(theta, X, y)
    return special.logsumexp(logs, axis=0).sum() + pooling / len(X) * logs.sum()


def expectations(theta, X, y):
    """For each component: the rows' responsibilities, E[u], E[log u] and E[w]; and u var(w)."""
    t, w, high = coordinates(theta, y.shape[1])
    M, parts = len(t) + len(high), []
    for r, law in zip(
        special.softmax(observed_log_joint(theta, X, y), axis=0), joint_laws(theta), strict=True
    ):
        latent, spread, distances = law.regress(w, np.r_[t, high], np.hstack([y, X]))
        if np.isinf(law.df):
            u, log_u = np.ones(len(X)), np.zeros(len(X))
        else:
            shape, rate = (law.df + M) / 2, (law.df + distances) / 2
            u, log_u = shape / rate, special.digamma(shape) - np.log(rate)
        parts.append((r, u, log_u, latent, spread))
    return parts


def alpha_step(r, u, log_u):
    """The α that maximises the expected log density of u ~ Gamma(α, α)."""
    gap = np.average(u - log_u, weights=r) - 1
    return optimize.brentq(lambda a: np.log(a) - special.digamma(a) - gap, 1e-3, 1e9, xtol=1e-13)


def maximise(parts, X, y, student=False, covariance="diag", tied=False, floor=0.0, pooling=0.0):
    """The M step. The latent part gets a free law given t, which is then brought back to (0, I)."""
    Lt, found = y.shape[1], []
    if student and tied:  # one α for the rows of all components
        everyone = [
            np.concatenate([part[k] for part in parts]) + (k == 0) * pooling / len(X) for k in range(3)
        ]
    for r, u, log_u, latent, spread in parts:
        r = r + pooling / len(X)
        low, S = np.hstack([y, latent]), linalg.block_diag(np.zeros((Lt, Lt)), spread)
        c, centre = np.average(low, axis=0, weights=r * u), np.average(X, axis=0, weights=r * u)
        w = r * u / r.sum()
        Gamma = (w * (low - c).T) @ (low - c) + S
        A = (w * (X - centre).T) @ (low - c) @ np.linalg.inv(Gamma)
        errors = X - centre - (low - c) @ A.T
        Sigma = (w * errors.T) @ errors + A @ S @ A.T
        alpha = alpha_step(*(everyone if tied else (r, u, log_u))) if student else 1.0
        root = np.linalg.cholesky(Gamma)
        A = A @ root @ linalg.block_diag(np.linalg.inv(root[:Lt, :Lt]), np.sqrt(alpha) * np.eye(len(spread)))
        c[Lt:], Gamma = 0.0, linalg.block_diag(alpha * Gamma[:Lt, :Lt], np.eye(len(spread)))
        found.append((r.sum(), c, Gamma, A, centre - A @ c, Sigma, alpha))
    counts, c, Gamma, A, b, Sigma, alpha = map(np.array, zip(*found, strict=True))
    pi = counts / counts.sum()
    Sigma = [np.tensordot(pi, Sigma, 1)] * len(pi) if tied else Sigma
    Sigma = np.array([a * constrain(S, covariance, floor, X) for a, S in zip(alpha, Sigma, strict=True)])
    return {
        "pi": pi,
        "c": c,
        "Gamma": Gamma,
        "A": A,
        "b": b,
        "Sigma": Sigma,
        "alpha": alpha if student else None,
    }


def constrain(Sigma, covariance, floor, X):
    if covariance == "iso":
        return np.full(len(Sigma), max(Sigma.diagonal().mean(), floor * X.var(axis=0).mean()))
    if covariance == "diag":
        return np.maximum(Sigma.diagonal(), floor * X.var(axis=0))
    units = np.outer(X.std(axis=0), X.std(axis=0))
    values, vectors = np.linalg.eigh(Sigma / units)
    return vectors @ np.diag(np.maximum(values, floor)) @ vectors.T * units


def em_step(theta, X, y, **options):
    return maximise(expectations(theta, X, y), X, y, theta["alpha"] is not None, **options)


def from_responsibilities(given, X, y, **options):
    """The first M step of a Gaussian mixture with no latent part."""
    parts = [(r, np.ones(len(X)), None, np.empty((len(X), 0)), np.empty((0, 0))) for r in given.T]
    return maximise(parts, X, y, **options)


def k_means(points, weights, draws, n_steps):
    """k-means++, which turns each uniform draw into a centre, and then Lloyd's steps."""

    def distances(centres):
        return np.array([((points - centre) ** 2).sum(axis=1) for centre in centres])

    centres = []
    for draw in draws:
        masses = np.cumsum(weights * (distances(centres).min(axis=0) if centres else 1))
        centres.append(points[min(np.searchsorted(masses, draw * masses[-1], "right"), len(points) - 1)])
    for _ in range(n_steps):
        labels = distances(centres).argmin(axis=0)
        for k in np.unique(labels[weights > 0]):
            centres[k] = np.average(points[labels == k], axis=0, weights=weights[labels == k])
    return distances(centres).argmin(axis=0)
