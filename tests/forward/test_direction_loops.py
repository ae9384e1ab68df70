"""The compiled loops and the derivatives behind gpsdr, mave and opg, against their formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm

from sdrplug.data.validation import read_data
from sdrplug_plugins.forward.index_model import loops
from sdrplug_plugins.forward.index_model.smoothing import Basis, Hyperparameters, Prior, Regression
from sdrplug_plugins.forward.local_linear.neighborhoods import TRIMMING_MASS, Neighborhoods
from tests.naive import forward as naive
from tests.naive.moments import distance

pytestmark = pytest.mark.kernels


@pytest.fixture
def random():
    return np.random.default_rng(0)


def build_symmetric(upper_triangle):
    return np.array([upper_triangle[:2], upper_triangle[1:]])


def test_centers_are_farthest_points(random):
    points = random.standard_normal((40, 3))
    assert_array_equal(loops.select_center_rows(points.T.copy(), 12), naive.select_center_rows(points, 12))


def test_offset_moments_and_exponents(random):
    points, centers = random.standard_normal((9, 3)), random.standard_normal((5, 3))
    values = np.exp(loops.compute_exponents(points, centers, 2))
    assert_allclose(values, np.hstack([np.ones((9, 2)), naive.compute_kernel(points, centers)]))
    for multipliers in (random.standard_normal((9, 7)), random.standard_normal((1, 7))):
        expected = naive.compute_offset_moments(values[:, 2:], multipliers[:, 2:], points, centers)
        assert_allclose(loops.compute_offset_moments(values, multipliers, points, centers), expected)


def test_whitener_drops_a_repeated_center(random):
    centers = random.standard_normal((5, 2))[[0, 1, 1, 2, 3, 4]]
    gram = naive.compute_kernel(centers, centers)
    whitener, kept = loops.compute_whitener(gram, np.array([3.0]), 2.0)
    assert_array_equal(kept, [0, 1, 3, 4, 5])
    expected = np.diag([9.0, 0, 0, 0, 0, 0])
    expected[1:, 1:] = 4 * np.linalg.inv(gram[np.ix_(kept, kept)] + loops.JITTER * np.eye(5))
    assert_allclose(whitener @ whitener.T, expected)


def test_row_products(random):
    first, second = random.standard_normal((4, 3)), random.standard_normal((4, 2))
    assert_allclose(loops.multiply_rows(first, second), list(map(np.kron, first, second)))


def test_student_profile(random):
    squares, counts, degrees = (
        random.standard_t(4, 200) ** 2,
        random.uniform(1, 2, 200),
        np.array([2.0, 10.0]),
    )
    expected = np.transpose([naive.profile_student_loss(squares, counts, nu) for nu in degrees])
    assert_allclose(loops.profile_student_loss(squares, counts, degrees), expected, rtol=1e-3)


@pytest.mark.parametrize("gradient_scale", [0.1, 100.0])
def test_hyperparameter_step_is_a_bounded_newton_step(random, gradient_scale):
    root, variances, factor = (
        0.5 * random.standard_normal((2, 2)),
        np.array([0.5, -1]),
        random.normal(size=(5, 9)),
    )
    information, gradient, metric = (
        factor @ factor.T,
        gradient_scale * random.standard_normal(5),
        2 * root.T @ root,
    )
    counts, (first, second) = np.array([1, 2, 1]), np.triu_indices(2)
    metric_gradient = counts * (metric - loops.METRIC_SHAPE * np.eye(2))[first, second] / 2
    prior_gradient = np.append((variances - 1) / loops.LOG_VARIANCE_SCALE**2, metric_gradient)
    damping = np.append([0, 0], counts * (metric[first, first] + metric[second, second]) / 4)
    damping += loops.STEP_DAMPING * np.append([1, 1], counts)
    step = -np.linalg.solve(information + np.diag(damping), gradient + prior_gradient)
    step /= max(1, np.abs(step).max() / loops.MAX_LOG_STEP)
    half = build_symmetric(step[2:]) / 2
    new_root, new_variances = loops.update_hyperparameters(information, gradient, root, variances, 2.0, 1.0)
    assert_allclose(new_root, root @ (np.eye(2) + half + half @ half / 2))
    assert_allclose(new_variances, variances + step[:2])


def test_regression_and_its_derivatives_match_the_dense_gaussian_process(random):
    scores, precisions = random.standard_normal((30, 2)), random.uniform(2, 9, 30)
    targets, centers = np.sin(scores[:, 0]) * scores[:, 1] + 0.3 * random.standard_normal(30), scores[:8]
    root, variances = np.array([[1.0, 0.3], [-0.2, 0.7]]), np.array([-1.0, 0.5])
    kernel = Hyperparameters(Prior(1.0, 0.0, ()), root, variances)
    regression = Regression(Basis(centers, kernel), scores, precisions, targets)

    def compute_loss(change):
        moved_root = root @ expm(build_symmetric(change[2:5]) / 2)
        moved_scores = scores + change[5:].reshape(30, 2)
        prior = naive.compute_prior_covariance(
            moved_scores, centers, moved_root, variances + change[:2], loops.JITTER
        )
        return naive.compute_negative_log_evidence(prior, precisions, targets)

    prior = naive.compute_prior_covariance(scores, centers, root, variances, loops.JITTER)
    smoother = prior @ np.linalg.inv(prior + np.diag(1 / precisions))
    assert_allclose(regression.fitted, smoother @ targets, atol=1e-7)
    assert_allclose(regression.leverages, smoother.diagonal(), atol=1e-7)
    assert_allclose(
        regression.penalty + regression.residuals @ regression.residuals / 2, compute_loss(np.zeros(65))
    )
    function = regression.basis.build_function(regression.coefficients)
    assert_allclose(function.evaluate(scores), regression.fitted, atol=1e-9)
    expected = np.array([compute_loss(step) - compute_loss(-step) for step in 1e-4 * np.eye(65)]) / 2e-4
    derivatives = regression.compute_derivatives(kernel)
    assert_allclose(derivatives.gradient, expected[:5], atol=1e-4)
    assert_allclose(-derivatives.score_gradient.ravel(), expected[5:], atol=1e-4)


def build_neighborhoods(random, target_count, penalties):
    """Return neighborhoods of 10 anchors, Z, the targets, the kernel weights and the anchors' weights."""
    Z, targets = random.normal(size=(40, 4)), random.normal(size=(40, target_count))
    weights, directions = random.uniform(1, 2, 40), np.linalg.qr(random.standard_normal((4, 2)))[0]
    data, points = read_data(Z, targets), Z @ directions / 0.8
    local = Neighborhoods((data.X, targets, weights), data.take(np.arange(10)), directions, 0.8, penalties)
    kernel_weights = weights * naive.compute_kernel(points[:10], points)
    masses = kernel_weights.sum(axis=1)
    return local, Z, targets, kernel_weights, masses / (masses + TRIMMING_MASS)


