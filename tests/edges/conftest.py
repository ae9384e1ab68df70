import importlib
import sys
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import sdrplug

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def example(monkeypatch):
    """The example third-party plugin, registered without being installed."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "example_plugin" / "src")
    module = importlib.import_module("sdrplug_cume")
    sdrplug.register(module)
    yield module
    sdrplug.unregister(module)
    del sys.modules["sdrplug_cume"]
