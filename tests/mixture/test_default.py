"""Accuracy, robustness and intervals with no options."""

from functools import cache, partial

import numpy as np
import pytest

import sdrplug
from sdrplug.datasets import make_mars_like
from tests.benchmarks.sets import SPECTRA, contaminated, dealt, tecator
from tests.cases import METHODS, MIXTURES, pinned, problem
from tests.shared import needs_shared, nrmse

PLS = {"Tecator": 0.221, "juice": 0.443, "soil": 0.546, "gasoline": 0.197}


def predict(name, X, y, new):
    return sdrplug.run(name, X, y).predict(new)


@cache
def error(name, data):
    return nrmse(partial(predict, name), *SPECTRA[data]())


@pytest.mark.parametrize("name", MIXTURES)
def test_tecator(name):
    assert error(name, "Tecator") <= 0.15


@needs_shared
@pytest.mark.parametrize("name", MIXTURES)
def test_spectra_are_predicted_better_than_by_pls(name):
    ratios = [error(name, data) / pls for data, pls in PLS.items()]
    assert max(ratios) <= 1.05
    assert np.exp(np.log(ratios).mean()) <= 0.77


@pytest.mark.parametrize("kind", ["X and y", "y", "spikes"])
def test_sllim_resists_gross_outliers(kind):
    spoiled = nrmse(lambda X, y, new: predict("sllim", *contaminated(X, y, kind), new), *tecator())
    assert spoiled <= 1.15 * error("sllim", "Tecator")


@pytest.mark.parametrize("name", MIXTURES)
def test_a_tiny_sample_of_a_linear_model(name):
    random = np.random.default_rng(0)
    factors = random.standard_normal((20, 3))
    X = factors @ random.standard_normal((3, 300)) + 0.3 * random.standard_normal((20, 300))
    assert nrmse(partial(predict, name), *dealt(X, factors[:, 0])) < 0.05


@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize(("n", "samples"), [(400, 4), (6000, 1)])
def test_intervals_hold_with_pinned_sizes(name, n, samples):
    """One small training sample moves the coverage by two points, so several are averaged."""
    inside = []
    for X, y in (problem(n + 3000, seed=seed) for seed in range(samples)):
        lower, upper = pinned(name, X[:n], y[:n]).predict_interval(X[n:])
        inside.append((lower <= y[n:]) & (y[n:] <= upper))
    assert 0.86 <= np.mean(inside) <= 0.95


@pytest.mark.parametrize("name", MIXTURES)
def test_intervals_of_an_average_hold_and_widen_with_the_error(name):
    X, y = make_mars_like(2400)
    fit = sdrplug.run(name, X[:400], y[:400])
    (lower, upper), errors = fit.predict_interval(X[400:]), np.abs(fit.predict(X[400:]) - y[400:])
    assert 0.86 <= np.mean((lower <= y[400:]) & (y[400:] <= upper)) <= 0.95
    wide = upper - lower > np.median(upper - lower, axis=0)
    assert errors[wide].mean() > 1.2 * errors[~wide].mean()


@pytest.mark.parametrize("select", ["stack", "cv", "density"])
def test_statistics_do_not_depend_on_the_training_arrays_after_run(select):
    X, y = sdrplug.datasets.make_linear(60, 3)
    fits = [sdrplug.run("sllim", X, y, select=select, n_components=[1, 2], n_latent=0) for _ in range(2)]
    expected = [member.bic for member in fits[0].members]
    X[:], y[:] = 0.0, 0.0
    assert [member.bic for member in fits[1].members] == expected
