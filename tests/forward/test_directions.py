"""gpsdr, mave and opg as users call them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug.testing import check_selector
from tests.benchmarks.index_models import MODELS, compute_distance, fit_oracle, make_sample

every_method = pytest.mark.parametrize("name", ["gpsdr", "mave", "opg"])


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_evidence_selector_conformance():
    check_selector("evidence", methods=["gpsdr", "mave"])


def test_gpsdr_is_near_the_oracle_and_finds_the_dimension():
    ratios = []
    for name, model in MODELS.items():
        X, y, basis = make_sample(name, 400, 10, "skewed", 0)
        fit = sdrplug.run("gpsdr", X, y)
        assert fit.n_directions == basis.shape[1], name
        oracle = fit_oracle(model, X, y, basis)
        ratios.append(compute_distance(fit.directions, basis) / compute_distance(oracle, basis))
    assert np.exp(np.log(ratios).mean()) < 1.25


def test_pure_noise_has_no_directions(random):
    X, y = random.standard_normal((200, 6)), random.exponential(size=200)
    fit = sdrplug.run("gpsdr", X, y)
    assert [row["n_directions"] for row in fit.selection.table] == [0, 1, 2]
    assert fit.standard_errors(X, y).shape == (6, 0)
    assert_allclose(fit.predict(X), y.mean())


def test_the_chosen_fit_equals_the_fit_with_that_dimension():
    X, y, _ = make_sample("quadratic", 120, 5, "normal", 0)
    assert_array_equal(
        sdrplug.run("gpsdr", X, y).predict(X), sdrplug.run("gpsdr", X, y, n_directions=2).predict(X)
    )


def test_a_symmetric_scale_direction_beside_a_mean_direction(random):
    X = random.standard_normal((400, 8))
    y = 2 * X[:, 0] + (0.2 + X[:, 1] ** 2) * random.standard_normal(400)
    assert compute_distance(sdrplug.run("gpsdr", X, y).directions, np.eye(8, 2)) < 0.25


@pytest.mark.parametrize("name", ["mave", "opg"])
def test_only_the_central_subspace_holds_a_scale_direction(name):
    X, y, basis = make_sample("variance_only", 400, 5, "normal", 0)
    central, mean = (sdrplug.run(name, X, y, n_directions=1, subspace=each) for each in ("central", "mean"))
    assert compute_distance(central.directions, basis) < min(0.2, compute_distance(mean.directions, basis))


@every_method
def test_classes_and_several_responses(name, random):
    X = random.standard_normal((400, 6))
    y = np.column_stack([np.sin(X[:, 0]), X[:, 1] ** 2]) + 0.2 * random.standard_normal((400, 2))
    labels = np.where(y[:, 1] > 1, "outer", np.where(y[:, 0] > 0, "right", "left"))
    for response, tolerance in ((y, 0.12), (labels, 0.3)):
        assert (
            compute_distance(sdrplug.run(name, X, response, n_directions=2).directions, np.eye(6, 2))
            < tolerance
        )


def test_more_classes_and_responses_than_functions(random):
    X = random.standard_normal((300, 4))
    index = X[:, 0] + 0.1 * random.standard_normal(300)
    labels = (index.argsort().argsort() // 15).astype(str)
    responses = np.sin(index[:, None] + np.arange(10)) + 0.2 * random.standard_normal((300, 10))
    for y in (labels, responses):
        fit = sdrplug.run("gpsdr", X, y, n_directions=1)
        assert compute_distance(fit.directions, np.eye(4, 1)) < 0.1
        assert fit.predict(X).shape == y.shape


@pytest.mark.parametrize("kind", ["skewed", "mostly zero"])
def test_gpsdr_predicts_the_mean_and_not_the_mode(kind, random):
    X = random.standard_normal((1500, 3))
    mean = np.exp(0.7 * X[:, 0])
    factors = random.exponential(size=1500) * (1 if kind == "skewed" else 10 * (random.random(1500) < 0.1))
    predicted = sdrplug.run("gpsdr", X, mean * factors, n_directions=1).predict(X)
    assert_allclose(predicted.mean(), np.mean(mean * factors))
    assert np.mean(np.abs(predicted - mean)) < (0.1 if kind == "skewed" else 0.35) * mean.mean()


def test_standard_errors_match_the_spread_of_the_estimates():
    scores = []
    for seed in range(12):
        X, y, basis = make_sample(("quadratic", "heavy_noise")[seed % 2], 300, 8, "skewed", seed)
        fit = sdrplug.run("gpsdr", X, y, n_directions=2)
        scores.append((fit.directions - basis @ basis.T @ fit.directions) / fit.standard_errors(X, y))
    assert 0.8 < np.std(scores) < 1.2
    with pytest.raises(ValueError, match="that the fit was made with"):
        fit.standard_errors(X, y[::-1])


def test_near_copies_within_groups_are_no_further_evidence(random):
    X, noise = random.standard_normal((80, 4)), random.standard_normal(80)
    y, groups = X[:, 0] + 0.5 * noise, np.repeat(np.arange(80), 5)
    scans = X[groups] + 0.01 * random.standard_normal((400, 4))
    assert sdrplug.run("gpsdr", scans, noise[groups], groups=groups).n_directions == 0
    expected = sdrplug.run("gpsdr", X, y).standard_errors(X, y)
    actual = sdrplug.run("gpsdr", scans, y[groups], groups=groups).standard_errors(
        scans, y[groups], groups=groups
    )
    assert_allclose(actual[1:], expected[1:], rtol=0.25)


@every_method
def test_rows_beyond_the_sample_reduce_the_error(name):
    X, y, basis = make_sample("quadratic", 40_000, 8, "normal", 0)
    parts = [slice(start, start + 4000) for start in (0, 4000, 8000)] + [slice(None)]
    fits = [sdrplug.run(name, X[part], y[part], n_directions=2) for part in parts]
    errors = [compute_distance(fit.directions, basis) for fit in fits]
    assert errors[-1] < 0.6 * np.mean(errors[:-1])


def test_gpsdr_is_near_the_oracle_after_a_pilot_pass():
    X, y, basis = make_sample("sine", 170_000, 6, "skewed", 0)
    oracle = fit_oracle(MODELS["sine"], X, y, basis)
    directions = sdrplug.run("gpsdr", X, y, n_directions=1).directions
    assert compute_distance(directions, oracle) < 0.5 * compute_distance(oracle, basis)


def test_a_signal_too_weak_for_the_sample_is_found(random):
    X = random.standard_normal((60_000, 8))
    fit = sdrplug.run("gpsdr", X, 0.07 * X[:, 0] + random.standard_normal(60_000))
    assert fit.n_directions == 1
    assert np.var(fit.predict(X) - 0.07 * X[:, 0]) < 0.15 * 0.07**2


def test_few_rows_in_the_smaller_class_turn_shrinkage_on(random):
    X = random.standard_normal((100, 8))
    index = X[:, 0] + 0.5 * random.standard_normal(100)
    balanced, rare = (sdrplug.run("gpsdr", X, index > cut, n_directions=1) for cut in (0.0, 1.2))
    assert not balanced.spec.shrinkage
    assert rare.spec.shrinkage > 0


def test_spectra_with_more_channels_than_rows():
    X, y = sdrplug.datasets.load_tecator()
    fit = sdrplug.run("gpsdr", X[:70], y[:70, 0])
    assert fit.spec.shrinkage > 0
    assert np.std(fit.predict(X[70:]) - y[70:, 0]) < 0.15 * y[:, 0].std()


@every_method
def test_a_sparse_signal_among_more_columns_than_rows(name, random):
    X = random.standard_normal((300, 600))
    signal = 2 * np.tanh(X[:, 7]) + 0.5 * X[:, 400] ** 2
    fit = sdrplug.run(name, X[:90], signal[:90] + 0.3 * random.standard_normal(90), n_directions=[0, 1, 2])
    assert fit.n_directions == 2
    assert np.std(fit.predict(X[90:]) - signal[90:]) < 0.3 * signal.std()


@pytest.mark.parametrize("name", ["mave", "opg"])
def test_a_dense_signal_in_more_predictors_than_local_slopes(name, random):
    X = random.standard_normal((500, 120))
    y = np.tanh(X.sum(axis=1) / 11) + 0.1 * random.standard_normal(500)
    directions = sdrplug.run(name, X, y, n_directions=1).directions
    assert compute_distance(directions, np.full((120, 1), 120**-0.5)) < 0.25


def test_merged_classes_are_no_signal(random):
    labels = np.char.add("class", (np.arange(180) % 60).astype(str))
    assert sdrplug.run("gpsdr", random.standard_normal((180, 5)), labels).n_directions == 0


def test_an_effect_within_a_few_large_groups_is_evidence(random):
    X = random.standard_normal((90, 4))
    y = X[:, 0] + 0.7 * X[:, 1] ** 2 + 0.2 * random.standard_normal(90)
    assert sdrplug.run("gpsdr", X, y, groups=X[:, 0] > 0).n_directions == 2


@pytest.mark.parametrize("name", ["mave", "opg"])
def test_describe_gives_the_shared_options(name):
    assert "central mean subspace" in sdrplug.describe(name)
