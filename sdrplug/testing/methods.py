"""The rules that a method must keep."""

import inspect
import pickle
from collections.abc import Collection
from typing import Any

import numpy as np

from sdrplug.api import run
from sdrplug.data.validation import read_data
from sdrplug.fit import Fit
from sdrplug.method import Method
from sdrplug.options import check_choice, option_names
from sdrplug.posterior.fits import PosteriorFit
from sdrplug.runtime.arrays import Array
from sdrplug.spectral.method import SpectralMethod
from sdrplug.testing.harness import (
    ConformanceError,
    agree,
    example,
    instance,
    registered,
    reloaded,
    report,
    require,
)


def check_method(method: str | Method[Any] | type[Method[Any]], *, skip: Collection[str] = ()) -> None:
    """Check a method, given by name, class or instance, on small simulated data. It need not be registered.

    skip: checks to leave out, by the names that failures show.
    """
    for name in skip:
        check_choice("check", name, _CHECKS)
    chosen = instance(method, Method)
    for option in option_names(type(chosen)):
        require(
            option not in inspect.signature(run).parameters, f"Rename the option {option!r}: `run` uses it."
        )
    with registered(chosen):
        report(
            chosen.name,
            [(name, check, (chosen,)) for name, check in _CHECKS.items() if name not in skip],
        )


def _pinned(method: Method[Any], X: Any, y: Any, **keywords: Any) -> Any:
    sizes: dict[str, Any] = {size: method.sizes[size] + 1 for size in method.open_sizes}
    return run(method, X, y, progress=False, **sizes, **keywords)


def _outputs(fit: Fit, X: Array) -> Array:
    return np.column_stack([fit.transform(X), fit.predict(X)])


def _results(method: Method[Any]) -> None:
    """`fit` returns a Fit, whose blocks give one finite row for each row of X."""
    X, y = example()
    fit = _pinned(method, X, y)
    require(isinstance(fit, Fit), f"`fit` returned a {type(fit).__name__}: return a sdrplug.Fit.")
    require(
        method.has_posterior == isinstance(fit, PosteriorFit),
        "Set has_posterior if, and only if, the fit is a PosteriorFit.",
    )
    for name in ("transform_block", "predict_block"):
        values = getattr(fit, name)(X)
        shaped = np.ndim(values) == 2 and len(values) == len(X)
        require(shaped, f"{name} returned shape {np.shape(values)}: return (rows, columns).")
        require(np.isfinite(values).all(), f"{name} returned NaN or infinity.")
        for size in (7, 1, 0):
            part = getattr(fit, name)(X[:size])
            require(
                agree(values[:size], part, 1e-7), f"{name} must treat each row alone, whatever its block."
            )
    fit.summary()


def _symmetry(method: Method[Any]) -> None:
    """A candidate matrix is symmetric."""
    if isinstance(method, SpectralMethod):
        data = read_data(*example())
        tuned = method.tune(data, 0)
        matrix = np.asarray(tuned.candidate(tuned.sample(data, 0)))
        require(agree(matrix, matrix.T, 1e-8), "Return a symmetric matrix from `candidate`, such as M @ M.T.")


def _signal(method: Method[Any]) -> None:
    """With its default selector, a method predicts y = (x0 + 1)² better than the mean does."""
    (X, y), (new, truth) = example(), example(1)
    fit = run(method, X, y, progress=False)
    error = np.mean((fit.predict(new) - truth) ** 2) / truth.var()
    require(
        error < 0.7, f"The squared error is {error:.0%} of y's variance. Check the formula: does it use y?"
    )


