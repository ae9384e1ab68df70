"""Reference values and public data from a `shared` folder beside the checkout, where there is one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared"
needs_shared = pytest.mark.skipif(not FOLDER.is_dir(), reason="there is no shared folder beside the checkout")


def reference(name):
    return json.loads((FOLDER / "reference" / f"{name}.json").read_text())


def case_data(case):
    """X and y of a case in reference/moments.json."""
    table = pd.read_csv(FOLDER / case["data"])
    for column, values in case.get("keep_rows", {}).items():
        table = table[table[column].isin(values)]
    columns = [
        np.log(table[name[4:-1]]) if name.startswith("log(") else table[name] for name in case["predictors"]
    ]
    return np.column_stack(columns), table[case["response"]].to_numpy(float)


def spectra(name):
    """X, y, the folds, and which rows are scored."""
    table = pd.read_csv(next((FOLDER / "data").glob(f"{name}.csv*")))
    predictors = [column for column in table if column.startswith("x")]
    scored = np.ones(len(table), bool)
    scored[{"orange_juice": [129, 193], "nirsoil": [265, 435]}.get(name, [])] = False
    return (
        table[predictors].to_numpy(),
        table.drop(columns=["fold", *predictors]).to_numpy(),
        table.fold.to_numpy(),
        scored,
    )


def three_vowels():
    table = pd.read_csv(FOLDER / "data" / "vowel.csv").query("y in (1, 3, 6)")
    parts = (table[table.is_train == flag] for flag in (1, 0))
    return [(part.filter(like="x").to_numpy(), part.y.to_numpy()) for part in parts]


def nrmse(predict, X, y, folds, scored=slice(None)):
    """Pooled RMSE of predict(X_train, y_train, X_test) over the training mean's, averaged over targets."""
    y = y.reshape(len(y), -1)
    errors, baseline = np.empty(y.shape), np.empty(y.shape)
    for k in np.unique(folds):
        test = folds == k
        errors[test] = np.reshape(predict(X[~test], y[~test], X[test]), y[test].shape) - y[test]
        baseline[test] = y[~test].mean(axis=0) - y[test]
    return float(np.sqrt((errors[scored] ** 2).sum(axis=0) / (baseline[scored] ** 2).sum(axis=0)).mean())
