"""scikit-learn's estimators and scorers, on the folds of `compare`. Imported only if one is given."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from sdrplug.data.dataset import Data
from sdrplug.data.frames import is_frame, wrap_native
from sdrplug.evaluation.folds import FoldResult, Learner
from sdrplug.fit import Fit
from sdrplug.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class EstimatorLearner:
    """Fits clones of a scikit-learn estimator. `X` is the caller's, before it was validated."""

    estimator: Any
    X: Any

    def evaluate_fold(self, train: Data, test: Data) -> FoldResult:
        if is_classifier(self.estimator) != train.categorical:
            remedy = (
                "use a classifier" if train.categorical else "pass response='categorical', or use a regressor"
            )
            raise ValueError(f"y {'holds classes' if train.categorical else 'is numeric'}: {remedy}.")
        X, parameters = self.get_predictors(train), self._list_fit_parameters(train)
        start = perf_counter()
        model = clone(self.estimator).fit(X, _decode_response(train), **parameters)
        seconds, X = perf_counter() - start, self.get_predictors(test)
        predictions, classes, probabilities = (
            np.reshape(model.predict(X), test.y.shape),
            test.schema.classes,
            None,
        )
        if classes is None:
            predictions = test.schema.format_response(predictions).reshape(test.y.shape)
        else:
            encode = np.vectorize({label: code for code, label in enumerate(classes)}.__getitem__)
            predictions = encode(predictions)
            if hasattr(model, "predict_proba"):
                probabilities = np.zeros((len(test), len(classes)))
                probabilities[:, encode(model.classes_)] = model.predict_proba(X)
        return FoldResult(model, test, train.target_mean, predictions, probabilities, seconds)

    def get_predictors(self, data: Data) -> Any:
        """The rows of the caller's frame; or an array with indicators, if the estimator has no encoder."""
        frame = wrap_native(self.X)
        if is_frame(frame) and (not data.schema.factors or self._encodes_factors()):
            return frame[data.row_index].to_native()
        return data.X.take()

    def _encodes_factors(self) -> bool:
        parts = [self.estimator, *self.estimator.get_params().values()]
        return any(
            isinstance(part, ColumnTransformer)
            or (hasattr(part, "transform") and get_tags(part).input_tags.categorical)
            for part in parts
            if isinstance(part, BaseEstimator)
        )

    def _list_fit_parameters(self, train: Data) -> dict[str, Any]:
        """The weights and the groups, for each step that takes them."""
        steps = [(f"{name}__", step) for name, step in getattr(self.estimator, "steps", ())]
        steps = [step for step in steps if hasattr(step[1], "fit")] or [("", self.estimator)]
        weights = train.weights / train.weights.mean() if train.sampling else train.weights
        metadata = {"sample_weight": weights if train.weighted else None, "groups": train.groups}
        parameters = {
            prefix + name: values
            for name, values in metadata.items()
            for prefix, step in steps
            if values is not None and has_fit_parameter(step, name)
        }
        if train.weighted:  # a search takes them among its **params
            prefix, step = steps[-1]
            if not (has_fit_parameter(step, "sample_weight") or has_fit_parameter(step, "params")):
                raise ValueError(f"{type(step).__name__} takes no sample_weight.")
            parameters[f"{prefix}sample_weight"] = weights
        return parameters


class _FittedRegressor(BaseEstimator):  # type: ignore[misc]
    """A fit, with the interface that scorers call."""

    def __init__(self, model: Fit) -> None:
        self.model = model

    def predict(self, X: Any) -> Array:
        return self.model.predict(X)


class _FittedClassifier(ClassifierMixin, _FittedRegressor):  # type: ignore[misc]
    @property
    def classes_(self) -> Array:
        return np.sort(np.asarray(self.model.classes))

    def predict_proba(self, X: Any) -> Array:
        return self.model.predict_proba(X)[:, np.argsort(np.asarray(self.model.classes))]


def read_scorers(scoring: Any) -> dict[str, Callable[[Learner, FoldResult], float]]:
    """A function that scores one fold, for each column name."""
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    elif not isinstance(scoring, Mapping):
        scoring = {scoring if isinstance(scoring, str) else "score": scoring}
    return {name: partial(_score_fold, check_scoring(scoring=scorer)) for name, scorer in scoring.items()}


def _score_fold(scorer: Any, learner: Learner, result: FoldResult) -> float:
    model, test = result.model, result.test
    if isinstance(learner, EstimatorLearner):
        X = learner.get_predictors(test)
    else:
        model, X = (_FittedClassifier if test.categorical else _FittedRegressor)(model), test.X.take()
    weights = {"sample_weight": test.weights} if test.weighted else {}
    return float(scorer(model, X, _decode_response(test), **weights))


def _decode_response(data: Data) -> Array:
    """y as the caller gave it."""
    if data.schema.classes is not None:
        return data.schema.classes[data.y[:, 0].astype(np.intp)]
    return data.y[:, 0] if data.schema.flat else data.y
