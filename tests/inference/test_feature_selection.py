"""`select_features` on sparse models, factors, wide data and dependent rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.benchmarks.designs import draw_null_design
from tests.benchmarks.features import ACTIVE, compute_recovery_rate, draw_sparse_model
from tests.moments.partial_cases import draw_frame
from tests.real_tables import load_frame


@pytest.mark.parametrize(("name", "response"), [("sir", "trend"), ("dr", "interaction")])
@pytest.mark.parametrize(("shape", "runs"), [((400, 15), 10), ((250, 1500), 4)])
def test_three_active_predictors_are_recovered(name, response, shape, runs):
    assert compute_recovery_rate(name, response, shape, runs) >= 0.75


def test_result_holds_the_fit_to_the_selected_columns():
    X, y = draw_sparse_model("trend", 400, 15, 0)
    result = sdrplug.select_features("sir", X, y)
    assert result.selected == result.fit.feature_names == ["x1", "x6", "x11"]
    assert_allclose(
        result.fit.predict(X[:, ACTIVE]), sdrplug.run("sir", X[:, ACTIVE], y).predict(X[:, ACTIVE])
    )
    assert [row["selected"] for row in result.table] == [True] * 3 + [False] * 12
    assert all((row["p_value"] <= 0.05 / 15) == row["selected"] for row in result.table)
    assert "x1, x6, x11" in repr(result)


def test_factor_is_selected_whole():
    X, _ = draw_frame()
    y = X.a + (X.site == "west") + 0.5 * np.random.default_rng(0).standard_normal(360)
    result = sdrplug.select_features("sir", X, y)
    assert result.selected == ["a", "site"]
    assert result.fit.feature_names == ["a", "site[north]", "site[west]"]
    assert np.std(result.fit.predict(X) - y) < 0.55


def test_strata_are_kept():
    assert sdrplug.select_features("sir", *draw_frame(), strata=5).selected == ["a", "group"]


def test_one_of_two_equal_columns_is_kept():
    X, y = draw_sparse_model("trend", 400, 15, 0)
    indexes = sdrplug.select_features("sir", np.column_stack([X, X[:, 1], np.ones(400)]), y > 0).indexes
    assert indexes in (ACTIVE, [6, 11, 15])


def test_enough_columns_remain_for_n_directions():
    result = sdrplug.select_features("sir", *draw_sparse_model("trend", 400, 15, 0), n_directions=4)
    assert len(result.indexes) == 4
    assert set(ACTIVE) < set(result.indexes)


@pytest.mark.parametrize("design", ["weights on X", "Wages", "replicates"])
def test_noise_selects_nothing(design):
    samples = (draw_null_design(design, seed) for seed in range(10))
    results = [sdrplug.select_features("sir", X, y, **arguments) for X, y, arguments in samples]
    empty = [result for result in results if not result.selected]
    assert len(empty) >= 9
    assert empty[0].fit.n_directions == 0


def test_real_table_keeps_its_known_predictors():
    X = load_frame("MASS::Boston")
    y = X.pop("medv")
    selected = sdrplug.select_features(
        "sir", X.assign(noise=np.random.default_rng(0).normal(size=506)), y
    ).selected
    assert {"rm", "lstat", "ptratio"} <= set(selected)
    assert "noise" not in selected


def test_nonlinear_method_is_refused():
    with pytest.raises(TypeError, match="needs a linear method"):
        sdrplug.select_features("ksir", *draw_sparse_model("trend", 200, 12, 0), n_directions=1)
