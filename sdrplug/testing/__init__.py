"""Conformance checks for plugin authors. They need no test framework: a failure is an `AssertionError`."""

from sdrplug.testing.harness import ConformanceError
from sdrplug.testing.methods import check_method
from sdrplug.testing.selectors import check_selector

__all__ = ["ConformanceError", "check_method", "check_selector"]
