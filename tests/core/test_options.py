"""Names and options: mistakes are named, and every option changes something."""

from dataclasses import fields

import numpy as np
import pytest

import sdrplug
from sdrplug.registry import current
from tests.cases import METHODS, pinned, problem

X, y = problem()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("slim", {}, "Did you mean 'sllim'"),
        ("sir", {"select": "laddle"}, "Did you mean 'ladle'"),
        ("sir", {"n_slice": 4}, "Did you mean 'n_slices'"),
        ("sir", {"n_slices": 1}, "at least 2"),
        ("sir", {"n_directions": 1.5}, "must be an integer"),
        ("sir", {"n_directions": []}, "between 1 and 1000 candidates"),
        ("sir", {"shrinkage": 1}, r"range \[0, 1\)"),
        ("sir", {"shrinkage": np.nan}, r"range \[0, 1\)"),
        ("sir", {"random_state": None}, "must be an integer"),
        ("sir", {"response": "categorial"}, "Did you mean 'categorical'"),
        ("sir", {"select": "stack"}, "needs a posterior"),
        ("sir", {"select": "sequential", "shrinkage": 0.1}, "null law does not hold"),
        ("dr", {"select": "sequential"}, "needs a rank test"),
        ("gllim", {"select": "ladle"}, "needs a candidate matrix"),
        ("gllim", {"select": "permutation"}, "needs a candidate matrix"),
        ("lqpsvm", {"q": 0.5}, r"range \[1, 20\]"),
        ("psvm", {"scheme": "ovo"}, "Choose from: lvr, ova, ovr"),
        ("ksir", {"kernel": "gauss"}, "Did you mean 'gaussian'"),
        ("gllim", {"tied": "yes"}, "True or False"),
        ("gllim", {"n_components": 200}, "n_components=200 is too many for 240 rows"),
        (sdrplug.Method, {}, "registered name or a Method instance"),
    ],
)
def test_mistakes_are_named(name, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sdrplug.run(name, X, y, **options)


OTHER = {
    "n_directions": 1, "n_slices": 3, "shrinkage": 0.5, "residuals": False, "cost": 0.5, "n_cuts": 3,
    "scheme": "ova", "balance": 1, "q": 1.5, "kernel": "laplacian", "gamma": 2.0, "degree": 2, "n_basis": 5,
    "ridge": 0.5, "standardize": False, "n_components": 3, "n_latent": 0, "covariance": "iso", "tied": True,
    "noise_floor": 0.9, "pooling": 50, "n_scores": 3, "init": X[:, 3] > 0, "n_init": 8, "y_weight": 50,
    "max_iter": 2, "tol": 0.5, "first_alpha": 1, "loss": "logistic", "n_weights": 3, "robust": True,
    "subspace": "central", "scatter_correction": True, "n_trees": 5, "learning_rate": 0.5,
    "families": ["ridge_cv"],
}  # fmt: skip
# These act only on particular data, which the tests of their methods supply.
TESTED_ELSEWHERE = {"trend", "strata", "dequantize", ("gp", "robust")}
NEEDS = {"degree": {"kernel": "polynomial"}, "max_iter": {"tol": 0}, "n_init": {"n_components": 6}}


@pytest.mark.parametrize("name", METHODS)
def test_every_option_changes_something(name):
    for option in (field.name for field in fields(current().classes[name])):
        if option in TESTED_ELSEWHERE or (name, option) in TESTED_ELSEWHERE:
            continue
        context = NEEDS.get(option, {})
        usual, other = (pinned(name, X, y, **context, **extra) for extra in ({}, {option: OTHER[option]}))
        if (name, option) == ("gp", "n_directions"):  # its predictions use all of X
            assert usual.transform(X).shape != other.transform(X).shape
        else:
            assert np.abs(usual.predict(X) - other.predict(X)).max() > 1e-6, option


@pytest.mark.parametrize("name", METHODS)
def test_the_same_call_gives_the_same_result(name):
    first, second = (sdrplug.run(name, X, y, random_state=5) for _ in range(2))
    assert np.array_equal(first.predict_interval(X), second.predict_interval(X))
    assert first.selection == second.selection


def test_an_instance_is_a_method_and_options_override_it():
    from sdrplug_plugins.moments.sir import SIR

    fit = sdrplug.run(SIR(n_directions=1, n_slices=3), X, y, n_slices=4)
    assert (fit.n_directions, np.count_nonzero(fit.eigenvalues)) == (1, 3)


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_progress_bar(capsys, progress, shown):
    sdrplug.run("gllim", X, y, progress=progress)
    assert ("cross-validating" in capsys.readouterr().err) == shown
