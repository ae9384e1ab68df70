"""Reference quantiles, and posteriors of a simulator with Gaussian noise and a uniform prior."""

import numpy as np
from scipy import optimize, stats


def find_mixture_quantile(weights, centers, scales, df, level):
    """The quantile of a one-dimensional Student mixture, by bracketing the root."""
    return optimize.brentq(
        lambda x: weights @ stats.t.cdf(x, df, centers, scales) - level, -1e12, 1e12, xtol=1e-13, maxiter=500
    )


def run_metropolis(simulator, X, variance, start, bounds, chain_count, step_count):
    """The means and standard deviations (n, L) from differential-evolution Markov chains (ter Braak 2006)."""
    random, (n, L) = np.random.default_rng(0), start.shape

    def compute_log_density(y):
        inside = ((bounds[0] <= y) & (y <= bounds[1])).all(axis=2)
        gaps = simulator(np.clip(y, *bounds).reshape(-1, L)).reshape(n, chain_count, -1) - X[:, None]
        return np.where(inside, -(gaps**2 / variance).sum(axis=2) / 2, -np.inf)

    chains = np.clip(start[:, None] + 1e-3 * random.normal(size=(n, chain_count, L)), *bounds)
    levels, states = compute_log_density(chains), []
    for _ in range(step_count):
        steps = chains[:, random.permutation(chain_count)] - chains[:, random.permutation(chain_count)]
        proposals = chains + random.uniform(0.2, 2.4 / np.sqrt(2 * L)) * steps
        proposed = compute_log_density(proposals)
        accepted = np.log(random.random(levels.shape)) < proposed - levels
        chains, levels = (
            np.where(accepted[..., None], proposals, chains),
            np.where(accepted, proposed, levels),
        )
        states.append(chains)
    kept = np.concatenate(states[step_count // 4 :], axis=1)
    return kept.mean(axis=1), kept.std(axis=1)
