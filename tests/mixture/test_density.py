"""The posterior of the default and of `select="density"`, and the emulator behind the latter."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug.datasets import load_tecator
from sdrplug_plugins.mixture.emulator import draw_synthetic_rows, expand_polynomial
from sdrplug_plugins.selection.scoring import fit_density_weights
from tests.benchmarks.densities import compute_region_levels, make_robot_arm
from tests.benchmarks.simulators import make_two_moons

NEW_X, NEW_Y = make_two_moons(800, 1)


@cache
def fit_moons(method):
    return sdrplug.run(method, *make_two_moons(2000, 0))


@pytest.mark.parametrize("method", ["gllim", "sllim"])
def test_the_default_posterior_follows_two_crescents(method):
    """The exact posterior scores 3.81, and two Gaussian blobs about 2.6."""
    assert fit_moons(method).posterior(NEW_X).logpdf(NEW_Y).mean() > 3.2


def test_density_members_serve_only_the_posterior():
    fit = fit_moons("gllim")
    predictions = np.array([member.predict(NEW_X) for member in fit.members])
    assert fit.density_members
    assert_allclose(fit.predict(NEW_X), (fit.member_weights[:, None] * predictions).sum(axis=0))
    assert_allclose(fit.transform(NEW_X), fit.posterior(NEW_X).mean, atol=1e-12)
    assert_allclose(fit.posterior(NEW_X).weights.sum(axis=1), 1)


def test_the_posterior_is_saved(tmp_path):
    fit = fit_moons("gllim")
    fit.save(tmp_path / "fit.npz")
    loaded = sdrplug.load(tmp_path / "fit.npz")
    assert_array_equal(loaded.posterior(NEW_X).logpdf(NEW_Y), fit.posterior(NEW_X).logpdf(NEW_Y))


def test_a_linear_model_gets_no_density_members():
    random = np.random.default_rng(0)
    X = random.standard_normal((600, 5))
    assert not sdrplug.run("gllim", X, X[:, 0] + random.standard_normal(600)).density_members


def test_density_beats_the_default_and_is_calibrated():
    (X, y), (new, expected) = make_robot_arm(1000, 0), make_robot_arm(600, 1)
    default, thorough = (sdrplug.run("gllim", X, y, select=name).posterior(new) for name in (None, "density"))
    assert thorough.logpdf(expected).mean() > default.logpdf(expected).mean()
    levels = compute_region_levels(thorough, expected, 50)
    assert_allclose([np.mean(levels < 0.5), np.mean(levels < 0.9)], [0.5, 0.9], atol=0.08)


def test_density_calibrates_a_small_sample():
    X, y = load_tecator()
    options = {"n_components": 2, "n_latent": 20, "noise_floor": 1e-6, "max_iter": 1, "tol": 0}
    plain, calibrated = (
        np.mean(
            compute_region_levels(
                sdrplug.run("gllim", X[::2], y[::2], select=name, **options).posterior(X[1::2]), y[1::2]
            )
        )
        for name in (None, "density")
    )
    assert plain > 0.65
    assert abs(calibrated - 0.5) < 0.1


def test_stacking_recovers_the_weights_of_a_mixture():
    random = np.random.default_rng(0)
    values = random.standard_normal(4000) + 5 * (random.random(4000) < 0.3)
    log_densities = -((values - np.c_[[0, 5, 20]]) ** 2) / 2
    assert_allclose(fit_density_weights(log_densities, np.full(4000, 1 / 4000)), [0.7, 0.3, 0], atol=0.02)


def test_polynomial_terms():
    assert_array_equal(expand_polynomial(np.array([[2.0, 3.0]]), 2), [[1, 2, 3, 4, 6, 9]])


def test_synthetic_rows_follow_the_surface_and_its_noise():
    def simulate(y):
        return np.c_[np.sin(3 * y[:, 0]) * y[:, 1], np.sqrt(y[:, 0])]

    random = np.random.default_rng(0)
    y = random.random((2000, 2))
    X = simulate(y) + 0.01 * (1 + 4 * y[:, 1:]) * random.standard_normal((2000, 2))
    new_X, new_y = draw_synthetic_rows(X, y, np.ones(2000), 20_000, random)
    assert (y.min(axis=0) <= new_y).all()
    assert (new_y <= y.max(axis=0)).all()
    assert_allclose(np.histogram(new_y[:, 0], 5, (0, 1))[0], 4000, rtol=0.1)
    assert_allclose(((new_X - simulate(new_y)) / (1 + 4 * new_y[:, 1:])).std(axis=0), 0.01, rtol=0.2)
