"""Random parameters, and rows drawn from them."""

import numpy as np

import sdrplug

PARTS = ("pi", "c", "Gamma", "A", "b", "Sigma", "alpha")


def random_theta(random, K=3, Lt=2, Lw=0, D=5, student=False, full=False):
    """Overlapping components, in the papers' form."""

    def covariances(size):
        roots = random.normal(size=(K, size, size + 3))
        return roots @ roots.transpose(0, 2, 1) / (size + 3) + 0.1 * np.eye(size)

    c, Gamma = np.zeros((K, Lt + Lw)), np.tile(np.eye(Lt + Lw), (K, 1, 1))
    c[:, :Lt], Gamma[:, :Lt, :Lt] = random.normal(3, 1, (K, Lt)), covariances(Lt)
    A = random.normal(size=(D, Lt + Lw)) + 0.5 * random.normal(size=(K, D, Lt + Lw))
    return {
        "pi": random.dirichlet(np.full(K, 20)),
        "c": c,
        "Gamma": Gamma,
        "A": A,
        "b": random.normal(10, 0.5, (K, D)) - np.einsum("kdl,kl->kd", A, c),
        "Sigma": covariances(D) if full else random.uniform(0.3, 1, (K, D)),
        "alpha": random.uniform(1.5, 3, K) if student else None,
    }


def draw(random, theta, n, Lt):
    """X (n, D) and y (n, Lt)."""
    rows = []
    for k in random.choice(len(theta["pi"]), n, p=theta["pi"]):
        u = 1.0 if theta["alpha"] is None else random.gamma(theta["alpha"][k])
        Sigma = theta["Sigma"][k] if theta["Sigma"].ndim == 3 else np.diag(theta["Sigma"][k])
        low = random.multivariate_normal(theta["c"][k], theta["Gamma"][k] / u)
        rows.append([*low[:Lt], *random.multivariate_normal(theta["A"][k] @ low + theta["b"][k], Sigma / u)])
    y, X = np.hsplit(np.array(rows), [Lt])
    return X, y


def theta_of(fit):
    theta = fit.theta
    return {part: getattr(theta, part) for part in PARTS}


def run_from(theta, X, y, **options):
    """The fit that starts at θ; by default it stays there."""
    defaults = {"max_iter": 0, "tol": 0, "covariance": "full" if theta["Sigma"].ndim == 3 else "diag"}
    return sdrplug.run("gllim" if theta["alpha"] is None else "sllim", X, y, init=theta, **defaults | options)


def curve(n=200, D=6, noise=0.1, seed=0):
    """X is a smooth, one-to-one function of y."""
    random = np.random.default_rng(seed)
    y = random.uniform(-2, 2, n)
    X = y[:, None] + np.sin(np.outer(y, np.linspace(1, 2, D)) + np.arange(D))
    return X + noise * random.normal(size=(n, D)), y
