"""Rows that are not held in memory give the planes of those that are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import sdrplug
from sdrplug.data.splitter import draw_rows
from sdrplug_plugins.svm.design import Design
from tests.naive import svm
from tests.svm.planes import model_one, planes


@pytest.fixture
def both_ways(monkeypatch):
    def run(X, y, **options):
        held = sdrplug.run("lqpsvm", X, y, n_directions=1, **options)
        monkeypatch.setattr("sdrplug.data.rows._CACHE_FLOATS", 100)
        monkeypatch.setattr("sdrplug_plugins.svm.batched_solver.MAX_PASSES", 0)
        streamed = sdrplug.run("lqpsvm", X, y, n_directions=1, **options)
        assert not np.array_equal(streamed.offsets, held.offsets) or not held.normals.any()
        assert_allclose(streamed.normals, held.normals, atol=1e-5 * np.abs(held.normals).max(initial=1e-3))
        return held, streamed

    return run


@pytest.mark.parametrize("cost", [0.01, 100, 1e5])
@pytest.mark.parametrize("q", [1.0, 1.2, 1.5, 2.0, 3.0])
@pytest.mark.parametrize("kind", ["noisy", "separable", "symmetric", "discrete"])
def test_same_objective(both_ways, kind, q, cost):
    X, y = model_one(np.random.default_rng(0), 6000, 4)
    X = np.round(X) if kind == "discrete" else X
    y = {"separable": X[:, 0], "symmetric": X[:, 0] ** 2 + X[:, 1] ** 2}.get(kind, y)
    held, streamed = (planes(fit, X, y, cost=cost, q=q) for fit in both_ways(X, y, q=q, cost=cost, n_cuts=3))
    assert_allclose(
        [svm.objective(*pair) for pair in streamed], [svm.objective(*pair) for pair in held], 1e-7
    )


@pytest.mark.parametrize("q", [1.0, 2.0])
def test_weights_and_a_class_that_the_first_sample_misses(both_ways, monkeypatch, q):
    X, y = model_one(np.random.default_rng(0), 9000, 4)
    labels, samples, draw_sample = np.digitize(y, [-0.3, 0.3]), [], Design.sample
    unsampled = np.setdiff1d(np.arange(len(X)), draw_rows(len(X), 2000, 0))
    labels[unsampled[np.argsort(y[unsampled])[-2:]]] = 3

    def record_sample(design, size):
        samples.append(draw_sample(design, size))
        return samples[-1]

    monkeypatch.setattr(Design, "sample", record_sample)
    weights = 1 + np.arange(len(X)) % 3
    _, streamed = both_ways(X + 50, labels, q=q, response="categorical", sample_weight=weights)
    assert [set(sample.labels[:, 0]) for sample in samples] == [{0, 1, 2}]
    assert streamed.normals.shape == (4, 6)


def test_hundreds_of_columns(both_ways):
    both_ways(*model_one(np.random.default_rng(0), 2500, 210), n_cuts=2)
