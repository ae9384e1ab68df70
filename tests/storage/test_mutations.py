"""Every field of every record, changed in a file whose checksum is right: an error, or sound results."""

import json
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest

import sdrplug
from sdrplug.options import option_names
from sdrplug.record import Record
from sdrplug.storage import files
from sdrplug.storage.encoding import decode_value
from sdrplug.storage.layout import check_records
from tests.cases import METHODS
from tests.storage.test_stored_form import list_record_types
from tests.storage.test_versions import DIRECTORY, FIXTURES, compute_outputs, find_tagged, read_file

# Records that no fit holds: `fit.theta`, and a helper that exists only while a link is fitted.
UNSAVED_RECORDS = {"sdrplug_plugins:Theta", "sdrplug_plugins:StratifiedLinkFit"}


def list_records(value):
    """Every record within a value."""
    if isinstance(value, Record):
        return [value, *list_records(list(value.__getstate__().values()))]
    if isinstance(value, tuple | list):
        return [record for item in value for record in list_records(item)]
    return []


@cache
def load_fixtures():
    """(path, fit) for every fixture, the smallest first."""
    return [(path, sdrplug.load(path)) for path in sorted(FIXTURES, key=lambda path: path.stat().st_size)]


def read_probe_rows(path):
    return np.array(json.loads(path.with_name("outputs.json").read_text())["X"])[:2]


@cache
def collect_cases():
    """For each record type, a (path, fit, record, field) for each type and rank that a field has."""
    cases = {}
    for path, fit in load_fixtures():
        for record in list_records(fit):
            for name, value in record.__getstate__().items():
                variant = value.ndim if isinstance(value, np.ndarray) else (type(value), value == ())
                key = name, variant, fit.classes is None
                cases.setdefault(type(record), {}).setdefault(key, (path, fit, record, name))
    return {cls: list(variants.values()) for cls, variants in cases.items()}


def generate_mutations(value):
    """Yield values of the wrong type, shape, dtype or range."""
    yield from (None, "text", 7, np.ones(3), (None,))
    if isinstance(value, np.ndarray):
        yield from (value[None], np.zeros((), value.dtype), value.astype(str))
        for axis, length in enumerate(value.shape):
            for count in {0, 1, max(length - 1, 0), length + 1} - {length}:
                yield np.resize(value, (*value.shape[:axis], count, *value.shape[axis + 1 :]))
        if value.dtype.kind in "fi":
            yield from (value.astype(dtype) for dtype in (complex, bool, ">f8", np.longdouble))
            for entry in (np.nan, np.inf) if value.dtype.kind == "f" else (-1000, 10**6):
                yield np.where(np.arange(value.size).reshape(value.shape) == value.size - 1, entry, value)
            yield value + 0.5 if value.dtype.kind == "i" else np.ones(value.shape, int)
    elif isinstance(value, tuple):
        yield from ((), value[1:], value + value[:1], (*value[1:], 10**6))
    elif isinstance(value, float):
        yield np.nan
    elif isinstance(value, int) and not isinstance(value, bool):
        yield from (0, -1, value + 1, 10**6, np.nan)


def clear_caches(fit):
    for record in list_records(fit):
        state = {name: getattr(record, name) for name in record.list_stored_fields()}
        record.__dict__.clear()
        record.__setstate__(state)


def assert_sound(fit, X, description):
    clear_caches(fit)
    try:
        outputs = compute_outputs(fit, X)
        str(fit.summary())
    except Exception as error:
        raise AssertionError(f"{description} loads, and then raises {error!r}") from error
    for name, values in outputs.items():
        assert values.dtype.kind != "f" or np.isfinite(values).all(), f"{description}: {name} is not finite"


def test_every_record_type_declares_a_layout_and_has_a_fixture():
    mutated = {base for cls in collect_cases() for base in cls.__mro__}
    for cls in list_record_types():
        assert "stored_layout" in vars(cls), cls
        assert cls in mutated or cls.stored_name in UNSAVED_RECORDS, cls


@pytest.mark.parametrize("cls", collect_cases(), ids=lambda cls: cls.__name__)
def test_a_mutated_field_is_refused_or_harmless(cls):
    for path, fit, record, name in collect_cases()[cls]:
        X, original = read_probe_rows(path), getattr(record, name)
        for value in (value for value in generate_mutations(original) if value is not original):
            record.__dict__[name] = value
            try:
                check_records(fit, {})
            except ValueError:
                continue
            else:
                assert_sound(fit, X, f"{path.name} with {name}={value!r:.200}")
            finally:
                record.__dict__[name] = original
                clear_caches(fit)


@pytest.mark.parametrize("tag", ["record", "method"])
def test_every_missing_or_unknown_field_is_named(tag):
    trees = {}
    for path in FIXTURES:
        header, arrays = read_file(path)
        if header["version"] == files.VERSION:
            trees |= {name: (fields, arrays) for name, fields in find_tagged(header["fit"], tag)}
    for name, (fields, arrays) in trees.items():
        with pytest.raises(ValueError, match="unknown fields surplus"):
            decode_value({tag: [name, fields | {"surplus": 1}]}, arrays, files.VERSION)
        for field in fields:
            remaining = {key: value for key, value in fields.items() if key != field}
            with pytest.raises(ValueError, match=f"lacks {field}"):
                decode_value({tag: [name, remaining]}, arrays, files.VERSION)


@pytest.mark.parametrize("method", METHODS)
def test_a_mutated_option_is_refused_or_harmless(method):
    path, fit = next((path, fit) for path, fit in load_fixtures() if fit.method == method)
    X, spec = read_probe_rows(path), fit.spec
    for name in option_names(type(spec)):
        for value in ("text", -1, np.nan, np.ones((2, 2))):
            try:
                fit.__dict__["spec"] = replace(spec, **{name: value})  # as `decode_value` builds it
            except (TypeError, ValueError):
                continue
            else:
                assert_sound(fit, X, f"{path.name} with {name}={value!r}")
            finally:
                fit.__dict__["spec"] = spec


def test_load_names_the_field_that_breaks_its_layout(tmp_path):
    fit = sdrplug.load(DIRECTORY / "format_2" / "boost.npz")
    fit.features[0, 0] = fit.schema.n_features
    fit.save(tmp_path / "fit.npz")
    with pytest.raises(ValueError, match=r"is damaged: the features of .* an index outside \[0, 4\)"):
        sdrplug.load(tmp_path / "fit.npz")


def test_a_record_without_a_layout_is_not_checked():
    @dataclass(frozen=True)
    class Unchecked(Record):
        scale: float

    @dataclass(frozen=True)
    class Checked(Unchecked):
        stored_layout = "scale>0"

    check_records(Unchecked([1.0]), {})
    for scale in ([1.0], -1.0):
        with pytest.raises(ValueError, match="the scale of its tests:Checked"):
            check_records(Checked(scale), {})
