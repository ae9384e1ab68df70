"""The one way that loops are compiled."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache

P = ParamSpec("P")
R = TypeVar("R")

# Full fastmath would make tests for NaN and infinity meaningless.
_compile = partial(numba.njit, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class _CheckedCache(FunctionCache):
    """Numba's disk cache, with an error that says where a damaged file is."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except (EOFError, pickle.UnpicklingError) as error:
            raise RuntimeError(
                f"Numba's cache in {self.cache_path} has a truncated or damaged file. "
                "Delete the .nbi and .nbc files in that directory: they are compiled again on first use."
            ) from error


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function with Numba, without the GIL and with a cache on disk.

    Numba's cache watches only the kernel's own file: keep kernels that call each other, and the
    constants that they read, in one file. Kernels do not check bounds.
    """
    dispatcher: Any = _compile()(function)
    with suppress(RuntimeError):  # no cache directory is writable
        # This is what `cache=True` does with FunctionCache.
        dispatcher._cache = _CheckedCache(function)  # type: ignore[no-untyped-call]
    return cast(Callable[P, R], dispatcher)
