"""Eigenvalues and directions, against the definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.datasets import load_tecator
from tests.naive import moments as naive
from tests.naive import slicing

SLICED = ["sir", "save", "dr"]


def draw(n=150, p=5):
    random = np.random.default_rng(0)
    Z = random.normal(size=(n, p))
    return Z @ random.normal(size=(p, p)) + 10, Z[:, 0] + Z[:, 1] ** 2 + 0.3 * random.normal(size=n)


def assert_matches(fit, expected, tolerance=1e-9):
    values, directions = expected
    assert_allclose(fit.eigenvalues, values[: len(fit.eigenvalues)], rtol=0, atol=tolerance * abs(values[0]))
    assert_allclose(fit.directions, directions[:, : fit.n_directions], rtol=0, atol=tolerance)


@pytest.mark.parametrize("shrinkage", [0.0, 0.2])
@pytest.mark.parametrize("method", SLICED)
def test_sliced_methods(method, shrinkage):
    X, y = draw()
    fit = sdrplug.run(method, X, y, n_directions=3, n_slices=6, shrinkage=shrinkage)
    assert_matches(fit, naive.fit(method, X, slicing.labels(y, 6), shrinkage))


@pytest.mark.parametrize("method", ["sir", "save", "phd"])
def test_rows_in_many_blocks(method):
    X, y = draw(10_000)
    y = np.digitize(y, [-1, 0, 1, 3]).astype(float)
    assert_matches(sdrplug.run(method, X, y, n_directions=2), naive.fit(method, X, y))


@pytest.mark.parametrize("residuals", [True, False])
def test_phd(residuals):
    X, y = draw()
    fit = sdrplug.run("phd", X, y, n_directions=5, residuals=residuals)
    assert_matches(fit, naive.fit("phd", X, y, residuals=residuals))


@pytest.mark.parametrize("method", SLICED)
def test_wide_data_with_a_ridge(method):
    X, y = draw(24, 40)
    fit = sdrplug.run(method, X, y, n_directions=2, n_slices=4, shrinkage=0.3)
    assert_matches(fit, naive.fit(method, X, slicing.labels(y, 4), 0.3))


@pytest.mark.parametrize("method", SLICED)
def test_classes_are_the_slices(method):
    X, y = draw()
    labels = np.array(["pear", "apple", "plum"])[np.digitize(y, [0, 2])]
    assert_matches(sdrplug.run(method, X, labels, n_directions=2), naive.fit(method, X, labels))


def test_phd_with_two_classes():
    X, y = draw()
    assert_matches(sdrplug.run("phd", X, y > 1, n_directions=2), naive.fit("phd", X, 1.0 * (y > 1)))


@pytest.mark.parametrize("method", [*SLICED, "phd"])
def test_ill_conditioned_spectra_match_qr(method):
    X, Y = load_tecator()
    y = Y[:, 0] if method == "phd" else slicing.labels(Y[:, 0], 4)
    assert np.linalg.cond(X - X.mean(axis=0)) > 1e6
    # With fewer rows in a slice than columns, SAVE's leading eigenvalues are tied: so give it two slices.
    y = y // 2 if method == "save" else y
    options = {} if method == "sir" else {"robust": False}
    fit = sdrplug.run(method, X, y, n_directions=3, shrinkage=0, **options)
    assert_matches(fit, naive.fit(method, X, y), 1e-6)
