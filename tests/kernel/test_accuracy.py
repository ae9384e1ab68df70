"""How well the kernel methods do on new rows, with their defaults."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.datasets import load_wine
from sklearn.neighbors import KNeighborsClassifier

import sdrplug
from sdrplug.datasets import make_bowl, make_products, make_unequal_variance
from tests.shared import needs_shared, three_vowels

pytestmark = pytest.mark.parametrize("method", ["kpsvm", "ksir"])


def mean_correlation(method, make, n, n_runs, **options):
    new, truth = make(1000, noise=0, random_state=100)
    fits = [sdrplug.run(method, *make(n, random_state=seed), **options) for seed in range(n_runs)]
    return np.mean([abs(spearmanr(fit.transform(new)[:, 0], truth).statistic) for fit in fits])


def neighbour_errors(method, train, test, d):
    fit = sdrplug.run(method, *train, n_directions=d, response="categorical")
    neighbours = KNeighborsClassifier(5).fit(fit.transform(train[0]), train[1])
    return neighbours.predict(fit.transform(test[0])) != test[1]


def test_products(method):
    assert mean_correlation(method, make_products, 1000, 3, n_directions=1) >= 0.98


def test_bowl(method):
    assert mean_correlation(method, make_bowl, 200, 5) >= 0.97


@pytest.mark.parametrize("kernel", ["laplacian", "polynomial"])
def test_other_kernels_follow_the_bowl(method, kernel):
    assert mean_correlation(method, make_bowl, 200, 3, n_directions=1, kernel=kernel) >= 0.9


def test_unequal_variances(method):
    test = make_unequal_variance(1000, random_state=100)
    errors = [
        neighbour_errors(method, make_unequal_variance(random_state=seed), test, 1) for seed in range(10)
    ]
    assert np.mean(errors) <= 0.20


@needs_shared
def test_three_vowels(method):
    assert neighbour_errors(method, *three_vowels(), 2).sum() <= 8


def test_wines_are_told_apart(method):
    X, y = load_wine(return_X_y=True)
    fit = sdrplug.run(method, X[::2], y[::2], response="categorical")
    assert np.mean(fit.predict(X[1::2]) == y[1::2]) > 0.9
