"""Folds, subsamples and resamples keep groups, weights and the caller's `cv`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit

import sdrplug
from sdrplug.data.splitter import draw_resample, make_folds
from sdrplug.data.validation import read_data
from tests.cases import pinned, problem

X, y = problem(120)
GROUPS = np.random.default_rng(0).permutation(np.arange(120) // 4)


def list_source_folds(data, fold_count=5):
    return [[sorted(data.row_index[part]) for part in fold] for fold in make_folds(data, fold_count, 0)]


def test_copies_of_a_row_share_a_fold_whatever_their_y():
    for _, test in make_folds(read_data(np.vstack([X[:100], X[:30]]), np.r_[y[:100], -y[:30]]), 5, 0):
        assert_array_equal(test[test < 30] + 100, test[test >= 100])
        assert np.count_nonzero(test < 100) == 20


@pytest.mark.parametrize("counted", [False, True])
def test_the_repeats_of_a_discrete_design_are_separate_observations(counted):
    random = np.random.default_rng(0)
    design = random.integers(2, size=(600, 5)).astype(float)
    rows = np.column_stack([design, design[:, 0] + random.normal(size=600) > 0.5])
    rows, counts = np.unique(rows, axis=0, return_counts=True) if counted else (rows, None)
    data = read_data(rows[:, :5], rows[:, 5], counts, weight_type="frequency").distinct
    assert len(data) == 600
    for train, _ in make_folds(data, 5, 0):
        assert len(np.unique(data.X.take(train), axis=0)) == 32


@pytest.mark.parametrize("name", ["sir", "gp", "boost"])
def test_a_deterministic_response_of_factors_is_learned(name):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"site": random.choice(list("abcde"), 150), "treated": random.random(150) > 0.5})
    labels = frame["site"].isin(["a", "b"]) & frame["treated"]
    assert len(read_data(frame, labels).distinct) == 150
    assert np.mean(sdrplug.run(name, frame, labels).predict(frame) == labels) == 1


@pytest.mark.parametrize("name", ["sir", "ridge_cv", "boost"])
@pytest.mark.parametrize("levels", ["ab", "abc"])
def test_a_lone_factor_predicts_its_level_means(name, levels):
    frame = pd.DataFrame({"level": np.tile(list(levels), 40)})
    response = 1.0 * (frame["level"] != "a")
    assert_allclose(sdrplug.run(name, frame, response).predict(frame), response, atol=0.05)


def test_copies_of_sparse_binary_rows_are_merged():
    rows = np.random.default_rng(0).integers(2, size=(30, 12)).astype(float)
    assert len(read_data(np.tile(rows, (4, 1)), np.tile(y[:30], 4)).distinct) == 30


@pytest.mark.parametrize("labels", [GROUPS, GROUPS.astype(str), [f"g{code}" for code in GROUPS]])
def test_a_group_shares_a_fold_in_any_sample_of_the_rows(labels):
    data = read_data(X, y, groups=labels)
    for sample in (data, data.distinct, data.subsample(70, 0).distinct):
        for train, test in list_source_folds(sample):
            assert not set(GROUPS[train]) & set(GROUPS[test])


def test_a_resample_draws_whole_groups():
    resample = draw_resample(read_data(X, y, groups=GROUPS), np.random.default_rng(0))
    repeats = np.bincount(resample.row_index, resample.weights, len(y))
    assert all(np.ptp(repeats[group == GROUPS]) == 0 for group in range(30))
    assert repeats.sum() == len(y)
    assert repeats.max() > 1


@pytest.mark.parametrize("splitter", [KFold(3), TimeSeriesSplit(4), GroupKFold(3)])
def test_the_callers_folds_survive_sorting_and_zero_weights(splitter):
    groups, weights = GROUPS if isinstance(splitter, GroupKFold) else None, np.arange(120) % 7 > 0
    folds = list(splitter.split(X, y, groups))
    expected = [[[row for row in part if weights[row]] for part in fold] for fold in folds]
    for cv in (splitter, folds, iter(folds)):
        assert list_source_folds(read_data(X, y, weights, groups=groups, cv=cv).distinct) == expected


def test_a_fold_count_replaces_the_default():
    assert len(make_folds(read_data(X, y, cv=7), 5, 0)) == 7


@pytest.mark.parametrize("name", ["sir", "ksir", "sllim"])
def test_time_ordered_folds_reach_the_search_and_the_calibration(name):
    fits = [sdrplug.run(name, X, y, select="cv", cv=cv) for cv in (TimeSeriesSplit(3), None)]
    assert fits[0].selection.table != fits[1].selection.table
    assert [len(fit.calibration.quantiles) for fit in fits] == [90, 120]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": GROUPS[1:]}, r"120 rows but groups has shape \(119,\)"),
        ({"groups": [None, *GROUPS[1:]]}, "groups has a missing value .* row 0"),
        ({"groups": np.zeros(120), "select": "cv"}, "at least 2 groups"),
        ({"cv": 1}, "cv must be at least 2"),
        ({"cv": []}, "no folds"),
        ({"cv": [([0, 1], [120])]}, "outside the range 0 to 119"),
        ({"cv": [([0, 1], [1, 2])]}, "a row in both"),
        ({"cv": KFold(3), "groups": GROUPS}, "a group in both"),
        ({"weight_type": "survey"}, "Choose from: sampling, frequency"),
        ({"bounds": (0, None)}, "outside its bounds"),
        ({"bounds": (9, -9)}, "low < high"),
        ({"bounds": 3}, r"must be \(low, high\)"),
    ],
)
def test_invalid_row_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sdrplug.run("sir", X, y, **arguments)


def test_a_subsample_keeps_a_rare_class_with_its_share():
    labels = np.arange(50_000) % 2500 == 0
    sample = read_data(problem(50_000)[0], labels).subsample(2000, 0)
    assert sample.y.sum() == 20
    assert_allclose(sample.target_mean[1], labels.mean(), rtol=0.01)


@pytest.mark.parametrize("name", ["sir", "dr", "psvm", "ksir", "sllim"])
def test_only_the_ratios_of_sampling_weights_matter(name):
    weights = np.random.default_rng(0).integers(500, 5000, len(y))
    fits = [sdrplug.run(name, X, y, sample_weight=weights * factor) for factor in (1, 1 / 977.3)]
    assert fits[0].selection.chosen == fits[1].selection.chosen
    assert_allclose(*(fit.predict_interval(X) for fit in fits), atol=1e-5)
    assert f"{name}: 120 rows" in fits[0].summary()


@pytest.mark.parametrize("arguments", [{}, {"weight_type": "frequency"}])
def test_constant_weights_keep_the_ridge(arguments):
    wide, response = problem(100, 80)
    assert pinned("sir", wide, response, sample_weight=np.full(100, 3), **arguments).spec.shrinkage > 0
