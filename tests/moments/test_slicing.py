"""How a response is cut into slices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug.data.validation import read_data
from sdrplug.spectral.slicing import cut_values
from tests.naive import slicing as naive

pytestmark = pytest.mark.kernels


def slices(y, n_slices=None):
    X = np.random.default_rng(0).normal(size=(len(y), 2))
    return sdrplug.Sample(read_data(X, y, None, None)).slices(n_slices)


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(-15, 15), st.integers(1, 9)), min_size=1, max_size=60),
    st.booleans(),
    st.integers(2, 12),
    st.sampled_from([(0, 0.0), (0, 5.0), (20, 5.0)]),
)
def test_cuts_match_their_twin(rows, weighted, n_slices, limits):
    values, weights = np.array(rows, float).T.copy()
    weights = weights if weighted else np.ones(len(rows))
    cuts, labels, totals = cut_values(values, weights, weighted, n_slices, *limits)
    assert_array_equal(cuts, naive.cuts(values, weights, n_slices, *limits))
    assert_array_equal(labels, np.searchsorted(cuts, values))
    assert_array_equal(totals, np.bincount(labels, weights))


def test_untied_values_fill_equal_slices():
    y = np.random.default_rng(0).normal(size=5000)
    assert_array_equal(slices(y, 8).labels, y.argsort().argsort() // 625)


@pytest.mark.parametrize("n_slices", [None, 2, 5])
@pytest.mark.parametrize("y", [[1, 2, 3, 4, 5] + [6] * 95, [0] * 95 + [1] * 5, [0] + [1] * 99])
def test_heavy_ties_still_give_two_slices(y, n_slices):
    labels, shares = slices(np.array(y, float), n_slices)
    assert len(shares) >= 2
    assert shares.min() > 0
    assert len(set(zip(y, labels, strict=True))) == len(set(y))


def test_few_values_get_a_slice_each():
    y = np.repeat(np.arange(20.0), 5)
    assert_array_equal(slices(y).labels, y)


@pytest.mark.parametrize("n", [10, 17, 33, 49])
def test_default_slices_have_five_rows(n):
    counts = np.bincount(slices(np.arange(float(n))).labels)
    assert len(counts) >= 2
    assert counts.min() >= 5


def test_two_responses_are_sliced_in_turn():
    y = np.random.default_rng(0).normal(size=(180, 2))
    expected = 3 * naive.labels(y[:, 0], 3)
    for h in (0, 3, 6):
        expected[expected == h] += naive.labels(y[expected == h, 1], 3)
    labels, shares = slices(y, 9)
    assert_array_equal(labels, expected)
    assert_allclose(shares, 1 / 9)
