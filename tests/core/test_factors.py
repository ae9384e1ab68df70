"""Factors in X, ordered responses, numbers read as text, and missing="drop"."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

import sdrplug
from sdrplug.estimators import SDRClassifier, SDRRegressor, SDRTransformer
from tests.cases import METHODS, pinned, problem

X, y = problem()
REGIONS = np.random.default_rng(1).choice(["west", "east", "north"], len(y))
y = y + (REGIONS == "west")
FRAME = pd.DataFrame({"a": X[:, 0], "region": REGIONS, "b": X[:, 1], "flag": X[:, 2] > 0})
ENCODED = np.column_stack([X[:, 0], REGIONS == "north", REGIONS == "west", X[:, 1], X[:, 2] > 0])
FORMS = {
    "pandas text": FRAME,
    "pandas objects": FRAME.astype({"region": object}),
    "pandas categorical": FRAME.astype({"region": pd.CategoricalDtype(["east", "unused", "north", "west"])}),
    "pandas with Arrow types": FRAME.convert_dtypes(dtype_backend="pyarrow"),
    "polars text": pl.from_pandas(FRAME),
    "polars categorical": pl.from_pandas(FRAME).cast({"region": pl.Categorical}),
    "polars enum": pl.from_pandas(FRAME).cast({"region": pl.Enum(["east", "north", "west"])}),
    "Arrow text": pa.table(FRAME),
    "Arrow dictionary": pa.table(FRAME.astype({"region": "category"})),
}
GRADES = np.array(["low", "mid", "high"])[np.digitize(y, [0, 1.5])]
ORDERED = pd.Categorical(GRADES, ["low", "unused", "mid", "high"], ordered=True)


@pytest.mark.parametrize("name", METHODS)
def test_factor_gives_the_scores_of_its_indicators(name):
    assert_allclose(pinned(name, FRAME, y).transform(FRAME), pinned(name, ENCODED, y).transform(ENCODED))


@pytest.mark.parametrize("form", FORMS)
def test_every_library_gives_one_encoding(form, tmp_path):
    pinned("sir", FORMS[form], y).save(tmp_path / "fit.npz")
    fit, expected = sdrplug.load(tmp_path / "fit.npz"), pinned("sir", ENCODED, y).predict(ENCODED)
    assert fit.feature_names == ["a", "region[north]", "region[west]", "b", "flag"]
    assert fit.schema.terms == [("a", (0,)), ("region", (1, 2)), ("b", (3,)), ("flag", (4,))]
    for frame in (*FORMS.values(), FRAME[FRAME.columns[::-1]], ENCODED):
        assert_allclose(fit.predict(frame), expected)
    assert_allclose(fit.predict(FRAME.iloc[5]), expected[5:6])
    assert fit.predict(FRAME[:0]).shape == (0,)


def test_declared_categories_set_the_baseline_and_may_be_of_any_type(tmp_path):
    frame = FRAME.assign(
        region=pd.Categorical(REGIONS, ["west", "east", "north"]),
        b=pd.cut(X[:, 1], [-9, 0, 9]),
        flag=pd.Categorical(np.where(X[:, 2] > 0, 4, 6)),
        site="only",
    )
    pinned("sir", frame, y).save(tmp_path / "fit.npz")
    fit = sdrplug.load(tmp_path / "fit.npz")
    assert fit.feature_names == ["a", "region[east]", "region[north]", "b[(0, 9]]", "flag[6]", "site[only]"]
    assert "region[west]" in fit.summary()
    assert_array_equal(fit.predict(frame.astype({"flag": float})), fit.predict(frame))
    assert fit.schema.select_terms([1, 3]).terms == [("region", (0, 1)), ("flag", (2,))]


def replace_entry(frame, column, value, row=7):
    changed = frame.astype({column: object})
    changed.loc[row, column] = value
    return changed


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("region", "south", "'region' of X has the new level 'south', first at row 7"),
        ("region", None, "missing value .* column 'region', first at row 7"),
        ("b", "<6.0", "'b' of X is not numeric .* row 7 is '<6.0'"),
    ],
)
def test_invalid_entry_at_prediction_is_named(column, value, message):
    with pytest.raises((ValueError, TypeError), match=message):
        pinned("sir", FRAME, y).predict(replace_entry(FRAME, column, value))


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_identifiers_and_numeric_text_are_refused(convert):
    with pytest.raises(ValueError, match=r"'id' of X looks like an identifier.*'s0'"):
        sdrplug.run("sir", convert(FRAME.assign(id=[f"s{row}" for row in range(240)])), y)
    text = replace_entry(FRAME.assign(b=X[:, 1].round(1).astype(str)), "b", "<6.0")
    with pytest.raises(TypeError, match=r"'b' of X holds numbers read as text, such as '<6\.0'"):
        sdrplug.run("sir", convert(text), y)


@pytest.mark.parametrize("numbers", [y.round(1), y.round(1).astype(str), (10 * y).astype(int).astype(str)])
def test_numeric_text_response_is_refused(numbers):
    with pytest.raises(TypeError, match=r"'<6\.0'"):
        sdrplug.run("sir", X, ["<6.0", *numbers[1:].tolist()])


@pytest.mark.parametrize("labels", [["1", "2", "3", "4+"], ["0.5", "1.5"], list(map(str, range(30)))])
def test_numbered_classes_are_not_numeric_text(labels):
    assert list(pinned("sir", X, labels * (240 // len(labels))).classes) == sorted(labels)


@pytest.mark.parametrize(
    "response",
    [
        ORDERED,
        pd.Series(ORDERED),
        pd.DataFrame({"y": ORDERED}),
        pa.array(ORDERED),
        pl.Series(GRADES, dtype=pl.Enum(ORDERED.categories)),
    ],
)
def test_ordered_response_keeps_its_order(response):
    fit = pinned("sir", X, response)
    assert (list(fit.classes), fit.schema.ordered) == (["low", "mid", "high"], True)
    assert_allclose(fit.predict_proba(X)[:, [2, 0, 1]], pinned("sir", X, GRADES).predict_proba(X), atol=0.05)
    assert not pinned("sir", X, ORDERED.as_unordered()).schema.ordered


def test_classifier_sorts_ordered_classes_for_scikit_learn():
    estimator = SDRClassifier().fit(FRAME, pd.Series(ORDERED))
    assert list(estimator.classes_) == ["high", "low", "mid"]
    assert estimator.fit_.schema.ordered
    assert_array_equal(estimator.classes_[estimator.predict_proba(FRAME).argmax(1)], estimator.predict(FRAME))


def make_incomplete_data():
    """A frame with y, weights and groups. Rows 1 to 5 are incomplete, and one has a level of its own."""
    table = FRAME.assign(y=y, weight=1 + X[:, 3] ** 2, group=np.arange(240) // 2)
    for row, column in enumerate(["a", "region", "y", "weight", "group"], 1):
        table[column] = table[column].mask(table.index == row)
    table.loc[1, "region"] = "abroad"
    return table


def get_arguments(table):
    return {"X": table[FRAME.columns], "y": table.y, "sample_weight": table.weight, "groups": table.group}


@pytest.mark.parametrize("name", ["sir", "ksir", "gllim"])
def test_dropping_equals_passing_the_complete_rows(name):
    table = make_incomplete_data()
    fit, expected = (
        pinned(name, **get_arguments(table), missing="drop"),
        pinned(name, **get_arguments(table.dropna())),
    )
    assert fit.feature_names == expected.feature_names
    assert_allclose(fit.predict_interval(FRAME), expected.predict_interval(FRAME))
    assert "Rows dropped for missing values: 5." in fit.summary()


def test_inference_takes_the_raw_incomplete_data():
    table = make_incomplete_data()
    raw, complete = get_arguments(table), get_arguments(table.dropna())
    fit, expected = pinned("sir", **raw, missing="drop"), pinned("sir", **complete)
    assert fit.coordinate_tests(**raw) == expected.coordinate_tests(**complete)
    assert_allclose(*(sdrplug.bootstrap(fit, **data, n_resamples=5).samples for data in (raw, complete)))


def test_selected_fit_drops_the_rows_that_were_incomplete_in_other_columns():
    frame = replace_entry(FRAME, "flag", None)
    selection = sdrplug.select_features("sir", frame, y, missing="drop")
    assert "flag" not in selection.selected
    assert selection.fit.coordinate_tests(frame, y) == selection.fit.coordinate_tests(
        frame.drop(7), np.delete(y, 7)
    )


def test_dropping_labels_under_a_stratified_splitter():
    labels = np.where(np.arange(240) < 4, None, GRADES)
    fit = sdrplug.run("sir", X, labels, missing="drop", cv=StratifiedKFold(3), select="cv")
    assert (list(fit.classes), fit.schema.n_stored) == (["high", "low", "mid"], 236)


def test_dropping_refuses_infinity_and_an_empty_result():
    with pytest.raises(ValueError, match="infinite value in column 'b'"):
        sdrplug.run("sir", replace_entry(FRAME, "b", np.inf), y, missing="drop")
    for frame in (FRAME, FRAME[["a", "b"]]):
        with pytest.raises(ValueError, match=r"leaves no rows.*'b' of X lacks the most: 240"):
            sdrplug.run("sir", frame.assign(b=np.nan), y, missing="drop")


def test_estimators_take_the_row_arguments_and_route_groups():
    arguments = get_arguments(make_incomplete_data())
    parameters = {"cv": 3, "missing": "drop", "bounds": (None, y.max()), "weight_type": "frequency"}
    expected = sdrplug.run("sir", **arguments, **parameters).predict_interval(FRAME)
    estimator = sklearn.clone(SDRRegressor("sir", **parameters)).fit(**arguments)
    assert_array_equal(estimator.predict_interval(FRAME), expected)
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            SDRTransformer().set_fit_request(groups=True), SDRRegressor("sir").set_fit_request(groups=False)
        )
        pipeline.fit(FRAME, y, groups=np.arange(240) // 4)
    assert pipeline[0].fit_.schema.group_count == 60
    assert pipeline[0].get_feature_names_out()[0] == "sir0"


def test_mixture_estimator_predicts_from_nan_only_if_it_drops_incomplete_rows():
    frame, estimator = replace_entry(FRAME, "region", None), SDRRegressor("gllim", n_components=1, n_latent=0)
    with pytest.raises(ValueError, match="column 'region', first at row 7"):
        estimator.fit(FRAME, y).predict(frame)
    assert np.isfinite(estimator.set_params(missing="drop").fit(frame, y).predict(frame)).all()
