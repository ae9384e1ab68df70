"""The choice of the kernel and its bandwidth."""

import numpy as np
import pytest
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import sdrplug
from tests.benchmarks.real_designs import draw_case, evaluate_case

RANDOM = np.random.default_rng(0)
X, NOISE = RANDOM.normal(size=(300, 4)), RANDOM.normal(size=300)


@pytest.mark.parametrize(
    ("y", "options", "kernel"),
    [
        (X[:, 0] + 0.5 * NOISE, {}, "linear"),
        (X[:, 0] + 0.5 * NOISE, {"kernel": "gaussian"}, "gaussian"),
        (X[:, 0] + 0.5 * NOISE, {"ridge": 0.01}, "gaussian"),
        (X[:, 0] + 0.5 * X[:, 1] ** 2 + 0.5 * NOISE, {}, "gaussian"),
        (np.square(X[:, :2]).sum(axis=1) * NOISE, {}, "gaussian"),
        (X[:, 0] + 0.5 * NOISE > 0, {}, "linear"),
        (np.square(X[:, :2]).sum(axis=1) > 1.4, {}, "gaussian"),
    ],
)
def test_the_linear_kernel_is_chosen_only_where_it_suffices(y, options, kernel):
    assert sdrplug.run("ksir", X, y, n_directions=1, **options).spec.kernel == kernel


def test_replicates_do_not_narrow_the_bandwidth():
    y = np.square(X[:100, 0]) + NOISE[:100]
    scans = X[:100].repeat(3, axis=0) + 0.01 * X[::-1]
    single = sdrplug.run("ksir", X[:100], y, n_directions=1)
    grouped = sdrplug.run("ksir", scans, y.repeat(3), n_directions=1, groups=np.arange(300) // 3)
    assert grouped.spec.gamma == pytest.approx(single.spec.gamma, rel=0.1)


@pytest.mark.parametrize("method", ["psvm", "lqpsvm", "ksir", "kpsvm"])
@pytest.mark.parametrize("table", ["MASS::Boston", "AER::NMES1988"])
def test_a_linear_response_on_real_predictors_is_near_least_squares(method, table):
    assert evaluate_case(method, draw_case(table, "rare effect"), intervals=False)["ratio"] < 1.15


def test_sixty_classes_are_separated_as_by_linear_discriminant_analysis():
    random = np.random.default_rng(0)
    y = np.arange(2400) % 60
    X = 1.5 * random.normal(size=(60, 20))[y] + random.normal(size=(2400, 20))
    train, test = slice(600), slice(600, None)
    fit = sdrplug.run("ksir", X[train], y[train], response="categorical", cv=2)
    baseline = LinearDiscriminantAnalysis().fit(X[train], y[train])
    assert np.mean(fit.predict(X[test]) != y[test]) < np.mean(baseline.predict(X[test]) != y[test]) + 0.02
