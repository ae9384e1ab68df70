"""Agreement with R's xLLiM, where that is right."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from tests.shared import FOLDER, needs_shared, reference

pytestmark = needs_shared
REFERENCE = reference("mixtures") if FOLDER.is_dir() else {"cases": [], "data": {}}
CASES = {case["name"]: case for case in REFERENCE["cases"]}
DATA = {name: np.array(values) for name, values in REFERENCE["data"].items()}
EXACT = {"rtol": 0, "atol": 1e-8}


def from_labels(name, **options):
    case = CASES[name]
    options |= {"n_latent": case["Lw"], "covariance": case["noise"], "noise_floor": 1e-12, "pooling": 0}
    return sdrplug.run(case["model"], DATA["high"], DATA["low"], init=DATA["init_labels"], **options)


@pytest.mark.parametrize("name", CASES)
def test_given_theta(name):
    case, dense = CASES[name], CASES[name]["dense_only"]
    fit = sdrplug.run(case["model"], DATA["high"], DATA["low"], init=case["theta"], max_iter=0)
    posterior = fit.posterior(DATA["high_test"])
    assert_allclose(fit.predict(DATA["high_test"]), np.array(case["predict_low"])[:, :2], **EXACT)
    assert_allclose(posterior.weights, case["weights"], **EXACT)
    assert_allclose(fit.log_likelihood, case["loglik"], **EXACT)
    assert_allclose(posterior.covariance[:5], np.array(dense["posterior_cov_first5"])[:, :2, :2], **EXACT)
    assert_allclose(-fit.outlier_score(DATA["high_test"]), dense["log_density_high"], **EXACT)
    assert_allclose(fit.reconstruct(DATA["low_test"][:5]), dense["predict_high_first5"], **EXACT)
    for part, values in case["theta"].items():
        assert_allclose(getattr(fit.theta, part), values, err_msg=part, **EXACT)


@pytest.mark.parametrize("name", ["gllim_Lw0_diag", "gllim_Lw0_iso"])
def test_gaussian_em_follows_the_same_path(name):
    fit = from_labels(name, max_iter=CASES[name]["n_iter"], tol=0)
    assert_allclose(fit.history, CASES[name]["loglik_trace"], rtol=0, atol=1e-5)
    for part, values in CASES[name]["theta"].items():
        assert_allclose(getattr(fit.theta, part), values, rtol=0, atol=1e-5, err_msg=part)


@pytest.mark.parametrize(("name", "bound"), [("gllim_Lw1_diag", -2391.06), ("sllim_Lw0_diag", -2627.3)])
def test_converges_to_the_maximum(name, bound):
    fit = from_labels(name)
    assert fit.converged
    assert fit.log_likelihood > bound


@pytest.mark.parametrize(
    ("name", "count"),
    [("gllim_Lw0_diag", 113), ("gllim_Lw1_diag", 137), ("sllim_Lw0_diag", 116), ("sllim_Lw1_diag", 140)],
)
def test_parameter_counts(name, count):
    assert from_labels(name, max_iter=1, tol=0).n_parameters == count
