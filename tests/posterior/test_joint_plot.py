"""The plot of a joint posterior."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import sdrplug
from sdrplug import plot

RANDOM = np.random.default_rng(0)
Y = pd.DataFrame(RANDOM.uniform(-1, 1, (600, 3)), columns=["$a$", "b", "c"])
X = np.c_[Y["$a$"] ** 2, Y.b, Y.c] + 0.03 * RANDOM.normal(size=(600, 3))


@pytest.fixture(scope="module")
def fit():
    labels = (Y["$a$"] * 3 + 3).astype(int).to_numpy()
    return sdrplug.run("gllim", X, Y, init=labels, n_latent=0, max_iter=3, tol=0, bounds=(-1, 1))


def test_regions_hold_their_probability_and_modes_are_marked(fit):
    row = np.array([0.5, np.nan, 0.2])
    ax = plot.joint_posterior(fit, row, [0.7, 0, 0.2], targets=("c", "$a$"), ax=Figure().subplots())
    draws = fit.posterior(row[None]).sample(2000, random_state=1)[0][:, [2, 0]]
    inner = ax.collections[0].get_paths()[-1]
    assert_allclose(inner.contains_points(draws).mean(), 0.5, atol=0.05)
    assert_allclose(
        sorted(ax.lines[0].get_xydata().tolist(), key=lambda xy: xy[1]), [[0.2, -0.7], [0.2, 0.7]], atol=0.05
    )
    assert_allclose(ax.lines[1].get_xydata(), [[0.2, 0.7]])
    assert (ax.get_xlabel(), ax.get_ylabel(), ax.yaxis.label.get_parse_math()) == ("c", "$a$", False)


@pytest.mark.parametrize(
    ("rows", "targets", "message"),
    [
        (X[:2], (0, 1), "1 posterior"),
        (X[0], (1, 1), "two different"),
        (X[0], "b", "two different"),
        (X[0] * np.nan, (0, 1), "no observed"),
    ],
)
def test_bad_arguments(fit, rows, targets, message):
    with pytest.raises(ValueError, match=message):
        plot.joint_posterior(fit, rows, targets=targets)
