"""Checks for the options of methods and selectors."""

import math
from collections.abc import Collection, Sequence
from dataclasses import fields
from difflib import get_close_matches
from typing import Any, TypeAlias

import numpy as np

Size: TypeAlias = int | Sequence[int] | None


def option_names(cls: Any) -> tuple[str, ...]:
    """The fields of a dataclass."""
    return tuple([field.name for field in fields(cls)])


def unknown(what: str, name: object, known: Collection[str]) -> str:
    """The message for a name that is not among the known ones."""
    near = get_close_matches(str(name).lower(), list(known), n=2)
    hint = f" Did you mean {' or '.join(map(repr, near))}?" if near else ""
    return f"Unknown {what} {name!r}.{hint} Choose from: {', '.join(known)}."


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(unknown(name, value, choices))


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}.")


def check_integer(name: str, value: Any, low: int, high: int = 10**9) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if not low <= value <= high:
        raise ValueError(f"{name} must be at least {low} and at most {high}, not {value}.")


def check_number(name: str, value: Any, low: float, high: float = math.inf, ends: str = "[)") -> None:
    """Check that value is in the interval from low to high, whose brackets are `ends`."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    if not (low < value < high or (value == low and ends[0] == "[") or (value == high and ends[1] == "]")):
        raise ValueError(f"{name} must be in the range {ends[0]}{low:g}, {high:g}{ends[1]}, not {value}.")


def clean_size(name: str, value: Any, low: int) -> Size:
    """A size as None, an int, or a sorted tuple of candidates."""
    if value is None:
        return None
    if not isinstance(value, list | tuple | range | np.ndarray):
        check_integer(name, value, low)
        return int(value)
    if not 1 <= len(value) <= 1000:
        raise ValueError(f"{name} must list between 1 and 1000 candidates, not {len(value)}.")
    for each in value:
        check_integer(name, each, low)
    return tuple(sorted({int(each) for each in value}))


def listed(size: Size, default: Sequence[int]) -> list[int]:
    """The candidates for a size."""
    return [size] if isinstance(size, int) else list(default if size is None else size)
