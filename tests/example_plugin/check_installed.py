"""Run after `pip install ./tests/example_plugin`. Nothing here imports or registers the plugin."""

import subprocess
import sys

import numpy as np

import sdrplug
from sdrplug.datasets import make_linear
from sdrplug.testing import check_method, check_selector


def test_the_entry_point_is_found_beside_the_built_ins():
    assert {"cume", "sir"} <= set(sdrplug.methods())
    assert {"ratio", "cv"} <= set(sdrplug.selectors())
    assert "trim" in sdrplug.describe("cume")


def test_the_method_conforms():
    assert check_method("cume") is None


def test_the_selector_conforms():
    assert check_selector("ratio") is None


def test_they_find_the_direction():
    fit = sdrplug.run("cume", *make_linear(500, 6), select="ratio")
    assert sdrplug.subspace_distance(fit.directions, np.eye(6)[0]) < 0.15


def test_a_saved_fit_loads_in_a_fresh_process(tmp_path):
    X, y = make_linear(200, 4)
    fit = sdrplug.run("cume", X, y, trim=0.1)
    fit.save(tmp_path / "fit.npz")
    np.save(tmp_path / "X.npy", X)
    code = "import numpy, sdrplug; numpy.save('out', sdrplug.load('fit.npz').predict(numpy.load('X.npy')))"
    subprocess.run([sys.executable, "-W", "error", "-c", code], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), fit.predict(X))
