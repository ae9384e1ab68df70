"""A method that only returns directions gets the rest of the library, and can join an ensemble."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug import plot
from sdrplug.data.validation import read_data
from sdrplug.datasets import make_linear
from sdrplug.estimators import SDRRegressor
from sdrplug.method import fit_candidates
from sdrplug.testing import check_method
from sdrplug_plugins.kernel.ksir import KernelSIR
from sdrplug_plugins.mixture.gllim import GLLiM
from sdrplug_plugins.moments.sir import SIR
from tests.cases import pinned, problem


@dataclass(frozen=True, kw_only=True)
class LeastSquares(sdrplug.DirectionMethod):
    name = "least squares directions"

    def find_directions(self, data, count, seed):
        X, roots = data.X.take(), np.sqrt(data.weights)[:, None]
        return np.linalg.lstsq(roots * (X - data.weights @ X / data.n), roots * data.targets, rcond=1e-9)[0]


@pytest.fixture(autouse=True)
def _register_plugin():
    sdrplug.register(plugin := SimpleNamespace(sdrplug_methods=sdrplug.hookimpl(lambda: [LeastSquares])))
    yield
    sdrplug.unregister(plugin)


def test_it_conforms():
    assert check_method(LeastSquares) is None


def test_it_is_selected_resampled_plotted_and_wrapped():
    X, y = make_linear(200, 4)
    fit = sdrplug.run(LeastSquares.name, X, y)
    assert (fit.selection.selector, fit.n_directions) == ("cv", 1)
    assert 0 < sdrplug.bootstrap(fit, X, y, n_resamples=30).distances.mean() < 0.1
    assert plot.summary(fit, X, y).has_data()
    assert plot.loadings(fit).has_data()
    assert SDRRegressor(LeastSquares.name).fit(X, y).score(X, y) > 0.9
    with pytest.raises(ValueError, match="n_directions=2 is too many"):
        sdrplug.run(LeastSquares.name, X, y, n_directions=2)


@pytest.mark.parametrize("name", ["sir", "psvm", LeastSquares.name])
def test_the_bootstrap_needs_the_training_data_in_any_order(name):
    (X, y), weights = problem(), 1 + np.arange(240) % 3
    fit = pinned(name, X, y, sample_weight=weights, n_directions=1)
    assert (
        len(sdrplug.bootstrap(fit, X[::-1], y[::-1], sample_weight=weights[::-1], n_resamples=2).samples) == 2
    )
    for rows, response, given in [(*problem(seed=1), weights), (X, y[::-1], weights), (X, y, None)]:
        with pytest.raises(ValueError, match="that the fit was made with"):
            sdrplug.bootstrap(fit, rows, response, sample_weight=given)


def test_an_ensemble_mixes_families_and_is_saved(tmp_path):
    X, y = problem()
    data, weights = read_data(X, y), np.array([[0.5], [0.3], [0.1], [0.1]])
    methods = [SIR(n_directions=2), GLLiM(n_components=2, n_latent=1), KernelSIR(n_directions=1, gamma=0.1)]
    members = tuple(fit_candidates([*methods, LeastSquares(n_directions=1)], data, 0))
    fit = sdrplug.EnsembleFit(
        spec=methods[0], schema=data.schema, sample=data.keepsake, members=members, member_weights=weights
    )
    assert_allclose(fit.predict(X), weights[:, 0] @ [member.predict(X) for member in members])
    fit.save(tmp_path / "fit.npz")
    assert_array_equal(sdrplug.load(tmp_path / "fit.npz").predict_interval(X), fit.predict_interval(X))


def test_a_path_applies_every_option_of_a_setting():
    X, y = problem()
    settings = [{"n_directions": 1, "n_slices": 2}, {"n_directions": 1, "n_slices": 8, "shrinkage": 0.5}]
    for fit, setting in zip(SIR().path(read_data(X, y), settings, 0), settings, strict=True):
        assert_allclose(fit.eigenvalues, sdrplug.run("sir", X, y, **setting).eigenvalues)
