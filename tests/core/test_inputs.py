"""Data as users hold it, against every method and selector: the clean result, or a clear error."""

import re
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug.data.validation import read_data
from tests.cases import KERNEL, LINEAR, METHODS, MIXTURES, PREDICTORS, problem, sizes

X, y = problem()
X = (X * 64).round() / 64  # exact as float32, and as integers after scaling
NAMES = ["a", "b", "c", "d"]
UNITS = np.array([1e-6, 1e6, 3.0, 0.1])
COUNTS = np.random.default_rng(1).integers(1, 4, len(y))

# Every method with its sizes pinned, and every selector with a method that it serves.
SELECTED = [("sir", "sequential"), ("dr", "permutation"), ("save", "ladle"), ("psvm", "bic"), ("phd", "cv")]
SELECTED += [("gllim", "bic"), ("sllim", "stack")]
CALLS = [(name, None) for name in METHODS] + SELECTED
every_call = pytest.mark.parametrize(("name", "select"), CALLS)


def call(name, select, X, y, **options):
    open_sizes = {"n_components": [1, 2], "n_latent": 1} if name in MIXTURES else {}
    return sdrplug.run(name, X, y, select=select, **(open_sizes if select else sizes(name)) | options)


@cache
def clean(name, select):
    return call(name, select, X, y).predict(X)


def make_read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


SAME = {
    "scaled columns": lambda X: X * UNITS,
    "a large offset": lambda X: X + 1e8,
    "a constant column": lambda X: np.insert(X, 1, 0.1, axis=1),
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "nullable pandas": lambda X: pd.DataFrame(X, columns=NAMES).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, schema=NAMES),
    "lists": lambda X: X.tolist(),
    "integers": lambda X: (X * 64).astype(np.int16),
    "objects": lambda X: X.astype(object),
    "float32": lambda X: X.astype(np.float32),
    "big-endian": lambda X: X.astype(">f8"),
    "Fortran order": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "read-only": make_read_only,
    "masked, with nothing hidden": np.ma.array,
}


@every_call
@pytest.mark.parametrize("kind", SAME)
def test_the_form_of_x_does_not_matter(name, select, kind):
    changed = SAME[kind](X)
    assert_allclose(call(name, select, changed, y).predict(changed), clean(name, select), atol=1e-5)


@every_call
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e9, 0), (1, 1e6)])
def test_the_units_of_y_do_not_matter(name, select, scale, shift):
    predicted = call(name, select, X, y * scale + shift).predict(X)
    assert_allclose((predicted - shift) / scale, clean(name, select), atol=1e-5)


@every_call
@pytest.mark.parametrize("kind", [pd.Series, pl.Series, list, make_read_only])
def test_the_form_of_y_does_not_matter(name, select, kind):
    assert_array_equal(call(name, select, X, kind(y)).predict(X), clean(name, select))


@pytest.mark.parametrize(("name", "select"), [pair for pair in CALLS if pair[0] not in MIXTURES])
@pytest.mark.parametrize("response", [y.round(), y > 1], ids=["tied", "binary"])
def test_row_order_does_not_matter(name, select, response):
    order, options = np.random.default_rng(2).permutation(len(y)), {} if select else sizes(name, 1)
    first, second = (call(name, select, X[rows], response[rows], **options) for rows in (order, slice(None)))
    assert_allclose(first.transform(X), second.transform(X), atol=1e-6)


@every_call
@pytest.mark.parametrize("shift", [0, 10])
def test_whole_weights_are_repeated_rows(name, select, shift):
    rows, starts = np.repeat(np.arange(len(y)), COUNTS), [{}, {}]
    if name in MIXTURES:
        starts = [{"init": labels, "n_components": 2} for labels in (y > 1, y[rows] > 1)]
    weighted = call(name, select, X + shift, y, sample_weight=COUNTS, weight_type="frequency", **starts[0])
    assert_allclose(
        weighted.predict(X + shift), call(name, select, X[rows], y[rows], **starts[1]).predict(X), atol=1e-5
    )


