"""Saved files: whole round trips, and clean refusals."""

import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import sdrplug
from sdrplug.storage import files
from sdrplug_plugins.moments import sir
from tests.cases import METHODS, MIXTURES, pinned, problem

FIXTURES = Path(__file__).parent / "format_1"
X, y = problem()
FRAME = pd.DataFrame(X, columns=["<b>", "é", "a b", "3"])


def outputs(fit):
    numbers = fit.predict_interval(FRAME) if fit.classes is None else fit.predict_proba(FRAME)
    arrays = [fit.predict(FRAME), fit.transform(FRAME), np.array(numbers)]
    return (
        [array.tolist() for array in arrays],
        fit.feature_names,
        str(fit.summary()),
        repr(fit),
        fit.selection,
    )


def test_every_method_survives_in_a_fresh_process(tmp_path):
    fits = [sdrplug.run(name, FRAME, y) for name in METHODS]
    fits += [pinned(name, FRAME, y if name in MIXTURES else np.where(y > 1, "é", "no")) for name in METHODS]
    for k, fit in enumerate(fits):
        fit.save(tmp_path / f"{k}.npz")
    code = f"""
import pickle, sys, sdrplug
fits = [sdrplug.load(f"{{sys.argv[1]}}/{{k}}.npz") for k in range({len(fits)})]
from tests.storage.test_files import outputs
pickle.dump([outputs(fit) for fit in fits], sys.stdout.buffer)
"""
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path], check=True, stdout=subprocess.PIPE, cwd=FIXTURES.parents[2]
    )
    assert pickle.loads(done.stdout) == [outputs(fit) for fit in fits]


@pytest.mark.parametrize("name", METHODS)
def test_pickles_work_and_hold_no_training_sample(name):
    fit = sdrplug.run(name, FRAME, y)
    stored = pickle.dumps(fit)
    assert outputs(pickle.loads(stored)) == outputs(fit)
    assert not any(value.tobytes() in stored for value in (*X[:20, 0], *X[:20, 3]))


@pytest.mark.parametrize(
    "labels",
    [
        y > 1,
        np.digitize(y, [0, 1]),
        pd.Categorical(np.digitize(y, [0, 1]) / 2),
        pd.Series(y > 1).map(str),
        np.where(y > 1, b"a", b"b"),
    ],
    ids=["booleans", "integers", "categories", "pandas text", "bytes"],
)
def test_labels_keep_their_type(tmp_path, labels):
    fit = sdrplug.run("sir", X, labels, response="categorical")
    fit.save(tmp_path / "fit")
    loaded = sdrplug.load(tmp_path / "fit")
    assert loaded.classes.dtype == fit.classes.dtype
    assert_array_equal(loaded.predict(X), fit.predict(X))


def test_a_loaded_fit_can_be_saved_again_and_tested(tmp_path):
    fit = pinned("lqpsvm", X, y)
    fit.save(tmp_path / "a")
    sdrplug.load(tmp_path / "a").save(tmp_path / "b")
    loaded = sdrplug.load(tmp_path / "b")
    assert_array_equal(loaded.predict_interval(X), fit.predict_interval(X))
    assert_array_equal(loaded.standard_errors(X, y), fit.standard_errors(X, y))


@pytest.fixture
def saved(tmp_path):
    pinned("sir", X, y).save(tmp_path / "fit.npz")
    return tmp_path / "fit.npz"


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def disk_full(file, **arrays):
        file.write(b"half")
        raise OSError("no space")

    before = saved.read_bytes()
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="no space"):
        pinned("dr", X, y).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


def test_foreign_and_truncated_files_are_refused(saved):
    for content in (b"", b"a,b\n1,2\n", saved.read_bytes()[:-100], pickle.dumps(X)):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="not a saved sdrplug fit"):
            sdrplug.load(saved)
    np.savez(saved, header=np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="not a saved sdrplug fit"):
        sdrplug.load(saved)


def test_a_newer_file_is_refused(saved, monkeypatch):
    monkeypatch.setattr(files, "VERSION", 0)
    with pytest.raises(ValueError, match="upgrade sdrplug"):
        sdrplug.load(saved)


def test_a_missing_plugin_is_named(saved):
    sdrplug.unregister(sir)
    try:
        with pytest.raises(ValueError, match="needs the method 'sir'"):
            sdrplug.load(saved)
    finally:
        sdrplug.register(sir)


def mutated(content, random):
    content = bytearray(content)
    start = int(random.integers(len(content)))
    content[start : start + int(random.integers(4))] = random.bytes(int(random.integers(4)))
    return bytes(content)


@pytest.mark.parametrize("kind", ["psvm", "average"])
def test_mutated_files_are_refused_or_unharmed(tmp_path, kind):
    """Half the mutations are inside members, whose zip checksums are then made right again."""
    source, path, random = FIXTURES / f"{kind}.npz", tmp_path / "fit.npz", np.random.default_rng(0)
    original, refused = sdrplug.load(source), 0
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    tracemalloc.start()
    try:
        for turn in range(200):
            if turn % 2:
                path.write_bytes(mutated(source.read_bytes(), random))
            else:
                victim = random.choice(["header.npy", random.choice(list(members))])
                with zipfile.ZipFile(path, "w") as archive:
                    for name, content in members.items():
                        archive.writestr(name, mutated(content, random) if name == victim else content)
            try:
                fit = sdrplug.load(path)
            except ValueError:
                refused += 1
            else:
                assert_array_equal(fit.predict(X[:5]), original.predict(X[:5]))
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
    assert refused > 150


def test_saving_keeps_the_mode_and_follows_a_symlink(saved):
    saved.chmod(0o600)
    (link := saved.with_name("latest.npz")).symlink_to(saved)
    pinned("dr", X, y).save(link)
    assert link.is_symlink()
    assert saved.stat().st_mode & 0o777 == 0o600
    assert sdrplug.load(saved).method == "dr"


def test_a_missing_directory_is_reported_with_the_requested_path(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        pinned("sir", X, y).save(tmp_path / "missing" / "fit.npz")
    assert caught.value.filename == str(tmp_path / "missing" / "fit.npz")
