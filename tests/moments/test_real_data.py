"""The moment methods on measured data, with no options."""

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_iris, load_wine

import sdrplug
from sdrplug.datasets import load_tecator
from tests.shared import needs_shared, nrmse, spectra


def sir(X, y, new):
    return sdrplug.run("sir", X, y).predict(new)


def test_sir_predicts_the_fat_in_meat():
    X, y = load_tecator()
    assert nrmse(sir, X, y[:, 0], np.arange(len(X)) % 5) <= 0.20


@needs_shared
@pytest.mark.parametrize("name", ["gasoline", "tecator"])
def test_sir_on_the_published_folds(name):
    X, y, folds, _ = spectra(name)
    assert nrmse(sir, X, y[:, 0], folds) <= 0.20


@pytest.mark.parametrize(("method", "load"), [("sir", load_wine), ("dr", load_wine), ("save", load_iris)])
def test_classes_are_told_apart(method, load):
    X, y = load(return_X_y=True)
    fit = sdrplug.run(method, X[::2], y[::2], response="categorical")
    assert np.mean(fit.predict(X[1::2]) == y[1::2]) > 0.9


def test_phd_finds_the_curvature_that_a_linear_fit_leaves():
    X, y = load_diabetes(return_X_y=True)
    score = sdrplug.run("phd", X, y, n_directions=1).transform(X)[:, 0]
    linear = np.column_stack([np.ones(len(X)), X])
    left, less = (np.linalg.lstsq(A, y, rcond=None)[1][0] for A in (linear, np.c_[linear, score**2]))
    assert (left - less) / (less / len(X)) > 10
