"""The identities behind GLLiM and SLLiM."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import sdrplug
from sdrplug_plugins.mixture.theta import Theta
from tests.mixture.draws import PARTS, draw, random_theta, run_from
from tests.naive import mixture as naive
from tests.theory.cases import generators


@st.composite
def models(choose, student=None):
    """θ, and rows X and y drawn from it."""
    random, Lt, D = choose(generators), choose(st.integers(1, 3)), choose(st.integers(1, 7))
    K, Lw = choose(st.integers(1, 4)), choose(st.integers(0, min(2, D - 1)))
    student = choose(st.booleans()) if student is None else student
    theta = random_theta(random, K, Lt, Lw, D, student, full=choose(st.booleans()))
    return theta, *draw(random, theta, 80, Lt)


@given(models())
def test_inverting_twice_is_the_identity(model):
    theta, _, _ = model
    back = Theta(**theta).invert().invert()
    assert back.alpha is theta["alpha"]
    for part in PARTS[:-1]:
        assert getattr(back, part).shape == theta[part].shape
        assert_allclose(getattr(back, part), theta[part], atol=1e-9, err_msg=part)


@given(models(), generators)
def test_both_factorisations_give_one_joint_density(model, random):
    theta, X, _ = model
    inverse = vars(Theta(**theta).invert())
    for high in X[:3]:
        low = theta["c"][0] + random.normal(size=theta["c"].shape[1])
        forward = naive.factorised_log_density(theta, low, high)
        assert_allclose(naive.factorised_log_density(inverse, high, low), forward, rtol=1e-9)


@given(models())
def test_predict_is_dense_conditioning(model):
    theta, X, y = model
    expected = [naive.mean(*naive.posterior(theta, y.shape[1], x)) for x in X[:5]]
    assert_allclose(run_from(theta, X, y).predict(X[:5]), expected, atol=1e-9)


@settings(max_examples=100)
@given(
    models(),
    st.sampled_from(["gllim", "sllim"]),
    st.fixed_dictionaries(
        {
            "n_components": st.integers(1, 6),
            "covariance": st.sampled_from(["diag", "iso", "full"]),
            "tied": st.booleans(),
            "noise_floor": st.sampled_from([1e-8, 1e-4, 0.2]),
            "pooling": st.sampled_from([0.0, 0.01, 3.0]),
        }
    ),
    st.integers(0, 2),
)
def test_em_never_lowers_its_objective(model, method, options, Lw):
    _, X, y = model
    history = sdrplug.run(
        method, X, y, n_latent=min(Lw, X.shape[1] - 1), max_iter=30, tol=0, **options
    ).history
    assert np.diff(history).min() > -1e-8 * np.abs(history).max()


@given(models(student=False))
def test_student_tends_to_gaussian(model):
    theta, X, y = model
    gaussian = run_from(theta, X, y)

    def gaps(alpha):
        scaled = {"Gamma": alpha * theta["Gamma"], "Sigma": alpha * theta["Sigma"]}
        student = theta | scaled | {"alpha": np.full(len(theta["pi"]), alpha)}
        fit, steps = (
            run_from(student, X, y),
            [run_from(start, X, y, max_iter=1) for start in (student, theta)],
        )
        return np.array(
            [
                abs(fit.log_likelihood - gaussian.log_likelihood) / len(X),
                np.abs(fit.predict(X) - gaussian.predict(X)).max(),
                np.abs(fit.posterior(X).covariance - gaussian.posterior(X).covariance).max(),
                np.abs(steps[0].predict(X) - steps[1].predict(X)).max(),
            ]
        )

    for alpha in (1e3, 1e6, 1e9):
        assert gaps(alpha).max() < 100 / alpha
