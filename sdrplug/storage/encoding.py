"""Converts between a fit and a tree of JSON values whose arrays are held separately."""

import math
from typing import Any

import numpy as np

from sdrplug import registry
from sdrplug.method import Method
from sdrplug.options import option_names
from sdrplug.record import Record
from sdrplug.runtime.arrays import Array
from sdrplug.table import Table

SEQUENCE_TYPES: dict[str, type] = {"table": Table, "list": list, "tuple": tuple}


class MissingPluginError(ValueError):
    """A file needs a plugin that is not installed."""


def encode_value(value: Any, arrays: dict[str, Array]) -> Any:
    """JSON for a value. Anything but a scalar becomes an object with one tag; arrays go to `arrays`."""

    def encode_mapping(items: dict[str, Any]) -> dict[str, Any]:
        if not all(isinstance(key, str) for key in items):
            raise TypeError("Cannot save a dict whose keys are not text.")
        return {key: encode_value(item, arrays) for key, item in items.items()}

    if isinstance(value, np.bool_ | np.integer | np.floating):
        value = value.item()
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else {"float": str(value)}
    if isinstance(value, np.ndarray):
        if value.dtype.hasobject:
            return {"objects": [encode_value(item, arrays) for item in value]}
        arrays[name := f"a{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Method):
        options = {name: getattr(value, name) for name in option_names(type(value))}
        return {"method": [value.name, encode_mapping(options)]}
    if isinstance(value, Record):
        return {"record": [value.stored_name, encode_mapping(value.__getstate__())]}
    if isinstance(value, dict):
        return {"dict": encode_mapping(value)}
    for tag, sequence_type in SEQUENCE_TYPES.items():
        if isinstance(value, sequence_type):
            return {tag: [encode_value(item, arrays) for item in value]}  # type: ignore[attr-defined]
    raise TypeError(f"Cannot save a {type(value).__name__}. If it is a class label, convert y to text first.")


def decode_value(tree: Any, arrays: dict[str, Array], version: int) -> Any:
    """The value that `encode_value` wrote in format `version`. Fields must be exactly the expected ones."""
    if not isinstance(tree, dict):
        return tree
    ((tag, body),) = tree.items()
    match tag:
        case "float":
            return float(body)
        case "array":
            return arrays[body]
        case "objects":
            return np.fromiter((decode_value(item, arrays, version) for item in body), object)
        case "dict":
            return {key: decode_value(item, arrays, version) for key, item in body.items()}
        case "method":
            method_type = find_method_type(body[0])
            options = method_type.upgrade_fields(decode_value({"dict": body[1]}, arrays, version), version)
            _require_fields(body[0], options, list(option_names(method_type)))
            return method_type(**options)
        case "record":
            return _build_record(body[0], decode_value({"dict": body[1]}, arrays, version), version)
    return SEQUENCE_TYPES[tag](decode_value(item, arrays, version) for item in body)


def find_method_type(name: str) -> Any:
    if name not in registry.methods():
        raise MissingPluginError(f"This file needs the method {name!r}: install or register its plugin.")
    return registry.lookup(name, Method)


def _build_record(name: str, fields: dict[str, Any], version: int) -> Record:
    from sdrplug.storage.migrations import replace_retired_record  # loads Numba

    name, fields = replace_retired_record(name, fields, version)
    if name not in Record.record_types:
        raise MissingPluginError(f"This file holds a {name}, and no installed plugin defines that.")
    record_type = Record.record_types[name]
    fields = record_type.upgrade_fields(fields, version)
    _require_fields(name, fields, record_type.list_stored_fields())
    record = object.__new__(record_type)
    record.__setstate__(fields)
    return record


def _require_fields(name: str, fields: dict[str, Any], expected: list[str]) -> None:
    if missing := [field for field in expected if field not in fields]:
        raise ValueError(f"its {name} lacks {', '.join(missing)}")
    if unexpected := [field for field in fields if field not in expected]:
        raise ValueError(f"its {name} has the unknown fields {', '.join(unexpected)}")
