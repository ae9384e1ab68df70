import pickle
import subprocess
import sys
import tracemalloc

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline

import sdrplug
from sdrplug.data.rows import Rows
from sdrplug.datasets import make_bowl, make_linear
from sdrplug.estimators import SDRClassifier, SDRRegressor, SDRTransformer
from sdrplug.options import option_names
from sdrplug.registry import lookup
from sdrplug_plugins.moments.sir import SIR


@pytest.mark.parametrize("name", sdrplug.methods())
def test_every_option_is_a_parameter(name):
    method = lookup(name, sdrplug.Method)()
    expected = {option: getattr(method, option) for option in option_names(type(method))}
    params = clone(SDRTransformer(name)).get_params()
    assert expected.items() <= params.items()
    assert {"method", "select", "random_state", "response"} <= params.keys()
    assert SDRTransformer(**params).get_params() == params


def test_options_reach_the_fit_however_they_are_set():
    X, y = make_linear(200, 4)
    assigned = SDRTransformer()
    assigned.n_slices = 3
    for estimator in (
        SDRTransformer(n_slices=3),
        SDRTransformer().set_params(n_slices=3),
        SDRTransformer(SIR(n_slices=3)),
        SDRTransformer(SIR(n_slices=8), n_slices=3),
        assigned,
    ):
        assert estimator.n_slices == estimator.get_params()["n_slices"] == 3
        assert clone(estimator).fit(X, y).fit_.spec.n_slices == 3


def test_repr_shows_only_what_was_set():
    assert repr(clone(SDRTransformer("save", n_slices=4))) == "SDRTransformer(method='save', n_slices=4)"


def test_a_new_method_keeps_shared_options_and_gets_its_own_defaults():
    estimator = clone(SDRTransformer("lqpsvm", n_cuts=4, shrinkage=0.1)).set_params(method="kpsvm")
    params = estimator.get_params()
    assert params["n_cuts"] == 4
    assert "shrinkage" not in params
    assert params["q"] == lookup("kpsvm", sdrplug.Method)().q


def test_a_grid_changes_the_method_and_its_options_together():
    X, y = make_bowl(300, 4)
    pipeline = make_pipeline(SDRTransformer(n_slices=5, n_directions=2), SDRRegressor("dr", n_directions=2))
    grid = [
        {"sdrtransformer__method": ["sir", "save"], "sdrtransformer__n_slices": [3, 6]},
        {
            "sdrtransformer__method": ["psvm"],
            "sdrtransformer__cost": [1.0],
            "sdrtransformer__select": ["bic"],
        },
    ]
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_estimator_[0].fit_.method == "save"
    assert len(set(search.cv_results_["mean_test_score"])) == 5


@pytest.mark.parametrize(("wrong", "right"), [("n_slice", "n_slices"), ("selct", "select")])
def test_a_misspelt_parameter_is_an_error_with_the_nearest_name(wrong, right):
    estimator = SDRTransformer()
    with pytest.raises(ValueError, match=f"Did you mean '{right}'"):
        estimator.set_params(method="save", **{wrong: 3})
    assert estimator.method == "sir"
    with pytest.raises(TypeError, match=f"Did you mean '{right}'"):
        clone(SDRTransformer(**{wrong: 3})).fit(*make_linear())


def test_a_misspelt_method_is_reported_by_fit():
    with pytest.raises(ValueError, match="Did you mean 'sir'"):
        SDRRegressor("sirr").fit(*make_linear())


def test_a_failed_fit_leaves_no_stale_model():
    X, y = make_linear()
    estimator = SDRTransformer().fit(X, y)
    with pytest.raises(ValueError, match="constant"):
        estimator.fit(X, np.ones(len(y)))
    with pytest.raises(NotFittedError):
        estimator.transform(X)


@pytest.mark.parametrize("seed", [None, np.random.RandomState(0)])
def test_scikit_learns_other_seeds_are_accepted(seed):
    assert SDRTransformer(random_state=seed).fit_transform(*make_linear()).shape == (100, 1)


@pytest.mark.parametrize(("name", "select"), [("sir", "sequential"), ("ksir", "cv")])
def test_the_transformer_keeps_a_column_when_there_is_no_signal(name, select):
    X, y = make_linear(200, 4)[0], np.random.default_rng(3).standard_normal(200)
    estimator = SDRTransformer(name, select=select).fit(X, y)
    assert estimator.fit_.selection.chosen == {"n_directions": 0}
    assert_allclose(estimator.transform(X), sdrplug.run(name, X, y, n_directions=1).transform(X))
    assert list(estimator.get_feature_names_out()) == [f"{name}0"]


