"""Errors of the directions on index models, against an oracle and against R's MAVE package."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import sdrplug
from tests.benchmarks.index_models import MODELS, compute_distance, fit_oracle, make_sample
from tests.benchmarks.measure import race
from tests.benchmarks.tables import REGRESSION

FIRST_SEED = 2000  # the defaults were chosen on smaller seeds
SIZES = [(100, 10, "normal", 30), (400, 10, "skewed", 10), (2000, 20, "normal", 10)]  # with the seed counts
INVERSE_METHODS = ["sir", "save", "phd", "dr", "psvm", "lqpsvm"]
R_METHODS = ["meanMAVE", "meanOPG", "csMAVE"]
R_SCRIPT = """
library(MAVE); arguments <- commandArgs(TRUE)
rows <- as.matrix(read.table(arguments[1])); d <- as.integer(arguments[3])
seconds <- system.time(fit <- mave.compute(rows[, -1], rows[, 1], arguments[2], max.dim = d))[3]
cat(seconds, t(fit$dir[[d]]))
"""

# Models and designs that took no part in choosing the defaults, in the format of MODELS.
OTHER_MODELS = {
    "softplus": (1, lambda U: np.logaddexp(0, 3 * U[:, 0]), lambda U: 0.4, "t2"),
    "kink": (1, lambda U: np.abs(U[:, 0] - 0.5), lambda U: 0.3, "normal"),
    "bump": (2, lambda U: 3 * np.exp(-(U[:, 0] ** 2) - (U[:, 1] - 0.5) ** 2 / 2), lambda U: 0.3, "normal"),
    "gate": (2, lambda U: U[:, 0] / (1 + np.exp(-3 * U[:, 1])), lambda U: 0.2, "normal"),
    "wave": (2, lambda U: np.sin(U[:, 0] + U[:, 1] ** 2 / 2), lambda U: 0.2, "normal"),
    "symmetric_scale": (2, lambda U: np.tanh(U[:, 0]), lambda U: 0.2 * np.sqrt(0.2 + U[:, 1] ** 2), "normal"),
    "three_parts": (3, lambda U: U[:, 0] + U[:, 1] ** 2 / 2, lambda U: 0.3 * np.exp(U[:, 2] / 2), "normal"),
}
OTHER_DESIGNS = {
    "uniform": lambda random, shape: random.uniform(-1.7, 1.7, shape),
    "mixture": lambda random, shape: (
        0.7 * (random.normal(size=shape) + random.choice([-1, 1], (shape[0], 1)))
    ),
    "binary and t5": lambda random, shape: np.where(
        np.arange(shape[1]) % 2, random.choice([-1, 1], shape), 0.8 * random.standard_t(5, shape)
    ),
}


def compute_geometric_mean(values):
    return np.exp(np.log(values).mean(axis=0))


def draw_samples(name, row_count, column_count, design, seed_count):
    return [make_sample(name, row_count, column_count, design, FIRST_SEED + k) for k in range(seed_count)]


def compute_error(method, X, y, basis, **options):
    """The distance from the true basis of a method's fit, or of the oracle's for a model."""
    if isinstance(method, tuple):
        return compute_distance(fit_oracle(method, X, y, basis), basis)
    return compute_distance(
        sdrplug.run(method, X, y, n_directions=basis.shape[1], **options).directions, basis
    )


def run_r_mave(method, X, y, d):
    """The seconds and the directions of R's MAVE package, which must be installed."""
    with tempfile.TemporaryDirectory() as directory:
        np.savetxt(path := Path(directory, "rows.txt"), np.column_stack([y, X]))
        output = subprocess.check_output(["Rscript", "-e", R_SCRIPT.strip(), path, method, str(d)], text=True)
    seconds, *directions = map(float, output.split())
    return seconds, np.reshape(directions, (-1, d))


def compare_errors(size, estimators):
    """The mean distance of each estimator(name, X, y, basis) on each model, (estimators, models)."""
    samples = {name: draw_samples(name, *size) for name in MODELS}
    return np.array(
        [
            [np.mean([estimate(name, *each) for each in samples[name]]) for name in MODELS]
            for estimate in estimators
        ]
    )


def define_estimator(method, **options):
    """The error function of one of our methods, of "oracle", or of one of R's methods."""
    if method in R_METHODS:
        return lambda _, X, y, basis: compute_distance(run_r_mave(method, X, y, basis.shape[1])[1], basis)
    return lambda name, *sample: compute_error(
        MODELS[name] if method == "oracle" else method, *sample, **options
    )


def directions_oracle():
    """gpsdr's mean subspace distance over the oracle's, with d given."""
    for size in SIZES:
        ratios = np.divide(*compare_errors(size, map(define_estimator, ("gpsdr", "oracle"))))
        yield {"n": size[0], "all": compute_geometric_mean(ratios), **dict(zip(MODELS, ratios, strict=True))}