def _responses(method: Method[Any]) -> None:
    """Classes and a y of two columns work, unless `most_classes` or `most_targets` rules them out."""
    X, y = example()
    if method.most_targets != 1:
        shape = _pinned(method, X, np.column_stack([y, X[:, 1] + y])).predict(X).shape
        require(shape == (len(X), 2), "Predict every column of y, or set most_targets = 1.")
    for count in range(2, 1 + (3 if method.most_classes is None else min(3, method.most_classes))):
        labels = np.array(["a", "b", "c"])[y.argsort().argsort() * count // len(y)]
        chances = _pinned(method, X, labels).predict_proba(X)
        proper = (
            chances.shape == (len(X), count) and chances.min() >= 0 and np.allclose(chances.sum(axis=1), 1)
        )
        require(proper, "For classes, return probabilities from predict_block, or set most_classes = 0.")


def _seeding(method: Method[Any]) -> None:
    """The same call gives the same result."""
    X, y = example()
    first, second = (_outputs(_pinned(method, X, y), X) for _ in range(2))
    require(agree(first, second, 0), "Two fits differ. Draw random numbers only from default_rng(seed).")


def _weights(method: Method[Any]) -> None:
    """Whole-number weights equal repeated rows."""
    X, y = example()
    counts = np.random.default_rng(2).integers(0, 4, len(y))
    weighted = _pinned(method, X, y, sample_weight=counts, weight_type="frequency")
    repeated = _pinned(method, X.repeat(counts, axis=0), y.repeat(counts))
    same = agree(_outputs(repeated, X), _outputs(weighted, X), 1e-4)
    require(same, "Weight every sum over rows by sample.weights or data.weights, and use .n, not len().")


def _columns(method: Method[Any]) -> None:
    """Constant and repeated columns of X do no harm."""
    X, y = example()
    X = np.column_stack([X, np.ones(len(X)), X[:, 1]])
    finite = np.isfinite(_outputs(_pinned(method, X, y), X)).all()
    require(finite, "A constant or repeated column gave NaN: do not divide by a zero scale.")


def _missing(method: Method[Any]) -> None:
    """A NaN in X is a ValueError."""
    X, y = example()
    X[-1, -1] = np.nan
    try:
        _pinned(method, X, y)
    except ValueError:
        return
    raise ConformanceError("A NaN in X went unnoticed. Read X through data.X's methods, not its source.")


def _path(method: Method[Any]) -> None:
    """`path` yields one fit for each of `settings`."""
    data = read_data(*example())
    tuned = method.tune(data, 0)
    settings = tuned.settings(data)[:3]
    complete = settings and all(set(tuned.open_sizes) <= set(setting) for setting in settings)
    require(complete, "`settings` must list candidates, each with a value for every open size.")
    count = len(list(tuned.path(data, settings, 0)))
    require(count == len(settings), f"`path` yielded {count} fits for {len(settings)} settings.")


def _saving(method: Method[Any]) -> None:
    """A fit survives save and load, and pickling. Its fields are numbers, text, arrays or Records."""
    X, y = example()
    fit = _pinned(method, X, y)
    copies = [reloaded(fit)]
    try:
        pickle.dumps((type(method), type(fit)))
    except (pickle.PicklingError, AttributeError):
        pass  # pickle cannot name a class that was defined in a function or by exec
    else:
        copies.append(pickle.loads(pickle.dumps(fit)))
    for copy in copies:
        same = agree(_outputs(fit, X), _outputs(copy, X), 0)
        require(same, "The loaded fit differs. Keep all its state in fields, or name it in `stored_fields`.")


def _intervals(method: Method[Any]) -> None:
    """90% intervals hold most new values. They need `refit`, and `sample=data.keepsake` in the fit."""
    new, truth = example(1)
    lower, upper = _pinned(method, *example()).predict_interval(new)
    held = np.mean((lower <= truth) & (truth <= upper))
    require(held > 0.75, f"Only {held:.0%} of new values are held. Check forecast_block and refit.")


_CHECKS = {
    check.__name__[1:]: check
    for check in (
        _results,
        _symmetry,
        _signal,
        _responses,
        _seeding,
        _weights,
        _columns,
        _missing,
        _path,
        _saving,
        _intervals,
    )
}
