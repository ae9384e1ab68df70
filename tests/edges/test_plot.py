from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid

import sdrplug
from sdrplug import plot
from sdrplug.datasets import make_bowl, make_linear
from sdrplug.estimators import SDRTransformer
from sdrplug.fit import Selection
from sdrplug.table import Table

ODD = ["<b>", "$x$", "a_b^c", "_hidden", r"$\nonsense{$"]


def points(ax, number=0):
    """A scatter's points, sorted."""
    return ordered(*np.asarray(ax.collections[number].get_offsets()).T)


def ordered(across, up):
    return np.column_stack([across, up])[np.argsort(across)]


def literal_texts(ax):
    """What the rendered figure shows without reading it as TeX."""
    ax.figure.canvas.draw()
    return {text.get_text() for text in ax.figure.findobj(Text) if not text.get_parse_math()}


@pytest.fixture(scope="module")
def bowl():
    X, y = make_bowl(300, 5)
    X, y = pd.DataFrame(X * [1, 10, 1, 1, 1], columns=ODD), pd.Series(y, name="$y$")
    return sdrplug.run("dr", X, y), X, y


@pytest.fixture(scope="module")
def mixture():
    X, y = make_linear(300, 4)
    y = pd.DataFrame({"$a$": y, "_b": X[:, 1] + y / 2})
    return sdrplug.run("sllim", X, y, n_components=[1, 2], n_latent=[0, 1]), X, y


def test_summary_draws_the_scores(bowl):
    fit, X, y = bowl
    scores = fit.transform(X)
    ax = plot.summary(fit, X, y)
    assert_allclose(points(ax), ordered(*scores.T))
    assert_allclose(np.sort(ax.collections[0].get_array()), np.sort(y))
    assert "$y$" in literal_texts(ax)
    assert_allclose(points(plot.summary(fit, X[ODD[::-1]], y, directions=1)), ordered(scores[:, 1], y))


def test_summary_of_a_posterior_draws_the_targets_mean(mixture):
    fit, X, y = mixture
    assert_allclose(points(plot.summary(fit, X, y, target="_b")), ordered(fit.transform(X)[:, 1], y["_b"]))


