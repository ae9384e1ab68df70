"""Adapts a method's options and input validation to scikit-learn's conventions."""

from dataclasses import MISSING, fields
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from sdrplug.api import run
from sdrplug.data.frames import get_column_names, is_instance
from sdrplug.data.predictors import read_predictors
from sdrplug.method import Method
from sdrplug.options import option_names, unknown
from sdrplug.registry import lookup
from sdrplug.selector import Selector

if TYPE_CHECKING:
    from typing_extensions import Self


def find_class(method: object) -> type[Method[Any]] | None:
    """None for what is not a method: scikit-learn wants that reported by `fit`, and no sooner."""
    try:
        return type(method) if isinstance(method, Method) else lookup(method, Method)
    except (TypeError, ValueError):
        return None


def _list_options(method: object) -> tuple[str, ...]:
    cls = find_class(method)
    return () if cls is None else option_names(cls)


def _get_defaults(method: object) -> dict[str, Any]:
    """The value that each of a method's options has unless it is given."""
    if isinstance(method, Method):
        return {name: getattr(method, name) for name in _list_options(method)}
    cls, defaults = find_class(method), {}
    for field in () if cls is None else fields(cls):
        if field.default is not MISSING:
            defaults[field.name] = field.default
        elif field.default_factory is not MISSING:
            defaults[field.name] = field.default_factory()
    return defaults


def _check_table(X: Any) -> Any:
    """X itself, unread, if sdrplug can read it in place. Anything else gets scikit-learn's treatment."""
    if hasattr(X, "columns") or is_instance(X, "dask.array", "Array"):
        return X
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    return check_array(X, ensure_all_finite=False, input_name="X")


class MethodEstimator(BaseEstimator):
    """Presents a method's options as parameters. Only those that were given are stored."""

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
        **options: Any,
    ) -> None:
        self.method = method
        self.select = select
        self.random_state = random_state
        self.progress = progress
        self.cv = cv
        self.weight_type = weight_type
        self.missing = missing
        self.bounds = bounds
        self._options = options

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """All the parameters. With deep=False, as in `clone`, options that were never set are left out."""
        own: dict[str, Any] = super().get_params(deep=False)
        return own | (_get_defaults(self.method) if deep else {}) | self._options

    def set_params(self, **params: Any) -> "Self":
        """Set parameters. A new `method` keeps the options set so far, except those that it lacks."""
        method = params.get("method", self.method)
        self._check_names(method, params, ValueError)
        if find_class(method) is not None:
            lost = set(_list_options(self.method)) - set(_list_options(method))
            self._options = {name: value for name, value in self._options.items() if name not in lost}
        own = self._get_param_names()
        self.__dict__.update({name: value for name, value in params.items() if name in own})
        self._options = self._options | {name: value for name, value in params.items() if name not in own}
        return self

    def __getattr__(self, name: str) -> Any:
        if "_options" in self.__dict__ and not name.startswith("_"):
            options = _get_defaults(self.method) | self._options
            if name in options:
                return options[name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if "_options" in self.__dict__ and name in ("method", *_list_options(self.method)):
            self.set_params(**{name: value})
        else:
            super().__setattr__(name, value)

    def __sklearn_is_fitted__(self) -> bool:
        return "fit_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags, method = super().__sklearn_tags__(), find_class(self.method) or Method
        tags.target_tags.required = True
        tags.input_tags.allow_nan = self.missing == "drop" and method.has_posterior
        tags.target_tags.multi_output = method.most_targets != 1
        return tags

    def _check_names(self, method: object, names: dict[str, Any], error: type[Exception]) -> None:
        if (cls := find_class(method)) is not None:
            known = [*self._get_param_names(), *option_names(cls)]
            for name in names:
                if name not in known:
                    raise error(unknown(f"{cls.name} parameter", name, known))

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any, response: str | None) -> "Self":
        self.__dict__.pop("fit_", None)
        self._check_names(self.method, self._options, TypeError)
        X, y = validate_data(self, _check_table(X), y, skip_check_array=True)
        seed = self.random_state
        if seed is None or isinstance(seed, np.random.RandomState):
            seed = check_random_state(seed).randint(2**31 - 1)
        self.fit_ = self._run(
            X,
            y,
            sample_weight=sample_weight,
            groups=groups,
            cv=self.cv,
            weight_type=self.weight_type,
            missing=self.missing,
            bounds=self.bounds,
            random_state=seed,
            progress=self.progress,
            response=response,
        )
        if steps := [
            fit.n_iter for fit in getattr(self.fit_, "members", [self.fit_]) if hasattr(fit, "n_iter")
        ]:
            self.n_iter_ = max(steps)
        else:
            self.__dict__.pop("n_iter_", None)
        return self

    def _run(self, X: Any, y: Any, **common: Any) -> Any:
        return run(self.method, X, y, select=self.select, **common, **self._options)

    def _check_new_rows(self, X: Any) -> Any:
        check_is_fitted(self)
        X, schema = validate_data(self, _check_table(X), reset=False, skip_check_array=True), self.fit_.schema
        names, allow_nan = get_column_names(X), self.missing == "drop"
        if names is not None and schema.term_names not in (None, names):
            # scikit-learn has checked any text names, and matches all other columns by position.
            return read_predictors(X, schema, allow_nan=allow_nan, by_name=False).take()
        # A mixture reads NaN as an unobserved channel. An estimator that refuses it in `fit` must do so here.
        if getattr(self.fit_, "marginalizes_channels", False) and not allow_nan:
            rows = read_predictors(X, schema)
            if not rows.distributed:
                rows.require_finite()
        return X
