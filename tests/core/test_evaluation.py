"""`compare` and `cross_validate`, against scikit-learn on the same folds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, RepeatedKFold, TimeSeriesSplit, cross_val_predict, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import sdrplug
from sdrplug.estimators import SDRClassifier, SDRRegressor
from sdrplug_plugins.moments.sir import SIR
from tests.cases import problem

X, y = problem()
LABELS = np.array(["low", "mid", "high"])[np.digitize(y, [0, 1.5])]
FOLDS = KFold(4, shuffle=True, random_state=0)


def test_scores_and_their_spread_are_those_of_scikit_learn():
    models = {
        "ours": SIR(n_directions=1),
        "wrapped": SDRRegressor("sir", n_directions=1),
        "ols": LinearRegression(),
    }
    ours, wrapped, ols = sdrplug.compare(
        models, X, y, cv=FOLDS, scoring=["r2", "neg_root_mean_squared_error"]
    )
    expected = cross_val_score(LinearRegression(), X, y, cv=FOLDS)
    assert (ols["method"], ols["chosen"], wrapped["chosen"]) == ("ols", None, {"n_directions": 1})
    assert_allclose([ols["r2"], ols["r2_std"]], [expected.mean(), expected.std(ddof=1)])
    assert_allclose([ours["r2"], ours["error"]], [wrapped["r2"], wrapped["error"]])
    baseline = metrics.root_mean_squared_error(y, cross_val_predict(DummyRegressor(), X, y, cv=FOLDS))
    assert_allclose(ols["error_std"], ols["neg_root_mean_squared_error_std"] / baseline)


def test_class_losses_are_those_of_scikit_learn_also_for_ordered_classes():
    ordered = pd.Categorical(LABELS, ["low", "mid", "high"], ordered=True)
    rows = sdrplug.compare([LogisticRegression(), "sir"], X, ordered, cv=FOLDS, scoring="neg_log_loss")
    probabilities = cross_val_predict(LogisticRegression(), X, LABELS, cv=FOLDS, method="predict_proba")
    assert_allclose(rows[0]["log_loss"], metrics.log_loss(LABELS, probabilities))
    assert_allclose(rows[0]["brier"], ((probabilities - pd.get_dummies(LABELS)) ** 2).sum(axis=1).mean())
    assert_allclose([row["log_loss"] for row in rows], [-row["neg_log_loss"] for row in rows])


def test_proper_scores_prefer_a_signal_when_a_class_is_rare():
    random = np.random.default_rng(0)
    features = random.standard_normal((3000, 3))
    rare = random.random(3000) < 1 / (1 + np.exp(4.5 - 1.2 * features[:, 0]))
    signal, constant = sdrplug.compare(["sir", DummyClassifier()], features, rare, scoring="roc_auc")
    assert signal["error"] == pytest.approx(constant["error"], abs=0.002)
    assert signal["log_loss"] < 0.95 * constant["log_loss"]
    assert signal["roc_auc"] > 0.7


def test_groups_keep_copies_out_of_the_training_rows():
    copies, noise = X[:60].repeat(4, axis=0), np.random.default_rng(1).standard_normal(60).repeat(4)
    neighbor = KNeighborsRegressor(1)
    assert sdrplug.compare(neighbor, copies, noise, cv=FOLDS)[0]["error"] < 0.5
    assert sdrplug.compare(neighbor, copies, noise, groups=np.arange(240) // 4)[0]["error"] > 1


def test_weights_reach_estimators_and_unsuitable_ones_get_a_note():
    counts = np.random.default_rng(2).integers(1, 4, 240)
    models = [
        make_pipeline(StandardScaler(), LinearRegression()),
        KNeighborsRegressor(),
        LogisticRegression(),
    ]
    ols, neighbors, logistic = sdrplug.compare(models, X, y, sample_weight=counts, cv=FOLDS)
    errors = [
        counts @ (cross_val_predict(model, X, y, cv=FOLDS, params={"sample_weight": counts}) - y) ** 2
        for model in (LinearRegression(), DummyRegressor())
    ]
    assert ols["method"] == "StandardScaler + LinearRegression"
    assert_allclose(ols["error"], np.sqrt(errors[0] / errors[1]))
    assert "takes no sample_weight" in neighbors["note"]
    assert "response='categorical'" in logistic["note"]


def test_estimators_get_indicators_unless_they_encode_factors():
    frame = pd.DataFrame({"a": np.where(np.arange(240) < 3, np.nan, X[:, 0]), "grade": LABELS})
    encoder = make_column_transformer((OneHotEncoder(drop="first"), ["grade"]), remainder="passthrough")
    models = [LinearRegression(), make_pipeline(encoder, LinearRegression())]
    plain, encoded = sdrplug.compare(models, frame, y, missing="drop", bounds=(y.min(), None))
    assert plain["error"] == pytest.approx(encoded["error"])
    assert plain["error"] < 0.6


def test_cross_validate_gives_the_predictions_of_separate_fits():
    targets = pd.DataFrame({"u": y, "v": X[:, 2] - y})
    result = sdrplug.cross_validate("sir", X, targets, cv=4, n_directions=2, level=0.8)
    assert result.predictions.shape == result.lower.shape == (240, 2)
    table = result.to_frame().set_index("target")
    assert_allclose(table.r2, metrics.r2_score(targets, result.predictions, multioutput="raw_values"))
    assert_allclose(table.rmse, np.sqrt(((result.predictions - targets) ** 2).mean()))
    assert_allclose(table.bias, (result.predictions - targets).mean())
    assert_allclose(table.coverage, ((result.lower <= targets) & (targets <= result.upper)).mean())
    assert_allclose(table.coverage, 0.8, atol=0.08)
    expected = cross_val_predict(SDRRegressor("sir", n_directions=2), X, y, cv=FOLDS)
    assert_allclose(sdrplug.cross_validate("sir", X, y, cv=FOLDS, n_directions=2).predictions, expected)


def test_rows_that_no_fold_tests_have_no_prediction():
    incomplete = np.where(np.arange(240) == 100, np.nan, y)
    result = sdrplug.cross_validate("sir", X, incomplete, cv=TimeSeriesSplit(3), missing="drop")
    assert np.flatnonzero(np.isnan(result.predictions)).tolist() == [*range(60), 100]
    assert_allclose(result.table[0]["rmse"], np.sqrt(np.nanmean((result.predictions - y) ** 2)))
    assert sdrplug.cross_validate("sir", X, LABELS, cv=TimeSeriesSplit(3)).predictions[0] is None
    assert sdrplug.compare("sir", X, y, cv=TimeSeriesSplit(3))[0]["error"] < 0.7


def test_repeated_folds_are_averaged():
    folds = list(RepeatedKFold(n_splits=3, n_repeats=2, random_state=0).split(X))
    both, *halves = (
        sdrplug.cross_validate("sir", X, y, cv=cv, n_directions=1).predictions
        for cv in (folds, folds[:3], folds[3:])
    )
    assert_allclose(both, np.mean(halves, axis=0))


def test_cross_validate_tabulates_classes():
    result = sdrplug.cross_validate("sir", X, LABELS, cv=FOLDS, n_directions=1)
    assert_array_equal(
        result.predictions, cross_val_predict(SDRClassifier(n_directions=1), X, LABELS, cv=FOLDS)
    )
    precision, recall, _, counts = metrics.precision_recall_fscore_support(
        LABELS, result.predictions, average=None
    )
    assert_allclose(result.to_frame()[["precision", "recall", "count"]].T, [precision, recall, counts])
    assert "4 folds" in repr(result)
