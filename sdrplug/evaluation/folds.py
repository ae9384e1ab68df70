"""Fits a model to the training rows of each fold, and predicts its test rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from sdrplug.api import fit_data
from sdrplug.data.dataset import Data
from sdrplug.data.sampling import MAX_FOLDS
from sdrplug.data.splitter import make_folds
from sdrplug.fit import Fit
from sdrplug.method import Method
from sdrplug.options import check_integer
from sdrplug.runtime.arrays import Array
from sdrplug.runtime.threads import serial_blas
from sdrplug.selector import Selector


@dataclass(frozen=True, eq=False)
class FoldResult:
    """One fold's model, and its predictions for the test rows.

    predictions: (m, L) within the bounds; for classes, (m, 1) class codes.
    probabilities: (m, classes), or None if y is numeric or the model gives none.
    """

    model: Any
    test: Data
    training_mean: Array
    predictions: Array
    probabilities: Array | None
    seconds: float


class Learner(Protocol):
    """A method or a scikit-learn estimator, as cross-validation uses it."""

    def evaluate_fold(self, train: Data, test: Data) -> FoldResult: ...


@dataclass(frozen=True)
class MethodLearner:
    """Runs a method as `run` does. Open sizes are chosen anew within each fold."""

    method: Method[Any]
    seed: int
    select: str | Selector | None = None

    def evaluate_fold(self, train: Data, test: Data) -> FoldResult:
        start = perf_counter()
        fit: Fit = fit_data(self.method, train, self.select, self.seed)
        with serial_blas:
            fit.prepare()
            seconds = perf_counter() - start
            values = test.X.collect(fit.without_sample().predict_block)
        if test.categorical:
            return FoldResult(fit, test, train.target_mean, values.argmax(axis=1)[:, None], values, seconds)
        predictions = test.schema.format_response(values).reshape(test.y.shape)
        return FoldResult(fit, test, train.target_mean, predictions, None, seconds)


class CrossValidator:
    """The folds of some data: the caller's `cv`, or else `fold_count` folds that keep groups together."""

    def __init__(self, data: Data, fold_count: int, seed: int) -> None:
        check_integer("n_folds", fold_count, 2, MAX_FOLDS)
        check_integer("random_state", seed, 0, 2**63 - 1)
        data.X.require_finite()  # a bad entry is the caller's error, and not a fault of one model
        self.data, self.folds = data, make_folds(data, fold_count, seed)

    def evaluate(self, learner: Learner) -> Iterator[FoldResult]:
        """Yield each fold's result. Only one model need be held at a time."""
        for train_index, test_index in self.folds:
            train = self.data.subset(train_index)
            if not train.y_varies:
                raise ValueError("y is constant in the training rows of a fold.")
            yield learner.evaluate_fold(train, self.data.subset(test_index))


def compute_squared_errors(result: FoldResult) -> Array:
    """The weighted sums of squared errors (L,). For classes, of each class's probability."""
    predictions = result.probabilities if result.test.categorical else result.predictions
    return result.test.weights @ np.square(predictions - result.test.targets)
