"""Partial SIR and SAVE, and joint coordinate tests. The figures are from R's dr 3.0.11, with pool = TRUE."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.moments.partial_cases import draw_frame

FRAME, Y = draw_frame()
EXACT = {"rtol": 1e-8, "atol": 1e-10}


def get_column(table, name):
    return [row[name] for row in table]


def test_partial_sir_matches_dr():
    X = FRAME.drop(columns="site")
    fit = sdrplug.run("sir", X, Y, strata="group", select="sequential", n_directions=1)
    # dr sums the strata's matrices without their shares, which here are all 1/3.
    assert_allclose(
        3 * fit.eigenvalues, [1.46093634789, 0.1395881317456, 0.0840113272094, 0.0188963214334], **EXACT
    )
    expected = [-0.62688205455394, -0.0044168772094, 0.77873423241575, -0.02392438374946, 0, 0]
    assert_allclose(fit.directions[:, 0], expected, **EXACT)
    expected = [613.235566180226, 87.298480939808, 37.046753511407, 6.802675716023]
    assert_allclose(3 * np.array(get_column(fit.selection.table, "statistic")), expected, **EXACT)
    assert get_column(fit.selection.table, "df") == [36, 24, 14, 6]
    tests = fit.coordinate_tests(X, Y)
    assert get_column(tests, "predictor") == list("abcd")
    assert_allclose(tests[1]["statistic"], 3.780941526405, **EXACT)


def test_partial_save_matches_dr():
    X = FRAME.drop(columns="site")
    fit = sdrplug.run("save", X, Y, strata="group", robust=False, select="sequential", n_directions=1)
    assert_allclose(
        fit.eigenvalues, [0.2917330748078, 0.2197388449344, 0.174592318757, 0.1307862919382], **EXACT
    )
    expected = [0.810773288702679, -0.001806702054202, -0.582706115966311, 0.055650629550666, 0, 0]
    assert_allclose(fit.directions[:, 0], expected, **EXACT)
    rows = [*fit.selection.table[:3], fit.coordinate_tests(X, Y)[1]]
    assert_allclose(
        get_column(rows, "statistic"),
        [147.03309547874, 87.39282787423, 27.28701955697, 22.95699805931],
        **EXACT,
    )
    # dr leaves out the 2 degrees of freedom between the strata, of 11.
    assert get_column(rows, "df") == [df * 11 // 9 for df in (90, 54, 27, 9)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "sir",
            {"statistic": 17.08023228256, "p_constrained": 0.006369214252857, "p_general": 0.006568635404173},
        ),
        ("save", {"statistic": 7.638611501228, "p_normal": 0.5709349040253, "p_general": 0.02694361117458}),
    ],
)
def test_joint_test_of_a_factor_matches_dr(name, expected):
    X = FRAME.drop(columns="group")
    row = sdrplug.run(name, X, Y, n_directions=1).coordinate_tests(X, Y)[-1]
    assert row["predictor"] == "site"
    assert_allclose([row[key] for key in expected], list(expected.values()), **EXACT)


def draw_strata(seed, row_count=600, spread=1.0):
    """The slope on x0 changes sign with the stratum in the last column, which also shifts X and y."""
    random = np.random.default_rng(seed)
    stratum, X = random.choice([2.0, 5.0], row_count), random.standard_normal((row_count, 4))
    X[:, 1] *= np.where(stratum == 2, spread, 1.0)
    mean = np.where(stratum == 2, X[:, 0], 3 - X[:, 0])
    return np.column_stack([X + stratum[:, None], stratum]), mean + 0.3 * random.standard_normal(row_count)


@pytest.mark.parametrize("spread", [1.0, 3.0])
@pytest.mark.parametrize("name", ["sir", "save"])
def test_link_uses_the_stratum(name, spread):
    fit, (X, y) = sdrplug.run(name, *draw_strata(0, spread=spread), strata=4), draw_strata(1, spread=spread)
    assert fit.n_directions == 1
    assert fit.directions[0, 0] > 0.97
    assert fit.transform(X).shape == (600, 1)
    assert np.sqrt(np.mean((fit.predict(X) - y) ** 2)) < 0.4
    lower, upper = fit.predict_interval(X)
    assert 0.85 < np.mean((lower < y) & (y < upper)) < 0.95


@pytest.mark.parametrize("spread", [1.0, 3.0])
@pytest.mark.parametrize("name", ["sir", "save"])
def test_stratum_alone_is_no_signal(name, spread):
    p_values = []
    for seed in range(60):
        X, _ = draw_strata(seed, 300, spread)
        y = X[:, 4] + np.random.default_rng([1, seed]).standard_normal(300)
        fit = sdrplug.run(name, X, y, strata=4, select="sequential", n_directions=0)
        p_values.append([fit.selection.table[0]["p_value"], fit.coordinate_tests(X, y)[1]["p_value"]])
    assert (np.mean(np.less_equal(p_values, 0.05), axis=0) <= 0.12).all()
    fit = sdrplug.run(name, X, y, strata=4)
    assert fit.n_directions == 0
    assert np.abs(fit.predict(X) - X[:, 4]).max() < 0.3


@pytest.mark.parametrize(
    "options", [{}, {"shrinkage": 0.2}, {"select": "ladle"}, {"groups": np.arange(360) // 4}]
)
def test_partial_fit_of_classes_survives_saving(options, tmp_path):
    fit = sdrplug.run("sir", FRAME, Y > 1, strata="group", **options)
    fit.save(tmp_path / "fit.npz")
    assert np.mean(fit.predict(FRAME) == (Y > 1)) > 0.7
    for copy in (sdrplug.load(tmp_path / "fit.npz"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(copy.predict_proba(FRAME), fit.predict_proba(FRAME))
        assert "3 levels of group" in copy.summary()


def test_column_that_is_constant_within_strata_gets_no_weight():
    X, y = draw_strata(0)
    fit = sdrplug.run("sir", np.column_stack([X, 0.1 * X[:, 4] + 1e6]), y, strata=4, n_directions=1)
    assert_allclose(fit.directions[:5], sdrplug.run("sir", X, y, strata=4, n_directions=1).directions)
    assert fit.directions[5, 0] == 0


@pytest.mark.parametrize(
    ("strata", "message"),
    [
        ("grup", "Did you mean 'group'"),
        ("a", "got 360 levels"),
        (6, "at most 5"),
        (1.5, "must be an integer"),
    ],
)
def test_invalid_strata_are_refused(strata, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sdrplug.run("sir", FRAME, Y, strata=strata)


def test_differences_between_strata_break_no_assumption():
    X, y = draw_strata(0)
    assert sdrplug.run("sir", X, y, strata=4).check_assumptions(X, y).failed == []
