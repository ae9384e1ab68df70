"""The compiled exponentials and logarithms against NumPy's and SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from sdrplug.prediction.radial_basis import RadialBasis
from sdrplug.runtime.vector_math import apply_exp, apply_log1p, normalize_log_weights

pytestmark = pytest.mark.kernels


def test_decay():
    x = -np.array([np.linspace(0, 200, 2001), np.logspace(-300, 2, 2001)])
    assert_allclose(apply_exp(x.copy()), np.exp(x), rtol=2e-14)
    edges = np.array([[-np.inf, -1e300, -201, 0, 1e-9, np.inf, np.nan]])
    assert_array_equal(apply_exp(edges), [[0, 0, 0, 1, 1, 1, np.nan]])


def test_log1p():
    x = np.array([np.linspace(0, 5, 2001), np.logspace(-300, 300, 2001)])
    assert_allclose(apply_log1p(x.copy()), np.log1p(x), rtol=2e-15)
    assert_allclose(apply_log1p(np.array([[np.inf, np.nan]])), [[np.log(1e300), np.nan]])


@pytest.mark.parametrize(("K", "b"), [(1, 5), (3, 0), (7, 101)])
def test_normalise(K, b):
    logs = 30 * np.random.default_rng(0).normal(size=(K, b)) - 1e4
    shares = logs.copy()
    assert_allclose(normalize_log_weights(shares), logsumexp(logs, axis=0), rtol=1e-15)
    assert_allclose(shares, softmax(logs, axis=0), rtol=1e-13, atol=1e-19)
    assert not shares[logs < logs.max(axis=0) - 46].any()


@pytest.mark.parametrize(("n", "m", "d"), [(0, 3, 2), (5, 0, 0), (300, 400, 3)])
def test_bumps(n, m, d):
    random = np.random.default_rng(0)
    points, centres, coefficients = (random.normal(size=shape) for shape in [(n, d), (m, d), (m, 2)])
    heights = np.exp(-0.7 * cdist(points, centres, "sqeuclidean"))
    assert_allclose(RadialBasis(centres, 0.7)(points), heights, rtol=1e-13)
    assert_allclose(
        RadialBasis(centres, 0.7).combine(points, coefficients), heights @ coefficients, atol=1e-12
    )
