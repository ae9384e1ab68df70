"""`run`: validate, select, fit."""

from dataclasses import replace
from typing import Any, TypeVar, overload

from sdrplug.data.dataset import Data
from sdrplug.data.validation import read_data
from sdrplug.fit import Fit
from sdrplug.method import Method
from sdrplug.options import check_integer, option_names, unknown
from sdrplug.registry import lookup
from sdrplug.runtime.progress import set_progress_mode
from sdrplug.runtime.threads import serial_blas
from sdrplug.selector import Selector

F = TypeVar("F", bound=Fit)


def make_method(method: "str | Method[Any]", options: dict[str, Any]) -> Method[Any]:
    """A method from its name or an instance, with options applied."""
    cls = type(method) if isinstance(method, Method) else lookup(method, Method)
    known = option_names(cls)
    for option in options:
        if option not in known:
            raise TypeError(unknown(f"{cls.name} option", option, known))
    return replace(method, **options) if isinstance(method, Method) else cls(**options)


def fit_data(method: Method[Any], data: Data, select: "str | Selector | None", seed: int) -> Fit:
    """What `run` does once its input is validated."""
    selector = None if select is None else _make_selector(select)
    method.check_response(data)
    with serial_blas:
        method = method.tune(data, seed)
        if selector is None and method.open_sizes:
            selector = _make_selector(method.default_selector())
        fit = method.fit(data, seed) if selector is None else selector.select(method, data, seed)
        return fit.summarize_data(data) if isinstance(fit, Fit) else fit


def _make_selector(select: str | Selector) -> Selector:
    return select if isinstance(select, Selector) else lookup(select, Selector)()


@overload
def run(method: Method[F], X: Any, y: Any, **arguments: Any) -> F: ...
@overload
def run(method: str, X: Any, y: Any, **arguments: Any) -> Any: ...
def run(
    method: str | Method[Any],
    X: Any,
    y: Any,
    *,
    select: str | Selector | None = None,
    sample_weight: Any = None,
    weight_type: str = "sampling",
    groups: Any = None,
    cv: Any = None,
    missing: str = "raise",
    bounds: Any = None,
    random_state: int = 0,
    progress: bool | None = None,
    response: str | None = None,
    **options: Any,
) -> Any:
    """Fit a method to predictors X (n, p) and a response y (n,) or (n, L).

    method: a name from `methods()`, or a `Method`.
    select: how open sizes are chosen: a name from `selectors()`, a `Selector`, or None for the
        method's own default.
    sample_weight, weight_type: under "sampling" only the weights' ratios matter, and inference allows for
        unequal weights. Under "frequency" a weight is a count of rows.
    groups: (n,) labels. A group's rows share every fold and resample. None looks for replicates.
    cv: a fold count, a scikit-learn splitter, or (train, test) indexes, for every search and for calibration.
    missing: "raise", or "drop" to leave out incomplete rows.
    bounds: (low, high) for y: numbers, (L,) arrays, or None for an open side.
    random_state: the seed. The same call gives the same result.
    progress: whether to show a bar; None shows one for long work on a terminal or in a notebook.
    response: "categorical" treats a numeric y as classes.
    options: the method's options; see `describe(method)`. A size is fixed by an integer, limited
        by a list of candidates, and left to the selector by None.
    """
    chosen = make_method(method, options)
    check_integer("random_state", random_state, 0, 2**63 - 1)
    with set_progress_mode(progress):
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
        return fit_data(chosen, data, select, int(random_state))
