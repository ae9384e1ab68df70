"""A value that is computed on first use."""

from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class Deferred(Generic[T]):
    """Calls `compute` once, and then releases it and the data that it refers to."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    def __call__(self) -> T:
        value = self._compute()
        self._compute = lambda: value
        return value