@pytest.mark.parametrize(("name", "select"), [pair for pair in CALLS if pair[0] in LINEAR])
def test_collinear_columns_give_the_same_predictions_and_are_named(name, select):
    frame = pd.DataFrame(X, columns=NAMES).eval("total = a + 2 * c")
    fit = call(name, select, frame, y)
    assert_allclose(fit.predict(frame), clean(name, select), atol=1e-5)
    assert "Collinear: a, c, total." in fit.summary()
    with pytest.raises(ValueError, match="rank 4"):
        call(name, select, frame, y, n_directions=5)


@pytest.mark.parametrize(("name", "select"), [pair for pair in CALLS if pair[0] not in LINEAR])
def test_a_repeated_column_does_little_harm(name, select):
    wider = X[:, [0, 1, 2, 3, 0]]
    assert np.std(call(name, select, wider, y).predict(wider) - y) < 1.5 * np.std(clean(name, select) - y)


@pytest.mark.parametrize("name", LINEAR)
def test_a_constant_column_has_no_coefficient(name):
    assert not call(name, None, np.insert(X, 1, 0.1, axis=1), y).directions[1].any()


@pytest.mark.parametrize("name", [name for name in METHODS if name != "ridge_cv"])  # it cannot fit a curve
def test_more_columns_than_rows(name):
    random = np.random.default_rng(3)
    factors = random.standard_normal((260, 2))
    wide = factors @ random.standard_normal((2, 150)) + 0.3 * random.standard_normal((260, 150))
    response = factors[:, 0] + 0.7 * (factors[:, 1] + 0.5) ** 2
    predicted = sdrplug.run(name, wide[:60], response[:60]).predict(wide[60:])
    assert np.std(predicted - response[60:]) < 0.8 * response.std()


@every_call
@pytest.mark.parametrize(
    "response",
    [np.minimum(y, np.quantile(y, 0.05)), 1.0 * (y > np.quantile(y, 0.95))],
    ids=["capped", "rare"],
)
def test_a_lopsided_response(name, select, response):
    fit = call(name, select, X, response)
    predicted = fit.predict(X)
    assert np.std(predicted - response) < 1.3 * response.std()
    # A selector may find no signal in twelve rows; a fit with fixed sizes must explain some of them.
    assert select or np.corrcoef(predicted, response)[0, 1] > 0.15
    assert name not in LINEAR + KERNEL or fit.eigenvalues[0] != 0


LABELS = np.array(["low", "mid", "high"])[np.digitize(y, [0, 1.5])]
CLASSIFIERS = [pair for pair in CALLS if pair[0] not in (*MIXTURES, "phd")]


