"""What the checks share: the plugin under test, its data, and the report."""

import dataclasses
import inspect
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from sdrplug import registry
from sdrplug.fit import Fit
from sdrplug.hookspecs import hookimpl
from sdrplug.method import Method
from sdrplug.options import option_names
from sdrplug.runtime.arrays import Array
from sdrplug.storage.files import load

_DECORATOR = "@dataclass(frozen=True, kw_only=True)"


class ConformanceError(AssertionError):
    """A plugin breaks a rule. The message names each failed check, and says what to fix."""


def require(condition: Any, advice: str) -> None:
    if not condition:
        raise ConformanceError(advice)


def instance(plugin: Any, base: type) -> Any:
    """An instance of a class that is declared as it should be."""
    plugin = registry.lookup(plugin, base) if isinstance(plugin, str) else plugin
    cls: Any = plugin if isinstance(plugin, type) else type(plugin)
    title = cls.__name__
    require(issubclass(cls, base), f"{title} must subclass sdrplug.{base.__name__}.")
    require(not inspect.isabstract(cls), f"{title} must define {', '.join(sorted(cls.__abstractmethods__))}.")
    require(isinstance(getattr(cls, "name", None), str), f'{title} needs a class attribute: name = "...".')
    require("name" not in option_names(cls), f"{title}.name must not be an option: drop its annotation.")
    declared = "__dataclass_fields__" in vars(cls) or not inspect.get_annotations(cls)
    require(declared, f"{title}'s annotated attributes are not options until it has {_DECORATOR}.")
    for size in getattr(cls, "sizes", ()):
        require(size in option_names(cls), f"{size!r} is in `sizes`: make it a field, with the default None.")
    if plugin is not cls:
        return plugin
    for field in dataclasses.fields(cls):
        missing = field.default is field.default_factory is dataclasses.MISSING
        require(not missing, f"Give the option {field.name!r} a default, so that the name alone works.")
    return cls()


@contextmanager
def registered(method: Method[Any]) -> Iterator[None]:
    """Loading a fit looks its method up by name."""
    owner = registry.current().classes.get(method.name)
    if owner is not None:
        require(owner is type(method), f"The name {method.name!r} belongs to {owner!r}: choose another.")
        yield
        return
    plugin = type("Plugin", (), {"sdrplug_methods": hookimpl(lambda self: [type(method)])})()
    registry.register(plugin)
    try:
        yield
    finally:
        registry.unregister(plugin)


def report(name: str, checks: list[tuple[str, Callable[..., None], tuple[Any, ...]]]) -> None:
    """Run every check, and raise one error for all that fail."""
    failures: dict[str, list[str]] = {}
    cause = None
    for title, check, arguments in checks:
        try:
            check(*arguments)
        except ConformanceError as error:
            failures.setdefault(str(error), []).append(title)
        except Exception as error:
            cause = cause or error
            failures.setdefault(f"{type(error).__name__}: {error}", []).append(title)
    if failures:
        rules = {title: inspect.getdoc(check) for title, check, _ in checks}
        lines = [
            f"- {', '.join(titles)}: {text}\n  ({rules[titles[0]]})" for text, titles in failures.items()
        ]
        raise ConformanceError("\n".join([f"{name!r} failed these checks:", *lines])) from cause


def example(seed: int = 0) -> tuple[Array, Array]:
    """One direction, with both a trend and a curve."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((200, 5))
    return X, (X[:, 0] + 1) ** 2 + 0.2 * random.standard_normal(200)


def agree(first: Array, second: Array, tolerance: float) -> bool:
    scale = np.abs(first).max(initial=0)
    return first.shape == second.shape and bool(np.abs(first - second).max(initial=0) <= tolerance * scale)


def reloaded(fit: Fit) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "fit.npz"))
        return load(Path(folder, "fit.npz"))
