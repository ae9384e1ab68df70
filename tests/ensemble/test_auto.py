from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug import run
from sdrplug.datasets import load_tecator
from sdrplug.reduction.method import DirectionMethod
from sdrplug.testing.harness import registered
from sdrplug_plugins.ensemble.weights import HeldOut, fit_member_weights
from tests.cases import problem


def test_weights_are_inverse_variances_and_drop_a_redundant_member():
    errors = np.random.default_rng(0).normal(size=(3, 5000, 1)) * np.array([1.0, 2.0, 0.1])[:, None, None]
    errors[2] += 2 * errors[0]
    weights = fit_member_weights(HeldOut(errors, np.ones(5000), np.zeros(5000, np.intp), False))
    assert_allclose(weights[:, 0], [0.8, 0.2, 0], atol=0.02)


def test_each_target_gets_its_own_family():
    random = np.random.default_rng(0)
    X = random.normal(size=(300, 3))
    y = np.column_stack([X.sum(axis=1), np.sign(X[:, 0] * X[:, 1])]) + 0.1 * random.normal(size=(300, 2))
    fit = run("auto", X, y, families=["ridge_cv", "boost"])
    assert [fit.members[index].method for index in fit.member_weights.argmax(axis=0)] == ["ridge_cv", "boost"]
    assert_allclose(fit.member_weights.sum(axis=0), 1)


def test_reported_error_intervals_and_saving(tmp_path):
    (X, y), (new, expected) = problem(200), problem(2000, seed=1)
    fit = run("auto", X, y)
    error = np.std(fit.predict(new) - expected) / y.std()
    assert error < 0.25
    assert fit.held_out_error == pytest.approx(error, rel=0.25)
    assert [row["weight"] for row in fit.candidates if row["candidate"] == "ridge_cv"] == [0]
    assert "ridge_cv" not in [member.method for member in fit.members]
    assert f"{fit.held_out_error:.4g}" in fit.summary()
    lower, upper = fit.predict_interval(new)
    assert 0.85 < np.mean((lower <= expected) & (expected <= upper)) < 0.95
    fit.save(tmp_path / "fit.npz")
    loaded = sdrplug.load(tmp_path / "fit.npz")
    assert_array_equal(loaded.predict_interval(new), (lower, upper))
    assert loaded.summary() == fit.summary()


def test_reported_error_holds_groups_out():
    random = np.random.default_rng(0)
    X = random.normal(size=(40, 4)).repeat(3, axis=0) + 0.02 * random.normal(size=(120, 4))
    assert (
        run("auto", X, random.normal(size=40).repeat(3), groups=np.arange(40).repeat(3)).held_out_error > 0.9
    )


def test_no_member_trains_on_outliers_but_the_reported_error_counts_them():
    (X, y), (new, expected) = problem(150), problem(500, seed=1)
    y[::25] += 30 * np.array([1, -1, 2, 1, -2, 1])
    fit = run("auto", X, y)
    assert set(range(0, 150, 25)) <= set(fit.excluded_rows)
    assert np.std(fit.predict(new) - expected) < 0.4
    assert fit.held_out_error > 2


def test_spectra_get_a_candidate_with_scatter_correction():
    X, y = load_tecator()
    fit = run("auto", X[:60], y[:60, 0], families=["gp"])
    assert {row["candidate"] for row in fit.candidates} == {"gp", "gp(robust=False, scatter_correction=True)"}


@dataclass(frozen=True, kw_only=True)
class RowSum(DirectionMethod):
    name = "row_sum"

    def find_directions(self, data, count, seed):
        return np.ones((data.X.shape[1], 1))

    def list_ensemble_candidates(self, data, seed):
        return [RowSum(n_directions=1)]


def test_a_third_party_method_joins():
    random = np.random.default_rng(0)
    X = random.normal(size=(80, 20))
    with registered(RowSum()):
        fit = run("auto", X, np.sin(X.sum(axis=1) / 2) + 0.1 * random.normal(size=80))
    assert fit.members[0].method == "row_sum"
    assert fit.held_out_error < 0.5


def test_too_few_rows_give_equal_weights():
    fit = run("auto", [[0.0], [1.0], [3.0]], [0.0, 1.0, 2.0])
    assert fit.held_out_error is None
    assert_allclose(fit.member_weights, 1 / len(fit.members))


@pytest.mark.parametrize(("families", "error"), [("gp", TypeError), ([], TypeError), (["sir"], ValueError)])
def test_bad_families_are_refused(families, error):
    with pytest.raises(error, match="famil"):
        run("auto", *problem(20), families=families)
