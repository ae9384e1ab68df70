import numpy as np
import pytest
from scipy.optimize import approx_fprime

from sdrplug_plugins.forward.kernels import apply_multiquadric
from sdrplug_plugins.forward.marginal_likelihood import compute_likelihood, minimize_objective
from tests.naive.gaussian_process import compute_kernel, compute_negative_log_likelihood


@pytest.mark.parametrize("kernel", ["gaussian", "multiquadric"])
@pytest.mark.parametrize("feature_count", [0, 2])
def test_value_and_gradient_match_the_formula(kernel, feature_count):
    random = np.random.default_rng(0)
    targets, weights = random.normal(size=(12, 2)), random.uniform(0.5, 2, 12)
    parameters = np.r_[random.normal(size=12 * (3 + feature_count)), -1.0]

    def unpack(values):
        return values[:36].reshape(12, 3), values[36:-1].reshape(12, feature_count), np.exp(values[-1])

    def compute_expected(values):
        points, features, noise = unpack(values)
        covariance = compute_kernel(kernel, points, points) + features @ features.T + np.diag(noise / weights)
        return compute_negative_log_likelihood(covariance, targets)

    points, features, noise = unpack(parameters)
    result = compute_likelihood(points, targets, noise, weights, kernel, features if feature_count else None)
    gradient = np.r_[result.points_gradient.flat, result.features_gradient.flat, result.log_noise_gradient]
    assert result.value == pytest.approx(compute_expected(parameters))
    np.testing.assert_allclose(gradient, approx_fprime(parameters, compute_expected, 1e-7), atol=1e-5)


def test_optimizer_respects_bounds():
    bounds = np.array([-np.inf, 2.0]), np.full(2, np.inf)
    solution, value = minimize_objective(
        lambda x: ((x - 1) @ (x - 1), 2 * (x - 1)), np.full(2, 5.0), 20, bounds
    )
    np.testing.assert_allclose([*solution, value], [1, 2, 1], atol=1e-5)


@pytest.mark.kernels
def test_multiquadric_is_accurate_to_rounding():
    squares = np.r_[0.0, -1e-12, 10.0 ** np.linspace(-20, 200, 998)].reshape(10, 100)
    np.testing.assert_allclose(apply_multiquadric(squares.copy()), (1 + np.abs(squares)) ** -0.5, rtol=1e-15)
