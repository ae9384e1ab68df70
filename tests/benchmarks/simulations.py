"""Seeded simulations of the choice of d, of the tests' sizes, and of the estimators' errors."""

import numpy as np
from scipy.stats import spearmanr
from sklearn.neighbors import KNeighborsClassifier

import sdrplug
from sdrplug import datasets, run
from tests.benchmarks.models import MODELS, draw, hit_rate
from tests.shared import FOLDER, three_vowels
from tests.svm.test_standard_errors import coverage_of_normals

LINEAR = ("sir", "save", "phd", "dr", "psvm", "lqpsvm")


def dimension(runs=100):
    """Percent of runs with the right d at n = 1000, p = 10 and 20. Blank: the method cannot see the model."""
    columns = {name: (name, {}) for name in LINEAR} | {"dr, t5": ("dr", {"df": 5})}
    rates = {
        model: {
            column: round(100 * hit_rate(name, model, runs, **options)) if name in seen_by.split() else None
            for column, (name, options) in columns.items()
        }
        for model, (_, _, seen_by) in MODELS.items()
    }
    yield from ({"model": model, "d": MODELS[model].d, **row} for model, row in rates.items())
    yield {"model": "all"} | {
        column: round(np.mean([row[column] for row in rates.values() if row[column] is not None]))
        for column in columns
    }


def selectors(runs=10):
    """Percent of runs with the right d, over the models of `dimension` that each method can see."""
    for name in LINEAR:
        models = [model for model in MODELS if name in MODELS[model].seen_by.split()]
        usable = ["permutation", "ladle", "bic", "cv"] + ["sequential"] * (name in ("sir", "save", "phd"))
        yield {"method": name} | {
            select: round(100 * np.mean([hit_rate(name, model, runs, select=select) for model in models]))
            for select in usable
        }


def sizes(runs=500):
    """Percent of true nulls that are rejected at nominal 5%, at n = 1000, p = 10."""
    for name in ("sir", "save", "phd", "dr"):
        signal = "x1 + 0.5e" if name == "sir" else "x1² + 0.5e"
        found = {}
        for seed in range(runs):
            for d, model in enumerate(["noise", signal]):
                X, y = draw(model, 1000, 10, seed)
                fit = run(name, X, y, select="permutation", n_directions=[d, d + 1], random_state=seed)
                tests = {("permutation", "p_value"): fit.selection.table[0]["p_value"]}
                rows = (
                    {"sequential": run(name, X, y, select="sequential").selection.table[d]}
                    if name != "dr"
                    else {}
                )
                if name in ("sir", "save"):
                    rows["coordinate"] = fit.coordinate_tests(X, y)[-1]
                for test, row in rows.items():
                    tests |= {
                        (test, key): p for key, p in row.items() if key.startswith("p_") and key != "p_value"
                    }
                for key, p in tests.items():
                    found.setdefault(key, ([], []))[d].append(p <= 0.05)
        for (test, key), (null, one) in found.items():
            yield {
                "method": name,
                "test": test,
                "column": key,
                "d = 0": 100 * np.mean(null),
                "d = 1": 100 * np.mean(one),
            }


def directions(runs=300):
    """Mean subspace distance from the truth at n = 100, p = 10, with d given."""
    for model in ("I", "II", "x1² + x2² + 0.5e"):
        samples = [draw(model, 100, 10, seed) for seed in range(runs)]
        yield {"model": model} | {
            name: np.mean(
                [
                    sdrplug.subspace_distance(run(name, X, y, n_directions=2).directions, np.eye(10, 2))
                    for X, y in samples
                ]
            )
            for name in LINEAR
        }


def nonlinear(runs=10):
    """The kernel methods on new rows: Spearman correlation with the true index, or 5-NN errors."""

    def correlation(name, make, n, seed):
        new, truth = make(1000, noise=0, random_state=runs + seed)
        return abs(spearmanr(run(name, *make(n, random_state=seed)).transform(new)[:, 0], truth)[0])

    def mistakes(name, train, test, **options):
        fit = run(name, *train, response="categorical", **options)
        neighbours = KNeighborsClassifier(5).fit(fit.transform(train[0]), train[1])
        return np.sum(neighbours.predict(fit.transform(test[0])) != test[1])

    for name in ("kpsvm", "ksir"):
        pairs = [
            [datasets.make_unequal_variance(n, random_state=n + seed) for n in (200, 1000)]
            for seed in range(runs)
        ]
        yield {
            "method": name,
            "products, n=1000": np.mean(
                [correlation(name, datasets.make_products, 1000, s) for s in range(runs)]
            ),
            "bowl, n=200": np.mean([correlation(name, datasets.make_bowl, 200, s) for s in range(runs)]),
            "unequal variance, %": np.mean([mistakes(name, *pair) for pair in pairs]) / 10,
            "vowels, of 126": mistakes(name, *three_vowels(), n_directions=2) if FOLDER.is_dir() else None,
        }


def standard_errors(runs=500):
    """Percent of 95% intervals that hold the normals' true entries, for y = x1 + 0.5e and p = 4."""
    for q, n in [(1, 500), (1, 2000), (2, 500), (2, 2000)]:
        rates = 100 * coverage_of_normals(q, n, runs)
        yield {"q": q, "n": n} | {
            f"{where} cuts, {what}": rates[np.ix_(columns, cuts)].mean()
            for where, cuts in (("outer", [0, 8]), ("middle", [3, 4, 5]))
            for what, columns in (("x1", [0]), ("others", [1, 2, 3]))
        }


BENCHMARKS = [dimension, selectors, sizes, directions, nonlinear, standard_errors]