@pytest.mark.parametrize(("name", "select"), CLASSIFIERS)
@pytest.mark.parametrize("kind", [np.array, list, pd.Categorical, pd.Series, pl.Series])
def test_labels_are_classes(name, select, kind):
    fit = call(name, select, X, kind(LABELS))
    assert list(fit.classes) == ["high", "low", "mid"]
    assert np.mean(fit.predict(X) == LABELS) > 0.6
    assert_allclose(fit.predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize(("name", "select"), CLASSIFIERS)
def test_a_lone_class_is_kept_and_a_weightless_one_is_not(name, select):
    labels, weights = LABELS.copy(), np.ones(len(y))
    labels[0], labels[1:4], weights[1:4] = "one", "none", 0
    fit = call(name, select, X, labels, sample_weight=weights)
    assert list(fit.classes) == ["high", "low", "mid", "one"]
    assert np.isfinite(fit.predict_proba(X)).all()


def test_methods_that_do_not_take_classes_say_so():
    assert call("phd", None, X, y > 1).predict(X).dtype == bool
    for name, message in [
        ("phd", "only two classes"),
        ("gllim", "numeric response"),
        ("sllim", "numeric response"),
    ]:
        with pytest.raises(ValueError, match=message):
            sdrplug.run(name, X, LABELS)


def spoiled(values, value, dtype=None):
    """The value in rows 7 and 30; for a table, in column 2."""
    values = np.array(values, dtype=dtype)
    values[([7, 30], 2) if values.ndim == 2 else [7, 30]] = value
    return values


def frame_with(**columns):
    return pd.DataFrame(X, columns=NAMES).assign(**columns)


REFUSED = {
    "constant y": ({"y": np.full(len(y), 0.1)}, "y is constant"),
    "one class": ({"y": ["a"] * len(y)}, "only one class"),
    "one row": ({"X": X[:1], "y": y[:1]}, "at least two rows"),
    "no rows": ({"X": X[:0], "y": y[:0]}, "at least two rows"),
    "no columns": ({"X": X[:, :0]}, "no columns"),
    "constant X": ({"X": np.ones_like(X)}, "Every column of X is constant"),
    "NaN": ({"X": spoiled(X, np.nan)}, "column 2, first at row 7"),
    "infinity": ({"X": spoiled(X, -np.inf)}, "infinite value in column 2, first at row 7"),
    "huge": ({"X": spoiled(X, 1e200)}, "limit of 1e+100 in column 2, first at row 7"),
    "None": ({"X": spoiled(X, None, object)}, "column 2, first at row 7"),
    "NA": ({"X": frame_with(c=pd.array(spoiled(y, np.nan), "Float64"))}, "column 'c', first at row 7"),
    "null": (
        {"X": pl.DataFrame(spoiled(X, np.nan), schema=NAMES).fill_nan(None)},
        "column 'c', first at row 7",
    ),
    "masked": ({"X": np.ma.array(X, mask=spoiled(0 * X, 1))}, "column 2, first at row 7"),
    "NaN in y": ({"y": spoiled(y, np.nan)}, "y has a missing value (NaN) first at row 7"),
    "masked y": ({"y": np.ma.array(y, mask=spoiled(0 * y, 1))}, "first at row 7"),
    "missing label": ({"y": spoiled(LABELS, None, object)}, "first at row 7"),
    "NaN weight": ({"sample_weight": spoiled(COUNTS, np.nan, float)}, "first at row 7"),
    "negative weight": ({"sample_weight": spoiled(COUNTS, -1)}, "negative (-1), first at row 7"),
    "short y": ({"y": y[1:]}, "240 rows but y has 239"),
    "short weights": ({"sample_weight": COUNTS[1:]}, "240 rows but sample_weight has shape (239,)"),
    "numbers as text": (
        {"X": frame_with(b=X[:, 1].astype(str))},
        "Column 'b' of X holds numbers read as text",
    ),
    "identifiers": ({"X": frame_with(b=pd.Categorical(range(len(y))))}, "'b' of X looks like an identifier"),
    "dates": ({"X": frame_with(b=pd.date_range("2020", periods=len(y)))}, "Column 'b' of X is not numeric"),
    "sparse": ({"X": scipy.sparse.csr_array(X)}, "X.toarray()"),
    "complex": ({"X": X + 1j}, "real and imaginary parts"),
    "ragged rows": ({"X": [*X[1:].tolist(), [1.0]]}, "rows differ in length"),
    "text in an array": ({"X": spoiled(X, "n/a", object)}, "Column 2 of X is not numeric (text)"),
    "NA in an array": ({"X": spoiled(X, pd.NA, object)}, "column 2, first at row 7"),
    "an array of dates": ({"X": X.astype(int).astype("M8[D]")}, "table of numbers"),
    "a lazy frame": ({"X": pl.LazyFrame(X)}, "collect it"),
    "tiny X": ({"X": X * [1, 1, 1e-130, 1]}, "Column 2 of X varies by less than the limit"),
    "tiny y": ({"y": y * 1e-130}, "varies by less than the limit"),
    "no y": ({"y": None}, "y is None"),
    "y with three axes": ({"y": y[:, None, None]}, "not shape (240, 1, 1)"),
    "two columns of labels": ({"y": np.column_stack([LABELS, LABELS])}, "a single column"),
    "mixed labels": ({"y": spoiled(LABELS, 3, object)}, "mixes labels of different types"),
    "three axes": ({"X": X[..., None]}, "shape (rows, columns)"),
}


@every_call
@pytest.mark.parametrize("kind", REFUSED)
def test_bad_data_is_refused_with_its_cause(name, select, kind):
    change, message = REFUSED[kind]
    with pytest.raises((ValueError, TypeError), match=re.escape(message)):
        call(name, select, **{"X": X, "y": y} | change)


@every_call
def test_frames_are_matched_by_name(name, select):
    frame = frame_with()
    fit = call(name, select, frame, y)
    assert fit.feature_names == NAMES
    assert_array_equal(fit.predict(frame.assign(note="text")[["d", "note", "b", "a", "c"]]), fit.predict(X))
    assert_array_equal(fit.predict(pl.DataFrame(X[:, ::-1], schema=NAMES[::-1])), fit.predict(X))
    assert fit.predict(frame[:0]).shape == (0,)
    with pytest.raises(ValueError, match="training columns: 'c'"):
        fit.predict(frame.drop(columns="c"))
    with pytest.raises(ValueError, match="3 columns"):
        fit.predict(X[:, :3])
    with pytest.raises(ValueError, match="column 2, first at row 7"):
        fit.transform(spoiled(X, np.inf if name in MIXTURES else np.nan))  # mixtures marginalize NaN


@every_call
def test_the_callers_arrays_are_neither_changed_nor_kept(name, select):
    given = X.copy(), y.copy(), COUNTS * 0.3
    fit = call(name, select, *given[:2], sample_weight=given[2])
    for array, original in zip(given, (X, y, COUNTS * 0.3), strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    again = call(name, select, X, y, sample_weight=COUNTS * 0.3)
    assert_array_equal(fit.predict_interval(X), again.predict_interval(X))


@every_call
def test_names_stay_text_in_html(name, select):
    fit = call(
        name, select, frame_with().set_axis(["<b>", "$x$", "a_b^c", "&"], axis=1), pd.Series(y, name="<i>")
    )
    html = fit._repr_html_()
    assert "<b>" not in html
    assert "<i>" not in html
    assert (
        name in KERNEL + PREDICTORS
        or ("&lt;i&gt;" if name in MIXTURES else "&lt;b&gt;") in html
        or select == "stack"
    )


def test_no_form_of_input_compiles_again():
    """Whatever this process has fitted so far, a kernel that reads blocks has one signature."""
    from sdrplug.reduction.moments import center_rows
    from sdrplug_plugins.mixture.loops import standardise

    for change in (np.array, *SAME.values()):
        for name in ("sir", "dr", "gllim"):
            fit = call(name, None, change(X), make_read_only(y), sample_weight=make_read_only(COUNTS))
            fit.predict(change(X))
    for kernel in (center_rows, standardise):
        assert len({signature[0] for signature in kernel.signatures}) == 1


@pytest.mark.parametrize(
    ("name", "options", "columns"),
    [("gllim", {"covariance": "full"}, 100_000), ("dr", {"n_slices": 1000, "shrinkage": 0}, 1100)],
)
def test_a_size_that_cannot_fit_is_refused(name, options, columns):
    rows = 20 if name == "gllim" else 2000
    wide = np.random.default_rng(0).standard_normal((rows, columns))
    with pytest.raises(ValueError, match=r"would need [\d,]+ GiB of memory.* Use "):
        call(name, None, wide, wide[:, 0], **options)


def test_class_indicators_past_the_memory_limit_are_refused():
    labels = np.arange(1_100_000) % 1000
    data = read_data(np.random.default_rng(0).random((len(labels), 1)), labels, response="categorical")
    with pytest.raises(ValueError, match="1,000 classes in 1,100,000 rows would need 8 GiB"):
        _ = data.targets
