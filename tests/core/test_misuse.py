"""Calls that cannot be served name their cause, and near misses are served rightly."""

import re
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug import run
from sdrplug_plugins.selection.cv import CV
from sdrplug_plugins.selection.stack import Stack
from tests.cases import pinned, problem

X, y = problem()
FRAME = pd.DataFrame(X, columns=list("abcd"))
LABELS = np.array(["low", "mid", "high"])[np.digitize(y, [0, 1.5])]
NOISE = pd.Series({"a": 0.1, "b": 2.0, "c": 0.0, "d": 0.5})
MANY = np.arange(1200.0)


def chunked():
    return da.from_array(X, (100, 4))


REFUSED = {
    "predict_proba needs classes": lambda: pinned("sir", X, y).predict_proba(X),
    "predict_interval needs a numeric": lambda: pinned("sir", X, LABELS).predict_interval(X),
    "has no coordinate tests": lambda: pinned("dr", X, y).coordinate_tests(X, y),
    "classes have no order": lambda: pinned("psvm", X, LABELS, scheme="lvr"),
    "pairs, and the limit": lambda: pinned("psvm", X, np.arange(240) // 2, response="categorical"),
    "1,200 classes": lambda: run("sir", MANY, MANY, response="categorical"),
    "gamma is too small": lambda: pinned("ksir", X, y, gamma=1e-30),
    "n_latent=4 is too many": lambda: pinned("gllim", X, y, n_latent=4),
    "cost must be a number": lambda: pinned("psvm", X, y, cost="high"),
    "n_folds": lambda: CV(n_folds=1),
    "n_members": lambda: Stack(n_members=0),
    "chunks of unknown size": lambda: run("sir", chunked()[chunked()[:, 0] > -9], y),
    "real numbers, not complex": lambda: run("sir", chunked() + 1j, y),
    "have 4 and 3 rows": lambda: sdrplug.subspace_distance(np.ones(4), np.ones(3)),
    "finite vector": lambda: sdrplug.subspace_distance([np.nan, 1], [0, 1]),
    "'sir'": lambda: sdrplug.describe("sirr"),
    "is not registered": lambda: sdrplug.unregister(object()),
    "noise lacks 1 of the training columns: 'b'": lambda: pinned("gllim", FRAME, y).posterior(
        FRAME, noise=NOISE.rename({"b": "B"})[::-1]
    ),
}


@pytest.mark.parametrize("message", REFUSED)
def test_the_cause_is_named(message):
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        REFUSED[message]()


@pytest.mark.parametrize("noise", [NOISE, NOISE[::-1], pd.concat([pd.Series({"other": 9.0}), NOISE])])
def test_noise_is_matched_by_name(noise):
    fit = pinned("gllim", FRAME, y)
    assert_array_equal(fit.posterior(FRAME, noise).mean, fit.posterior(FRAME, NOISE.to_numpy()).mean)


def test_targets_are_matched_by_name():
    targets = pd.DataFrame({"u": y, "v": X[:, 2] + X[:, 3] ** 2})
    mixture, machine = pinned("gllim", X, targets), pinned("lqpsvm", X, targets)
    for use in (mixture.reconstruct, mixture.posterior(X).logpdf, partial(machine.standard_errors, X)):
        assert_array_equal(use(targets.assign(other=0.0)[["v", "other", "u"]]), use(targets.to_numpy()))
        with pytest.raises(ValueError, match="y lacks 1 of the training columns: 'v'"):
            use(targets.rename(columns={"v": "w"}))


def test_labels_in_a_one_column_frame():
    assert_array_equal(pinned("sir", X, pd.DataFrame(LABELS)).predict(X), pinned("sir", X, LABELS).predict(X))


def test_an_average_keeps_to_its_budget_and_points_to_its_members():
    fit = run("gllim", X, y, select=Stack(n_folds=3, n_members=2))
    assert len(fit.members) <= 2
    assert_allclose(fit.member_weights.sum(), 1)
    with pytest.raises(AttributeError, match="see its members"):
        fit.theta  # noqa: B018


def test_the_bootstrap_counts_whole_weights_as_rows():
    counts, rows = np.full(len(y), 4), (X.repeat(4, 0), y.repeat(4))
    fit = pinned("sir", X, y, n_directions=1, sample_weight=counts, weight_type="frequency")
    weighted = sdrplug.bootstrap(fit, X, y, sample_weight=counts, n_resamples=400)
    repeated = sdrplug.bootstrap(pinned("sir", *rows, n_directions=1), *rows, n_resamples=400)
    assert_allclose(weighted.standard_errors, repeated.standard_errors, rtol=0.2)
