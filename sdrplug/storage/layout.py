"""Checks loaded records against their `stored_layout`, because compiled loops do not check bounds."""

import inspect
import math
import re
from collections import ChainMap
from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from sdrplug.fit import Fit
from sdrplug.record import Record, Versioned
from sdrplug.runtime.arrays import Array, Index
from sdrplug.table import Table

# The groups are the field, its shape, an operator, and the operand.
ENTRY_PATTERN = re.compile(r"(\w+)(?:\(([\w+,?]+)\))?(>=|>|<|=|~)?(\w*)")
SCHEMA_DIMENSIONS = ("P", "L")  # these also hold in the fits that a fit contains


def check_records(value: Any, shared: dict[str, int]) -> None:
    """Raise ValueError if a record within `value` breaks its layout. shared: the upper-case dimensions."""
    if isinstance(value, Fit):
        shared = {name: shared[name] for name in SCHEMA_DIMENSIONS if name in shared}
    if isinstance(value, Record):
        for name in value.list_stored_fields():
            check_records(getattr(value, name), shared)
        if "stored_layout" in vars(type(value)):
            _RecordChecker(value, shared).check_fields()
    elif isinstance(value, tuple | list):
        for item in value:
            check_records(item, shared)


class _RecordChecker:
    """Checks one record. A dimension takes its value from its first use."""

    def __init__(self, record: Record, shared: dict[str, int]) -> None:
        self.record, self.shared = record, shared
        self.dimensions: ChainMap[str, int] = ChainMap({}, shared)

    def check_fields(self) -> None:
        annotations, entries = _read_declarations(type(self.record))  # type: ignore[arg-type]
        for name, annotation in annotations.items():
            if not _matches_annotation(getattr(self.record, name), annotation):
                raise self._build_error(name, "has the wrong type, or is NaN")
        for name, shape, operator, operand in entries:
            if (value := getattr(self.record, name)) is not None:
                self._check_shape(name, value, shape)
                self._check_values(name, value, operator, operand)
            elif not (shape or operator):
                raise self._build_error(name, "is None")
        for name, length in self.record.derive_dimensions().items():
            if not self._bind_axis(name, length):
                raise self._build_error(f"dimension {name}", f"is {length}, not {self.dimensions[name]}")

    def _check_shape(self, name: str, value: Any, shape: str) -> None:
        if not shape:
            return
        actual, axes = value.shape if isinstance(value, np.ndarray) else (len(value),), shape.split(",")
        if axes[-1].endswith("?") and len(actual) < len(axes):
            axes.pop()
        if len(actual) != len(axes) or not all(map(self._bind_axis, axes, actual)):
            known = [
                f"{key}={size}" for key, size in self.dimensions.items() if key in re.split(r"\W", shape)
            ]
            raise self._build_error(name, f"has shape {actual}, not ({shape}) {' '.join(known)}".rstrip())

    def _check_values(self, name: str, value: Any, operator: str, operand: str) -> None:
        if isinstance(value, np.ndarray):
            if value.dtype not in ((np.int32, np.int64) if operator == "<" else (np.float32, np.float64)):
                raise self._build_error(name, f"has dtype {value.dtype}")
            if (np.isnan(value) if operator == "~" else ~np.isfinite(value)).any():
                raise self._build_error(name, "is not finite")
        if operator == "=" and not self._bind_axis(operand, value):
            raise self._build_error(name, f"is {value}, which does not match the arrays")
        if operator == "<":
            limit = self.dimensions.get(operand, math.inf)
            if not np.all(np.greater_equal(value, 0) & np.less(value, limit)):
                raise self._build_error(name, f"holds an index outside [0, {limit})")
        if operator.startswith(">") and not np.all(value > 0 if operator == ">" else value >= 0):
            raise self._build_error(name, f"must be {operator} 0")

    def _bind_axis(self, axis: str, length: int) -> bool:
        """Whether a sum of integers and dimensions, of which at most one is new, can equal `length`."""
        new_name = None
        for term in axis.rstrip("?").split("+"):
            if term.isdigit() or term in self.dimensions:
                length -= int(term) if term.isdigit() else self.dimensions[term]
            else:
                new_name = term
        if new_name is None or length < 0:
            return length == 0
        if new_name != "_":
            (self.shared if new_name[0].isupper() else self.dimensions)[new_name] = length
        return True

    def _build_error(self, name: str, problem: str) -> ValueError:
        return ValueError(f"the {name} of its {self.record.stored_name} {problem}")


@cache
def _read_declarations(cls: type[Record]) -> tuple[dict[str, Any], list[tuple[str, ...]]]:
    """The annotation of each stored field, and the layout entries of the class and its bases."""
    annotations, entries = {}, []
    for base in reversed(cls.__mro__):
        annotations.update(inspect.get_annotations(base))
        for text in vars(base).get("stored_layout", "").split():
            if (match := ENTRY_PATTERN.fullmatch(text)) is None:
                raise TypeError(f"{base.__name__}.stored_layout has the invalid entry {text!r}")
            entries.append(match.groups(""))
    for name in set(cls.list_stored_fields()) - set(annotations):  # the lazy attributes
        result = inspect.get_annotations(getattr(cls, name).compute).get("return", Any)
        annotations[name] = Record | None if result is Any else result
    return {name: annotations[name] for name in cls.list_stored_fields()}, entries


def _matches_annotation(value: Any, annotation: Any) -> bool:
    """`Any` and a forward reference stand for a record or a method."""
    if annotation is Any or isinstance(annotation, str):
        return isinstance(value, Versioned)
    if annotation == Index:
        return isinstance(value, np.ndarray) and value.dtype.kind == "i"
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType):
        return any(_matches_annotation(value, argument) for argument in arguments)
    if origin is get_origin(Array):  # from NumPy 2.5 that is a type alias, and not a class
        return isinstance(value, np.ndarray)
    if origin is float:
        return isinstance(value, int | float) and not math.isnan(value)
    if not isinstance(value, origin):
        return False
    if origin is Table:
        return all(isinstance(row, dict) for row in value)
    return origin is not tuple or all(_matches_annotation(item, arguments[0]) for item in value)
