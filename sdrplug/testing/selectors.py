"""The rules that a selector must keep."""

from collections.abc import Sequence
from typing import Any

from sdrplug import registry
from sdrplug.api import make_method, run
from sdrplug.fit import Fit
from sdrplug.method import Method
from sdrplug.posterior.average import AveragedFit
from sdrplug.selector import Selector
from sdrplug.testing.harness import agree, example, instance, registered, reloaded, report, require


def check_selector(
    selector: str | Selector | type[Selector], *, methods: Sequence[str | Method[Any]] | None = None
) -> None:
    """Check a selector, given by name, class or instance. It need not be registered.

    methods: those to try it with; by default, all that are registered. It may refuse all but one.
    """
    chosen = instance(selector, Selector)
    accepted: list[str] = []
    partners = [make_method(each, {}) for each in (registry.methods() if methods is None else methods)]
    report(chosen.name, [(f"with {each.name}", _selects, (chosen, each, accepted)) for each in partners])
    require(accepted, f"{chosen.name!r} refused every method. Pass one that it serves, as methods=[...].")


def _selects(selector: Selector, method: Method[Any], accepted: list[str]) -> None:
    """A selector returns self.conclude(fit, chosen, table), or raises self.refusal(method, need)."""
    X, y = example()
    # Sizes beyond the true ones show whether the user's candidates are respected.
    offered = {size: [method.sizes[size] + 2, method.sizes[size] + 3] for size in method.open_sizes}

    def select(sizes: dict[str, Any]) -> Any:
        return run(method, X, y, select=selector, progress=False, **sizes)

    try:
        fit = select(offered)
    except ValueError as error:
        if repr(selector.name) in str(error) and repr(method.name) in str(error):
            return
        raise
    require(isinstance(fit, Fit), f"`select` returned a {type(fit).__name__}: return a Fit.")
    chosen = fit.selection.chosen
    require(fit.selection.selector == selector.name, "Attach the evidence to the fit with self.conclude.")
    for size, values in offered.items():
        require(size in chosen, f"Put {size} in `chosen`.")
        require(chosen[size] in values, f"{size} must be among the user's candidates: see method.settings.")
        fitted = isinstance(fit, AveragedFit) or getattr(fit.spec, size) == chosen[size]
        require(fitted, f"Return the fit that has the chosen {size}.")
    rows = fit.selection.table
    require(rows and all(isinstance(row, dict) for row in rows), "Give the evidence as a list of dicts.")
    again = select(offered)
    same = repr(list(again.selection.table)) == repr(list(rows)) and agree(
        fit.predict(X), again.predict(X), 0
    )
    require(same, "Two runs differ. Draw random numbers only from default_rng(seed).")
    spec = select({size: values[0] for size, values in offered.items()}).spec
    require(all(getattr(spec, size) == v[0] for size, v in offered.items()), "Leave a pinned size as it is.")
    if not accepted:
        with registered(method):
            reloaded(select({})).summary()
    accepted.append(method.name)
