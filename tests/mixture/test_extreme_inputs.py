"""Prediction with factors, fill values and enormous variances."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sdrplug

RANDOM = np.random.default_rng(0)
Y = RANDOM.uniform(0, 1, (160, 2))
X = np.c_[Y[:, 0] ** 2, np.sin(Y[:, 1]), Y.sum(axis=1), Y.prod(axis=1), Y] + RANDOM.normal(0, 0.03, (160, 6))
FRAME = pd.DataFrame(X[:, :3], columns=list("abc"))
FRAME.insert(1, "site", RANDOM.choice(list("uvw"), 160))
SIZES = {"n_components": 2, "n_latent": 0, "max_iter": 10, "tol": 0}


@pytest.mark.parametrize(
    "noise",
    [
        [0.01] * 3,
        pd.Series([0, 0, 0.01, 0.01, 0.01], ["site[w]", "site[v]", *"abc"]),
        pd.Series(0.01, list("cba")),
        FRAME[:4].assign(a=0.01, b=0.01, c=0.01),
        np.full((4, 3), 0.01),
    ],
    ids=["columns", "indicators", "series", "frame", "rows"],
)
def test_noise_may_leave_out_the_factors(noise):
    fit = sdrplug.run("gllim", FRAME, Y, **SIZES)
    encoded = pd.get_dummies(FRAME, drop_first=True)[["a", "site_v", "site_w", "b", "c"]].to_numpy(float)
    expected = sdrplug.run("gllim", encoded, Y, **SIZES).predict(encoded[:4], [0.01, 0, 0, 0.01, 0.01])
    assert_allclose(fit.predict(FRAME[:4], noise), expected, rtol=1e-8)


def test_refinement_refuses_a_factor():
    with pytest.raises(ValueError, match="'site' is a factor"):
        sdrplug.run("gllim", FRAME, Y, **SIZES).refine_posterior(FRAME[:2], np.sin, 1.0)


@pytest.mark.parametrize("upper", [1.0, np.inf])
@pytest.mark.parametrize("fill_value", [1e12, -1e32, 1e90])
def test_a_fill_value_gives_a_student_posterior_that_is_flat_within_the_bounds(fill_value, upper):
    fit = sdrplug.run("sllim", X, Y, bounds=(0, [1.0, upper]), **SIZES)
    posterior = fit.posterior(np.full((1, 6), fill_value))
    assert_allclose([posterior.mean[0, 0], posterior.std[0, 0]], [0.5, 12**-0.5], rtol=1e-2)
    assert_allclose(posterior.quantile([0.1, 0.9])[:, 0, 0], [0.1, 0.9], rtol=1e-2)
    draws = posterior.sample(20)
    assert np.isfinite(np.r_[posterior.logpdf(draws)[0], posterior.find_modes(1)[0].ravel()]).all()


@pytest.mark.parametrize("covariance", ["diag", "block"])
@pytest.mark.parametrize("variance", [1e30, 1e180])
def test_an_enormous_variance_is_an_unobserved_channel(covariance, variance):
    fit = sdrplug.run("gllim", X, Y, covariance=covariance, **SIZES)
    noise = np.tile([variance] * 5 + [0], (3, 1))
    expected = fit.predict(np.where(noise > 0, np.nan, X[:3]))
    assert_allclose([fit.predict(X[:3], noise), fit.predict(X[:3], noise[0])], [expected] * 2, rtol=1e-7)


def test_a_quantile_level_may_be_an_array_without_axes():
    posterior = sdrplug.run("gllim", X, Y, **SIZES).posterior(X[:2])
    assert_allclose(posterior.quantile(np.array(0.3)), posterior.quantile(0.3))
