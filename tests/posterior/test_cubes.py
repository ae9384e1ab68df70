"""Image cubes give what their pixels give as rows."""

import tracemalloc
from functools import cache

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

import sdrplug
from sdrplug.data import cubes

BANDS = ["blue", "green", "red", "infrared", "thermal"]
RANDOM = np.random.default_rng(0)
Y = RANDOM.uniform(-1, 1, (300, 2))
X = np.c_[Y[:, 0] ** 2, Y[:, 1]] @ RANDOM.normal(size=(2, 5)) + 0.05 * RANDOM.normal(size=(300, 5))
CUBE = X[:84].reshape(7, 12, 5)
LABELED = xr.DataArray(CUBE, {"row": np.arange(7) * 30.0, "column": np.arange(12), "band": BANDS})
CUBES = {
    "numpy": CUBE,
    "band-sequential": np.moveaxis(np.moveaxis(CUBE, -1, 0).copy(), 0, -1),
    "dask": da.from_array(CUBE, chunks=(3, 5, -1)),
    "dask by band": da.from_array(CUBE, chunks=(7, 12, 1)),
    "xarray": LABELED,
    "xarray, bands first and reversed": LABELED.isel(band=slice(None, None, -1)).transpose("band", ...),
    "xarray of dask": LABELED.chunk(row=4),
}


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(cubes, "CHUNK_FLOATS", 40)
    monkeypatch.setattr(cubes, "MIN_CHUNK_ROWS", 1)


@cache
def get_fit(kind):
    frame, targets = pd.DataFrame(X, columns=BANDS), pd.DataFrame(Y, columns=["size", "depth"])
    if kind == "mixture":
        return sdrplug.run("gllim", frame, targets, n_components=4, n_latent=0, bounds=(-1, 1))
    y = np.where(Y[:, 1] > 0, "ice", "dust") if kind == "classes" else Y[:, 1]
    return sdrplug.run("sir", frame, y, n_directions=1)


def assert_map_equals(found, rows, cube):
    assert type(found) is type(cube)
    assert isinstance(getattr(found, "data", None), da.Array) == isinstance(
        getattr(cube, "data", 0), da.Array
    )
    assert found.shape == (7, 12, *rows.shape[1:])
    check = assert_allclose if rows.dtype.kind == "f" else assert_array_equal
    check(np.asarray(found).reshape(rows.shape), rows)


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("cube", CUBES.values(), ids=CUBES)
def test_every_prediction_keeps_the_leading_axes(cube):
    for kind, name in [
        ("linear", "predict"),
        ("linear", "transform"),
        ("linear", "compute_outlier_pvalues"),
        ("classes", "predict"),
        ("classes", "predict_proba"),
        ("mixture", "predict"),
    ]:
        method = getattr(get_fit(kind), name)
        assert_map_equals(method(cube), method(X[:84]), cube)
    method = get_fit("mixture").predict_interval
    for found, rows in zip(method(cube, 0.5), method(X[:84], level=0.5), strict=True):
        assert_map_equals(found, rows, cube)


@pytest.mark.parametrize("cube", CUBES.values(), ids=CUBES)
def test_posterior_maps_match_the_posterior_of_rows(cube):
    fit = get_fit("mixture")
    found, expected = fit.posterior(cube, noise=0.01), fit.posterior(X[:84], noise=0.01)
    rows = expected.mean, expected.std, *expected.find_modes(2)
    for maps in (found.compute_maps(2), (found.mean, found.std, *found.find_modes(2))):
        for values, row_values in zip(maps, rows, strict=True):
            assert_map_equals(values, row_values, cube)
    assert_map_equals(found.covariance, expected.covariance, cube)
    assert_map_equals(found.quantile([0.1, 0.7])[1], expected.quantile(0.7), cube)
    assert_map_equals(found.logpdf(Y[:84].reshape(7, 12, 2)), expected.logpdf(Y[:84]), cube)
    assert_allclose(found[2, 3].mean, expected.mean[[27]])
    assert_allclose(found[1].std, expected.std[12:24])


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("name", ["numpy", "dask", "xarray, bands first and reversed"])
def test_each_pixel_has_its_own_noise_and_missing_bands(name):
    fit, cube, rows = get_fit("mixture"), CUBES[name], X[:84].copy()
    rows[rows > 0.5] = np.nan
    noise, cube = 0.01 * cube**2, cube * np.nan ** (cube > 0.5)
    assert_map_equals(fit.predict(cube, noise), fit.predict(rows, 0.01 * X[:84] ** 2), cube)
    expected = fit.posterior(rows, 0.01 * X[:84] ** 2)
    assert_map_equals(fit.posterior(cube, noise).std, expected.std, cube)
    assert_allclose(fit.posterior(cube, noise)[1].mean, expected.mean[12:24])


def test_noise_for_each_band_is_matched_by_label():
    fit, cube, noise = get_fit("mixture"), CUBES["xarray, bands first and reversed"], np.geomspace(1e-3, 1, 5)
    labeled = xr.DataArray(noise, {"band": BANDS}).roll(band=2, roll_coords=True)
    assert_map_equals(fit.predict(cube, labeled), fit.predict(X[:84], noise), cube)


def test_xarray_labels_are_kept():
    maps = get_fit("mixture").posterior(LABELED).compute_maps()
    assert maps.mode_locations.dims == ("row", "column", "mode", "target")
    assert maps.mean.target.values.tolist() == ["size", "depth"]
    assert maps.std.row.equals(LABELED.row)
    assert get_fit("classes").predict_proba(LABELED)["class"].values.tolist() == ["dust", "ice"]


def test_dask_cubes_are_not_read_before_compute():
    def fail_on_read(block):
        raise AssertionError("read")

    cube = CUBES["dask"].map_blocks(fail_on_read, meta=np.empty((0, 0, 0)))
    lower, _ = get_fit("linear").predict_interval(cube)
    assert get_fit("mixture").posterior(cube).mean.shape == (7, 12, 2)
    with pytest.raises(AssertionError, match="read"):
        lower.compute()


def test_more_axes_integers_and_no_pixels():
    fit, cube = get_fit("linear"), np.arange(120).reshape(2, 3, 4, 5)
    assert_allclose(fit.predict(cube).ravel(), fit.predict(cube.reshape(-1, 5)))
    assert fit.transform(cube[:, :0]).shape == (2, 0, 4, 1)


def test_bad_cubes_are_refused():
    fit = get_fit("linear")
    with pytest.raises(ValueError, match=r"last axis.*5 columns.*moveaxis"):
        fit.predict(np.moveaxis(CUBE, -1, 0))
    with pytest.raises(ValueError, match=r"lacks 1.*'thermal'"):
        fit.predict(LABELED.isel(band=slice(4)))
    with pytest.raises(ValueError, match=r"missing value.*column 2.*row 14.*index \[0, 0\]"):
        fit.predict(np.ma.masked_equal(CUBE, CUBE[1, 2, 2]))
    with pytest.raises(ValueError, match="noise"):
        get_fit("mixture").posterior(CUBE, noise=np.ones((12, 7, 5)))


@threadpool_limits.wrap(limits=1)
def test_working_memory_does_not_grow_with_the_cube():
    fit, peaks = get_fit("mixture"), []
    assert fit.posterior(CUBE).std.all()  # compiles
    for height in (70, 140):
        cube = np.broadcast_to(X, (height, 300, 5))
        tracemalloc.start()
        std = fit.posterior(cube).std
        peaks.append(tracemalloc.get_traced_memory()[1] - std.nbytes)
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]
