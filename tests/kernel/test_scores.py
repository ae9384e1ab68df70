"""Kernel scores, against those from the whole Gram matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.datasets import make_bowl
from tests.naive import kernel as naive
from tests.naive import slicing
from tests.shared import case_data, needs_shared, reference

KERNELS = [
    {"kernel": "gaussian", "gamma": 0.3},
    {"kernel": "gaussian", "gamma": 0.1, "standardize": False},
    {"kernel": "laplacian", "gamma": 0.2},
    {"kernel": "polynomial", "gamma": 0.5},
    {"kernel": "polynomial", "gamma": 0.5, "degree": 2},
    {"kernel": "linear", "gamma": 1.0},
]


def draw(n=80):
    """X, y and new rows."""
    X, y = make_bowl(n + 50, 3, noise=0.3)
    X, y = X * [1, 2, 3] + 5, y + X[:, 0]
    return X[:n], y[:n], X[n:]


def assert_matches(fit, new, expected, tolerance):
    values, scores = expected
    found, scores = fit.transform(new), scores[:, : fit.n_directions]
    assert_allclose(fit.eigenvalues[:2], values[:2], rtol=tolerance)
    assert_allclose(found * np.sign((found * scores).sum(axis=0)), scores, atol=tolerance)


def sides(y, n_cuts):
    labels = slicing.labels(y, n_cuts + 1)
    return [np.where(labels > j, 1, -1) for j in range(n_cuts)]


@pytest.mark.parametrize("ridge", [0.002, 1e-5])
@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_kernel_sir(kernel, ridge):
    X, y, new = draw()
    fit = sdrplug.run("ksir", X, y, n_directions=2, n_slices=5, ridge=ridge, **kernel)
    expected = naive.sir(*naive.centred_grams(X, new, **kernel), slicing.labels(y, 5), ridge)
    assert_matches(fit, new, expected, 1e-6)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_kernel_machine(kernel):
    X, y, new = draw()
    fit = sdrplug.run("kpsvm", X, y, n_directions=2, n_cuts=3, **kernel)
    expected = naive.machine(*naive.centred_grams(X, new, **kernel), sides(y, 3), cost=10, q=2, ridge=0.02)
    assert_matches(fit, new, expected, 1e-5)


@pytest.mark.parametrize(("kernel", "linear", "options"), [("ksir", "sir", {}), ("kpsvm", "psvm", {"q": 1})])
def test_a_truncated_basis_is_the_linear_method_on_principal_components(kernel, linear, options):
    X, y, new = draw()
    fit = sdrplug.run(kernel, X, y, n_directions=2, n_basis=25, ridge=0, **KERNELS[0], **options)
    features, new_features, _ = naive.white_features(*naive.centred_grams(X, new, **KERNELS[0]), 25)
    plain = sdrplug.run(linear, features, y, n_directions=2)
    assert len(fit.eigenvalues) == 25
    assert_matches(fit, new, (plain.eigenvalues, plain.transform(new_features)), 1e-6)


@pytest.mark.parametrize("method", ["ksir", "kpsvm"])
def test_nystrom_is_close_to_exact(method):
    X, y, new = draw(900)
    grams = naive.centred_grams(X, new, **KERNELS[0])
    if method == "ksir":
        options, expected = {"n_slices": 4}, naive.sir(*grams, slicing.labels(y, 4), 0.002)
    else:
        options, expected = {"n_cuts": 3}, naive.machine(*grams, sides(y, 3), 10, 2, 0.02)
    fit = sdrplug.run(method, X, y, n_directions=2, **KERNELS[0], **options)
    assert len(fit.basis.landmarks) < len(X)
    assert_matches(fit, new, expected, 0.01)


@pytest.mark.parametrize("method", ["ksir", "kpsvm"])
def test_whole_weights_equal_repeated_rows(method):
    (X, y, new), counts = draw(), np.arange(80) % 4
    fit = sdrplug.run(method, X, y, n_directions=2, sample_weight=counts, weight_type="frequency")
    repeated = sdrplug.run(method, X.repeat(counts, axis=0), y.repeat(counts), n_directions=2)
    assert_allclose(fit.transform(new), repeated.transform(new), atol=1e-6)


@needs_shared
def test_kernel_sir_matches_the_reference():
    expected = reference("moments_extra")["kernel_sir"]
    case = reference("moments")["cases"][expected["case"]]
    X, y = case_data(case)
    new, _ = case_data(case | {"keep_rows": case["keep_rows"] | {"is_train": [0]}})
    kernel = {"kernel": "gaussian", "gamma": expected["gamma"], "standardize": False}
    largest = np.linalg.eigvalsh(naive.centred_grams(X, X, **kernel)[0])[-1] / len(X)
    fit = sdrplug.run("ksir", X, y, n_directions=2, ridge=expected["eps"] / largest, **kernel)
    signs = np.sign(fit.transform(X[:1]))
    assert_allclose(fit.eigenvalues[:2], expected["eigenvalues"], rtol=0, atol=1e-8)
    assert_allclose(signs * fit.transform(X[:6]), expected["first_train_scores"], rtol=0, atol=1e-8)
    assert_allclose(signs * fit.transform(new[:6]), expected["first_test_scores"], rtol=0, atol=1e-8)
