import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sdrplug import run
from sdrplug_plugins.ensemble.trees import LEAF_PENALTY, fit_leaf_values, grow_tree
from tests.cases import problem
from tests.naive.trees import choose_splits, find_leaves


@pytest.mark.kernels
@pytest.mark.parametrize("row_count", [10, 300])  # one candidate in each histogram, and up to five
def test_tree_growth_matches_the_formula(row_count):
    random = np.random.default_rng(0)
    X, gradients = random.integers(20, size=(row_count, 5)), random.normal(size=(2, row_count))
    hessians, chosen = random.random((2, row_count)), np.empty(3, np.intp)
    features, cuts = random.integers(5, size=(3, 7)), random.integers(19, size=(3, 7))
    leaves = grow_tree(X.T.astype(np.uint16, order="C"), gradients[0], hessians[0], features, cuts, chosen)
    assert list(chosen) == choose_splits(X, gradients[0], hessians[0], features, cuts, LEAF_PENALTY)
    assert_array_equal(leaves, find_leaves(X, features[range(3), chosen], cuts[range(3), chosen]))
    values, totals = np.empty((8, 2)), np.ones((2, row_count))
    fit_leaf_values(leaves, gradients, hessians, 0.5, values, totals)
    indicators = np.eye(8)[leaves]
    assert_allclose(values.T, 0.5 * gradients @ indicators / (hessians @ indicators + LEAF_PENALTY))
    assert_allclose(totals, 1 + values[leaves].T)


@pytest.mark.kernels
def test_tree_predictions_match_the_formula():
    X, y = problem(600)
    fit = run("boost", X, np.column_stack([y, X[:, 0]]), n_trees=7, learning_rate=0.5)
    trees = zip(fit.features, fit.thresholds, fit.values, strict=True)
    expected = sum(values[find_leaves(X, features, thresholds)] for features, thresholds, values in trees)
    assert len(fit.values) == 7
    assert_allclose(fit.predict(X), fit.baseline + expected)


def test_ridge_recovers_each_targets_coefficients_from_all_rows():
    random = np.random.default_rng(0)
    X, expected = random.normal(size=(20_000, 3)), np.array([[1.0, 0.0], [-2.0, 0.0], [0.0, 0.3]])
    assert_allclose(
        run("ridge_cv", X, X @ expected + random.normal(size=(20_000, 2))).coefficients, expected, atol=0.025
    )


@pytest.mark.parametrize("name", ["gp", "ridge_cv", "auto"])
def test_unrelated_classes_get_about_their_frequencies(name):
    random = np.random.default_rng(0)
    fit = run(name, random.normal(size=(150, 3)), np.arange(150) % 3 == 0)
    assert np.abs(fit.predict_proba(random.normal(size=(200, 3)))[:, 1] - 1 / 3).mean() < 0.1


@pytest.mark.parametrize("name", ["gp", "ridge_cv"])
@pytest.mark.parametrize("first_group_size", [0, 2, 45])
def test_a_few_large_groups_do_not_spoil_the_fit(name, first_group_size):
    X, y = problem(90)
    X, y = X[X[:, 0].argsort()], y[X[:, 0].argsort()]
    grouped, plain = run(name, X, y, groups=np.arange(90) < first_group_size), run(name, X, y)
    assert np.std(grouped.predict(X) - y) < 1.3 * np.std(plain.predict(X) - y)


def make_drifting_series():
    """Random walks, in which y only seems to depend on X, and folds that are intervals of time."""
    walks = np.random.default_rng(0).normal(size=(150, 11)).cumsum(axis=0)
    index = np.arange(150)
    return walks[:, 1:], walks[:, 0], [(index[index // 50 != k], index[index // 50 == k]) for k in range(3)]


def test_ridge_chooses_its_penalty_on_the_callers_folds():
    X, y, folds = make_drifting_series()
    assert run("ridge_cv", X, y, cv=folds).predict(X).std() < 0.6 * run("ridge_cv", X, y).predict(X).std()


def test_gp_calibrates_on_the_callers_folds_and_fits_without_them():
    X, y, folds = make_drifting_series()
    blocked, plain = run("gp", X, y, cv=folds), run("gp", X, y)
    assert_array_equal(blocked.predict(X), plain.predict(X))
    widths = [np.diff(fit.predict_interval(X), axis=0).mean() for fit in (blocked, plain)]
    assert widths[0] > 1.5 * widths[1]


def test_ridge_classifies_when_each_class_is_a_group():
    X, _ = problem(90)
    labels = X[:, 0] > 0
    assert np.mean(run("ridge_cv", X, labels, groups=labels).predict(X) == labels) > 0.85


def test_too_many_leaf_values_are_refused():
    X, y = problem(20)
    with pytest.raises(ValueError, match="10,000 trees for 2,000 targets or classes would need"):
        run("boost", X, np.tile(y[:, None], 2000), n_trees=10_000)


def test_boost_finds_a_few_columns_among_more_than_rows():
    X, y = problem(400, 2000)
    assert np.std(run("boost", X[:150], y[:150]).predict(X[150:]) - y[150:]) < 0.55 * y.std()


def test_ridge_does_not_interpolate_noise_with_more_columns_than_rows():
    random = np.random.default_rng(0)
    X, y = random.normal(size=(260, 70)), random.normal(size=60)
    assert run("ridge_cv", X[:60], y).predict(X[60:]).std() < 0.4
    assert np.abs(run("ridge_cv", X[:60], y > 0).predict_proba(X[60:]) - 0.5).mean() < 0.15
