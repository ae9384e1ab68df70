"""Finds methods and selectors by name. Entry points load on first use."""

import dataclasses
import inspect
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any

import pluggy

from sdrplug import hookspecs
from sdrplug.method import Method
from sdrplug.options import unknown
from sdrplug.selector import Selector
from sdrplug.table import Report, Table

_HOOKS: dict[str, type] = {"sdrplug_methods": Method, "sdrplug_selectors": Selector}


class PluginWarning(UserWarning):
    """An installed plugin was skipped."""


class Registry:
    """The plugins, and the classes that each one listed."""

    def __init__(self) -> None:
        self.manager = pluggy.PluginManager("sdrplug")
        self.manager.add_hookspecs(hookspecs)
        self.classes: dict[str, Any] = {}
        self.owners: dict[str, object] = {}

    def load_entry_points(self) -> list[str]:
        """Load every plugin that can be loaded, and return what was wrong with the others."""
        problems = []
        # Our own distribution comes first, so that a clash never displaces a built-in.
        points = entry_points(group="sdrplug")
        for point in sorted(points, key=lambda p: (getattr(p.dist, "name", "") != "sdrplug", p.value)):
            try:
                self.add(point.load())
            except Exception as error:
                problems.append(f"Skipped the sdrplug plugin {point.name!r} ({point.value}): {error!r}")
        return problems

    def add(self, plugin: object) -> None:
        """Register a plugin whole, or raise and leave no trace of it."""
        if self.manager.is_registered(plugin):
            return
        try:
            self.manager.register(plugin, name=f"{self.manager.get_canonical_name(plugin)}@{id(plugin)}")
            self.manager.check_pending()
            found = self._listed_by(plugin)
        except Exception as error:
            if self.manager.is_registered(plugin):
                self.manager.unregister(plugin)
            if isinstance(error, pluggy.PluginValidationError):
                raise ValueError(str(error)) from error
            raise
        self.classes.update(found)
        self.owners.update(dict.fromkeys(found, plugin))

    def _listed_by(self, plugin: object) -> dict[str, type]:
        found: dict[str, type] = {}
        for hook, base in _HOOKS.items():
            # Each plugin is called alone, because one that raises would abort a call of them all.
            for own in (i for i in getattr(self.manager.hook, hook).get_hookimpls() if i.plugin is plugin):
                for cls in own.function() or ():
                    if not (isinstance(cls, type) and issubclass(cls, base)) or inspect.isabstract(cls):
                        raise TypeError(f"{hook} must list complete {base.__name__} subclasses, not {cls!r}.")
                    name = getattr(cls, "name", None)
                    if not isinstance(name, str):
                        raise TypeError(f"{cls.__name__} needs a `name`.")
                    if name in self.classes or name in found:
                        raise ValueError(f"The name {name!r} is already registered.")
                    found[name] = cls
        if not self.manager.get_hookcallers(plugin):
            raise ValueError(f"{plugin!r} lists nothing: mark {' or '.join(_HOOKS)} with @sdrplug.hookimpl.")
        return found

    def remove(self, plugin: object) -> None:
        if not self.manager.is_registered(plugin):
            raise ValueError(f"{plugin!r} is not registered.")
        self.manager.unregister(plugin)
        for name in [name for name, owner in self.owners.items() if owner is plugin]:
            del self.classes[name], self.owners[name]

    def names(self, base: type) -> list[str]:
        return sorted(name for name, cls in self.classes.items() if issubclass(cls, base))


_lock = threading.RLock()
_registry: Registry | None = None


def current() -> Registry:
    """The process's registry."""
    global _registry
    if _registry is None:
        with _lock:
            if _registry is None:
                # Ctrl-C in the middle of Numba's import would break it for good, and reaches no other thread.
                # After the main thread has ended, the pool refuses the job, and no Ctrl-C can come.
                with ThreadPoolExecutor(1) as pool, suppress(RuntimeError):
                    pool.map(import_module, ("numba", "scipy.linalg"))
                loading = Registry()
                problems = loading.load_entry_points()
                _registry = loading
                for problem in problems:
                    warnings.warn(problem, PluginWarning, stacklevel=4)
    return _registry


def lookup(name: object, base: type) -> Any:
    """The subclass of `Method` or `Selector` that is registered under a name."""
    what = base.__name__.lower()
    if not isinstance(name, str):
        raise TypeError(f"A {what} must be a registered name or a {base.__name__} instance, not {name!r}.")
    cls = current().classes.get(name)
    if cls is None or not issubclass(cls, base):
        raise ValueError(unknown(what, name, current().names(base)))
    return cls


def find_method_class(name: str) -> Any:
    """The `Method` subclass that is registered under a name."""
    return lookup(name, Method)


def register(plugin: object) -> None:
    """Add a module or object that has `@hookimpl` hooks, without installing it."""
    with _lock:
        current().add(plugin)


def unregister(plugin: object) -> None:
    """Remove a plugin, with its methods and selectors."""
    with _lock:
        current().remove(plugin)


def methods() -> list[str]:
    """The names of the registered methods."""
    return current().names(Method)


def selectors() -> list[str]:
    """The names of the registered selectors."""
    return current().names(Selector)


def describe(name: str) -> Report:
    """What a method or selector does, and its options with their defaults."""
    classes = current().classes
    if name not in classes:
        raise ValueError(unknown("method or selector", name, sorted(classes)))
    options = Table({"option": f.name, "default": repr(f.default)} for f in dataclasses.fields(classes[name]))
    return Report(f"{name}: {inspect.getdoc(classes[name])}", options)
