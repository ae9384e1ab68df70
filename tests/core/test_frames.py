"""Data frames, series and labelled arrays of every supported library."""

import tracemalloc
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import sdrplug
from sdrplug.data.predictors import read_predictors
from sdrplug.estimators import SDRClassifier, SDRRegressor
from tests.cases import problem

X, y = problem()
FRAME = pd.DataFrame(X, columns=list("abcd"))
EXPECTED = sdrplug.run("sir", X, y).predict(X)


def test_arrow_table_is_matched_by_name():
    fit = sdrplug.run("sir", pa.table(FRAME), pa.array(y))
    assert fit.feature_names == list("abcd")
    assert_allclose(fit.predict(pa.table(FRAME[list("dcab")])), EXPECTED)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pl.from_pandas])
def test_decimal_column_is_numeric(convert):
    column = pd.Series([Decimal(f"{v:.12f}") for v in X[:, 0]], dtype=pd.ArrowDtype(pa.decimal128(18, 12)))
    frame = convert(FRAME.assign(a=column))
    assert_allclose(sdrplug.run("sir", frame, y).predict(frame), EXPECTED, atol=1e-8)


@pytest.mark.parametrize("chunks", [None, 100])
def test_data_array_is_matched_by_label(chunks):
    array = xr.DataArray(X, dims=("sample", "band"), coords={"band": range(1100, 1104)})
    array = array if chunks is None else array.chunk(chunks)
    fit = sdrplug.run("sir", array, xr.DataArray(y, dims="sample"))
    predicted = fit.predict(array.sortby("band", ascending=False))
    assert isinstance(predicted, da.Array) == (chunks is not None)
    assert_allclose(predicted, EXPECTED)


def test_series_is_one_row_or_the_only_column():
    assert_allclose(sdrplug.run("sir", FRAME, y).predict(FRAME.iloc[3][::-1]), EXPECTED[3:4])
    single = sdrplug.run("sir", FRAME[["a"]], y)
    assert_array_equal(single.predict(FRAME["a"]), single.predict(X[:, :1]))
    assert_allclose(single.predict(FRAME.iloc[3]), single.predict(X[3:4, :1]))


def test_repeated_names_are_read_by_position():
    frame = FRAME.set_axis(list("aabb"), axis=1)
    assert_allclose(sdrplug.run("sir", frame, y).predict(frame), EXPECTED)


@pytest.mark.parametrize("name", ["compute", "name", "toarray", "collect", "dtype", "index", "column_names"])
def test_column_names_do_not_shadow_attributes(name):
    frame = FRAME.rename(columns={"a": name})
    assert_allclose(sdrplug.run("sir", frame, pd.DataFrame({name: y})).predict(frame)[:, 0], EXPECTED)


@pytest.mark.parametrize("dtype", ["bool", "boolean", "Float64", "category"])
def test_one_column_of_another_type_copies_no_other(dtype):
    values = np.random.default_rng(0).standard_normal((100_000, 100))
    frame = pd.DataFrame(values, copy=False)
    frame[100] = pd.Series(values[:, 0] > 1).astype(dtype)
    read_predictors(frame[:5])
    tracemalloc.start()
    (sums,) = read_predictors(frame).total(lambda block: (block.sum(axis=0),))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(sums, [*values.sum(axis=0), (values[:, 0] > 1).sum()])
    assert peak < values.nbytes / 4


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["2020", "2021", "NaT"] * 80, "M8[Y]"),
        pd.Series(np.array(["2020", "2021", "NaT"] * 80, "M8[s]")),
        pa.array(pd.Categorical(["u", "v", None] * 80)),
        ["u", "v", np.nan] * 80,
    ],
)
def test_missing_label_is_an_error(labels):
    with pytest.raises(ValueError, match=r"missing value .* row 2"):
        sdrplug.run("sir", X, labels, response="categorical")


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
def test_nan_in_a_string_array_is_an_error():
    with pytest.raises(ValueError, match=r"missing value .* row 2"):
        sdrplug.run("sir", X, np.array(["u", "v", np.nan] * 80, np.dtypes.StringDType(na_object=np.nan)))


@pytest.mark.parametrize("continuous", [pd.Series(y, dtype="double[pyarrow]"), pa.array(y), pl.Series(y)])
def test_classifier_refuses_a_continuous_response(continuous):
    with pytest.raises(ValueError, match="continuous"):
        SDRClassifier().fit(X, continuous)


def test_estimator_matches_integer_labels_by_position():
    estimator = SDRRegressor("sir").fit(pd.DataFrame(X, columns=[2, 0, 1, 3]), y)
    assert_allclose(estimator.predict(pd.DataFrame(X)), EXPECTED)


@pytest.mark.parametrize("argument", ["y", "sample_weight", "groups"])
def test_permuted_index_is_an_error_with_both_remedies(argument):
    series = {"y": pd.Series(y), "sample_weight": pd.Series(np.ones(240)), "groups": pd.Series(range(240))}
    assert_allclose(sdrplug.run("sir", FRAME, series["y"].set_axis(range(1, 241))).predict(X), EXPECTED)
    series[argument] = series[argument].sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=rf"{argument}\.loc\[X\.index\].*{argument}\.to_numpy\(\)"):
        sdrplug.run("sir", FRAME, **series)


def test_dask_columns_in_separate_chunks_stay_bounded():
    array = da.zeros((1_000_000, 100), chunks=(500_000, 1))
    assert np.prod(read_predictors(array).source.chunksize) <= 500_000


def test_dask_column_slice_reads_only_those_columns():
    class Store:
        shape, dtype, ndim, read_count = (240, 400), X.dtype, 2, 0

        def __getitem__(self, index):
            block = np.tile(X, 100)[index]
            Store.read_count += block.size
            return block

    assert_array_equal(read_predictors(da.from_array(Store(), chunks=(100, 400))[:, :4]).take(), X)
    assert Store.read_count == X.size


def test_dask_masked_integer_is_a_missing_value():
    counts = (100 * X).astype(np.int16)
    counts[150, 2] = -9999
    masked = da.ma.masked_equal(da.from_array(counts, chunks=100), -9999)
    with pytest.raises(ValueError, match="column 2, first at row 150"):
        sdrplug.run("sir", masked, y)
    assert sdrplug.run("sir", masked, y, missing="drop").schema.dropped_rows.tolist() == [150]


@pytest.mark.parametrize("convert", [np.asarray, lambda values: da.from_array(values, chunks=70)])
def test_allow_nan_passes_nan_and_refuses_infinity(convert):
    values = X.copy()
    values[5, 1] = np.nan
    assert_array_equal(
        read_predictors(convert(values), allow_nan=True).collect(np.add, convert(X)), values + X
    )
    values[80, 2] = np.inf
    with pytest.raises(ValueError, match="infinite value in column 2, first at row 80"):
        read_predictors(convert(values), allow_nan=True).take()
