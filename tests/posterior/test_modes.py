"""The separate peaks of a posterior."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.naive import mixture as naive


def mixture(weights, centres, shapes, df=np.inf):
    """One row's posterior, and its twin."""
    weights, centres, shapes = np.array(weights), np.array(centres, float), np.array(shapes, float)
    K = len(weights)
    posterior = sdrplug.Posterior(
        weights[None], centres[None], np.full((1, K), 2.0), shapes / 2, np.full(K, df)
    )
    return posterior, (weights, [naive.Law(c, shape, df) for c, shape in zip(centres, shapes, strict=True)])


def on_a_line(weights, centres, widths=1.0):
    return mixture(
        weights, np.array(centres)[:, None], np.square(widths * np.ones(len(weights)))[:, None, None]
    )[0]


@pytest.mark.kernels
@pytest.mark.parametrize("df", [np.inf, 4.0])
@pytest.mark.parametrize("L", [1, 2, 3])
def test_modes_are_the_maxima_of_the_density(L, df):
    random = np.random.default_rng(L)
    centres = np.repeat([0, 9, -9], 2)[:, None] + 0.4 * random.normal(size=(6, L))
    roots = np.eye(L) + 0.2 * random.normal(size=(6, L, L))
    posterior, twin = mixture([0.3, 0.2, 0.2, 0.1, 0.1, 0.1], centres, roots @ roots.transpose(0, 2, 1), df)
    assert_allclose(sorted(posterior.modes()[0].tolist()), sorted(naive.peaks(*twin).tolist()), atol=1e-5)


@pytest.mark.parametrize(("gap", "count"), [(1.0, 1), (2.0, 1), (3.0, 1), (3.6, 2), (50.0, 2)])
def test_a_shallow_dip_does_not_separate_peaks(gap, count):
    assert len(on_a_line([0.5, 0.5], [0, gap]).modes()[0]) == count


def test_many_components_pool_their_probability_in_the_peak_that_they_reach():
    centres = np.append(np.random.default_rng(0).normal(size=60), 30)
    posterior = on_a_line(np.append(np.full(60, 0.01), 0.4), centres)
    grid = np.linspace(-3, 3, 60_001)
    top = grid[np.exp(-((grid[:, None] - centres) ** 2) / 2).sum(axis=1).argmax()]
    assert_allclose(posterior.modes()[0], [[top], [30]], atol=1e-4)
    assert len(posterior.modes(least=0.5)[0]) == 1


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_shallow_peak_joins_the_nearest_higher_one_in_any_order(order):
    """No deep dip parts the peak at 4 from either of the others. With it, the one at 0 is the likelier."""
    weights, centres, widths = np.array([[0.38, 0.2, 0.42], [0, 4, 9], [0.5, 4, 0.5]])[:, order]
    assert_allclose(on_a_line(weights, centres, widths).modes()[0], [[0], [9]], atol=0.05)


def test_peaks_come_in_order_of_probability_not_of_height():
    assert_allclose(on_a_line([0.2, 0.8], [0, 40], [0.01, 3]).modes()[0], [[40], [0]], atol=1e-6)


def test_improbable_peaks_are_left_out():
    posterior = on_a_line([0.99, 0.01], [0, 20])
    assert [len(posterior.modes(least)[0]) for least in (0, 0.02, 0.999)] == [2, 1, 1]


def test_a_narrow_peak_on_the_flank_of_a_wide_one():
    """The dip between them is deep enough only right beside the narrow one."""
    modes = on_a_line([0.7, 0.3], [0, 1.23], [1, 0.005]).modes()[0]
    assert_allclose(modes, [[0], [1.23]], atol=1e-3)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_units_do_not_matter(scale):
    weights, centres = [0.4, 0.3, 0.3], np.array([0, 1, 8.0])
    expected = scale * on_a_line(weights, centres).modes()[0]
    assert_allclose(on_a_line(weights, scale * centres, scale).modes()[0], expected, rtol=1e-6)


def test_masses_are_ordered_and_padded():
    locations, masses = on_a_line([0.1, 0.3, 0.35, 0.25], [-20, 0, 20, 0.5]).find_modes(4)
    assert_allclose(masses, [[0.55, 0.35, 0.1, np.nan]])
    assert_allclose(locations[0, :, 0], [0.23, 20, -20, np.nan], atol=0.01)
    assert_allclose(on_a_line([0.1, 0.9], [0, 20]).find_modes(1)[1], [[0.9]])


@pytest.mark.kernels
def test_a_curved_ridge_of_many_peaks_is_one_mode():
    angles = np.tile(np.linspace(-1.3, 1.3, 5), 2)
    normals, tangents = np.c_[np.cos(angles), np.sin(angles)], np.c_[-np.sin(angles), np.cos(angles)]
    shapes = (
        0.03**2 * normals[:, :, None] * normals[:, None] + 0.17**2 * tangents[:, :, None] * tangents[:, None]
    )
    posterior, twin = mixture(
        np.repeat([0.14, 0.06], 5), normals + np.repeat([[0, 0], [1.5, 0]], 5, axis=0), shapes
    )
    assert len(naive.peaks(*twin)) == 10
    assert_allclose(posterior.find_modes(3)[1], [[0.7, 0.3, np.nan]])
    assert len(posterior.modes()[0]) == 2


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("method", ["gllim", "sllim"])
def test_a_problem_with_two_solutions_gives_both(method, seed):
    random = np.random.default_rng(seed)
    y, slopes = random.uniform(-2, 2, 600), random.normal(size=8)
    fit = sdrplug.run(method, np.outer(y**2, slopes) + 0.1 * random.normal(size=(600, 8)), y)
    roots = np.linspace(0.8, 1.8, 11)
    for root, modes in zip(roots, fit.posterior(np.outer(roots**2, slopes)).modes(), strict=True):
        assert_allclose(np.sort(modes[:, 0]), [-root, root], atol=0.1)
