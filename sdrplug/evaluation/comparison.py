"""`compare`: several methods and scikit-learn estimators on the same folds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from sdrplug.api import make_method
from sdrplug.data.validation import read_data
from sdrplug.evaluation.folds import (
    CrossValidator,
    FoldResult,
    Learner,
    MethodLearner,
    compute_squared_errors,
)
from sdrplug.method import Method
from sdrplug.runtime.progress import set_progress_mode, track_progress
from sdrplug.table import Table

MIN_PROBABILITY = float(np.finfo(np.float64).eps)  # keeps the log loss finite, as in scikit-learn


def compare(
    names: Sequence[Any] | Mapping[str, Any],
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    weight_type: str = "sampling",
    groups: Any = None,
    cv: Any = None,
    missing: str = "raise",
    bounds: Any = None,
    scoring: Any = None,
    n_folds: int = 5,
    random_state: int = 0,
    progress: bool | None = None,
    response: str | None = None,
) -> Table:
    """Cross-validate several models on the same folds, and return a row for each.

    names: method names, `Method` instances and scikit-learn estimators; or a dict of them, by label.
    scoring: scikit-learn scorers, as for its `cross_validate`: a name, a callable, or a list or dict of
        them. Each adds its mean over the folds and its standard deviation. Higher is better.
    n_folds: the number of folds, if `cv` is None. The other arguments are as for `run`.

    `error` is the misclassification rate for classes, which also get `log_loss` and `brier`. For numbers it
    is the NRMSE: the RMSE divided by that of the training mean, averaged over targets. `error_std` is its
    standard deviation over the folds. `chosen` has the sizes chosen most often, and `seconds` the median
    time of a fit. A model that does not apply has no error, and a `note` that says why.
    """
    is_single = isinstance(names, str | Method) or hasattr(names, "get_params")
    given: Any = names.values() if isinstance(names, Mapping) else [names] if is_single else names
    models = [model if hasattr(model, "get_params") else make_method(model, {}) for model in given]
    labels = list(names) if isinstance(names, Mapping) else [_get_label(model) for model in models]
    data = read_data(
        X,
        y,
        sample_weight,
        response,
        groups=groups,
        cv=cv,
        weight_type=weight_type,
        missing=missing,
        bounds=bounds,
    )
    validator, table = CrossValidator(data, n_folds, random_state), Table()
    scorers = {}
    if scoring is not None:
        from sdrplug.evaluation.scikit_learn import read_scorers

        scorers = read_scorers(scoring)
    with set_progress_mode(progress):
        for label, model in zip(labels, track_progress(models, "compare"), strict=True):
            row = _evaluate_model(_make_learner(model, X, random_state), validator, scorers)
            table.append({"method": label} | row)
    return table


def _get_label(model: Any) -> str:
    if isinstance(model, Method):
        return model.name
    steps = [step for _, step in getattr(model, "steps", [("", model)]) if hasattr(step, "get_params")]
    return " + ".join(type(step).__name__ for step in steps)


def _make_learner(model: Any, X: Any, seed: int) -> Learner:
    if isinstance(model, Method):
        return MethodLearner(model, seed)
    from sdrplug.evaluation.scikit_learn import EstimatorLearner

    return EstimatorLearner(model, X)


def _evaluate_model(learner: Learner, validator: CrossValidator, scorers: dict[str, Any]) -> dict[str, Any]:
    categorical = validator.data.categorical
    columns = ["error", "error_std", *(("log_loss", "brier") if categorical else ())]
    columns += [name + suffix for name in scorers for suffix in ("", "_std")]
    row: dict[str, Any] = dict.fromkeys([*columns, "chosen", "seconds", "note"])
    results, folds, scores = validator.evaluate(learner), [], []
    while True:
        try:
            result = next(results, None)
        except ValueError as error:
            return row | {"note": str(error)}
        if result is None:
            break
        folds.append(_summarize_fold(result))
        scores.append([scorer(learner, result) for scorer in scorers.values()])
    totals = {name: np.array([fold[name] for fold in folds]) for name in folds[0]}
    weight = totals["weight"].sum()
    if categorical:
        pooled, fold_errors = totals["error"].sum() / weight, totals["error"] / totals["weight"]
        row |= {name: float(totals[name].sum() / weight) for name in ("log_loss", "brier") if name in totals}
    else:  # one baseline for all folds: that of a small fold is itself noise
        ratios = totals["error"] / (totals["baseline"].sum(axis=0) / weight)
        pooled = np.sqrt(ratios.sum(axis=0) / weight).mean()
        fold_errors = np.sqrt(ratios / totals["weight"][:, None]).mean(axis=1)
    for name, values in zip(scorers, np.transpose(scores), strict=True):
        row |= {name: float(values.mean()), f"{name}_std": _compute_std(values)}
    choices = totals["chosen"].tolist()
    return row | {
        "error": float(pooled),
        "error_std": _compute_std(fold_errors),
        "chosen": max(choices, key=choices.count),
        "seconds": float(np.median(totals["seconds"])),
    }


def _summarize_fold(result: FoldResult) -> dict[str, Any]:
    """The fold's weighted sums of losses, with its total weight, its time and its chosen sizes."""
    test, selection = result.test, getattr(getattr(result.model, "fit_", result.model), "selection", None)
    summary = {"weight": test.n, "seconds": result.seconds, "chosen": getattr(selection, "chosen", None)}
    if not test.categorical:
        baseline = test.weights @ np.square(result.training_mean - test.y)
        return summary | {"error": compute_squared_errors(result), "baseline": baseline}
    summary["error"] = test.weights @ (result.predictions != test.y)[:, 0]
    if result.probabilities is not None:
        observed = np.take_along_axis(result.probabilities, test.y.astype(np.intp), axis=1)[:, 0]
        summary["log_loss"] = -test.weights @ np.log(np.maximum(observed, MIN_PROBABILITY))
        summary["brier"] = compute_squared_errors(result).sum()
    return summary


def _compute_std(values: Any) -> float | None:
    return float(np.std(values, ddof=1)) if len(values) > 1 else None
