"""Properties of the methods that find directions by forward regression."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sdrplug
from tests.naive.moments import distance
from tests.theory.cases import generators, mixing, regressions

every_method = pytest.mark.parametrize("name", ["gpsdr", "mave", "opg"])
LINKS = [np.tanh, np.square, lambda u: np.sin(1.5 * u), lambda u: u + u**3 / 5]


@every_method
@settings(max_examples=10)
@given(regressions(), st.integers(1, 2))
def test_affine_equivariance(name, case, d):
    random, X, y = case
    matrix, shift = mixing(random, X.shape[1]), 100 * random.normal(size=X.shape[1])
    fit, moved = (sdrplug.run(name, rows, y, n_directions=d) for rows in (X, X @ matrix + shift))
    assert distance(fit.directions, matrix @ moved.directions) < 1e-5


@pytest.mark.parametrize(("name", "tolerance"), [("gpsdr", 0.005), ("mave", 0.06), ("opg", 0.06)])
@settings(max_examples=10)
@given(generators, st.sampled_from(LINKS), st.integers(3, 6))
def test_a_noiseless_index_model_is_recovered(name, tolerance, random, link, p):
    X, basis = random.standard_normal((200, p)), np.linalg.qr(random.standard_normal((p, 1)))[0]
    assert distance(sdrplug.run(name, X, link(X @ basis[:, 0]), n_directions=1).directions, basis) < tolerance


@every_method
@settings(max_examples=6)
@given(generators)
def test_predictors_need_not_be_elliptical(name, random):
    """Another column is a curved function of the index, which breaks the linearity condition of sir."""
    X = random.uniform(-1.5, 1.5, (400, 4))
    X[:, 1] = X[:, 0] ** 2 + 0.5 * random.standard_normal(400)
    X[:, 2] = random.exponential(size=400)
    y, basis = np.exp(1.5 * X[:, 0]) + 0.1 * random.standard_normal(400), np.eye(4, 1)
    error, sliced_error = (
        distance(sdrplug.run(m, X, y, n_directions=1).directions, basis) for m in (name, "sir")
    )
    assert error < min(0.02 if name == "gpsdr" else 0.1, sliced_error / 2)
