"""The defaults on predictors and responses that are not Gaussian."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LogisticRegression

import sdrplug
from tests.naive import svm
from tests.naive.moments import distance
from tests.real_tables import load_frame
from tests.svm.planes import model_one, thetas


def make_dummy_effect(row_count, dummy_count, effect, seed):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=(row_count, 5)), np.arange(row_count) < dummy_count])
    return X, X[:, 0] + effect * X[:, 5] + 0.5 * random.normal(size=row_count)


@pytest.mark.parametrize("method", ["psvm", "lqpsvm", "ksir", "kpsvm"])
@pytest.mark.parametrize(("row_count", "dummy_count", "effect"), [(1000, 12, 10), (20_000, 60, -5)])
def test_a_rare_dummy_keeps_its_effect(method, row_count, dummy_count, effect):
    fit = sdrplug.run(method, *make_dummy_effect(row_count, dummy_count, effect, 0))
    X, _ = make_dummy_effect(200, 200, effect, 1)
    assert np.mean(fit.predict(X) - X[:, 0]) == pytest.approx(effect, rel=0.2)


def test_the_trend_is_the_least_squares_slope_and_can_be_turned_off():
    X, y = make_dummy_effect(1000, 12, 10, 0)
    fit, textbook = (sdrplug.run("psvm", X, y, n_directions=1, trend=trend) for trend in (True, False))
    assert distance(fit.directions, np.linalg.lstsq(X - X.mean(axis=0), y[:, None], None)[0]) < 1e-8
    assert distance(textbook.directions, svm.directions(X, textbook.normals)[1][:, :1]) < 1e-8
    assert_array_equal(fit.normals, textbook.normals)
    assert ["Least squares" in each.summary() for each in (fit, textbook)] == [True, False]


def test_a_wild_response_at_a_leverage_point_does_not_bring_in_least_squares():
    X, y = make_dummy_effect(300, 100, 1, 0)
    X[0, 1], y[0] = 10, 1000
    assert sdrplug.run("psvm", X, y, n_directions=1).trend_count == 0


@pytest.mark.parametrize("method", ["psvm", "lqpsvm"])
def test_a_weak_signal_in_many_rows_is_recovered(method):
    random = np.random.default_rng(0)
    X = random.normal(size=(200_000, 4))
    fit = sdrplug.run(method, X, 0.05 * X[:, 0] + random.normal(size=len(X)))
    assert np.mean((fit.predict(X[:5000]) - 0.05 * X[:5000, 0]) ** 2) < 0.2 * 0.05**2


@pytest.mark.parametrize(
    ("table", "response"), [("carData::TitanicSurvival", "survived"), ("AER::HealthInsurance", "insurance")]
)
def test_the_hinge_on_a_binary_response_is_near_the_logistic_index(table, response):
    frame = load_frame(table).dropna()
    X = pd.get_dummies(frame.drop(columns=response), drop_first=True, dtype=float).to_numpy(float)
    y, standardized = frame[response].to_numpy(str), (X - X.mean(axis=0)) / X.std(axis=0)
    index = LogisticRegression().fit(standardized, y).decision_function(standardized)
    assert abs(np.corrcoef(sdrplug.run("psvm", X, y).transform(X)[:, 0], index)[0, 1]) > 0.95


def test_one_class_weight_is_the_textbook_estimator():
    X, y = model_one(np.random.default_rng(0), 150, 4)
    (theta,) = thetas(sdrplug.run("psvm", X, y > 0.3, n_directions=1, n_weights=1))
    assert svm.violation(theta, svm.problem(X, np.where(y > 0.3, 1, -1), 100)) < 1e-6


def test_ordered_classes_are_cut_left_versus_right():
    X, y = model_one(np.random.default_rng(0), 200, 4)
    codes = np.digitize(y, [-0.5, 0, 0.5])
    labels = pd.Series(pd.Categorical.from_codes(codes, ["low", "medium", "high", "extreme"], ordered=True))
    fit, expected = (sdrplug.run("psvm", X, response, n_directions=1) for response in (labels, 1.0 * codes))
    assert_allclose(fit.normals, expected.normals)


def test_one_class_versus_the_rest():
    X, y = model_one(np.random.default_rng(0), 200, 4)
    codes = np.digitize(y, [-0.5, 0, 0.5])
    fit = sdrplug.run("lqpsvm", X, codes, n_directions=1, scheme="ovr", response="categorical")
    for theta, code in zip(thetas(fit), range(4), strict=True):
        assert svm.violation(theta, svm.problem(X, np.where(codes == code, 1, -1), 10, 2.0)) < 1e-6


@pytest.mark.parametrize("q", [1.0, 2.0])
def test_pairs_of_few_rows_in_many_columns(q):
    X, codes = np.random.default_rng(0).normal(size=(40, 30)), np.arange(40) % 8
    fit = sdrplug.run("lqpsvm", X, codes, n_directions=1, q=q, cost=30, shrinkage=0.3, response="categorical")
    problem = svm.problem(X, 1 * (codes == 1) - (codes == 0), 30, q, shrinkage=0.3)
    assert svm.violation(thetas(fit)[0], problem) < 1e-6
