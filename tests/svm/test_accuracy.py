"""How well the linear machines recover a subspace, with their defaults."""

import numpy as np
import pytest
from sklearn.datasets import load_wine

import sdrplug
from sdrplug.datasets import load_tecator
from tests.naive.moments import distance
from tests.svm.planes import model_one, model_two


@pytest.mark.parametrize(("model", "bound"), [(model_one, 0.62), (model_two, 0.90)])
def test_mean_error_on_small_samples(model, bound):
    random = np.random.default_rng(0)
    fits = [sdrplug.run("psvm", *model(random, 100, 10), n_directions=2) for _ in range(300)]
    assert np.mean([distance(fit.directions, np.eye(10)[:, :2]) for fit in fits]) <= bound


@pytest.mark.parametrize("method", ["psvm", "lqpsvm"])
def test_the_default_finds_the_dimension(method):
    random, right = np.random.default_rng(0), []
    for _ in range(10):
        X, noise = random.normal(size=(1000, 10)), random.normal(size=1000)
        cases = [(X, noise), (X, X[:, 0] + noise), model_one(random, 1000, 10), model_two(random, 1000, 10)]
        right.append(np.equal([sdrplug.run(method, *case).n_directions for case in cases], [0, 1, 2, 2]))
    assert np.mean(right) >= 0.85


@pytest.mark.parametrize("method", ["psvm", "lqpsvm"])
def test_wines_are_told_apart(method):
    X, y = load_wine(return_X_y=True)
    fit = sdrplug.run(method, X[::2], y[::2], response="categorical")
    assert np.mean(fit.predict(X[1::2]) == y[1::2]) > 0.9


@pytest.mark.parametrize("method", ["psvm", "lqpsvm"])
def test_the_fat_in_meat_is_predicted(method):
    X, y = load_tecator()
    test = np.arange(len(X)) % 5 == 0
    fit = sdrplug.run(method, X[~test], y[~test, 0])
    assert np.sqrt(np.mean((fit.predict(X[test]) - y[test, 0]) ** 2)) <= 0.20 * y[:, 0].std()
