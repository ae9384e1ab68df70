import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from sdrplug import plot, run
from sdrplug.datasets import load_tecator
from tests.cases import pinned, problem


def test_a_linear_model_gives_standardized_coefficients():
    X = np.random.default_rng(0).normal(size=(2000, 4)) * [1, 100, 1, 0]
    importances = run("ridge_cv", X, X @ [[2, 0], [-0.01, 0], [0, 3], [0, 0]]).compute_importances(X)
    assert_allclose(importances, [[2, 0], [1, 0], [0, 3], [0, 0]], rtol=0.05, atol=1e-4)


@pytest.mark.parametrize("name", ["dr", "psvm", "ksir", "gllim", "gp"])
def test_relevant_predictors_rank_first(name):
    X, y = problem()
    importances = pinned(name, X, y).compute_importances(X)[:, 0]
    assert importances[:2].min() > 2 * importances[2:].max()


@pytest.mark.parametrize("options", [{}, {"strata": 4}])
def test_a_linear_fit_matches_predictions_of_changed_blocks(options):
    X, y = problem()
    X = np.column_stack([X, np.arange(len(X)) % 2])
    fit = pinned("sir", X, y + X[:, 4], **options)
    assert_allclose(fit.bind_block(X)([1, 4], X[::-1, [1, 4]]), predict_changed(fit, X, [1, 4]))


def predict_changed(fit, X, columns):
    changed = X.copy()
    changed[:, columns] = X[::-1, columns]
    return fit.predict(changed)[:, None]


def test_a_row_keeps_one_level_of_a_factor():
    frame = pd.DataFrame({"level": np.tile(["a", "b", "c"], 600)})
    fit = run("ridge_cv", frame, 1.0 * (frame.level != "a"))
    # Level b changes the prediction where it replaces a (1/9 of the pairs), or is switched off (2/9).
    assert_allclose(fit.compute_importances(frame), np.sqrt(1 / 6), rtol=0.05)


def test_one_row_is_refused():
    X, y = problem(30)
    with pytest.raises(ValueError, match="at least 2 rows"):
        run("ridge_cv", X, y).compute_importances(X[:1])


def test_a_table_is_drawn_as_sorted_bars_with_literal_names():
    X, y = problem()
    frame = pd.DataFrame(X[:, ::-1], columns=["a", "b", "<b>", "$x$"])
    fit = run("ridge_cv", frame, y > 1)
    ax = plot.importances(fit, frame, top=2, ax=Figure().subplots())
    assert [(text.get_text(), text.get_parse_math()) for text in ax.get_yticklabels()] == [
        ("$x$", False),
        ("<b>", False),
    ]
    assert_allclose([bar.get_width() for bar in ax.patches[:2]], fit.compute_importances(frame)[[3, 2], 0])


def test_spectra_are_drawn_as_curves():
    X, y = load_tecator()
    fit, wavelengths = run("ridge_cv", X, y), np.linspace(850, 1050, 100)
    assert len(plot.importances(fit, X, ax=Figure().subplots()).lines) == 3
    ax = plot.importances(fit, X, positions=wavelengths, ax=Figure().subplots())
    assert_allclose(ax.lines[0].get_xdata(), wavelengths)
    with pytest.raises(ValueError, match="each of the 100 predictors"):
        plot.importances(fit, X, positions=[1, 2])
