"""Folds, and the averaging of models."""

import numpy as np
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.datasets import make_mars_like
from tests.cases import problem


def test_a_stack_predicts_with_weights_for_each_target():
    X, y = make_mars_like(150)
    fit = sdrplug.run("gllim", X, y)
    each = np.array([member.predict(X) for member in fit.members])
    assert_allclose(fit.member_weights.sum(axis=0), 1)
    assert not np.allclose(*fit.member_weights.T)
    assert_allclose(fit.predict(X), (fit.member_weights[:, None] * each).sum(axis=0))
    assert_allclose(fit.transform(X), np.tensordot(fit.member_weights.mean(axis=1), each, 1))


def test_bic_finds_the_true_sizes_and_returns_one_model():
    random = np.random.default_rng(0)
    k, low = random.integers(3, size=900), random.standard_normal((900, 2))
    X = (
        np.einsum("ndl,nl->nd", random.standard_normal((3, 12, 2))[k], low)
        + random.standard_normal((3, 12))[k] * 3
    )
    fit = sdrplug.run("gllim", X + 0.2 * random.standard_normal(X.shape), low[:, 0] + 3 * k, select="bic")
    assert (fit.n_components, fit.n_latent, len(fit.members)) == (3, 1, 1)


def test_given_regularisation_is_not_searched():
    fit = sdrplug.run("gllim", *problem(), select="cv", noise_floor=0.01, pooling=2)
    assert {(row["noise_floor"], row["pooling"]) for row in fit.selection.table} == {(0.01, 2)}
    assert fit.theta.A.shape[0] == fit.n_components
