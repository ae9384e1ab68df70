"""Dask arrays on a cluster of two worker processes give the in-memory results."""

import os
from contextlib import suppress
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.data.rows import Rows
from sdrplug.spectral import sample
from tests.cases import LINEAR, METHODS, pinned, problem

X, y = problem(9000, 6)
CHUNKS = ((1000, 3500, 1, 0, 4499), (2, 4))


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.mark.parametrize("name", METHODS)
def test_the_fit_is_the_in_memory_one(client, name):
    chunked, weights = da.from_array(X, CHUNKS), np.arange(len(y)) % 3
    here = pinned(name, X, y, sample_weight=weights)
    there = pinned(name, chunked, da.from_array(y, 700), sample_weight=weights)
    assert name not in LINEAR or sdrplug.subspace_distance(here.directions, there.directions) < 1e-6
    for verb in ("transform", "predict"):
        lazy = getattr(there, verb)(chunked)
        assert isinstance(lazy, da.Array)
        # Nyström's normal equations amplify the rounding of another order of summation.
        tolerance = 1e-4 if name in ("gp", "auto") else 1e-6
        assert_allclose(lazy.compute(), getattr(here, verb)(X), atol=tolerance)


@pytest.mark.parametrize(
    ("name", "select"),
    [
        ("save", "sequential"),
        ("dr", "permutation"),
        ("phd", "ladle"),
        ("lqpsvm", "bic"),
        ("sir", "cv"),
        ("sllim", "stack"),
    ],
)
def test_selectors_choose_as_they_do_in_memory(client, name, select):
    here, there = (sdrplug.run(name, V, y, select=select) for V in (X, da.from_array(X, 4000)))
    assert there.selection.chosen == here.selection.chosen
    assert_allclose(
        da.compute(*there.predict_interval(da.from_array(X[:50], 20))),
        here.predict_interval(X[:50]),
        atol=1e-6,
    )


def test_labels_and_tests(client):
    labels, chunked = np.where(y > 1, "high", "low"), da.from_array(X.astype(np.float32), CHUNKS)
    here, there = (sdrplug.run("sir", V, labels) for V in (X.astype(np.float32), chunked))
    assert np.array_equal(there.predict(chunked).compute(), here.predict(X.astype(np.float32)))
    tests = [
        [row["statistic"] for row in here.coordinate_tests(V, labels)]
        for V in (X.astype(np.float32), chunked)
    ]
    assert_allclose(*tests, rtol=1e-6)


def test_a_bad_entry_is_located(client):
    bad = X.copy()
    bad[[4600, 8000], 3] = np.nan
    with pytest.raises(ValueError, match="column 3, first at row 4600"):
        pinned("sir", da.from_array(bad, CHUNKS), y)


@pytest.mark.parametrize("name", ["dr", "psvm", "sllim"])
def test_only_bounded_samples_are_gathered(client, monkeypatch, name):
    large, response = problem(100_000, 3)
    sizes, take = [], Rows.take

    def counted(rows, index=None):
        block = take(rows, index)
        sizes.append(len(block) * rows.distributed)
        return block

    monkeypatch.setattr(Rows, "take", counted)
    pinned(name, da.from_array(large, (50_000, 3)), response)
    assert 0 < sum(sizes) < 15_000


def test_a_method_that_wants_all_of_z_is_refused(client, monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class Greedy(sdrplug.CandidateMethod):
        name = "greedy"

        def candidate(self, sample):
            return sample.Z.T @ sample.Z

    monkeypatch.setattr(sample, "_MOST_GATHERED", 1000)
    with pytest.raises(ValueError, match=r"sample\.Z would need .* sample\.rows"):
        sdrplug.run(Greedy(), da.from_array(X, CHUNKS), y)


def test_a_fit_survives_the_loss_of_a_worker(client, tmp_path):
    def read(block):
        """The worker that makes the tenth read dies in the middle of it."""
        if block.size:
            with (tmp_path / "reads").open("a") as log:
                log.write(".")
            if (tmp_path / "reads").stat().st_size >= 10:
                with suppress(FileExistsError):
                    (tmp_path / "died").mkdir()
                    os._exit(1)
        return block

    fit = pinned("psvm", da.from_array(X, (3000, 6)).map_blocks(read, meta=X[:0]), y)
    assert (tmp_path / "died").exists()
    assert sdrplug.subspace_distance(fit.directions, pinned("psvm", X, y).directions) < 1e-6
