"""The two hooks. They only list classes: behaviour lives on the classes."""

from typing import Any

import pluggy

from sdrplug.method import Method
from sdrplug.selector import Selector

hookspec = pluggy.HookspecMarker("sdrplug")
hookimpl = pluggy.HookimplMarker("sdrplug")


@hookspec
def sdrplug_methods() -> list[type[Method[Any]]]:  # type: ignore[empty-body]
    """Return the `Method` subclasses that this plugin provides."""


@hookspec
def sdrplug_selectors() -> list[type[Selector]]:  # type: ignore[empty-body]
    """Return the `Selector` subclasses that this plugin provides."""
