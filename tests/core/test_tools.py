"""compare, bootstrap, subspace_distance and the data sets."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug import datasets
from tests.cases import LINEAR, pinned, problem


def test_subspace_distance_is_that_of_the_projections():
    random = np.random.default_rng(0)
    A, B = random.standard_normal((6, 2)), random.standard_normal((6, 3))
    assert_allclose(
        sdrplug.subspace_distance(A, B), np.linalg.norm(A @ np.linalg.pinv(A) - B @ np.linalg.pinv(B))
    )
    assert sdrplug.subspace_distance(A, A @ [[1e9, 1], [0, 1e-3]]) < 1e-11
    assert sdrplug.subspace_distance(A[:, :0], A[:, 0]) == pytest.approx(1)


def test_compare_ranks_methods_and_reports_those_that_do_not_apply():
    X, y = datasets.make_bowl(400, 4)
    sir, dr = sdrplug.compare(["sir", "dr"], X, y)
    assert (sir["chosen"], dr["chosen"]) == ({"n_directions": 0}, {"n_directions": 2})
    assert sir["error"] == pytest.approx(1, abs=0.02)
    assert dr["error"] < 0.3
    save, gllim = sdrplug.compare(["save", "gllim"], X, y > 1.4)
    assert save["error"] < 0.15
    assert gllim["error"] is None
    assert "numeric response" in gllim["note"]


def test_compare_refuses_bad_data_outright():
    X, y = problem()
    X[9, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, first at row 9"):
        sdrplug.compare(["sir"], X, y)


@pytest.mark.parametrize("name", LINEAR)
def test_bootstrap_does_not_depend_on_units(name):
    X, y = problem()
    first, second = (
        sdrplug.bootstrap(pinned(name, V, y), V, y, n_resamples=20) for V in (X, X * [1e-4, 1, 50, 1e5])
    )
    assert_allclose(first.distances, second.distances, atol=1e-6)
    assert (first.lower < first.upper).all()
    assert len(first.table) == 8


def test_bootstrap_errors_match_the_sampling_spread():
    def sample(seed):
        X, y = datasets.make_linear(300, 4, noise=1.0, random_state=seed)
        return sdrplug.run("sir", X, y, n_directions=1), X, y

    spread = np.std([sample(seed)[0].directions[1:, 0] for seed in range(200)])
    results = [sdrplug.bootstrap(*sample(seed), n_resamples=100) for seed in range(30)]
    assert np.mean([result.standard_errors[1:] for result in results]) == pytest.approx(spread, rel=0.15)
    assert np.mean([(result.lower[1:] < 0) & (result.upper[1:] > 0) for result in results]) > 0.87


def test_bootstrap_needs_directions():
    X, y = problem()
    with pytest.raises(TypeError, match="linear fit"):
        sdrplug.bootstrap(pinned("gllim", X, y), X, y)
    with pytest.raises(ValueError, match="no directions"):
        sdrplug.bootstrap(pinned("sir", X, y, n_directions=0), X, y)


def test_tecator_is_fat_water_and_protein():
    X, y = datasets.load_tecator()
    assert (X.shape, y.shape) == ((215, 100), (215, 3))
    assert_allclose(y[0], [22.5, 60.5, 16.7])


def test_simulated_spectra_have_the_asked_share_of_outliers():
    (clean, y), (spiked, same) = (datasets.make_mars_like(200, 3, outliers=share) for share in (0, 0.05))
    assert clean.shape == (200, 184)
    assert np.array_equal(y, same)
    assert (clean != spiked).any(axis=1).sum() == 10
