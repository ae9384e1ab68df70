"""The moment methods and their default d on predictors that are not normal, and on many targets."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.data.validation import read_data
from sdrplug.datasets import make_linear
from sdrplug.spectral.kurtosis import is_near_elliptical, summarize_probe
from tests.benchmarks.real_designs import draw_case, evaluate_case
from tests.naive import moments as naive
from tests.naive import slicing
from tests.real_tables import TABLES, load_frame

SECOND_MOMENT_METHODS = ["save", "phd", "dr"]


def draw_skewed(row_count=400):
    random = np.random.default_rng(0)
    X = np.column_stack([random.lognormal(size=(row_count, 2)), random.normal(size=(row_count, 3))])
    return X, X[:, 0] + X[:, 2] ** 2 + 0.5 * random.normal(size=row_count)


def compute_rmse(predictions, y):
    return np.sqrt(np.mean((predictions - y) ** 2))


def predict_least_squares(X, y, X_new):
    return y.mean() + (X_new - X.mean(axis=0)) @ np.linalg.lstsq(X - X.mean(axis=0), y, rcond=1e-8)[0]


@pytest.mark.kernels
def test_probe_matches_its_formula():
    random = np.random.default_rng(0)
    X, Z, weights = random.normal(size=(50, 4)), random.normal(size=(50, 3)), random.uniform(1, 2, 50)
    expected = [
        np.average((np.sum(Z**2, axis=1) - 3) ** 2, weights=weights),
        weights.sum() ** 2 / np.sum(weights**2),
        np.min(np.average(X[:, 1:] ** 2, 0, weights) / [1, 4, 9]),
    ]
    assert_allclose(summarize_probe(X, Z, weights, np.arange(4.0)), expected)


@pytest.mark.parametrize("name", SECOND_MOMENT_METHODS)
def test_robust_estimator_matches_its_formula_and_is_affine_equivariant(name):
    X, y = draw_skewed()
    (Z, W), labels = naive.whiten(X), y if name == "phd" else slicing.labels(y, 5)
    values, directions = naive.decompose(naive.robust_candidate(name, Z, labels), W)
    mixing = np.random.default_rng(1).normal(size=(5, 5))
    fit, mixed = (sdrplug.run(name, rows, y, n_directions=2) for rows in (X, X @ mixing + 10))
    assert_allclose([fit.eigenvalues, mixed.eigenvalues], [values, values], atol=1e-9)
    assert_allclose(fit.directions, directions[:, :2], atol=1e-9)
    assert fit.spec.robust is True
    assert "robust=True" in fit.summary()


@pytest.mark.parametrize("shape", [(40, 2), (100, 25), (300, 10), (5000, 30)])
def test_normal_predictors_get_the_textbook_estimator(shape):
    fits = [sdrplug.run("dr", *make_linear(*shape, random_state=seed), n_directions=1) for seed in range(20)]
    assert sum(fit.spec.robust for fit in fits) <= 1
    assert "robust=False" in fits[0].summary()


@pytest.mark.parametrize("row_count", [100, 1000, 2500, 20_000])
def test_two_skewed_columns_are_not_normal(row_count):
    robust = []
    for seed in range(10):
        X, y = make_linear(row_count, 8, random_state=seed)
        X[:, :2] = np.exp(X[:, :2])
        robust.append(sdrplug.run("dr", X, y, n_directions=1).spec.robust)
    assert sum(robust) >= (5 if row_count == 100 else 9)


@pytest.mark.parametrize("shape", [(200, 3), (1000, 20)])
def test_heavy_tails_are_elliptical_and_discrete_or_skewed_columns_are_not(shape):
    random = np.random.default_rng(0)
    Z = random.normal(size=shape)
    rare = np.column_stack([Z, np.arange(len(Z)) % 100 == 0])
    designs = Z / np.sqrt(random.chisquare(5, (len(Z), 1))), Z > 1, np.exp(Z), rare
    samples = (sdrplug.Sample(read_data(X, Z[:, 0])) for X in designs)
    assert [is_near_elliptical(sample.rows) for sample in samples] == [True, False, False, False]


def test_one_rare_level_in_many_rows_is_not_normal():
    X, y = make_linear(5000, 10)
    X[:, 9] = np.isin(np.arange(5000), [7, 1234, 4321])
    assert sdrplug.run("dr", X, y, n_directions=1).spec.robust


@pytest.mark.parametrize("name", ["save", "dr"])
@pytest.mark.parametrize(
    ("key", "target", "dropped"), [("MASS::Boston", "medv", []), ("ISLR::Wage", "logwage", "wage")]
)
def test_real_tables_give_the_signal_in_few_directions(name, key, target, dropped):
    frame = load_frame(key).drop(columns=dropped)
    y, X = frame.pop(target).to_numpy(), pd.get_dummies(frame, drop_first=True).to_numpy(float)
    train = np.arange(len(y)) % 4 > 0
    fit, baseline = (
        sdrplug.run(name, X[train], y[train]),
        predict_least_squares(X[train], y[train], X[~train]),
    )
    assert 1 <= fit.n_directions <= 5
    assert compute_rmse(fit.predict(X[~train]), y[~train]) < 1.15 * compute_rmse(baseline, y[~train])


@pytest.mark.parametrize("name", ["save", "dr"])
def test_poisson_columns(name):
    random = np.random.default_rng(1)
    X = random.poisson(random.gamma(0.5, 1, 30), (2000, 30)).astype(float)
    y = X[:, :10] @ random.standard_normal(10) + random.standard_normal(2000)
    assert compute_rmse(sdrplug.run(name, X[:1000], y[:1000]).predict(X[1000:]), y[1000:]) < 1.2


@pytest.mark.parametrize("name", ["sir", "save", "dr", "psvm"])
@pytest.mark.parametrize("row_count", [60, 70])
def test_a_trend_that_predicts_held_out_rows_is_a_signal(name, row_count):
    for seed in range(5):
        fit = sdrplug.run(name, *make_linear(row_count, 20, noise=0.45, random_state=seed))
        assert fit.n_directions > 0


@pytest.mark.parametrize("name", ["sir", "dr"])
def test_eight_targets_give_eight_directions(name):
    random = np.random.default_rng(5)
    X = random.standard_normal((2400, 16))
    y = X @ random.standard_normal((16, 8)) / 4 + 0.3 * random.standard_normal((2400, 8))
    fit = sdrplug.run(name, X[:1200], y[:1200])
    assert fit.n_directions == 8
    assert compute_rmse(fit.predict(X[1200:]), y[1200:]) < 0.35


@pytest.mark.parametrize("name", ["sir", "save"])
def test_tests_of_many_targets_keep_their_size(name):
    p_values = []
    for seed in range(60):
        X, y = np.split(np.random.default_rng(seed).normal(size=(300, 9)), [3], axis=1)
        fit = sdrplug.run(name, X, y.cumsum(axis=1), select="sequential", n_directions=0)
        p_values += [
            fit.selection.table[0]["p_value"],
            fit.coordinate_tests(X, y.cumsum(axis=1))[0]["p_value"],
        ]
    assert np.mean(np.less_equal(p_values, 0.05)) <= 0.1
    assert 0.35 < np.mean(p_values) < 0.65


def test_sir_keeps_a_rare_effect_that_slices_cannot_resolve():
    cases = (draw_case(table, "rare effect", 3) for table in list(TABLES)[::3])
    assert np.mean([evaluate_case("sir", case, intervals=False)["ratio"] <= 1.15 for case in cases]) >= 0.9


def test_ordered_classes_are_sliced_in_order():
    X, y = make_linear(300, 4)
    codes, levels = np.digitize(y, np.quantile(y, np.arange(1, 6) / 6)), list("fcaebd")
    ordered = pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True))
    fits = [
        sdrplug.run("sir", X, values, n_slices=3, n_directions=1) for values in (ordered, codes // 2 * 1.0)
    ]
    assert_allclose(fits[0].eigenvalues, fits[1].eigenvalues)
    assert list(fits[0].classes) == levels
