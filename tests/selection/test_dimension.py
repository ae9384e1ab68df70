"""The choice of d. These are short runs of the simulations in tests/benchmarks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.benchmarks.models import MODELS, draw, hit_rate
from tests.cases import KERNEL, LINEAR


def visible(name):
    return [model for model in MODELS if name in MODELS[model].seen_by.split()]


@pytest.mark.parametrize("name", LINEAR)
def test_the_default_is_usually_right(name):
    assert np.mean([hit_rate(name, model, 20) for model in visible(name)]) >= 0.9


def test_heavy_tails_do_not_add_directions():
    assert np.mean([hit_rate("dr", model, 4, df=5) for model in visible("dr")]) >= 0.7


@pytest.mark.parametrize("df", [None, 5])
@pytest.mark.parametrize("name", ["sir", "dr", "psvm"])
def test_a_subsample_calibrates_the_choice_on_large_data(name, df):
    assert np.mean([hit_rate(name, model, 2, 30_000, df) for model in ("noise", "x1 + 0.5e", "I")]) > 0.8


@pytest.mark.parametrize("select", ["permutation", "ladle", "bic", "cv"])
@pytest.mark.parametrize("name", ["sir", "dr", "lqpsvm"])
def test_every_selector_finds_two_clear_directions(name, select):
    fit = sdrplug.run(name, *draw("I", 1000, 5, 0), select=select)
    assert fit.selection.chosen == {"n_directions": 2}
    assert {"n_directions"} < set(fit.selection.table[0])
    assert f"Chosen by {select}" in fit.summary()


@pytest.mark.parametrize("select", ["sequential", "permutation", "ladle", "bic", "cv"])
def test_a_list_limits_the_candidates(select):
    X, y = draw("I", 1000, 5, 0)
    assert sdrplug.run("sir", X, y, select=select, n_directions=[0, 1]).n_directions == 1
    assert sdrplug.run("sir", X, y, select=select, n_directions=[3, 4]).n_directions in (3, 4)
    assert sdrplug.run("sir", X, y, select=select, n_directions=3).n_directions == 3


@pytest.mark.parametrize("name", LINEAR + KERNEL)
def test_no_signal_is_said_plainly(name):
    X, y = draw("noise", 300, 5, 0)
    fit = sdrplug.run(name, X, y)
    assert "No signal was found" in fit.summary()
    assert fit.transform(X).shape == (300, 0)
    assert_allclose(fit.predict(X), y.mean())
    assert set(sdrplug.run(name, X, np.where(y > -0.5, "most", "few")).predict(X)) == {"most"}


def test_with_no_directions_many_rows_still_give_their_own_mean():
    X, y = draw("skewed noise", 20_000, 3, 0)
    assert_allclose(sdrplug.run("sir", X, y, n_directions=0).predict(X[:3]), y.mean())


@pytest.mark.parametrize("name", ["sir", "save", "phd"])
def test_sequential_p_values_are_near_uniform_under_the_null(name):
    fits = (sdrplug.run(name, *draw("noise", 1000, 5, seed), select="sequential") for seed in range(300))
    p = np.array([fit.selection.table[0]["p_value"] for fit in fits])
    assert np.mean(p <= 0.05) <= 0.08
    assert 0.4 < p.mean() < 0.6


def test_wide_data_is_judged_by_held_out_error():
    fit = sdrplug.run("sir", *draw("x1 + 0.5e", 50, 30, 0))
    assert fit.spec.shrinkage > 0
    assert fit.selection.selector == "cv"


@pytest.mark.parametrize("name", ["sir", "phd", "mave"])
def test_cv_finds_a_noiseless_signal(name):
    X = np.random.default_rng(0).standard_normal((200, 4))
    y = X[:, 0] ** 2 if name == "phd" else X[:, 0]
    fit = sdrplug.run(name, X, y, select="cv")
    assert fit.n_directions == 1 if name == "mave" else fit.n_directions > 0
    assert np.std(fit.predict(X) - y) < 0.1 * y.std()


def test_a_search_link_is_not_kept_in_the_fit():
    X, y = draw("I", 300, 5, 0)
    fit = sdrplug.run("dr", X, y, select="cv")
    assert_allclose(fit.predict(X), sdrplug.run("dr", X, y, n_directions=fit.n_directions).predict(X))
