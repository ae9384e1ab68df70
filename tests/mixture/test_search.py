"""The default search on weak signals, rare dummies, and members that add nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.data.validation import read_data
from sdrplug_plugins.mixture.gllim import GLLiM
from sdrplug_plugins.mixture.sparse_columns import measure_jumps
from sdrplug_plugins.selection.stack import Stack
from tests.cases import MIXTURES, problem
from tests.mixture.draws import curve


@pytest.mark.parametrize("method", MIXTURES)
def test_a_weak_signal_in_many_rows_is_recovered(method):
    random = np.random.default_rng(0)
    factors, mixing = random.standard_normal((100_000, 6)), random.standard_normal((6, 6))
    signal = 0.07 * factors[:, 0]  # t = 22
    fit = sdrplug.run(method, factors @ mixing, signal + random.standard_normal(100_000))
    assert np.mean((fit.predict(factors[:5000] @ mixing) - signal[:5000]) ** 2) < 0.2 * signal.var()


def test_a_single_iteration_uses_all_rows():
    random = np.random.default_rng(0)
    X = random.standard_normal((20_000, 3))
    y = X[:, 0] + random.standard_normal(20_000)
    fit = sdrplug.run("gllim", X, y, n_components=1, n_latent=0, max_iter=1, tol=0)
    assert_allclose(fit.theta.A[0, :, 0], [np.polyfit(y, column, 1)[0] for column in X.T])


@pytest.mark.parametrize(("method", "curvature"), [("gllim", 1), ("sllim", 0)])
def test_rare_dummies_without_effect_spoil_nothing(method, curvature):
    random = np.random.default_rng(1)
    X = np.c_[random.standard_normal((8000, 3)), random.random((8000, 10)) < 0.005]
    y = X[:, 0] + curvature * X[:, 1] ** 2 + 0.5 * random.standard_normal(8000)
    fit, is_rare = sdrplug.run(method, X[:450], y[:450]), X[:, 3:].any(axis=1)
    errors, (lower, upper) = fit.predict(X) - y, fit.predict_interval(X)
    assert errors[is_rare].std() < 1.4 * errors[~is_rare].std()
    assert 0.8 < np.median((upper - lower)[is_rare]) / np.median((upper - lower)[~is_rare]) < 2


def test_jumps_are_measured_only_in_sparse_columns():
    X = np.c_[np.r_[np.full(98, 5.0), 8, 2], np.arange(100) % 4 == 0, np.arange(100), np.ones(100)]
    assert_allclose(measure_jumps(X, np.ones(100)), [3, 0, 0, np.nan])


@pytest.mark.parametrize("covariance", ["diag", "full", "block"])
def test_dequantize_floors_the_noise_of_sparse_columns_alone(covariance):
    X, y = curve()
    X[:, 0] = 8 * (np.arange(len(X)) < 3)
    fit = sdrplug.run("gllim", X, y, n_components=3, n_latent=0, covariance=covariance, dequantize=True)
    Sigma = fit.theta.Sigma if covariance == "diag" else fit.theta.Sigma.diagonal(0, 1, 2)
    assert_allclose(Sigma[:, 0], 4)
    assert Sigma[:, 1:].max() < 0.5


def test_pruning_keeps_the_error_with_fewer_members():
    X, y = problem(4600, 6)
    pruned, whole = (
        sdrplug.run("gllim", X[:600], y[:600], select=selector) for selector in (Stack(), Stack(n_members=36))
    )
    assert len(pruned.members) < len(whole.members)
    assert_allclose(pruned.member_weights.sum(axis=0), 1)
    assert np.std(pruned.predict(X[600:]) - y[600:]) < 1.03 * np.std(whole.predict(X[600:]) - y[600:])


@pytest.mark.parametrize("method", MIXTURES)
def test_starts_depend_on_neither_the_order_nor_the_repeats_of_rows(method):
    (X, y), counts = curve(), np.arange(200) % 3 + 1
    options = {"n_components": 6, "n_latent": 1, "max_iter": 3, "tol": 0}
    weighted = sdrplug.run(
        method, X[::-1], y[::-1], sample_weight=counts[::-1], weight_type="frequency", **options
    )
    repeated = sdrplug.run(
        method, X.repeat(counts, axis=0), y.repeat(counts), weight_type="frequency", **options
    )
    assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-8)


@pytest.mark.parametrize("covariance", ["full", "block"])
def test_the_search_omits_sizes_beyond_the_memory_limit(covariance):
    random = np.random.default_rng(0)
    data = read_data(random.normal(size=(200, 4000)), random.normal(size=200))
    settings = GLLiM(covariance=covariance).settings(data)
    assert {setting["n_components"] for setting in settings} == {1, 2, 3}  # 6 need 8.6 GiB