def assert_principal_axes(axes, slopes, anchor_weights):
    expected = np.linalg.eigh(np.einsum("j,jak,jbk->ab", anchor_weights, slopes, slopes))[1][:, ::-1]
    assert_allclose(np.abs(expected.T @ axes), np.eye(4), atol=1e-8)


def test_gradient_axes_are_those_of_weighted_least_squares_slopes(random):
    penalties, frame = np.array([0.1, 0.2, 0.3, 0.4]), np.linalg.qr(random.standard_normal((4, 4)))[0]
    local, Z, targets, kernel_weights, anchor_weights = build_neighborhoods(random, 2, penalties)
    slopes = naive.compute_local_slopes(Z, targets, kernel_weights, penalties)
    assert_principal_axes(local.compute_gradient_axes(frame), slopes, anchor_weights)


def test_mave_update_is_a_least_squares_solution(random):
    local, Z, targets, kernel_weights, anchor_weights = build_neighborhoods(random, 1, np.zeros(4))
    expected = naive.update_mave_directions(
        Z, targets[:, 0], kernel_weights, anchor_weights, local.directions
    )
    assert distance(local.minimize_average_variance(), expected) < 1e-4


def test_single_pass_updates_use_the_global_covariance_given_the_scores(random):
    local, Z, targets, kernel_weights, anchor_weights = build_neighborhoods(random, 2, np.zeros(4))
    B = local.directions
    covariances, cross = naive.approximate_local_moments(Z, targets, kernel_weights, B)
    assert_principal_axes(
        local.approximate_gradient_axes(), np.linalg.solve(covariances, cross), anchor_weights
    )
    slopes = np.linalg.solve(B.T @ covariances @ B, B.T @ cross)
    hessian = np.einsum("j,jrs,jak,jbk->rasb", anchor_weights, covariances, slopes, slopes).reshape(8, 8)
    expected = np.linalg.solve(hessian, np.einsum("j,jrk,jak->ra", anchor_weights, cross, slopes).ravel())
    assert distance(local.minimize_average_variance(is_exact=False), expected.reshape(4, 2)) < 1e-4
