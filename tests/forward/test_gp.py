import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import subspace_angles

from sdrplug import run
from sdrplug.datasets import load_tecator
from tests.cases import problem


def compute_rmse(predicted, expected):
    return np.sqrt(np.mean((predicted - expected) ** 2))


def test_finds_oblique_directions_and_their_number():
    random = np.random.default_rng(0)
    X, basis = random.normal(size=(800, 8)), np.linalg.qr(random.normal(size=(8, 2)))[0]
    signal = np.linalg.norm(X @ basis, axis=1)
    fit = run("gp", X[:300], signal[:300] + 0.2 * random.normal(size=300))
    assert fit.transform(X).shape == (800, 2)
    assert subspace_angles(fit.directions, basis).max() < 0.15
    assert compute_rmse(fit.predict(X[300:]), signal[300:]) < 0.15


def test_n_directions_changes_only_the_transform():
    X, y = problem(80)
    one, three = (run("gp", X, y, n_directions=count) for count in (1, 3))
    assert_allclose(one.transform(X), three.transform(X)[:, :1])
    assert_allclose(one.predict(X), three.predict(X))
    with pytest.raises(ValueError, match="rank 4"):
        run("gp", X, y, n_directions=5)


@pytest.mark.parametrize("corrupt", ["y", "spectra"])
def test_gross_outliers_are_left_out(corrupt):
    X, y = load_tecator()
    y, train, outliers = y[:, 0], np.arange(len(X)) % 4 > 0, np.arange(5, 160, 20)
    corrupt_X, corrupt_y = X[train], y[train]
    if corrupt == "y":
        corrupt_y[outliers] += y.std() * np.array([3, -3, 5, 8, -10, 12, 20, 4])
    else:
        corrupt_X[outliers] += 10 * X.std(axis=0) * np.random.default_rng(0).normal(size=(8, 100))
    fit, plain = (run("gp", corrupt_X, corrupt_y, robust=robust) for robust in (True, False))
    assert set(outliers) <= set(fit.excluded_rows)
    assert len(fit.excluded_rows) <= 10
    assert compute_rmse(fit.predict(X[~train]), y[~train]) < 0.06 * y.std()
    assert plain.excluded_rows is None


@pytest.mark.parametrize("kind", ["sparse", "skewed", "one-sided noise"])
def test_predicts_the_mean_of_a_long_tailed_response(kind):
    random = np.random.default_rng(0)
    X, tail = random.normal(size=(400, 3)), random.exponential(size=400)
    y = {
        "sparse": tail * (random.random(400) < 0.04),
        "skewed": tail * np.exp(X[:, 0] / 2),
        "one-sided noise": 1
        + X[:, 0]
        + 0.3 * random.normal(size=400)
        + 5 * tail * (random.random(400) < 0.2),
    }[kind]
    assert run("gp", X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


def test_a_rare_indicator_keeps_its_effect():
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=(400, 3)), np.arange(400) < 5])
    fit = run("gp", X, X[:, 0] + 10 * X[:, 3] + random.normal(size=400))
    assert np.mean(fit.predict(X[5:] + np.eye(4)[3]) - fit.predict(X[5:])) == pytest.approx(10, rel=0.2)


@pytest.mark.parametrize("column_count", [120, 250, 500])
def test_a_few_relevant_columns_among_many(column_count):
    random = np.random.default_rng(0)
    X = random.normal(size=(400, column_count))
    signal = 2 * X[:, 0] + X[:, 1] ** 2 + X[:, 0] * X[:, 2]
    fit = run("gp", X[:200], signal[:200] + 0.5 * random.normal(size=200))
    assert compute_rmse(fit.predict(X[200:]), signal[200:]) < 0.35 * signal.std()


def test_replicates_are_not_mistaken_for_signal():
    random = np.random.default_rng(0)
    X = random.normal(size=(60, 5)).repeat(3, axis=0) + 0.02 * random.normal(size=(180, 5))
    fit = run("gp", X, random.normal(size=60).repeat(3), groups=np.arange(60).repeat(3))
    assert fit.predict(random.normal(size=(200, 5))).std() < 0.4


def test_rows_beyond_the_sample_count():
    random = np.random.default_rng(0)
    X = random.normal(size=(20_000, 3))
    signal = np.sin(X[:, 0]) * X[:, 1]
    fit = run("gp", X, signal + random.normal(size=20_000))
    assert compute_rmse(fit.predict(X[:1000]), signal[:1000]) < 0.07


def test_class_probabilities_are_near_the_truth():
    random = np.random.default_rng(0)
    X = random.normal(size=(1000, 4))
    expected = 1 / (1 + np.exp(-2 * X[:, 0] * X[:, 1]))
    fit = run("gp", X[:500], (random.random(1000) < expected)[:500])
    assert np.abs(fit.predict_proba(X[500:])[:, 1] - expected[500:]).mean() < 0.08


def test_scatter_correction_ignores_each_rows_offset_and_gain():
    X, y = load_tecator()
    fit = run("gp", X[:80], y[:80, 0], scatter_correction=True)
    assert_allclose(fit.predict(1.5 * X[80:] + 2), fit.predict(X[80:]), atol=1e-6)
    assert_allclose(fit.directions.sum(axis=0), 0, atol=1e-9)


def test_many_targets_keep_their_order():
    X = np.random.default_rng(0).normal(size=(60, 6))
    y = X * 10.0 ** np.arange(6)
    assert (np.abs(run("gp", X, y).predict(X) - y).mean(axis=0) < 0.05 * y.std(axis=0)).all()
