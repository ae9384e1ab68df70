"""Starts that the caller gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.mixture.draws import curve, draw, random_theta, run_from, theta_of
from tests.naive import mixture as naive

pytestmark = pytest.mark.kernels

X, Y = curve()
LABELS = np.digitize(Y, [-0.7, 0.7])
both_methods = pytest.mark.parametrize("method", ["gllim", "sllim"])


@both_methods
@pytest.mark.parametrize("Lw", [0, 1])
def test_labels_and_responsibilities_are_one_start(method, Lw):
    starts = [LABELS, (10 * LABELS + 3).tolist(), np.array(list("abc"))[LABELS], 2 * np.eye(3)[LABELS]]
    first, *others = (sdrplug.run(method, X, Y, init=init, n_latent=Lw, max_iter=3, tol=0) for init in starts)
    assert (first.n_components, first.n_latent) == (3, Lw)
    for fit in others:
        assert_allclose(fit.history, first.history)


@both_methods
@pytest.mark.parametrize("covariance", ["diag", "iso", "full"])
def test_a_theta_resumes_its_fit(method, covariance):
    options = {"n_latent": 1, "covariance": covariance, "tol": 0}
    short, long = (sdrplug.run(method, X, Y, init=LABELS, max_iter=n, **options) for n in (3, 7))
    for init in (short.theta, theta_of(short)):
        assert_allclose(sdrplug.run(method, X, Y, init=init, max_iter=4, **options).history, long.history[3:])


@both_methods
def test_labels_of_weightless_rows_are_ignored(method):
    kept, options = np.arange(len(X)) % 3 > 0, {"max_iter": 3, "tol": 0}
    weighted = sdrplug.run(method, X, Y, init=LABELS, sample_weight=1.0 * kept, **options)
    assert_allclose(
        weighted.history, sdrplug.run(method, X[kept], Y[kept], init=LABELS[kept], **options).history
    )


@pytest.mark.parametrize("student", [False, True])
def test_latent_coordinates_of_any_mean_and_scale(student):
    random = np.random.default_rng(0)
    theta = random_theta(random, Lt=3, student=student)
    X, y = draw(random, theta, 60, 1)
    assert_allclose(run_from(theta, X, y).log_likelihood, naive.log_likelihood(theta, X, y))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pi": [0.5, 0.5, 0.0]}, "positive"),
        ({"Gamma": -np.ones((3, 1, 1))}, "positive definite"),
        ({"Sigma": np.zeros((3, 6))}, "Sigma"),
        ({"A": np.zeros((3, 5, 1))}, r"A .*\(3, 6, 1\)"),
        ({"b": np.full((3, 6), np.nan)}, "b must be finite"),
        ({"alpha": np.ones(3)}, "alpha"),
        ({"Sigma": None}, "Sigma"),
        ({"c": "middle"}, r"init's c\b"),
        ({"pi": []}, "init's"),
        ({"Sigma": np.tile(np.eye(6) + np.eye(6, k=1), (3, 1, 1))}, "Sigma must be symmetric"),
    ],
)
def test_a_bad_theta_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        sdrplug.run("gllim", X, Y, init=random_theta(np.random.default_rng(0), Lt=1, D=6) | change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"init": LABELS[1:]}, "200 labels"),
        ({"init": -np.eye(3)[LABELS]}, "at least 0"),
        ({"init": LABELS, "n_components": 4}, "n_components=4"),
        ({"init": LABELS, "n_init": 2}, "n_init"),
        ({"init": LABELS, "max_iter": 0}, "max_iter=0"),
        ({"init": {"pi": [1.0]}}, "lacks"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        sdrplug.run("gllim", X, Y, **options)
