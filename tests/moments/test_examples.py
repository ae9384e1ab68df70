"""What each moment method finds, and what it is blind to."""

import numpy as np
import pytest

import sdrplug
from sdrplug.datasets import make_bowl, make_linear
from tests.naive.moments import distance

AXES = np.eye(6)


def test_sir_finds_a_trend():
    fit = sdrplug.run("sir", *make_linear(100, 2), n_slices=4)
    assert fit.n_directions == 1
    assert fit.directions[0, 0] > 0.99


def test_sir_finds_nothing_in_the_bowl():
    assert sdrplug.run("sir", *make_bowl(500, 6)).n_directions == 0


@pytest.mark.parametrize("method", ["save", "phd", "dr"])
def test_second_moments_find_the_bowl(method):
    fit = sdrplug.run(method, *make_bowl(500, 6))
    assert fit.n_directions == 2
    assert distance(fit.directions, AXES[:, :2]) < 0.4


@pytest.mark.parametrize("residuals", [True, False])
def test_phd_orders_by_magnitude(residuals):
    X, _ = make_linear(1000, 6)
    fit = sdrplug.run("phd", X, -(X[:, 0] ** 2), n_directions=1, residuals=residuals)
    assert fit.eigenvalues[0] < -1
    assert fit.directions[0, 0] > 0.98


def test_binary_sir_is_the_linear_discriminant():
    X, y = make_linear(200, 6)
    fit = sdrplug.run("sir", X, y > 0.5, n_directions=1)
    discriminant = np.linalg.solve(np.cov(X.T), X[y > 0.5].mean(axis=0) - X[y <= 0.5].mean(axis=0))
    assert np.count_nonzero(fit.eigenvalues) == 1
    assert distance(fit.directions, discriminant[:, None]) < 1e-10


@pytest.mark.parametrize("n_responses", [2, 3, 7])
@pytest.mark.parametrize("method", ["sir", "save", "dr"])
def test_several_responses_reveal_both_their_directions(method, n_responses):
    random = np.random.default_rng(0)
    X = random.normal(size=(2000, 6))
    y = X[:, np.arange(n_responses) % 2] + 0.2 * random.normal(size=(2000, n_responses))
    fit = sdrplug.run(method, X, y, n_directions=2)
    assert distance(fit.directions, AXES[:, :2]) < 0.3
    assert np.mean((fit.predict(X) - y) ** 2) < 0.15


@pytest.mark.parametrize("method", ["save", "phd", "dr"])
def test_classes_that_differ_only_in_spread(method):
    X, coin = make_linear(1000, 6)[0], np.arange(1000) % 2 == 1
    X[coin, 0] *= 3
    assert sdrplug.run(method, X, coin, n_directions=1).directions[0, 0] > 0.85
