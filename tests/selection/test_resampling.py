"""The shuffles against their formulas, and the validity of the sequential permutation test."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.api import make_method
from sdrplug.data.splitter import draw_permutation
from sdrplug.data.validation import read_data
from sdrplug_plugins.selection.permutation import Permutation
from sdrplug_plugins.selection.shuffles import ShuffleStack, exchange
from tests.cases import problem


@pytest.mark.kernels
@pytest.mark.parametrize("k", [0, 2, 4])
def test_rows_keep_their_first_scores_and_the_length_of_the_others(k):
    random = np.random.default_rng(0)
    U, sources = random.normal(size=(30, 5)), np.array([random.permutation(30) for _ in range(2)])
    lengths, rows = np.linalg.norm(U[:, k:], axis=1), np.arange(3, 30, 2)
    directions = U[:, k:] / lengths[:, None]
    expected = [np.hstack([U[:, :k], lengths[:, None] * directions[order]])[rows] for order in sources]
    assert_allclose(exchange(U, k, lengths, rows, sources), expected)


@pytest.mark.parametrize(("name", "target_count"), [("save", 1), ("phd", 1), ("dr", 1), ("dr", 5)])
def test_stack_of_shuffles_equals_separate_fits(name, target_count):
    (U, y), random = problem(), np.random.default_rng(0)
    y = y[:, None] + random.normal(size=(240, target_count))
    sources, lengths = np.array([random.permutation(240) for _ in range(3)]), np.linalg.norm(U[:, 1:], axis=1)
    method = make_method(name, {"robust": False, "n_directions": 1})
    stack = ShuffleStack(sdrplug.Sample(read_data(U, y)), U, 1, lengths, sources)
    shuffles = exchange(U, 1, lengths, np.arange(240), sources)
    expected = [np.sort(sdrplug.run(method, rows, y).eigenvalues) for rows in shuffles]
    assert_allclose(np.linalg.eigvalsh(method.candidate(stack)), expected, atol=1e-8)


def test_groups_are_exchanged_whole_and_within_strata():
    random = np.random.default_rng(0)
    groups = random.permutation(np.arange(40).repeat([3, 5] * 20))
    strata, data = groups // 20, read_data(*problem(160), groups=groups)
    sources = draw_permutation(data, random, strata)
    assert sorted(sources) == list(range(160))
    assert np.array_equal(strata[sources], strata)
    assert len(set(zip(groups, groups[sources], strict=True))) == 40
    assert np.mean(groups[sources] != groups) > 0.7


@pytest.mark.parametrize("select", [None, "permutation"])
def test_p_value_is_never_below_what_the_shuffles_support(select):
    table = sdrplug.run("dr", *problem(1000), select=select).selection.table
    assert [row["rejected"] for row in table] == [True, True, False]
    assert {row["level"] for row in table} == {0.05 if select else 0.02}
    assert all(row["p_value"] >= 1 / (row["shuffles"] + 1) for row in table)
    if select:
        assert (table[0]["shuffles"], table[0]["p_value"]) == (199, 0.005)


def test_sequential_p_values_are_valid_at_every_level():
    select, p_values = Permutation(level=0.1, n_permutations=49), []
    for seed in range(300):
        X, y = np.split(np.random.default_rng(seed).normal(size=(60, 4)), [3], axis=1)
        p_values.append(
            sdrplug.run("dr", X, y, select=select, random_state=seed).selection.table[0]["p_value"]
        )
    levels = np.array([0.02, 0.05, 0.1, 0.25, 0.5])
    rates = np.mean(np.array(p_values)[:, None] <= levels, axis=0)
    assert (np.abs(rates - levels) < 3 * np.sqrt(levels * (1 - levels) / 300)).all()
