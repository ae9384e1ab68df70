"""The sandwich standard errors of the normals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.datasets import make_bowl, make_linear
from tests.naive import svm

both_losses = pytest.mark.parametrize("method", ["psvm", "lqpsvm"])


def standard_errors(method, X, y, weights=None, **options):
    fit = sdrplug.run(method, X, y, n_directions=1, sample_weight=weights, weight_type="frequency", **options)
    return fit.standard_errors(X, y, weights)


def coverage_of_normals(q, n, runs):
    """The share (4 columns, 9 cuts) of 95% intervals that hold the truth."""
    grid, cost = np.linspace(-2, 2, 41), {1: 100, 2: 10}[q]
    slopes, covered = [svm.population_slope(cut, 0.5, cost, q) for cut in grid], []
    for seed in range(runs):
        X, y = make_linear(n, 4, noise=0.5, random_state=seed)
        fit = sdrplug.run("lqpsvm", X, y, n_directions=1, q=q, n_cuts=9)
        truth = np.outer([1, 0, 0, 0], np.interp(fit.cuts, grid, slopes))
        covered.append(np.abs(fit.normals - truth) <= 1.96 * fit.standard_errors(X, y))
    return np.mean(covered, axis=0)


@pytest.mark.parametrize("q", [1, 2])
def test_intervals_cover(q):
    rates = coverage_of_normals(q, 500, 500)
    for cuts in ([0, 8], [3, 4, 5]):
        for columns in ([0], [1, 2, 3]):
            assert 0.92 <= rates[np.ix_(columns, cuts)].mean() <= 0.97


@pytest.mark.parametrize("balance", [0, 1])
@pytest.mark.parametrize("q", [2, 3])
def test_smooth_losses_agree_with_the_jackknife(q, balance):
    X, y = make_linear(400, 3, noise=0.8)
    X, labels = X.cumsum(axis=1), np.digitize(y, [-0.5, 0.7])
    options = {"q": q, "balance": balance, "response": "categorical"}
    fits = [
        sdrplug.run("lqpsvm", np.delete(X, i, 0), np.delete(labels, i), n_directions=1, **options)
        for i in range(len(X))
    ]
    jackknife = np.std([fit.normals for fit in fits], axis=0) * np.sqrt(len(X) - 1)
    assert_allclose(standard_errors("lqpsvm", X, labels, **options), jackknife, rtol=0.1)


@both_losses
def test_whole_weights_equal_repeated_rows(method):
    (X, y), counts = make_linear(200, 3, noise=0.5), np.arange(200) % 4
    repeated = standard_errors(method, X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(standard_errors(method, X, y, counts), repeated, rtol=1e-5)


@both_losses
def test_they_are_in_the_units_of_the_normals(method):
    (X, y), units = make_linear(200, 3, noise=0.5), np.array([1e-6, 1, 1e6])
    found = standard_errors(method, np.column_stack([(X + 5) * units, np.ones(200)]), y)
    assert_allclose(found[:3] * units[:, None], standard_errors(method, X, y), rtol=1e-5)
    assert not found[3].any()


def test_a_vanished_normal_has_none():
    X, y = make_bowl(300, 3)
    fit = sdrplug.run("psvm", X, y, n_directions=1)
    vanished = ~fit.normals.any(axis=0)
    assert vanished.any()
    assert (np.isnan(fit.standard_errors(X, y)) == vanished).all()


def test_other_rows_and_ridges_are_refused():
    X, y = make_linear(100, 3)
    with pytest.raises(ValueError, match="that the fit was made with"):
        sdrplug.run("psvm", X, y, n_directions=1).standard_errors(X[:50], y[:50])
    with pytest.raises(ValueError, match="regularised"):
        standard_errors("psvm", X, y, shrinkage=0.1)


@pytest.mark.parametrize(
    ("loss", "design"),
    [
        ("squared_hinge", "sampling weights"),
        ("squared_hinge", "clusters"),
        ("hinge", "sampling weights"),
        ("hinge", "clusters"),
        ("logistic", "independent"),
        ("least_squares", "independent"),
        ("quantile", "independent"),
        ("asymmetric_least_squares", "clusters"),
    ],
)
def test_errors_match_the_spread_of_the_normals(loss, design):
    random, normals, errors = np.random.default_rng(0), [], []
    for _ in range(150):
        values, arguments = random.normal(size=(600, 4)), {}
        if design == "clusters":
            arguments["groups"] = np.arange(600) // 5
            values += 2 * random.normal(size=(120, 4)).repeat(5, axis=0)
        elif design == "sampling weights":
            arguments["sample_weight"] = 1000 * random.exponential(size=600)
        X, y = values[:, :3], values[:, 0] + values[:, 3]
        fit = sdrplug.run("psvm", X, y, n_directions=1, n_cuts=1, loss=loss, **arguments)
        normals.append(fit.normals)
        errors.append(fit.standard_errors(X, y, **arguments))
    assert_allclose(np.mean(errors, axis=0), np.std(normals, axis=0), rtol=0.2)


def test_groups_of_one_row_change_nothing_but_the_degrees_of_freedom():
    X, y = make_linear(200, 3, noise=0.5)
    weights = np.random.default_rng(0).exponential(size=200)
    fit = sdrplug.run("lqpsvm", X, y, n_directions=1, sample_weight=weights)
    expected = fit.standard_errors(X, y, 7 * weights) * np.sqrt(200 / 199)
    assert_allclose(fit.standard_errors(X, y, weights, groups=np.arange(200)), expected)
