"""The stored form cannot change without a new format version, fixtures for it, and a migration."""

import json
from dataclasses import dataclass

import pytest

import sdrplug
from sdrplug.options import option_names
from sdrplug.record import Record
from sdrplug.registry import lookup
from sdrplug.storage import files, migrations  # noqa: F401  (defines the retired records)
from tests.storage.test_versions import DIRECTORY, find_tagged, read_file

# Dataclass fields that only serve the lazy attributes, which are stored in their place.
TRANSIENT_FIELDS = {
    "sample",
    "target_mean",
    "cells",
    "overfitted",
    "provisional",
    "model_link",
    "residual_mean",
    "get_statistics",
}


def is_built_in(cls):
    return cls.__module__.partition(".")[0] in ("sdrplug", "sdrplug_plugins")


def list_record_types():
    sdrplug.methods()  # loads the plugins
    return [cls for cls in Record.record_types.values() if is_built_in(cls)]


def describe_stored_form():
    """The fields of every record that has its own stored name, and the options of every method."""
    methods = [lookup(name, sdrplug.Method) for name in sdrplug.methods()]
    return {
        "record": {cls.stored_name: sorted(cls.list_stored_fields()) for cls in list_record_types()},
        "method": {cls.name: sorted(option_names(cls)) for cls in methods if is_built_in(cls)},
    }


def test_the_stored_form_is_that_of_the_current_version():
    """To add a record or a method, add its entry. To change an entry, raise VERSION and write a migration."""
    expected = json.loads((DIRECTORY / f"format_{files.VERSION}" / "stored_form.json").read_text())
    assert describe_stored_form() == expected


def test_every_version_has_fixtures_and_the_current_ones_have_the_stored_form():
    form = describe_stored_form()
    for version in range(1, files.VERSION + 1):
        headers = [read_file(path)[0] for path in (DIRECTORY / f"format_{version}").glob("*.npz")]
        assert {header["version"] for header in headers} == {version}
    assert {header["method"] for header in headers} == set(form["method"])
    for tag, entries in form.items():
        for name, fields in find_tagged(headers, tag):
            assert sorted(fields) == entries[name]


def test_every_built_in_record_lists_all_its_fields():
    for cls in list_record_types():
        assert cls.declared_fields is not None, cls
        assert set(option_names(cls)) - set(cls.list_stored_fields()) <= TRANSIENT_FIELDS, cls


def test_two_records_cannot_share_a_stored_name():
    def define_record():
        @dataclass(frozen=True)
        class Duplicate(Record):
            value: int = 0

        return Duplicate

    define_record()
    assert define_record().list_stored_fields() == ["value"]  # a redefinition, as in a notebook
    with pytest.raises(TypeError, match="both have the stored name 'tests:Duplicate'"):

        class Duplicate(Record):
            pass
