"""The data of the accuracy benchmarks. Each set is (X, y, folds, the rows that are scored)."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, make_friedman1

from sdrplug.datasets import load_tecator, make_mars_like
from tests.shared import FOLDER, spectra


def dealt(X, y, seed=0):
    """Five random folds, with copies of a row kept together."""
    groups = np.unique(X, axis=0, return_inverse=True)[1].ravel()
    folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % 5
    return X, y.reshape(len(y), -1), folds, np.ones(len(y), bool)


def tecator():
    return spectra("tecator") if FOLDER.is_dir() else dealt(*load_tecator())


def ratp():
    table = pd.read_csv(FOLDER / "data" / "ratp_chatelet.csv")
    return (
        table.iloc[:, 2:].to_numpy(float),
        table.iloc[:, 1:2].to_numpy(float),
        table.fold.to_numpy(),
        np.ones(len(table), bool),
    )


def first_rows(load, n, seed=0):
    """A tiny sample of a set."""
    X, y, _, scored = load()
    rows = np.random.default_rng(seed).choice(np.flatnonzero(scored), n, replace=False)
    return dealt(X[rows], y[rows])


SPECTRA = {"Tecator": tecator}
OTHERS = {
    "diabetes": lambda: dealt(*load_diabetes(return_X_y=True)),
    "Friedman 1 (simulated)": lambda: dealt(*make_friedman1(500, noise=1, random_state=0)),
    "Mars-like (simulated)": lambda: dealt(*make_mars_like(1500)),
    "Tecator, 25 rows": partial(first_rows, tecator, 25),
}
if FOLDER.is_dir():
    SPECTRA |= {
        name: partial(spectra, file)
        for name, file in [("juice", "orange_juice"), ("soil", "nirsoil"), ("gasoline", "gasoline")]
    }
    OTHERS |= {"gasoline, 20 rows": partial(first_rows, SPECTRA["gasoline"], 20), "RATP": ratp}


def contaminated(X, y, kind, seed=0):
    """Gross errors in 5% of the rows: in all of their X, in a few channels, or in y alone."""
    random = np.random.default_rng(seed)
    X, y, rows = X.copy(), y.copy(), random.choice(len(X), round(0.05 * len(X)), replace=False)
    noise = 10 * X.std(axis=0) * random.standard_normal(X[rows].shape)
    if kind == "spikes":
        X[rows] += noise * (random.random(noise.shape) < 0.05)
    else:
        X[rows] += noise * (kind == "X and y")
        y[rows] += 10 * y.std(axis=0) * random.standard_normal(y[rows].shape)
    return X, y
