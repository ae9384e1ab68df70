"""How often `check_assumptions` flags normal predictors."""

import numpy as np

import sdrplug

SHAPES = ((40, 4), (100, 10), (400, 15), (2000, 10), (60, 200))
RESPONSES = (lambda X: X[:, 0] + X[:, 1] ** 2, lambda X: np.exp(X[:, 0] / 2), lambda X: X[:, 0] * X[:, 1])


def assumptions(run_count=60):
    """The share of correlated normal samples in which any check fails, with two directions."""
    for method in ("sir", "save", "phd", "dr"):
        row = {"method": method}
        for row_count, column_count in SHAPES:
            random, flags = np.random.default_rng([row_count, *method.encode()]), []
            for run in range(run_count):
                X = random.standard_normal((row_count, column_count))
                X += 0.7 * random.standard_normal((row_count, 1))
                y = RESPONSES[run % len(RESPONSES)](X) + 0.3 * random.standard_normal(row_count)
                fit = sdrplug.run(method, X, y, n_directions=2, shrinkage=0.5 * (column_count > row_count))
                flags.append(bool(fit.check_assumptions(X, y).failed))
            row[f"{row_count} × {column_count}"] = float(np.mean(flags))
        yield row


BENCHMARKS = [assumptions]
