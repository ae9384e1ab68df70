"""scikit-learn estimators for every registered method."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sdrplug.api import run
from sdrplug.data.frames import convert_to_array
from sdrplug.data.labels import encode_labels
from sdrplug.method import Method
from sdrplug.runtime.arrays import Array
from sdrplug.selector import Selector

try:
    from sklearn.base import ClassifierMixin, OneToOneFeatureMixin, RegressorMixin, TransformerMixin
    from sklearn.utils.validation import check_is_fitted, column_or_1d

    from sdrplug.estimators.base import MethodEstimator, find_class
except ImportError as error:
    raise ImportError(
        "sdrplug.estimators needs scikit-learn 1.6 or later. "
        "In a checkout of sdrplug, run: pip install '.[sklearn]'"
    ) from error

if TYPE_CHECKING:
    from typing_extensions import Self

__all__ = ["SDRClassifier", "SDRRegressor", "SDRTransformer"]


class SDRTransformer(TransformerMixin, MethodEstimator):
    """Reduce X to the few columns that carry its information about y.

    method: a name from `sdrplug.methods()`, or a `Method`.
    select, random_state, progress, cv, weight_type, missing, bounds, response: as for `sdrplug.run`.
        `random_state` may also be None or a `RandomState`.
    options: the method's options; see `sdrplug.describe(method)`.

    The fit itself is `fit_`. If no signal is found, the leading direction is still kept, so that a
    pipeline runs; `fit_.selection.chosen` then says 0.
    """

    def __init__(
        self,
        method: str | Method[Any] = "sir",
        *,
        select: str | Selector | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
        cv: Any = None,
        weight_type: str = "sampling",
        missing: str = "raise",
        bounds: Any = None,
        response: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(
            method,
            select=select,
            random_state=random_state,
            progress=progress,
            cv=cv,
            weight_type=weight_type,
            missing=missing,
            bounds=bounds,
            **options,
        )
        self.response = response

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Self":
        """Find the reduction. y is (n,), (n, L) or class labels."""
        return self._fit(X, y, sample_weight, groups, self.response)

    def transform(self, X: Any) -> Array:
        """Reduce X to (n, d)."""
        X = self._check_new_rows(X)
        return self.fit_.transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The method's name and a number for each column: sir0, sir1, ..."""
        check_is_fitted(self)
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)  # checks input_features
        width = self.fit_.transform(np.empty((0, self.fit_.schema.n_features))).shape[1]
        return np.array([f"{self.fit_.method}{k}" for k in range(width)], dtype=object)

    def _run(self, X: Any, y: Any, **common: Any) -> Any:
        fit = super()._run(X, y, **common)
        if getattr(fit, "n_directions", None) != 0:
            return fit
        return replace(run(fit.spec, X, y, n_directions=1, **common), selection=fit.selection)


class SDRRegressor(RegressorMixin, MethodEstimator):
    """Predict a numeric y, of one column or several, with intervals.

    The parameters are `SDRTransformer`'s, without `response`. The fit itself is `fit_`.
    """

    def __init__(
        self,
        method: str | Method[Any] = "sllim",
        *,
        select: str | Selector | None = None,
        random_state: Any = 0,
        progress: bool | None = None,
        cv: Any = None,
        weight_type: str = "sampling",
        missing: str = "raise",
        bounds: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(
            method,
            select=select,
            random_state=random_state,
            progress=progress,
            cv=cv,
            weight_type=weight_type,
            missing=missing,
            bounds=bounds,
            **options,
        )

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Self":
        """Fit to y, which is (n,) or (n, L)."""
        if not self.__sklearn_tags__().target_tags.multi_output and getattr(y, "shape", ())[1:] == (1,):
            y = column_or_1d(y, warn=True)
        return self._fit(X, y, sample_weight, groups, "numeric")

    def predict(self, X: Any) -> Array:
        """Predict y, in the shape that it had in training."""
        X = self._check_new_rows(X)
        return self.fit_.predict(X)

    def predict_interval(self, X: Any, level: float = 0.9) -> tuple[Array, Array]:
        """(lower, upper) bounds that hold a new y with probability `level`."""
        X = self._check_new_rows(X)
        return self.fit_.predict_interval(X, level)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = not (find_class(self.method) or Method).finds_trends
        return tags


class SDRClassifier(ClassifierMixin, MethodEstimator):
    """Predict classes from the reduced predictors. Whole numbers in y are classes too.

    The parameters are `SDRTransformer`'s, without `response`. The fit itself is `fit_`.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> "Self":
        """Fit to the labels y, (n,)."""
        if y is not None:
            y = self._check_labels(y)
        self._fit(X, y, sample_weight, groups, "categorical")
        # scikit-learn's metrics assume sorted classes, also where y is an ordered categorical.
        self.classes_ = np.sort(self.fit_.classes)
        return self

    def predict(self, X: Any) -> Array:
        """The most probable label for each row."""
        X = self._check_new_rows(X)
        return self.fit_.predict(X)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, (n, classes)."""
        X = self._check_new_rows(X)
        return self.fit_.predict_proba(X)[:, np.argsort(self.fit_.classes)]

    def __sklearn_tags__(self) -> Any:
        tags, method = super().__sklearn_tags__(), find_class(self.method) or Method
        tags.target_tags.multi_output = False
        tags.classifier_tags.multi_class = method.most_classes != 2
        tags.classifier_tags.poor_score = not method.finds_trends
        return tags

    def _check_labels(self, y: Any) -> Any:
        # scikit-learn's own check of labels sorts them, which can take as long as the fit.
        entries = convert_to_array(y, "y")
        if entries.ndim != 1:
            y = entries = column_or_1d(y, warn=True)
        if entries.dtype.kind == "f" and (np.floor(entries) < entries).any():
            raise ValueError("Unknown label type: continuous. For a numeric y, use SDRRegressor.")
        if not self.__sklearn_tags__().classifier_tags.multi_class and len(encode_labels(entries)[1]) > 2:
            raise ValueError("Only binary classification is supported. For more classes, use another method.")
        return y
