"""Sizes, starts and data on which EM tends to break."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.datasets import load_tecator
from tests.mixture.draws import curve, run_from, theta_of
from tests.naive import mixture as naive

pytestmark = pytest.mark.parametrize("method", ["gllim", "sllim"])


def run(method, X, y, K, Lw=0, **options):
    return sdrplug.run(method, X, y, n_components=K, n_latent=Lw, **options)


def error(fit, X, y):
    return np.sqrt(np.mean((fit.predict(X) - y) ** 2, axis=0)) / y.std(axis=0)


def test_one_full_component_is_least_squares(method):
    X, y = curve()
    fit = run(method, X, y, 1, covariance="full", noise_floor=1e-12, tol=0, max_iter=300)
    roots, design = np.sqrt(fit.row_weights), np.column_stack([np.ones(len(X)), X])
    slope = np.linalg.lstsq(roots[:, None] * design, roots * y, rcond=None)[0]
    assert_allclose(fit.predict(X), design @ slope, atol=1e-5)


@pytest.mark.parametrize("covariance", ["diag", "iso", "full"])
def test_one_predictor(method, covariance):
    assert error(run(method, *curve(D=1), 3, covariance=covariance), *curve(D=1, seed=1)) < 0.3


def test_too_many_components_are_refused(method):
    with pytest.raises(ValueError, match=r"25\b.*\b30\b"):
        run(method, *curve(30), 25)


@pytest.mark.parametrize("Lw", [0, 2])
@pytest.mark.parametrize("covariance", ["diag", "full"])
def test_as_many_components_as_are_allowed(method, covariance, Lw):
    fit = run(method, *curve(30), 10, Lw, covariance=covariance)
    assert fit.n_components == len(fit.theta.pi) <= 10
    assert error(fit, *curve(seed=1)) < 0.5


@pytest.mark.parametrize("pooling", [0, None])
def test_a_component_that_starts_far_away(method, pooling):
    X, y = curve()
    theta = theta_of(run(method, X, y, 4))
    theta["b"][0] += 1e4
    fit = run_from(theta, X, y, pooling=pooling, max_iter=None, tol=None)
    assert fit.n_components == len(fit.theta.pi) >= 3
    assert fit.n_parameters == run(method, X, y, fit.n_components, max_iter=1, tol=0).n_parameters
    assert error(fit, *curve(seed=1)) < 0.1


@pytest.mark.parametrize("Lw", [0, 1])
@pytest.mark.parametrize("pooling", [0, None])
def test_components_that_start_empty_or_with_one_row(method, pooling, Lw):
    X, y = curve()
    given = np.eye(5)[np.r_[4, np.digitize(y[1:], [-0.7, 0.7])]]
    fit = sdrplug.run(method, X, y, init=given, n_latent=Lw, pooling=pooling)
    assert fit.n_components == len(fit.theta.pi) <= 4
    assert error(fit, *curve(seed=1)) < 0.1


@pytest.mark.parametrize("floor", [None, 0])
@pytest.mark.parametrize(
    ("K", "Lw", "covariance"), [(1, 0, "diag"), (3, 0, "diag"), (2, 1, "diag"), (2, 0, "full")]
)
def test_noiseless_data(method, K, Lw, covariance, floor):
    y = np.random.default_rng(0).normal(size=(200, 2))
    X = y @ np.random.default_rng(1).normal(size=(2, 6)) + 5
    fit = run(method, X, y, K, Lw, covariance=covariance, noise_floor=floor, max_iter=30, tol=0)
    assert (error(fit, X, y) < 1e-3).all()
    assert np.diff(fit.history).min() > -1e-6 * abs(fit.history[-1])


def test_a_response_with_few_values(method):
    X, y = curve()
    assert error(run(method, X, np.round(y), 5), X, np.round(y)) < 0.3


def test_repeated_responses(method):
    X, y = curve()
    both = np.column_stack([y, 2 * y + 1])
    assert (error(run(method, X, both, 3), X, both) < 0.1).all()


def test_restarts_keep_the_best_with_its_own_likelihood(method):
    X, y = curve()
    fits = [run(method, X, y, 5, 1, n_init=n_init) for n_init in (1, 6)]
    assert fits[1].history[-1] >= fits[0].history[-1]
    for fit in fits:
        assert_allclose(fit.log_likelihood, naive.log_likelihood(theta_of(fit), X, y[:, None]), rtol=1e-9)
        assert_allclose(fit.bic, -2 * fit.log_likelihood + fit.n_parameters * np.log(len(X)))


def test_the_iteration_cap_gives_one_warning(method):
    with pytest.warns(UserWarning, match="did not converge") as caught:
        fit = run(method, *curve(), 4, max_iter=3, n_init=3)
    assert len(caught) == 1
    assert not fit.converged
    assert fit.n_iter == 3


def test_a_tolerance_of_zero_runs_every_iteration(method):
    assert run(method, *curve(), 1, max_iter=7, tol=0).n_iter == 7


def test_meat_spectra(method):
    X, y = load_tecator()
    test = np.arange(len(X)) % 5 == 0
    fit = run(method, X[~test], y[~test], 2, 8, noise_floor=1e-6)
    assert (error(fit, X[test], y[test]) < 0.5).all()
    assert fit.converged
    assert np.diff(fit.history).min() > 0
