"""Any shape, type, scale, ties or weights: a finite result, or an error of ours that names the cause."""

import traceback

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sdrplug
from tests.cases import FORWARD, KERNEL, METHODS, MIXTURES, PREDICTORS

COLUMNS = {
    "normal": lambda random, n: random.standard_normal(n),
    "heavy": lambda random, n: random.standard_cauchy(n),
    "binary": lambda random, n: random.integers(2, size=n),
    "few values": lambda random, n: random.integers(4, size=n),
    "one spike": lambda random, n: np.arange(n) == random.integers(n),
    "constant": lambda random, n: np.full(n, 0.1),
    "ramp": lambda random, n: np.arange(n),
}
RESPONSES = {
    "noise": lambda x, e: e,
    "exact": lambda x, e: x,
    "noisy": lambda x, e: x + e,
    "tied": lambda x, e: np.round(x + e),
    "one spike": lambda x, e: 1.0 * (e == e.max()),
    "two targets": lambda x, e: np.column_stack([x + e, x**2 + e[::-1]]),
    "equal targets": lambda x, e: np.column_stack([x + e] * 2),
    "two classes": lambda x, e: x + e > 0,
    "labels": lambda x, e: np.round(2 * (x + e)).astype(str),
}
WEIGHTS = {
    "none": lambda random, n: None,
    "counts": lambda random, n: random.integers(4, size=n),
    "large counts": lambda random, n: 10 ** random.integers(7, size=n),
    "uneven": lambda random, n: np.exp(5 * random.standard_normal(n)),
}


@st.composite
def problems(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, p = draw(st.sampled_from([40, 2, 3, 5, 8, 15, 100])), draw(st.sampled_from([3, 1, 2, 6, 50]))
    kinds = draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, max_size=3))
    X = np.column_stack([COLUMNS[kinds[j % len(kinds)]](random, n) for j in range(p)]).astype(np.float64)
    X = X[random.integers(max(2, n // 4), size=n)] if draw(st.booleans()) else X
    y = RESPONSES[draw(st.sampled_from(list(RESPONSES)))](
        X[:, 0] / (1 + X[:, 0].std()), random.standard_normal(n)
    )
    X = (X + draw(st.sampled_from([0, 1e6]))) * 10.0 ** draw(st.sampled_from([0, -30, 30]))
    X = X.astype(np.float32) if draw(st.booleans()) and np.abs(X).max() < 1e30 else X
    return (
        X,
        y,
        {
            "sample_weight": WEIGHTS[draw(st.sampled_from(list(WEIGHTS)))](random, n),
            "weight_type": draw(st.sampled_from(["sampling", "frequency"])),
            "groups": draw(st.sampled_from([None, None, np.arange(n) // 3])),
        },
    )


def options(name):
    if name in MIXTURES:
        chosen = {
            "n_components": [None, 1, 3],
            "n_latent": [None, 0, 2],
            "covariance": ["diag", "iso", "full", "block"],
        }
        chosen |= {"tied": [False, True], "select": [None, "bic", "cv"], "pooling": [None, 0]}
    elif name in PREDICTORS:
        chosen = {}
    elif name in FORWARD:
        chosen = {"n_directions": [None, 0, 1, 2]}
    else:
        chosen = {
            "n_directions": [None, 0, 1, 2],
            "select": [None, "sequential", "permutation", "ladle", "bic", "cv"],
        }
        chosen |= (
            {"kernel": ["gaussian", "laplacian", "polynomial", "linear"]}
            if name in KERNEL
            else {"shrinkage": [None, 0, 0.3]}
        )
    return st.fixed_dictionaries({key: st.sampled_from(values) for key, values in chosen.items()})


def results(name, X, y, row_arguments, chosen):
    fit = sdrplug.run(name, X, y, **row_arguments, **chosen)
    assert name in fit.summary()
    assert fit.predict(X).shape == y.shape
    yield fit.transform(X)
    if fit.outlier_model is not None:
        yield fit.compute_outlier_pvalues(X)
    if fit.classes is not None:
        yield fit.predict_proba(X)
    else:
        yield fit.predict(X)
        yield np.sqrt(np.diff(fit.predict_interval(X), axis=0))
    if name in MIXTURES:
        yield fit.posterior(X).quantile(0.1)
        yield fit.reconstruct(y)
        yield fit.outlier_score(X)


@pytest.mark.filterwarnings("ignore:.*did not converge in 1000 iterations")
@pytest.mark.parametrize("name", METHODS)
def test_a_finite_result_or_a_deliberate_error(name, monkeypatch):
    monkeypatch.setattr("sdrplug.data.splitter.MAX_EXPANDED_ROWS", 600)  # large counts then cost few rows
    completed = []

    @settings(max_examples=15 if name == "auto" else 40)
    @given(problem=problems(), data=st.data())
    def check_example(problem, data):
        try:
            for values in results(name, *problem, data.draw(options(name))):
                assert np.isfinite(values).all()
            completed.append(True)
        except ValueError as error:
            origin = traceback.extract_tb(error.__traceback__)[-1]
            deliberate = origin.line.startswith("raise ") and "sdrplug" in origin.filename
            if not deliberate or type(error) is not ValueError:
                raise

    check_example()
    assert len(completed) >= 8
