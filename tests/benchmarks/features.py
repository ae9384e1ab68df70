"""How often `select_features` finds exactly the active predictors."""

import numpy as np

import sdrplug

ACTIVE = [1, 6, 11]
RESPONSES = {
    "trend": lambda a, b, c, e: a + 0.8 * b - 0.6 * c + 0.5 * e,
    "curved trend": lambda a, b, c, e: np.exp(0.5 * (a + b + c)) + 0.5 * e,
    "interaction": lambda a, b, c, e: a * b + c + 0.5 * e,
}


def draw_sparse_model(response, row_count, column_count, seed):
    """Normal predictors with correlation 0.4^|i - j|, of which three are active."""
    random = np.random.default_rng([seed, row_count, list(RESPONSES).index(response)])
    X = random.standard_normal((row_count, column_count))
    for j in range(1, column_count):
        X[:, j] = 0.4 * X[:, j - 1] + np.sqrt(1 - 0.4**2) * X[:, j]
    return X, RESPONSES[response](*X[:, ACTIVE].T, random.standard_normal(row_count))


def compute_recovery_rate(name, response, shape, runs):
    samples = (draw_sparse_model(response, *shape, seed) for seed in range(runs))
    return float(np.mean([sdrplug.select_features(name, X, y).indexes == ACTIVE for X, y in samples]))


def feature_selection(runs=20):
    """Percent of runs that select exactly the three active predictors."""
    cases = [("sir", "trend"), ("sir", "curved trend"), ("dr", "interaction"), ("gpsdr", "interaction")]
    for name, response in cases:
        yield {"method": name, "response": response} | {
            f"{shape[0]} x {shape[1]}": round(100 * compute_recovery_rate(name, response, shape, runs))
            for shape in ((400, 15), (250, 1500))
        }


BENCHMARKS = [feature_selection]
