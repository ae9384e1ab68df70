"""Which rows SLLiM's screen leaves out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sdrplug
from sdrplug.data.validation import read_data
from sdrplug.datasets import load_tecator
from sdrplug_plugins.mixture.inliers import allows_heavy_tails, find_inliers
from sdrplug_plugins.mixture.robust_scores import OCTILES, RobustScale
from tests.benchmarks.sets import contaminated
from tests.cases import problem


def find_excluded(X, y, **arguments):
    return np.setdiff1d(np.arange(len(y)), find_inliers(read_data(X, y, **arguments), 0).row_index)


def make_case(name, row_count, seed=0):
    random = np.random.default_rng([seed, row_count])
    X, noise, uniform = (
        random.normal(size=(row_count, 6)),
        random.normal(size=row_count),
        random.random(row_count),
    )
    x, level = X[:, 0], np.arange(row_count) < 12
    return {
        "linear": (X, x + 0.5 * noise),
        "rare level": (np.c_[X, level], x + 10 * level + 0.5 * noise),
        "single-row level": (
            np.c_[X, np.arange(row_count) == 0],
            x + 50 * (np.arange(row_count) == 0) + noise,
        ),
        "point mass": (X, (uniform < 0.02 * np.exp(x)) * random.gamma(4, 250, row_count)),
        "positive noise": (X, x + 0.5 * noise + (uniform < 0.15) * random.exponential(20, row_count)),
        "lognormal": (X, np.exp(x + noise)),
        "hinge": (X, 10 * np.maximum(x - 1.5, 0) + 0.2 * noise),
        "cube": (X, x**3 + 0.2 * noise),
        "skewed predictors": (np.exp(2 * X), x + noise),
    }[name]


@pytest.mark.parametrize("row_count", [300, 1500, 20_000])
@pytest.mark.parametrize(
    "name",
    [
        "linear",
        "rare level",
        "single-row level",
        "point mass",
        "positive noise",
        "lognormal",
        "hinge",
        "cube",
        "skewed predictors",
    ],
)
def test_levels_point_masses_and_tails_are_data(name, row_count):
    X, y = make_case(name, row_count)
    excluded = find_excluded(X, y)
    assert len(excluded) <= row_count / 1000
    assert 0 not in excluded
    assert abs(np.delete(y, excluded).mean() - y.mean()) <= 0.02 * y.std()


@pytest.mark.parametrize("kind", ["X and y", "y", "spikes"])
def test_gross_errors_in_spectra_are_excluded(kind):
    X, y = load_tecator()
    spoiled_X, spoiled_y = contaminated(X, y, kind)
    sizes = np.abs(np.c_[(spoiled_X - X) / X.std(axis=0), (spoiled_y - y) / y.std(axis=0)]).max(axis=1)
    excluded = find_excluded(spoiled_X, spoiled_y)
    assert set(np.flatnonzero(sizes > 2)) <= set(excluded) <= set(np.flatnonzero(sizes))


@pytest.mark.parametrize("row_count", [200, 5000])
@pytest.mark.parametrize(
    ("column", "value", "share"), [(6, -999, 0.05), (6, 1e90, 0), (3, -999, 0.1), (3, 1e90, 0)]
)
def test_sentinels_and_typing_errors_are_excluded(row_count, column, value, share):
    table, expected = (
        np.column_stack(make_case("linear", row_count)),
        np.arange(max(1, int(share * row_count))),
    )
    table[expected, column] = value
    assert_array_equal(find_excluded(table[:, :6], table[:, 6]), expected)


def test_an_error_is_excluded_beside_a_rare_level_or_a_real_tail():
    for name in ("rare level", "hinge"):
        X, y = make_case(name, 1000)
        y[500] = 1e4
        assert find_excluded(X, y).tolist() == [500]


def test_replicates_do_not_confirm_their_shared_error():
    random = np.random.default_rng(0)
    factors, groups = random.normal(size=(60, 3)), np.repeat(np.arange(60), 4)
    X = factors @ random.normal(size=(3, 80)) + 0.3 * random.normal(size=(60, 80))
    y = factors[:, 0] + np.isin(np.arange(60), [5, 6]) * 4
    excluded = find_excluded(X[groups] + 0.001 * random.normal(size=(240, 80)), y[groups], groups=groups)
    assert_array_equal(excluded, np.arange(20, 28))


def test_decisions_do_not_depend_on_units_or_row_order():
    X, y = contaminated(*load_tecator(), "y")
    order = np.random.default_rng(0).permutation(len(y))
    found = find_excluded(1e6 + X[order] * np.geomspace(1e-3, 1e6, 100), -1e-6 * y[order])
    assert_array_equal(np.sort(order[found]), find_excluded(X, y))


@pytest.mark.parametrize("sign", [1, -1])
def test_robust_scores_of_a_lognormal_are_its_logarithms(sign):
    z = np.linspace(0, 4.4, 9)[:, None]
    octiles = np.sort(sign * np.exp(0.8 * stats.norm.ppf(OCTILES)))[:, None]
    assert_allclose(
        RobustScale.from_octiles(octiles).compute_scores(sign * np.exp(0.8 * z)), sign * z, atol=0.01
    )


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("linear", True),
        ("rare level", False),
        ("point mass", False),
        ("lognormal", False),
        ("positive noise", False),
    ],
)
def test_heavy_tails_are_offered_only_for_symmetric_noise(name, expected):
    assert allows_heavy_tails(read_data(*make_case(name, 600))) is expected


def test_the_default_fit_keeps_a_rare_effect_and_reports_excluded_rows():
    X, y = make_case("rare level", 400)
    y[100] = 1e4
    fit = sdrplug.run("sllim", X, y)
    assert fit.excluded_rows.tolist() == [100]
    assert_allclose(np.mean(fit.predict(X[:12]) - X[:12, 0]), 10, rtol=0.2)


def test_the_default_fit_predicts_the_mean_of_a_response_that_is_mostly_zero():
    X, y = make_case("point mass", 600)
    new = make_case("point mass", 5000)[0]
    assert_allclose(sdrplug.run("sllim", X, y).predict(new).mean(), y.mean(), rtol=0.2)


@pytest.mark.parametrize("row_count", [60, 200, 1000])
def test_one_gross_error_on_the_long_side_of_a_skewed_response_is_left_out(row_count):
    X, y = problem(row_count)
    y[5] = 400
    assert 5 in find_excluded(X, y)
