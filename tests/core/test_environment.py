"""Unusual processes: no terminal, no threaded BLAS, interpreter shutdown, and a damaged cache."""

import io
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
import threadpoolctl

import sdrplug
from sdrplug.runtime import threads
from sdrplug.runtime.progress import set_progress_mode, track_progress


def test_thread_count_without_a_threaded_blas(monkeypatch):
    serial = SimpleNamespace(internal_api="openblas", info=lambda: {"threading_layer": "disabled"})
    controller = SimpleNamespace(select=lambda user_api: SimpleNamespace(lib_controllers=[serial]))
    monkeypatch.setattr(threadpoolctl, "ThreadpoolController", lambda: controller)
    monkeypatch.setattr(threads, "_libraries", threads._libraries.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(5), raising=False)
    for variable, expected in (("3", 3), ("4,2", 4), ("", 5)):
        monkeypatch.setenv("OMP_NUM_THREADS", variable)
        with threads.serial_blas as thread_count:
            assert thread_count == expected


def test_progress_without_standard_error(monkeypatch):
    monkeypatch.setattr(sys, "stderr", None)
    with set_progress_mode(True):
        assert list(track_progress(range(3), "label")) == [0, 1, 2]


def test_progress_in_a_notebook_is_a_text_bar(monkeypatch, capsys):
    shell = SimpleNamespace(config={"IPKernelApp": {}})
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    clock = iter(range(0, 1000, 2))
    monkeypatch.setattr("tqdm.std.time", lambda: next(clock))
    with set_progress_mode(None):
        list(track_progress(range(3), "label"))
    assert "label" in capsys.readouterr().err


SHUTDOWN_SCRIPT = """
import atexit, multiprocessing, sys, threading
import sdrplug

def fit_and_save(name):
    fit = sdrplug.run("dr", *sdrplug.datasets.make_linear(30_000, 40), n_directions=1)
    fit.save(f"{sys.argv[1]}/{name}.npz")
    sdrplug.run("dr", *sdrplug.datasets.make_linear(), progress=True)
    assert multiprocessing.get_start_method(allow_none=True) is None
    print(name)

atexit.register(fit_and_save, "atexit")
threading.Thread(target=lambda: (threading.main_thread().join(), fit_and_save("thread"))).start()
"""


def test_fits_at_shutdown_work_and_leave_the_start_method_unset(tmp_path):
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, "-c", SHUTDOWN_SCRIPT, str(tmp_path)]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert result.stdout.split() == ["thread", "atexit"], result.stderr
    assert sdrplug.load(tmp_path / "atexit.npz").n_directions == 1


def add_one(value):
    return value + 1


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="needs the JIT")
@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("size", [0, 30])
def test_truncated_cache_file_error_names_the_directory(suffix, size, tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert sdrplug.kernel(add_one)(1) == 2
    (path,) = tmp_path.rglob(f"*.{suffix}")
    os.truncate(path, size)
    with pytest.raises(RuntimeError) as error:
        sdrplug.kernel(add_one)(1)
    assert str(path.parent) in str(error.value)


def test_hook_may_return_none():
    class OptionalPlugin:
        @sdrplug.hookimpl
        def sdrplug_methods(self):
            return None

    plugin, names = OptionalPlugin(), sdrplug.methods()
    sdrplug.register(plugin)
    assert sdrplug.methods() == names
    sdrplug.unregister(plugin)


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
def test_descriptions_print_in_any_encoding(encoding, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    for name in (*sdrplug.methods(), *sdrplug.selectors()):
        print(sdrplug.describe(name), flush=True)
    assert b"Sigma_h" in stream.buffer.getvalue()


def test_install_advice_names_no_package_index():
    root = Path(__file__).parents[2]
    paths = [root / "README.md", *root.glob("docs/*.md"), *Path(sdrplug.__file__).parent.rglob("*.py")]
    assert [path.name for path in paths if "install 'sdrplug[" in path.read_text("utf-8")] == []
