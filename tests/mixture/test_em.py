"""EM iterations, against the dense twin."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.mixture.draws import draw, random_theta, run_from, theta_of
from tests.naive import mixture as naive


def assert_same_model(fit, expected, tolerance=1e-8):
    """The latent coordinates may be rotated, so compare the laws of what is observed."""
    found = theta_of(fit)
    t, _, high = naive.coordinates(found, fit.schema.n_targets)
    assert_allclose(found["pi"], expected["pi"], rtol=tolerance)
    for ours, theirs in zip(naive.joint_laws(found), naive.joint_laws(expected), strict=True):
        for part, wanted in zip(ours.marginal(np.r_[t, high]), theirs.marginal(np.r_[t, high]), strict=True):
            assert_allclose(part, wanted, rtol=tolerance, atol=tolerance)
    assert_allclose(found["Sigma"], expected["Sigma"], rtol=tolerance, atol=tolerance)


def check_step(theta, X, y, floor=1e-12, pooling=0.0, tolerance=1e-8, **options):
    fit = run_from(theta, X, y, max_iter=1, noise_floor=floor, pooling=pooling, **options)
    expected = naive.em_step(theta, X, y, floor=floor, pooling=pooling, **options)
    assert_same_model(fit, expected, tolerance)
    assert_allclose(fit.log_likelihood, naive.log_likelihood(expected, X, y), rtol=tolerance)
    assert_allclose(fit.history, [naive.log_likelihood(expected, X, y, pooling)], rtol=tolerance)


@pytest.mark.parametrize("pooling", [0.0, 2.0])
@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("covariance", ["diag", "iso", "full"])
@pytest.mark.parametrize("Lw", [0, 2])
@pytest.mark.parametrize("student", [False, True])
def test_one_iteration(student, Lw, covariance, tied, pooling):
    random = np.random.default_rng(0)
    theta = random_theta(random, Lw=Lw, student=student, full=covariance == "full")
    check_step(theta, *draw(random, theta, 150, 2), covariance=covariance, tied=tied, pooling=pooling)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("covariance", ["diag", "iso", "full"])
def test_a_floor_that_binds(covariance, tied):
    random = np.random.default_rng(0)
    theta = random_theta(random, Lw=1, full=covariance == "full")
    X, y = draw(random, theta, 150, 2)
    free = run_from(theta, X, y, max_iter=1, covariance=covariance, tied=tied)
    assert not np.allclose(
        free.theta.Sigma, naive.em_step(theta, X, y, floor=0.3, covariance=covariance, tied=tied)["Sigma"]
    )
    check_step(theta, X, y, floor=0.3, covariance=covariance, tied=tied)


@pytest.mark.parametrize("Lw", [0, 1])
def test_many_distant_components_and_many_rows(Lw):
    """Nearly all responsibilities vanish, so the sums can skip them."""
    random = np.random.default_rng(0)
    theta = random_theta(random, K=8, Lw=Lw)
    theta["b"] += 30 * random.normal(size=(8, 5))
    check_step(theta, *draw(random, theta, 4500, 2))


@pytest.mark.parametrize("Lw", [0, 1])
def test_nearly_noiseless_rows(Lw):
    random = np.random.default_rng(0)
    theta = random_theta(random, Lw=Lw)
    theta["Sigma"] *= 1e-7
    check_step(theta, *draw(random, theta, 150, 2), tolerance=1e-6)


@pytest.mark.parametrize("alpha", [0.7, 3.0, 40.0, 2000.0])
def test_the_alpha_step(alpha):
    random = np.random.default_rng(0)
    theta = random_theta(random, K=2, student=True) | {"alpha": np.array([alpha, 1.2 * alpha])}
    X, y = draw(random, theta, 300, 2)
    expected = [naive.alpha_step(*part[:3]) for part in naive.expectations(theta, X, y)]
    assert_allclose(run_from(theta, X, y, max_iter=1, pooling=0).theta.alpha, expected, rtol=1e-7)


@pytest.mark.parametrize("covariance", ["diag", "iso", "full"])
def test_iterations_from_responsibilities(covariance):
    random = np.random.default_rng(0)
    X, y = draw(random, random_theta(random), 150, 2)
    given, options = random.dirichlet([0.3] * 3, 150), {"covariance": covariance, "pooling": 0.5}
    expected = naive.from_responsibilities(given, X, y, **options)
    for _ in range(3):
        expected = naive.em_step(expected, X, y, **options)
    assert_same_model(sdrplug.run("gllim", X, y, init=given, max_iter=4, tol=0, **options), expected)


@pytest.mark.parametrize("student", [False, True])
def test_whole_weights_equal_repeated_rows(student):
    random = np.random.default_rng(0)
    theta, counts = random_theta(random, Lw=1, student=student), np.arange(150) % 4
    X, y = draw(random, theta, 150, 2)
    fit = run_from(theta, X, y, max_iter=5, sample_weight=counts, weight_type="frequency")
    repeated = run_from(theta, X.repeat(counts, axis=0), y.repeat(counts, axis=0), max_iter=5)
    assert_same_model(fit, theta_of(repeated))
    assert_allclose([fit.log_likelihood, fit.bic], [repeated.log_likelihood, repeated.bic])
