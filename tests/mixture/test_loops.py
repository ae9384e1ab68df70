"""The compiled loops whose edge cases a whole iteration does not reach."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrplug_plugins.mixture import loops
from tests.naive import mixture as naive

pytestmark = pytest.mark.kernels


@pytest.mark.parametrize("J", [1, 2, 7])
def test_inverse_cholesky(J):
    roots = np.random.default_rng(0).normal(size=(3, J, J + 2))
    matrices = roots @ roots.transpose(0, 2, 1)
    assert_allclose(loops.inverse_cholesky(matrices), np.linalg.inv(np.linalg.cholesky(matrices)), atol=1e-12)


def test_inverse_cholesky_skips_a_repeated_coordinate():
    inverse = loops.inverse_cholesky(np.array([[[4.0, 4, 1], [4, 4, 1], [1, 1, 3]]]))[0]
    assert_array_equal([inverse[1], inverse[:, 1]], 0)
    assert_allclose(inverse[::2, ::2], np.linalg.inv(np.linalg.cholesky([[4, 1], [1, 3]])), atol=1e-15)


@pytest.mark.parametrize("n_steps", [0, 1, 5])
@pytest.mark.parametrize("K", [1, 6])
def test_k_means(K, n_steps):
    random = np.random.default_rng(0)
    points, weights, draws = random.normal(size=(80, 3)), np.arange(80.0) % 3, random.random(K)
    expected = naive.k_means(points, weights, draws, n_steps)
    assert_array_equal(loops.k_means(points.T.copy(), weights, draws, n_steps), expected)


def test_k_means_with_fewer_points_than_clusters():
    labels = loops.k_means(np.array([[0.0, 1, 0, 1]]), np.ones(4), np.array([0.1, 0.5, 0.9]), 2)
    assert_array_equal(labels, [0, 1, 0, 1])


@pytest.mark.parametrize(("b", "K", "D"), [(0, 2, 3), (1, 1, 1), (7, 5, 19), (8, 4, 0), (6, 10, 64)])
def test_weighted_squares(b, K, D):
    random = np.random.default_rng(0)
    block, precisions = random.normal(size=(b, D)), random.random((K, D))
    assert_allclose(loops.weighted_squares(block, precisions), precisions @ (block**2).T)


@pytest.mark.parametrize("b", [0, 1, 23])
def test_sparse_sums(b):
    random = np.random.default_rng(0)
    block, x = random.normal(size=(b, 5)), random.normal(size=(3, 4, b))
    weights = np.maximum(random.normal(size=(3, b)), 0)
    xx, xy, yy = loops.sparse_sums(block, x, weights)
    assert_allclose(xx, np.einsum("ki,kji,kmi->kjm", weights, x, x))
    assert_allclose(xy, np.einsum("ki,kji,id->kjd", weights, x, block))
    assert_allclose(yy, weights @ block**2)
