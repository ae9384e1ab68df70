"""One progress bar, for the outermost long loop of a call."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

# True: always. None: after a second, on a terminal or in a notebook. Worker threads see False.
_progress_mode: ContextVar[bool | None] = ContextVar("progress", default=False)


@contextmanager
def set_progress_mode(mode: bool | None) -> Iterator[None]:
    """Set whether loops inside this block show a bar."""
    if not (mode is None or isinstance(mode, bool | np.bool_)):
        raise TypeError(f"progress must be True, False or None, not {mode!r}.")
    token = _progress_mode.set(None if mode is None else bool(mode))
    try:
        yield
    finally:
        _progress_mode.reset(token)


def track_progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, with a text bar if the caller of `run` wants one."""
    mode = _progress_mode.get()
    if mode is False or sys.stderr is None:
        yield from items
        return
    disable = False if mode or _is_notebook() else None  # None shows the bar only on a terminal
    with set_progress_mode(False):
        yield from _build_bar_type()(
            items, label, total, leave=False, delay=0 if mode else 1, disable=disable
        )


def _is_notebook() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return "IPKernelApp" in getattr(shell, "config", ())


@cache
def _build_bar_type() -> Any:
    """tqdm without its monitor thread, and without its process lock, which would fix the start method."""
    from tqdm import std

    lock = std.TqdmDefaultWriteLock.th_lock  # type: ignore[attr-defined]
    return type("ProgressBar", (std.tqdm,), {"monitor_interval": 0, "_lock": lock})
