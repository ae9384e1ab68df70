"""Block-diagonal noise (BLLiM)."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug_plugins.mixture.blocks import find_block_mask
from tests.mixture.draws import draw, random_theta, theta_of
from tests.naive import mixture as naive

LABELS = np.array([[0, 1, 0, 2, 1, 0, 3, 1, 4, 4], [0, 0, 0, 0, 0, 1, 2, 3, 2, 4]])


def build_covariance(labels):
    return np.where(labels[:, None] == labels, 0.7, 0.0) + 0.3 * np.eye(len(labels))


def draw_rows(row_count, labels=LABELS, seed=0):
    theta = random_theta(np.random.default_rng(0), K=2, Lt=1, D=labels.shape[1])
    theta["b"][0] += 6
    theta["Sigma"] = np.array([build_covariance(row) for row in labels])
    return draw(np.random.default_rng(seed), theta, row_count, 1)


def fit_mixture(method, X, y, covariance="block", **options):
    return sdrplug.run(method, X, y, n_components=2, n_latent=0, covariance=covariance, **options)


@pytest.mark.parametrize("method", ["gllim", "sllim"])
def test_each_component_finds_its_blocks(method):
    X, y = draw_rows(600)
    fit = fit_mixture(method, X, y)
    assert sorted(map(list, fit.blocks)) == sorted(map(list, LABELS))
    assert_array_equal(fit.theta.Sigma != 0, fit.blocks[:, None] == fit.blocks[..., None])
    assert fit.n_parameters == fit_mixture(method, X, y, "diag").n_parameters + 7 + 11
    assert np.diff(fit.history).min() > -1e-8
    assert_allclose(fit.log_likelihood, naive.log_likelihood(theta_of(fit), X, y))
    assert fit.bic < min(fit_mixture(method, X, y, other).bic for other in ("diag", "full"))


def test_tied_components_share_their_blocks():
    fit = fit_mixture("gllim", *draw_rows(600, LABELS[[0, 0]]), tied=True)
    assert_array_equal(fit.blocks, LABELS[[0, 0]])
    assert_array_equal(*fit.theta.Sigma)


def test_blocks_predict_better_than_diagonal_or_full_noise():
    labels = np.tile(np.arange(40) // 4, (2, 1))
    (X, y), (new, expected) = draw_rows(160, labels), draw_rows(500, labels, seed=1)
    scores = {
        covariance: fit_mixture("gllim", X, y, covariance).posterior(new).logpdf(expected).mean()
        for covariance in ("block", "diag", "full")
    }
    assert scores["block"] > max(scores["diag"], scores["full"]) + 0.1


def test_the_default_search_keeps_the_structure():
    fit = sdrplug.run("gllim", *draw_rows(200), covariance="block")
    assert {member.spec.covariance for member in fit.members} == {"block"}


@pytest.mark.parametrize("row_count", [1, 5, 1000])
def test_a_block_needs_two_rows_for_each_column(row_count):
    mask = find_block_mask(build_covariance(LABELS[1]), row_count)
    assert mask.sum(axis=1).max() == min(5, max(1, row_count // 2))
    assert_array_equal(mask, mask.T)