def test_every_plot_draws_on_the_given_axes_without_pyplot(bowl, mixture):
    fit, X, y = bowl
    for function, arguments in [
        (plot.summary, bowl),
        (plot.predictions, bowl),
        (plot.eigenvalues, [fit]),
        (plot.evidence, [fit]),
        (plot.loadings, [SDRTransformer("dr").fit(X, y)]),
        (plot.posterior, [mixture[0], mixture[1][0]]),
    ]:
        ax = Figure().subplots()
        assert function(*arguments, ax=ax) is ax
        assert ax.has_data()
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize("directions", [0, (0, 1)])
def test_class_labels_are_shown_as_typed_and_keep_their_colours(directions):
    X, y = make_linear(300, 3)
    labels = np.array(ODD)[y.argsort().argsort() // 60]
    fit = sdrplug.run("sir", X, labels, n_directions=2)
    everyone = plot.summary(fit, X, labels, directions=directions)
    assert set(ODD) <= literal_texts(everyone)
    one = labels == "a_b^c"
    alone = plot.summary(fit, X[one], labels[one], directions=directions).collections[0]
    same = np.isin(everyone.collections[0].get_offsets()[:, 0].round(9), alone.get_offsets()[:, 0].round(9))
    assert_array_equal(everyone.collections[0].get_facecolors()[same, :3], alone.get_facecolors()[:, :3])


def test_a_million_rows_are_sampled_and_a_rare_class_is_kept():
    X, y = make_linear(1_000_000, 2)
    labels = (y > 0).astype(int)
    labels[[5, 500_000, 999_999]] = 2
    fit = sdrplug.run("sir", X, labels, response="categorical", n_directions=1)
    ax = plot.summary(fit, X, labels)
    assert 10_000 <= len(points(ax)) <= 10_003
    assert np.count_nonzero(points(ax)[:, 1] > 1.5) == 3
    assert "of 1,000,000 rows" in ax.get_title()
    ax = plot.predictions(sdrplug.run("sir", X, y, n_directions=1), X, y)
    assert len(points(ax)) == 10_000
    assert 20 < len(ax.collections[1].get_segments()) <= 150


def test_eigenvalues_keep_their_signs_and_mark_the_kept_ones():
    X, _ = make_linear(300, 5)
    fit = sdrplug.run("phd", X, X[:, 0] * X[:, 1], n_directions=2)
    bars = plot.eigenvalues(fit, top=4).patches
    assert_allclose([bar.get_height() for bar in bars], fit.eigenvalues[:4])
    assert [bar.get_facecolor() == bars[0].get_facecolor() for bar in bars] == [True, True, False, False]


def test_loadings_are_named(bowl):
    fit = bowl[0]
    ax = plot.loadings(fit, directions=1, standardize=False)
    assert set(ODD) <= literal_texts(ax)
    drawn = {t.get_text(): bar.get_width() for t, bar in zip(ax.get_yticklabels(), ax.patches, strict=True)}
    assert drawn == pytest.approx(dict(zip(ODD, fit.directions[:, 1], strict=True)))
    assert {text.get_text() for text in plot.loadings(fit, top=2).get_yticklabels()} == set(ODD[:2])


def test_loadings_as_curves_are_standardised(bowl):
    fit, X, _ = bowl
    expected = fit.directions[:, 0] * X.std().to_numpy()
    expected *= np.sign(expected[np.abs(expected).argmax()])
    curve = plot.loadings(fit, directions=0, positions=[5, 4, 3, 2, 1]).lines[-1]
    assert_allclose(curve.get_ydata()[::-1], expected / np.linalg.norm(expected))


@pytest.mark.parametrize(
    ("select", "column"),
    [
        ("sequential", "p_value"),
        ("permutation", "p_value"),
        ("bic", "bic"),
        ("ladle", "ladle"),
        ("cv", "error"),
    ],
)
def test_evidence_draws_the_table_and_rings_the_choice(select, column):
    fit = sdrplug.run("sir", *make_linear(200, 4), select=select)
    ax = plot.evidence(fit)
    rows = {row["n_directions"]: row[column] for row in fit.selection.table}
    assert ax.get_ylabel().startswith(column)
    assert_allclose(ax.lines[0].get_xydata(), list(rows.items()), atol=1e-12)
    assert_allclose(points(ax), [[fit.n_directions, rows[fit.n_directions]]])


def test_p_values_are_drawn_up_to_one_even_if_every_test_rejects():
    X, y = make_linear(400, 4)
    ax = plot.evidence(sdrplug.run("sir", X, y > 0, select="sequential"))
    assert ax.get_yscale() == "log"
    assert ax.get_ylim()[0] < ax.lines[0].get_ydata().max() < 1e-6 < 1 < ax.get_ylim()[1]


def test_evidence_for_two_sizes(mixture):
    fit, X, y = mixture
    assert len(points(plot.evidence(fit))) == sum(row["weight"] > 0 for row in fit.selection.table)
    fit = sdrplug.run("gllim", X, y, n_components=[1, 2], n_latent=[0, 1], select="bic")
    ax = plot.evidence(fit)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1"]
    assert_allclose(points(ax), [[fit.n_components, min(row["bic"] for row in fit.selection.table)]])


def test_evidence_from_an_unusual_table(bowl):
    table = Table([{"note": "a", "ok": True, "$s$": 3}, {"$s$": None}, {"$s$": np.inf}, {"$s$": 1.5, "t": 2}])
    fit = replace(bowl[0], selection=Selection("_mine", {"n_directions": 2}, table))
    ax = plot.evidence(fit)
    assert_array_equal(ax.lines[0].get_ydata(), [3, np.nan, np.nan, 1.5])
    assert "$s$" in literal_texts(ax)
    assert plot.evidence(fit, column="t").get_ylabel() == "t"
    with pytest.raises(ValueError, match="no numbers"):
        plot.evidence(replace(fit, selection=Selection("mine", {}, Table([{"note": "a"}]))))


def test_predictions_come_with_their_intervals(mixture):
    fit, X, y = mixture
    X, y = X[:40], y[:40]
    ax = plot.predictions(fit, X, y, target=1, level=0.8)
    assert_allclose(points(ax), ordered(y["_b"], fit.predict(X)[:, 1]))
    bars = np.array(ax.collections[1].get_segments())
    for end, bound in enumerate(fit.predict_interval(X, 0.8)):
        assert_allclose(ordered(*bars[:, end].T), ordered(y["_b"], bound[:, 1]))
    assert len(plot.predictions(fit, X[:1], y[:1], level=None).collections) == 1


def test_a_posterior_curve_is_the_marginal_density(mixture):
    fit, X, y = mixture
    ax = plot.posterior(fit, X[:2], y[:2], target=1, noise=0.1)
    for i, mean in enumerate(fit.posterior(X[:2], noise=0.1).mean[:, 1]):
        grid, density = ax.lines[2 * i].get_data()
        assert trapezoid(density, grid) == pytest.approx(0.998, abs=1e-3)
        assert trapezoid(grid * density, grid) == pytest.approx(mean, abs=0.01)
        assert ax.lines[2 * i + 1].get_xdata()[0] == y["_b"][i]
    assert "$a$ (dashed: observed)" in literal_texts(plot.posterior(fit, X[0], y.iloc[0]))


def test_a_posterior_for_one_row_of_a_wider_frame(bowl):
    _, X, y = bowl
    fit = sdrplug.run("gllim", X, y, n_components=1, n_latent=0)
    wide = plot.posterior(fit, X.assign(note="text").loc[7], y[7])
    assert_allclose(wide.lines[0].get_xydata(), plot.posterior(fit, X[7:8]).lines[0].get_xydata())


def test_a_fit_without_directions():
    X, y = make_linear(200, 4)[0], np.random.default_rng(3).standard_normal(200)
    fit = sdrplug.run("sir", X, y, select="sequential")
    assert plot.eigenvalues(fit).get_title() == "sir: none kept"
    assert points(plot.evidence(fit))[0, 0] == 0
    assert_allclose(points(plot.predictions(fit, X, y))[:, 1], y.mean())
    for draw in (lambda: plot.summary(fit, X, y), lambda: plot.loadings(fit)):
        with pytest.raises(ValueError, match="n_directions is 0"):
            draw()


def test_mistakes_are_explained_and_leave_no_figure(bowl, mixture):
    fit, X, y = bowl
    classes = sdrplug.run("save", X, y > 1, n_directions=3)
    for message, draw in {
        "no eigenvalues": lambda: plot.eigenvalues(mixture[0]),
        "not linear": lambda: plot.loadings(mixture[0]),
        "no posterior": lambda: plot.posterior(fit, X[:1]),
        "holds classes": lambda: plot.predictions(classes, X, y > 1),
        "were pinned": lambda: plot.evidence(classes),
        "Expected a fit": lambda: plot.eigenvalues(SDRTransformer()),
        "one matplotlib Axes": lambda: plot.eigenvalues(fit, ax=Figure().subplots(1, 2)),
        "Unknown column": lambda: plot.evidence(fit, column="nothing"),
        "Unknown target": lambda: plot.summary(*mixture, target="c"),
        "counted from 0": lambda: plot.summary(fit, X, y, directions=2),
        "one or two directions": lambda: plot.summary(classes, X, y > 1, directions=range(3)),
        "but y has 5": lambda: plot.summary(fit, X, y[:5]),
        "no rows": lambda: plot.summary(fit, X[:0], y[:0]),
        "1 to 10 posteriors": lambda: plot.posterior(*mixture),
        "each of the 5 predictors": lambda: plot.loadings(fit, positions=[1, 2]),
    }.items():
        with pytest.raises((TypeError, ValueError), match=message):
            draw()
    assert pyplot.get_fignums() == []
