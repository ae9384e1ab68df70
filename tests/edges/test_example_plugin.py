"""A third party's method gets the rest of the library without further code."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

import sdrplug
from sdrplug import plot
from sdrplug.datasets import make_linear
from sdrplug.estimators import SDRRegressor
from sdrplug.testing import check_method, check_selector

pytestmark = pytest.mark.usefixtures("example")


def test_it_conforms():
    assert check_method("cume") is None
    assert check_selector("ratio") is None


def test_its_eigenvalues_are_those_of_the_formula():
    X, y = make_linear(150, 4)
    y, centred = y.round(1), X - X.mean(axis=0)
    means = (y <= y[:, None]) @ centred / 150
    expected = np.linalg.eigvals(np.linalg.solve(centred.T @ centred, means.T @ means)).real
    assert_allclose(sdrplug.run("cume", X, y, n_directions=1).eigenvalues, np.sort(expected)[::-1])


@pytest.mark.parametrize("select", [None, "permutation", "bic", "ladle", "ratio"])
def test_selectors_find_its_direction(select):
    fit = sdrplug.run("cume", *make_linear(400, 5), select=select)
    assert sdrplug.subspace_distance(fit.directions, np.eye(5)[0]) < 0.15


def test_its_selector_serves_built_ins_and_refuses_clearly():
    X, y = make_linear(400, 5)
    assert sdrplug.run("psvm", X, y, select="ratio").n_directions == 1
    with pytest.raises(ValueError, match="needs a candidate matrix"):
        sdrplug.run("gllim", X, y, select="ratio")


def test_it_is_saved_and_plotted(tmp_path):
    X, y = make_linear(200, 4)
    fit = sdrplug.run("cume", X, y, select="ratio", trim=0.1)
    fit.save(tmp_path / "fit.npz")
    loaded = sdrplug.load(tmp_path / "fit.npz")
    assert loaded.spec.trim == 0.1
    assert_array_equal(loaded.predict_interval(X), fit.predict_interval(X))
    assert plot.evidence(loaded).get_ylabel() == "ratio"
    for ax in (plot.summary(loaded, X, y), plot.loadings(loaded), plot.eigenvalues(loaded)):
        assert ax.get_title().startswith("cume")


def test_it_is_tuned_and_compared():
    X, y = make_linear(200, 4)
    search = GridSearchCV(SDRRegressor(), {"method": ["cume"], "trim": [0.0, 0.3]}, cv=3).fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) == 2
    assert search.best_score_ > 0.9
    assert [row["error"] < 0.3 for row in sdrplug.compare(["cume", "sir"], X, y)] == [True, True]
