"""X is read a block at a time, and never copied whole."""

import os
import subprocess
import sys

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import sdrplug
from sdrplug.data import rows
from tests.benchmarks.measure import peak_megabytes
from tests.cases import KERNEL, LINEAR, MIXTURES, pinned, problem


@pytest.fixture(scope="module")
def tall():
    return problem(300_000, 100)


@pytest.mark.parametrize("name", LINEAR + MIXTURES)
def test_extra_memory_is_a_small_part_of_x(name, tall):
    X, y = tall
    options = {"max_iter": 3, "tol": 0} if name in MIXTURES else {"n_cuts": 4} if "svm" in name else {}
    pinned(name, X[:500, :5], y[:500], **options).predict(X[:500, :5])  # compiles
    with threadpool_limits(1):
        assert peak_megabytes(lambda: pinned(name, X, y, **options).predict(X)) < X.nbytes / 4e6


@pytest.mark.parametrize("name", KERNEL)
def test_kernel_features_are_not_kept(name, monkeypatch):
    monkeypatch.setattr(rows, "_CACHE_FLOATS", 2**18)
    options = {"gamma": 0.1} | ({"n_cuts": 2} if name == "kpsvm" else {})
    with threadpool_limits(1):
        small, large = (
            peak_megabytes(lambda n=n: pinned(name, *problem(n, 3), **options)) for n in (10_000, 40_000)
        )
    assert large - small < 0.1 * 30_000 * 500 * 8 / 1e6


CAPPED = """
import resource, sys
import numpy as np, sdrplug
path, y = sys.argv[1], np.load(sys.argv[2])
X = np.load(path, mmap_mode="r")
calls = {"sir": {"n_directions": 2}, "lqpsvm": {"n_directions": 2, "n_cuts": 4},
         "sllim": {"n_components": 2, "n_latent": 1, "max_iter": 3, "tol": 0}}
for name, options in calls.items():
    sdrplug.run(name, X[:1000], y[:1000], **options).predict(X[:10])
used = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes * 3 // 4,) * 2)
for name, options in calls.items():
    print(np.std(sdrplug.run(name, X, y, **options).predict(X) - y))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_DATA")
def test_a_float32_file_that_the_process_has_no_room_for(tall, tmp_path):
    X, y = tall
    np.save(tmp_path / "X.npy", X.astype(np.float32))
    np.save(tmp_path / "y.npy", y)
    command = [sys.executable, "-c", CAPPED, tmp_path / "X.npy", tmp_path / "y.npy"]
    done = subprocess.run(
        command, check=True, stdout=subprocess.PIPE, env=os.environ | {"OMP_NUM_THREADS": "1"}
    )
    sir, svm, mixture = map(float, done.stdout.split())
    assert max(sir, svm) < 0.3
    assert mixture < y.std()


def test_a_memory_map_gives_the_same_fit(tmp_path):
    X, y = problem(5000, 30)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.array_equal(sdrplug.run("dr", mapped, y).predict(mapped), sdrplug.run("dr", X, y).predict(X))
