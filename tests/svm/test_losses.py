"""Each loss, with and without class weights, against a general-purpose optimizer and the theory."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug_plugins.svm import solver
from sdrplug_plugins.svm.loss import LOSSES
from tests.naive import losses
from tests.naive.moments import distance
from tests.svm.planes import model_one, thetas

REGRESSION_LOSSES = ["quantile", "asymmetric_least_squares"]
MARGIN_LOSSES = [name for name in LOSSES if name not in REGRESSION_LOSSES]
X, Y = model_one(np.random.default_rng(0), 43, 3)
X, Y = X.cumsum(axis=1) + 3, 7 * Y + 20


@pytest.mark.kernels
@pytest.mark.parametrize("name", LOSSES)
def test_the_kernel_follows_the_formula(name):
    residuals, costs = np.random.default_rng(0).normal(0, 3, (2, 37))
    loss, level, out = LOSSES[name], None, np.empty((2, 37))
    if loss.regression:
        loss, level = loss._replace(upper=0.3, lower=0.7), 0.3
    sign, origin = (1, 0) if loss.regression else (-1, loss.margin)
    values, slopes = losses.compute_loss(name, origin + sign * residuals, level)
    shifted_slopes = losses.compute_loss(name, origin + sign * (residuals + 1e-7), level)[1]
    assert_allclose(solver.evaluate_loss(loss, residuals, costs, *out), np.abs(costs) @ values)
    assert_allclose(out, sign * np.array([slopes, (shifted_slopes - slopes) / 1e-7]), atol=1e-6)


@pytest.mark.kernels
@pytest.mark.parametrize("cost", [1, 50])
@pytest.mark.parametrize("n_weights", [1, 3])
@pytest.mark.parametrize("name", MARGIN_LOSSES)
def test_margin_losses_agree_with_a_general_optimizer(name, n_weights, cost):
    options = {"loss": name, "cost": cost, "n_cuts": 2, "n_weights": n_weights, "balance": 0}
    fit = sdrplug.run("psvm", X, Y, n_directions=1, **options)
    grid = np.tile(np.arange(1, n_weights + 1) / (n_weights + 1), 2)
    for theta, cut, weight in zip(thetas(fit), fit.cuts, grid, strict=True):
        costs = 2 * cost / len(X) * np.where(cut < Y, 1 - weight, weight)
        expected = losses.minimize_objective(name, X, np.where(cut < Y, 1, -1), costs)
        unique = slice(-1 if name == "hinge" else None)  # the hinge's offset need not be unique
        assert_allclose(theta[unique], expected[unique], atol=1e-6)


@pytest.mark.kernels
@pytest.mark.parametrize("cost", [1, 50])
@pytest.mark.parametrize("name", REGRESSION_LOSSES)
def test_regression_losses_agree_with_a_general_optimizer(name, cost):
    fit = sdrplug.run("psvm", X, Y, n_directions=1, loss=name, cost=cost, n_cuts=4)
    assert_allclose(fit.cuts, [0.2, 0.4, 0.6, 0.8])
    for theta, level in zip(thetas(fit), fit.cuts, strict=True):
        costs = np.full(len(X), cost / len(X))
        expected = losses.minimize_objective(name, X, (Y - Y.mean()) / Y.std(), costs, level)
        assert_allclose((theta + np.append(np.zeros(3), Y.mean())) / Y.std(), expected, atol=1e-6)


@pytest.mark.parametrize("name", LOSSES)
def test_all_algorithms_find_the_same_planes(monkeypatch, name):
    X, y = model_one(np.random.default_rng(1), 5000, 4)
    targets, weights = np.column_stack([y, np.round(X[:, 2] + y)]), 1 + np.arange(len(X)) % 3

    options = {} if name in REGRESSION_LOSSES else {"balance": 0.5}

    def fit_normals():
        return sdrplug.run(
            "psvm", X, targets, n_directions=1, loss=name, n_cuts=2, sample_weight=weights, **options
        ).normals

    expected = fit_normals()
    monkeypatch.setattr("sdrplug_plugins.svm.batched_solver.MAX_PASSES", 0)
    assert_allclose(fit_normals(), expected, atol=1e-6)
    monkeypatch.setattr("sdrplug.data.rows._CACHE_FLOATS", 100)
    assert_allclose(fit_normals(), expected, atol=1e-5)


@pytest.mark.parametrize("shrinkage", [0.0, 0.4])
def test_the_closed_form_of_least_squares_is_the_iterative_solution(shrinkage):
    targets, weights = np.column_stack([Y, X[:, 0] > 3]), 1 + np.arange(len(X)) % 3
    options = {"n_directions": 1, "loss": "least_squares", "shrinkage": shrinkage, "sample_weight": weights}
    closed, iterative = (sdrplug.run("psvm", X, targets, balance=balance, **options) for balance in (0, 1e-9))
    assert_allclose(thetas(closed), thetas(iterative), atol=1e-7)


@pytest.mark.parametrize("name", LOSSES)
def test_each_loss_finds_a_single_index_by_default(name):
    fit = sdrplug.run("psvm", *sdrplug.datasets.make_linear(1000, 6, noise=0.5), loss=name)
    assert fit.n_directions == 1
    assert distance(fit.directions, np.eye(6)[:, :1]) < 0.1


@pytest.mark.parametrize("name", LOSSES)
def test_a_linear_kernel_gives_the_linear_method(name):
    options = {"n_directions": 2, "loss": name}
    kernel_fit = sdrplug.run("kpsvm", X, Y, kernel="linear", ridge=0, **options)
    assert_allclose(kernel_fit.eigenvalues, sdrplug.run("psvm", X, Y, **options).eigenvalues, atol=1e-6)


@pytest.mark.parametrize(
    ("method", "y", "options", "message"),
    [
        ("psvm", Y, {"loss": "logit"}, "Did you mean 'logistic'"),
        ("psvm", Y > 20, {"loss": "quantile"}, "need a numeric y"),
        ("psvm", Y, {"loss": "quantile", "n_weights": 3}, "do not apply"),
        ("psvm", Y, {"n_weights": 500}, "the limit is 2,000"),
        ("kpsvm", Y, {"loss": "logistic", "q": 1}, "either loss or q"),
    ],
)
def test_conflicting_options_are_refused(method, y, options, message):
    with pytest.raises(ValueError, match=message):
        sdrplug.run(method, X, y, **options)


@pytest.mark.parametrize("n", [20, 400])
@pytest.mark.parametrize("outlier", [1e7, 999_999_999])
def test_quantile_planes_ignore_the_size_of_an_outlier(outlier, n):
    X, y = sdrplug.datasets.make_linear(n, 4, noise=0.3)
    options = {"n_directions": 1, "loss": "quantile", "n_cuts": 1}
    fit, expected = (sdrplug.run("psvm", X, np.append(value, y[1:]), **options) for value in (outlier, 1e5))
    assert_allclose(fit.normals, expected.normals, atol=0.02)