@pytest.mark.parametrize(("library", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_frames_go_in_and_come_out(library, kind):
    X, y = load_wine(return_X_y=True, as_frame=True)
    frame = kind({name: X[name].to_numpy() for name in X})
    estimator = clone(SDRTransformer(response="categorical").set_output(transform=library))
    reduced = estimator.fit_transform(frame, y)
    assert isinstance(reduced, kind)
    assert list(reduced.columns) == ["sir0", "sir1"]
    assert estimator.fit_.feature_names == list(X.columns)
    # Which libraries' names scikit-learn itself can read depends on its version.
    native = LinearRegression().fit(frame, y)
    assert_array_equal(*(getattr(each, "feature_names_in_", []) for each in (estimator, native)))
    with pytest.raises(ValueError, match="input_features"):
        estimator.get_feature_names_out(["a"])


def test_weights_are_routed():
    X, y = make_linear(120, 3)
    weights = np.arange(120) % 3
    expected = sdrplug.run("sir", X, y, sample_weight=weights).directions
    plain = make_pipeline(SDRTransformer(), LinearRegression())
    assert_array_equal(plain.fit(X, y, sdrtransformer__sample_weight=weights)[0].fit_.directions, expected)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(
            SDRTransformer().set_fit_request(sample_weight=True),
            LinearRegression().set_fit_request(sample_weight=False),
        )
        assert_array_equal(clone(routed).fit(X, y, sample_weight=weights)[0].fit_.directions, expected)
        model = SDRRegressor("sir").set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        rows = np.arange(120)
        found = cross_validate(
            model, X, y, cv=[(rows, rows)], params={"sample_weight": weights}, return_estimator=True
        )
    assert_array_equal(found["estimator"][0].fit_.directions, expected)


def test_the_regressor_is_run_with_several_targets_and_intervals():
    X, y = make_linear(200, 4)
    y = np.column_stack([y, X[:, 1] - y])
    estimator = SDRRegressor(n_components=2, n_latent=0, random_state=3).fit(X, y)
    fit = sdrplug.run("sllim", X, y, n_components=2, n_latent=0, random_state=3)
    estimator = pickle.loads(pickle.dumps(estimator))
    assert_array_equal(estimator.predict(X), fit.predict(X))
    assert_array_equal(estimator.predict_interval(X, level=0.5), fit.predict_interval(X, 0.5))
    assert estimator.n_iter_ == fit.n_iter


@pytest.mark.parametrize("wrap", [np.array, list, pd.Series, pd.Categorical, pl.Series])
@pytest.mark.parametrize("names", [["b", "a", "c"], [7, 3, 5], [2.0, 0.0, 1.0]])
def test_the_classifier_keeps_labels(wrap, names):
    X, codes = load_wine(return_X_y=True)
    labels = [names[code] for code in codes]
    estimator = SDRClassifier().fit(X, wrap(labels))
    assert list(estimator.classes_) == sorted(names)
    assert np.mean(estimator.predict(X) == np.array(labels)) > 0.97
    assert_array_equal(estimator.classes_[estimator.predict_proba(X).argmax(axis=1)], estimator.predict(X))


def test_the_classifier_refuses_a_method_for_numbers():
    with pytest.raises(ValueError, match="numeric"):
        SDRClassifier("gllim").fit(*load_wine(return_X_y=True))


@pytest.mark.parametrize("cls", [SDRTransformer, SDRRegressor, SDRClassifier])
def test_a_memory_map_is_neither_copied_nor_read_more_than_by_run(cls, tmp_path, monkeypatch):
    values, y = make_linear(60_000, 100)
    np.save(tmp_path / "X.npy", values.astype(np.float32))
    X, y = np.load(tmp_path / "X.npy", mmap_mode="r"), y > 0 if cls is SDRClassifier else y
    read, heights = Rows._read, []

    def counted(rows, start, height):
        if rows.source.shape == X.shape:
            assert np.shares_memory(rows.source, X)
            heights.append(height)
        return read(rows, start, height)

    monkeypatch.setattr(Rows, "_read", counted)
    monkeypatch.setattr("sdrplug.estimators.base.check_array", None)  # a call would fail
    sdrplug.run("sir", X, y, n_directions=1)
    by_run = sum(heights)
    tracemalloc.start()
    try:
        cls("sir", n_directions=1).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert sum(heights) == 2 * by_run > 0
    assert peak < X.nbytes / 2


def test_a_dask_array_stays_lazy():
    X, y = make_linear(400, 3)
    lazy = da.from_array(X, chunks=100)
    reduced = SDRTransformer(n_directions=1).fit_transform(lazy, y)
    assert isinstance(reduced, da.Array)
    assert_allclose(reduced.compute(), SDRTransformer(n_directions=1).fit_transform(X, y), atol=1e-10)


def test_without_the_extras_their_modules_say_what_to_install():
    code = """
import sys
sys.modules["sklearn"] = sys.modules["matplotlib"] = None
import sdrplug, sdrplug.testing
print(sdrplug.run("sir", *sdrplug.datasets.make_linear()).n_directions)
for name in ("estimators", "plot"):
    try:
        __import__("sdrplug." + name)
    except ImportError as error:
        print(str(error).split(": ")[-1])
"""
    lines = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert lines == ["1", "pip install '.[sklearn]'", "pip install '.[plot]'"]
