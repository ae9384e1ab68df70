"""Standardised loadings, and the checks of a method's assumptions."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug_plugins.moments.sir import SIR
from tests.real_tables import load_frame

BOSTON = load_frame("MASS::Boston")
X, y = BOSTON.drop(columns="medv"), BOSTON.medv


@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_loadings_and_their_errors_do_not_depend_on_units(scale):
    results = []
    for frame in (X, X.assign(nox=X.nox * scale, chas=X.chas * scale)):
        fit = sdrplug.run("sir", frame, y, n_directions=2)
        spread = sdrplug.bootstrap(fit, frame, y, n_resamples=30)
        loadings = fit.get_loadings().to_frame().set_index("predictor")
        table = spread.to_frame().drop(columns="predictor")
        assert_allclose(table.estimate, loadings.to_numpy().T.ravel())
        assert_allclose(
            abs(fit.directions / spread.standard_errors).T.ravel(), abs(table.estimate / table.std_error)
        )
        assert ((spread.lower < fit.directions) & (fit.directions < spread.upper)).mean() > 0.9
        assert str(fit.get_loadings()) in fit.summary()
        results.append(table)
    assert_allclose(*results, rtol=1e-6)


def test_loadings_are_the_directions_for_standardised_predictors():
    fit = sdrplug.run("sir", X, y, n_directions=2)
    expected = sdrplug.run("sir", X / X.std(), y, n_directions=2).directions
    assert_allclose(fit.get_loadings().to_frame().iloc[:, 1:], expected, atol=1e-9)
    assert_allclose(fit.get_loadings(standardize=False).to_frame().iloc[:, 1:], fit.directions)
    assert_allclose(np.sign((fit.directions * expected).sum(axis=0)), fit.loading_signs)


@pytest.mark.parametrize("name", ["sir", "dr", "phd"])
def test_few_normal_samples_are_flagged(name):
    random, flagged_count = np.random.default_rng(0), 0
    for row_count, column_count in [(40, 4), (150, 10), (600, 6)] * 20:
        features = random.standard_normal((row_count, column_count))
        features += 0.5 * features[:, :1]
        response = features[:, 0] + features[:, 1] ** 2 + 0.3 * random.standard_normal(row_count)
        fit = sdrplug.run(name, features, response, n_directions=2)
        flagged_count += bool(fit.check_assumptions(features, response).failed)
    assert flagged_count <= 6


def test_boston_fails_every_check():
    report = sdrplug.run("sir", X, y).check_assumptions(X, y)
    assert report.failed == ["linearity", "constant variance", "skewness", "leverage"]
    table = report.to_frame().set_index("assumption")
    design = np.linalg.qr(np.column_stack([np.ones(len(X)), X]))[0]
    assert table.effect["leverage"] == pytest.approx((design**2).sum(axis=1).max())
    assert table.effect["skewness"] == pytest.approx(X.crim.skew(), rel=0.01)


@pytest.mark.parametrize(
    ("expected", "distort"),
    [
        ("linearity", lambda index, noise: noise + np.cos(1.5 * index)),
        ("constant variance", lambda index, noise: np.tanh(noise) * (0.3 + np.tanh(index) ** 2)),
        ("skewness", lambda index, noise: np.exp(0.5 * noise)),
        ("leverage", lambda index, noise: np.r_[22, -22, noise[2:]]),
    ],
)
def test_each_violation_fails_its_own_check(expected, distort):
    features = np.random.default_rng(1).standard_normal((1000, 4))
    response = features[:, 0] + 0.2 * features[:, 3]
    features[:, 2] = distort(features[:, 0], features[:, 2])
    assert sdrplug.run("sir", features, response, n_directions=1).check_assumptions(
        features, response
    ).failed == [expected]


def test_clustered_normal_rows_are_not_flagged():
    random, groups, flagged_count = np.random.default_rng(2), np.arange(400) // 20, 0
    for _ in range(20):
        features = random.standard_normal((20, 4))[groups] + 0.3 * random.standard_normal((400, 4))
        fit = sdrplug.run("sir", features, features[:, 0], groups=groups, n_directions=1)
        flagged_count += bool(fit.check_assumptions(features, features[:, 0], groups=groups).failed)
    assert flagged_count <= 2


def test_summary_names_the_failed_assumption_and_an_alternative(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Unconditional(SIR):
        name = "unconditional"
        assumptions = ()

    class Plugin:
        @sdrplug.hookimpl
        def sdrplug_methods(self):
            return [Unconditional]

    sdrplug.register(plugin := Plugin())
    try:
        fit = sdrplug.run("sir", X, y)
        assert "assumption_checks" not in vars(fit)
        (line,) = (line for line in fit.summary().splitlines() if "assumes" in line)
        fit.save(tmp_path / "fit.npz")
        assert sdrplug.load(tmp_path / "fit.npz").summary() == fit.summary()
        assert "assumes" not in sdrplug.run("unconditional", X, y).summary()
    finally:
        sdrplug.unregister(plugin)
    assert "assumes linearity" in line
    assert "'unconditional'" in line
    assert "constant variance" not in line
    assert "assumes" not in sdrplug.run("sir", *sdrplug.datasets.make_linear()).summary()
