"""Plots with smoothers, several panels, intervals and held-out scores."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import sdrplug
from sdrplug import plot
from sdrplug.plot.smoother import SPAN, compute_local_linear_fit
from tests.cases import problem
from tests.edges.test_plot import literal_texts, ordered, points

X, y = problem()
FRAME = pd.DataFrame(X, columns=["$a$", "b", "c", "d"]).assign(site=np.where(X[:, 3] > 0, "$u$", "_v"))
FIT = sdrplug.run("sir", FRAME, y, n_directions=2)


def test_smoother_is_weighted_least_squares():
    for point in (-1.0, 0.3, 2.0):
        distances = np.abs(X[:, 0] - point)
        weights = np.maximum(1 - (distances / np.quantile(distances, SPAN)) ** 3, 0) ** 3
        expected = np.polyval(np.polyfit(X[:, 0], y, 1, w=np.sqrt(weights)), point)
        assert_allclose(compute_local_linear_fit(X[:, 0], y, np.array([point])), expected, rtol=1e-4)
    assert_allclose(compute_local_linear_fit(np.zeros(240), y, np.zeros(1)), y.mean())


def test_marginals_and_residuals_draw_the_fit():
    for ax, scores in zip(plot.marginals(FIT, FRAME, y), FIT.transform(FRAME).T, strict=True):
        assert_allclose(points(ax), ordered(scores, y))
        grid, curve = ax.lines[0].get_data()
        assert_allclose(curve, compute_local_linear_fit(scores, y, grid))
    assert_allclose(
        points(plot.residuals(FIT, FRAME, y)), ordered(FIT.predict(FRAME), y - FIT.predict(FRAME))
    )


def test_pairs_are_coloured_by_the_group():
    grid = plot.pairs(FIT, FRAME, y, groups="site", axes=Figure().subplots(3, 3))
    assert pyplot.get_fignums() == []
    scores, drawn = FIT.transform(FRAME), grid[2, 0].collections[0]
    assert_allclose(points(grid[2, 0]), ordered(scores[:, 0], y))
    colors = drawn.get_facecolors()[np.argsort(drawn.get_offsets()[:, 0]), 0]
    sites = FRAME.site.to_numpy()[np.argsort(scores[:, 0])]
    assert ((colors == colors[0]) == (sites == sites[0])).all()
    assert {"$u$", "_v", "site"} <= literal_texts(grid[0, 0])
    with pytest.raises(TypeError, match="3 × 3"):
        plot.pairs(FIT, FRAME, y, axes=Figure().subplots(2, 2))


@pytest.mark.parametrize("standardize", [True, False])
def test_loadings_have_the_bootstrap_intervals(standardize):
    spread = sdrplug.bootstrap(FIT, FRAME, y, n_resamples=20)
    ax = plot.loadings(FIT, directions=1, standardize=standardize, intervals=spread)
    order = [FIT.feature_names.index(text.get_text()) for text in ax.get_yticklabels()]
    table = spread.to_frame().query("direction == 2")[["lower", "upper"]].to_numpy()
    expected = table if standardize else np.column_stack([spread.lower[:, 1], spread.upper[:, 1]])
    assert_allclose(np.array(ax.collections[0].get_segments())[..., 0], expected[order])


def test_score_axis_points_as_the_standardised_loadings():
    scaled = X * [1, 1e-3, 1, 1]
    response = X[:, 0] - 0.5 * X[:, 1]
    fit = sdrplug.run("sir", scaled, response, n_directions=1)
    assert fit.loading_signs[0] == -1
    assert "opposite sign in transform: 1" in fit.summary()
    assert plot.summary(fit, scaled, response).xaxis.get_inverted()


def test_wide_data_does_not_separate_random_labels(tmp_path):
    random = np.random.default_rng(0)
    wide, labels = random.standard_normal((80, 300)), np.arange(80) % 2 == 0

    def measure_separation(fit, **options):
        return abs(np.corrcoef(points(plot.summary(fit, wide, labels, **options)).T)[0, 1])

    fit = sdrplug.run("sir", wide, labels, n_directions=1)
    fit.save(tmp_path / "fit.npz")
    assert measure_separation(fit, held_out=False) > 0.8
    assert measure_separation(fit) < 0.35
    assert measure_separation(sdrplug.load(tmp_path / "fit.npz"), held_out=True) < 0.35
    new_rows = random.standard_normal(wide.shape)
    assert_allclose(points(plot.summary(fit, new_rows, labels))[:, 0], np.sort(fit.transform(new_rows)[:, 0]))
    wide[labels, :40] += 1.5
    assert measure_separation(sdrplug.run("sir", wide, labels, n_directions=1)) > 0.8


def test_incomplete_rows_are_left_out_and_ordered_classes_stay_in_order():
    grades = pd.Series(pd.cut(y, [-9, 0, 1.5, 99], labels=["low", "mid", "high"])).mask(FRAME.index == 1)
    frame = FRAME.assign(b=FRAME.b.mask(FRAME.index == 0))
    ax = plot.marginals(sdrplug.run("sir", frame, grades, missing="drop"), frame, grades)[0]
    assert [text.get_text() for text in ax.get_yticklabels()] == ["low", "mid", "high"]
    assert "238 of 240 rows" in ax.get_title()


def test_assumption_plot_shows_the_worst_predictor():
    frame = FRAME.assign(**{"$a$": np.exp(X[:, 0])})
    grid = plot.assumptions(sdrplug.run("sir", frame, y, n_directions=1), frame, y)
    assert {"skewness: fails", "standardised $a$"} <= literal_texts(grid[1, 0])
    assert_allclose(
        points(grid[1, 0])[:, 1], np.sort(frame["$a$"] - frame["$a$"].mean()) / frame["$a$"].std(ddof=0)
    )