def directions_other_models():
    """gpsdr's error over the oracle's on seven other models, 10 predictors and 6 seeds."""
    for row_count in (100, 400):
        for design, draw in OTHER_DESIGNS.items():
            ratios = {}
            for index, (name, model) in enumerate(OTHER_MODELS.items()):
                (d, mean, scale, kind), errors = model, []
                for seed in range(6):
                    random = np.random.default_rng([index, row_count, len(design), seed])
                    X, basis = draw(random, (row_count, 10)), np.linalg.qr(random.normal(size=(10, d)))[0]
                    noise = (
                        random.normal(size=row_count) if kind == "normal" else random.standard_t(2, row_count)
                    )
                    y = mean(X @ basis) + scale(X @ basis) * noise
                    errors.append([compute_error(method, X, y, basis) for method in ("gpsdr", model)])
                ratios[name] = np.divide(*np.mean(errors, axis=0))
            yield {
                "n": row_count,
                "design": design,
                **ratios,
                "all": compute_geometric_mean([*ratios.values()]),
            }


def directions_inference():
    """At 400 x 10, 20 seeds: how often gpsdr's d is right, and how often its 95% intervals then cover."""
    for name in MODELS:
        hits, scores = 0, []
        for X, y, basis in draw_samples(name, 400, 10, "skewed", 20):
            fit = sdrplug.run("gpsdr", X, y)
            if fit.n_directions == basis.shape[1]:
                hits += 1
                scores.append((fit.directions - basis @ basis.T @ fit.directions) / fit.standard_errors(X, y))
        yield {"model": name, "right d": hits / 20, "coverage": np.mean(np.abs(scores) < 1.96)}
    noises = np.random.default_rng(FIRST_SEED).standard_normal((20, 400))
    samples = zip(draw_samples("sine", 400, 10, "skewed", 20), noises, strict=True)
    hits = sum(sdrplug.run("gpsdr", sample[0], noise).n_directions == 0 for sample, noise in samples)
    yield {"model": "pure noise", "right d": hits / 20}


def directions_tables():
    """3-fold NRMSE on real tables with default settings, and gpsdr's d in each fold."""
    for name, load in REGRESSION.items():
        X, y = load()
        folds, row = np.arange(len(y)) % 3, {"table": name}
        for method in ("sir", "dr", "psvm", "gpsdr"):
            fits = [sdrplug.run(method, X[folds != k], y[folds != k]) for k in range(3)]
            errors = np.concatenate(
                [fit.predict(X[folds == k]) - y[folds == k] for k, fit in enumerate(fits)]
            )
            row[method] = np.sqrt(np.mean(errors**2)) / y.std()
        yield row | {"d": ", ".join(str(fit.n_directions) for fit in fits)}


def directions_r_accuracy():
    """Mean subspace distance with d given, on the same few samples; geometric mean over the ten models."""
    for size, seed_count in zip(SIZES, (5, 2, 1), strict=True):
        size, peers = (*size[:3], seed_count), R_METHODS[: 1 if size[0] > 1000 else None]
        estimators = {
            method: define_estimator(method) for method in ("gpsdr", "oracle", "mave", "opg", *peers)
        }
        estimators["mave, central"] = define_estimator("mave", subspace="central")
        errors = dict(zip(estimators, compare_errors(size, estimators.values()), strict=True))
        errors["best inverse"] = compare_errors(size, map(define_estimator, INVERSE_METHODS)).min(axis=0)
        yield {"n": size[0]} | {key: compute_geometric_mean(values) for key, values in errors.items()}


def directions_r_speed(sizes=SIZES, names=("ratio",)):
    """Seconds with d given, beside R's MAVE package; and gpsdr's seconds when it chooses d."""
    for size in sizes:
        for name in names:
            ((X, y, basis),) = draw_samples(name, *size[:3], 1)
            row = {"n": size[0], "model": name}
            row |= {peer: run_r_mave(peer, X, y, basis.shape[1])[0] for peer in R_METHODS}
            calls = {
                m: partial(sdrplug.run, m, X, y, n_directions=basis.shape[1])
                for m in ("mave", "opg", "gpsdr")
            }
            calls["gpsdr, d chosen"] = partial(sdrplug.run, "gpsdr", X, y)
            yield row | dict(zip(calls, race(*calls.values(), budget=0.2), strict=True))


def directions_scaling():
    """Seconds for 20 predictors and d = 2, as the rows grow."""
    X, y, _ = make_sample("ratio", 1_000_000, 20, "normal", FIRST_SEED)
    for row_count in (100, 1000, 10_000, 100_000, 1_000_000):
        calls = {
            m: partial(sdrplug.run, m, X[:row_count], y[:row_count], n_directions=2)
            for m in ("gpsdr", "mave", "opg")
        }
        yield {"n": row_count} | dict(
            zip(calls, race(*calls.values(), most=1 if row_count > 1000 else 3), strict=True)
        )


BENCHMARKS = [
    directions_oracle,
    directions_other_models,
    directions_inference,
    directions_tables,
    directions_r_accuracy,
    directions_r_speed,
    directions_scaling,
]
