"""Invariances of the moment methods."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sdrplug
from tests.naive import moments as naive
from tests.naive import slicing
from tests.theory.cases import assert_same_reduction, mixing, regressions, require_gap

SLICED = ["sir", "save", "dr"]
every_method = pytest.mark.parametrize("method", [*SLICED, "phd"])
dimensions = st.integers(1, 2)


@every_method
@given(regressions(), dimensions)
def test_affine_equivariance(method, case, d):
    random, X, y = case
    matrix, shift = mixing(random, X.shape[1]), 100 * random.normal(size=X.shape[1])
    fit, moved = (sdrplug.run(method, rows, y, n_directions=d) for rows in (X, X @ matrix + shift))
    assert_same_reduction(fit, moved, matrix)


@every_method
@given(regressions(), dimensions)
def test_row_order_does_not_matter(method, case, d):
    random, X, y = case
    order = random.permutation(len(X))
    assert_same_reduction(*(sdrplug.run(method, X[at], y[at], n_directions=d) for at in (slice(None), order)))


@pytest.mark.parametrize("method", SLICED)
@given(regressions(), st.sampled_from([np.exp, np.cbrt, lambda y: 1e-9 * y - 1]), st.sampled_from([1, 2, 6]))
def test_increasing_maps_of_y_do_not_matter(method, case, increasing, n_responses):
    _, X, y = case
    y = np.column_stack([y, X, X**2])[:, :n_responses].round(3)
    assert_same_reduction(*(sdrplug.run(method, X, values, n_directions=1) for values in (y, increasing(y))))


@every_method
@given(regressions(), dimensions)
def test_weights_equal_repeated_rows(method, case, d):
    random, X, y = case
    counts = random.integers(0, 5, len(X))
    weighted = sdrplug.run(method, X + 10, y, n_directions=d, sample_weight=counts, weight_type="frequency")
    assert_same_reduction(
        weighted, sdrplug.run(method, X.repeat(counts, 0), y.repeat(counts), n_directions=d)
    )


@given(regressions(), dimensions, st.integers(2, 7))
def test_dr_equals_its_pairwise_definition(case, d, n_slices):
    _, X, y = case
    fit = sdrplug.run("dr", X, y, n_directions=d, n_slices=n_slices)
    require_gap(fit)
    values, directions = naive.fit("dr", X, slicing.labels(y, n_slices))
    assert_allclose(fit.eigenvalues, values)
    assert naive.distance(fit.directions, directions[:, :d]) < 1e-8
