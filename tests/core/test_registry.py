"""Plugins load one at a time, and a bad one costs only itself."""

import subprocess
import sys
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import sdrplug
from sdrplug import registry
from tests.cases import METHODS, problem


@dataclass(frozen=True, kw_only=True)
class LeastSquares(sdrplug.CandidateMethod):
    name = "least squares"

    def candidate(self, sample):
        b = sample.Z.T @ (sample.weights * sample.y[:, 0])
        return np.outer(b, b)


def listing(*classes, hook="sdrplug_methods"):
    return SimpleNamespace(**{hook: sdrplug.hookimpl(lambda: list(classes))})


def test_the_built_ins_are_registered():
    assert set(METHODS) <= set(sdrplug.methods())
    assert {"sequential", "permutation", "bic", "ladle", "cv", "stack"} <= set(sdrplug.selectors())
    assert "n_slices" in sdrplug.describe("sir")
    assert "n_folds" in sdrplug.describe("cv")


@pytest.mark.parametrize("select", [None, "permutation", "bic", "ladle", "cv"])
def test_one_formula_is_a_whole_method(select):
    X, y = problem()
    sdrplug.register(plugin := listing(LeastSquares))
    try:
        fit = sdrplug.run("least squares", X, y, select=select)
    finally:
        sdrplug.unregister(plugin)
    assert (
        sdrplug.subspace_distance(fit.directions, np.linalg.lstsq(X - X.mean(axis=0), y, rcond=None)[0])
        < 1e-10
    )
    assert "least squares" not in sdrplug.methods()


@pytest.mark.parametrize(
    ("plugin", "message"),
    [
        (
            listing(LeastSquares, type("Clash", (LeastSquares,), {"name": "sir"})),
            "'sir' is already registered",
        ),
        (listing(LeastSquares, int), "complete Method subclasses"),
        (listing(LeastSquares, hook="sdrplug_method"), "unknown hook"),
        (SimpleNamespace(), "lists nothing"),
    ],
)
def test_a_bad_plugin_leaves_no_trace(plugin, message):
    before = sdrplug.methods()
    with pytest.raises((ValueError, TypeError), match=message):
        sdrplug.register(plugin)
    assert sdrplug.methods() == before


def test_broken_and_clashing_installed_plugins_are_skipped(tmp_path, monkeypatch):
    header = "from tests.core.test_registry import LeastSquares, listing\n"
    (tmp_path / "a_broken.py").write_text("import not_installed")
    (tmp_path / "b_clashing.py").write_text(
        header + "plugin = listing(type('C', (LeastSquares,), {'name': 'sir'}))"
    )
    (tmp_path / "c_sound.py").write_text(header + "plugin = listing(LeastSquares)")
    (info := tmp_path / "extras-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extras\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[sdrplug]\na = a_broken\nb = b_clashing:plugin\nsir = c_sound:plugin\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(registry, "_registry", None)
    with pytest.warns(sdrplug.PluginWarning) as caught:
        names = sdrplug.methods()
    assert len(caught) == 2
    assert {*METHODS, "least squares"} <= set(names)
    assert sdrplug.describe("sir").startswith("sir: Sliced inverse regression")


@pytest.mark.skipif(sys.platform == "win32", reason="needs pthread_kill")
def test_an_interrupt_while_numba_loads_does_no_lasting_harm():
    code = """if True:
        import signal, sys, threading, sdrplug

        class Interrupter:
            def find_spec(self, name, *_):
                if name == "numba.core.decorators" and not sent:
                    sent.append(signal.pthread_kill(threading.main_thread().ident, signal.SIGINT))

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sent, (X, y) = [], sdrplug.datasets.make_linear(100, 3)
        sys.meta_path.insert(0, Interrupter())
        try:
            sdrplug.run("sir", X, y)
        except KeyboardInterrupt:
            print(sdrplug.run("sir", X, y).n_directions)
    """
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "1\n"


def test_importing_the_package_is_light():
    code = "import sys, sdrplug; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout.split()
    assert not {"numba", "scipy", "pandas", "matplotlib", "sklearn", "dask", "sdrplug_plugins"} & set(loaded)
