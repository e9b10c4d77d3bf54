"""Missing elements in the ops that are not filters, beside `np.ma`, and in each kind of array that declares them."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from scipy.sparse import csgraph

import anysize as az
from anysize import ops
from anysize.opkit.missing import Incomplete

RANDOM = np.random.default_rng(0)
MISSING = RANDOM.random((5, 6)) < 0.25
MISSING[2] = True
STORED = np.where(MISSING, -99, RANDOM.integers(0, 9, MISSING.shape)).astype(np.int16)
MASKED = np.ma.masked_equal(STORED, -99)

# Each beside what `np.ma` gives.
OPS = {
    "sum": (lambda a: ops.sum(a, 1), lambda a: a.sum(1)),
    "min": (lambda a: ops.min(a, 1, keepdims=True), lambda a: a.min(1, keepdims=True)),
    "max": (lambda a: ops.max(a, 0), lambda a: a.max(0)),
    "cumsum": (lambda a: ops.cumsum(a, 0), lambda a: a.cumsum(0)),
    "transpose": (ops.transpose, np.transpose),
    "overlay": (lambda a: ops.overlay(a, np.int16(4), 0.5), lambda a: np.round(a / 2 + 2)),
    "maximum": (
        lambda a: ops.maximum_filter(a, 3),
        lambda a: np.ma.array(ndimage.maximum_filter(a.filled(-1), 3), mask=a.mask),
    ),
}


def assert_same(result, expected):
    assert isinstance(result, np.ma.MaskedArray) and result.tolist() == expected.tolist()


def assert_counts_the_valid(array):
    for found, wanted in zip(ops.histogram(array, 4), np.histogram(MASKED.compressed(), 4), strict=True):
        np.testing.assert_array_equal(found, wanted)


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("name", OPS)
def test_as_np_ma(interpreter, name):
    ours, theirs = OPS[name]
    assert_same(ours(MASKED), theirs(MASKED))
    assert_same(ours(np.ma.array(STORED.clip(0))), theirs(np.ma.array(STORED.clip(0))))


@pytest.mark.parametrize("max_alloc", [None, 2**14])
def test_long_arrays_tiled_and_whole(hardware, max_alloc):
    values = RANDOM.integers(0, 50, (32, 512), np.int32)
    masked = np.ma.masked_equal(values * (np.arange(512) != 5), 0)
    with az.using(hardware.limited(max_alloc=max_alloc)):
        assert_same(ops.sum(masked, 0), masked.sum(0))
        assert ops.min(Incomplete(az.asarray(masked.data[0]), 0)).values.numpy() == masked[0].min()
        np.testing.assert_array_equal(ops.bincount(masked.ravel()), np.bincount(masked.compressed()))


@pytest.mark.usefixtures("interpreter")
class TestArguments:
    def test_scalars(self):
        assert ops.sum(MASKED) == MASKED.sum() and type(ops.sum(MASKED)) is np.int64
        assert ops.sum(np.ma.masked) is np.ma.masked
        assert ops.max(MASKED[2]) is np.ma.masked and ops.max(MASKED[2], initial=3) == 3

    def test_where(self):
        assert_same(ops.sum(MASKED, 1, where=STORED > 3), np.ma.masked_less(MASKED, 4).sum(1))

    def test_out(self):
        expected = MASKED.sum(1)
        assert_same(ops.sum(MASKED, 1, out=np.ma.zeros(5)), expected)
        np.testing.assert_array_equal(ops.sum(MASKED, 1, out=np.zeros(5)), (expected / 1).filled(np.nan))
        assert ops.sum(MASKED, 0, out=np.zeros(6, int)).tolist() == MASKED.sum(0).tolist()
        for op, out in ((ops.sum, np.ones(5, int)), (ops.cumsum, np.ones((5, 6), int))):
            with pytest.raises(ValueError, match="cannot say which"):
                op(MASKED, 1, out=out)
            assert (out == 1).all()

    def test_cumsum_flat_exclusive_and_in_place(self):
        assert_same(ops.cumsum(MASKED.T, exclusive=True), MASKED.T.cumsum() - MASKED.T.ravel())
        array = MASKED.copy()
        assert_same(ops.cumsum(array, 1, out=array), MASKED.cumsum(1))

    def test_types_and_ranks_that_kernels_lack(self):
        half, deep = MASKED.astype(np.float16), MASKED.reshape(5, 1, 2, 1, 3, 1)
        assert_same(ops.cumsum(half, 1), half.cumsum(1))
        assert_same(ops.max(half, 1), half.max(1))
        assert_same(ops.cumsum(deep, 4), deep.cumsum(4))
        assert_same(ops.transpose(MASKED.astype(str)), MASKED.astype(str).T)

    def test_histograms(self):
        assert_counts_the_valid(MASKED)
        assert (
            ops.histogram(MASKED, "auto")[0].tolist() == np.histogram(MASKED.compressed(), "auto")[0].tolist()
        )
        assert ops.histogram(MASKED[2], 2)[1].tolist() == [0, 0.5, 1] and not ops.bincount(MASKED[2]).size
        keys, weights = np.ma.masked_less([0, -1, 1, 1], 0), np.ma.masked_invalid([0.5, 9, np.nan, 2])
        assert (
            ops.bincount(keys, weights).tolist()
            == ops.histogram(keys, 2, weights=weights)[0].tolist()
            == [0.5, 2]
        )

    def test_overlay_with_a_missing_alpha(self):
        alpha = np.ma.masked_equal([0.5, 255], 255)
        assert ops.overlay(np.zeros(2), np.ones(2), alpha).tolist() == [0.5, None]

    def test_a_missing_edge_is_none(self):
        graph = np.array([[0, 5, 1.0], [5, 0, 1], [1, 5, 0]])
        result = ops.floyd_warshall(xr.DataArray(graph, attrs={"nodata": 5}))
        np.testing.assert_array_equal(result, csgraph.floyd_warshall(np.where(graph == 5, 0, graph)))
        assert not result.attrs

    @pytest.mark.parametrize(
        "run",
        [
            lambda a: ops.binomial_option(a, 40, 1, 0.06, 0.2, 3),
            lambda a: ops.binomial_option(da.from_array(a), 40, 1, 0.06, 0.2, 3).compute(),
            lambda a: ops.eigvalsh_tridiagonal(a, np.ones(5)),
            lambda a: ops.LatticeBoltzmann(a, 0.1),
            lambda a: ops.sum(STORED, where=a > 0),
        ],
    )
    def test_refusals(self, run):
        with pytest.raises(ValueError, match=r"missing or masked elements.*\.filled"):
            run(MASKED)


@pytest.mark.parametrize("name", OPS)
def test_masked_chunks(hardware, name):
    ours, theirs = OPS[name]
    with az.using(hardware):
        assert_same(ours(da.from_array(MASKED, (3, 4))).compute(), theirs(MASKED))


def test_masked_chunks_counted_and_stored(hardware):
    chunks = da.from_array(MASKED, (3, 4))
    with az.using(hardware):
        assert_counts_the_valid(chunks)
        assert_same(
            ops.maximum_filter(chunks, 3, output=np.ma.zeros((5, 6), "i2")), OPS["maximum"][1](MASKED)
        )
        with pytest.raises(ValueError, match="cannot say which"):
            ops.maximum_filter(chunks, 3, output=np.zeros((5, 6), int))


def test_chunks_that_are_masked_unannounced_are_refused(interpreter):
    chunks = da.from_array(STORED, 3).map_blocks(np.ma.masked_equal, -99, meta=STORED[:0, :0])
    with pytest.raises(TypeError, match="masked meta"):
        ops.sum(chunks).compute()


@pytest.fixture
def file(tmp_path):
    with az.create(tmp_path / "in.tif", STORED.shape, STORED.dtype, nodata=-99, axes="yx") as new:
        new[...] = STORED
    with az.open(tmp_path / "in.tif") as opened:
        yield opened


@pytest.mark.parametrize("name", OPS)
def test_a_file_s_result_says_what_is_missing(interpreter, file, name):
    ours, theirs = OPS[name]
    assert_same(np.ma.asarray(ours(file)), theirs(MASKED))
    assert_same(np.ma.asarray(ours(az.asarray(file))), theirs(MASKED))


def test_a_file_names_its_axes(interpreter, file):
    assert_same(np.ma.asarray(ops.sum(file.T, "x")), MASKED.sum(1))
    assert_same(np.ma.asarray(ops.sum(az.asarray(file), "x")), MASKED.sum(1))
    assert_same(
        np.ma.asarray(ops.median_filter(file, (3, 1), axes=("x", "y"))), ops.median_filter(MASKED, (1, 3))
    )


@pytest.mark.parametrize(("dtype", "nodata"), [("i2", -99), ("i4", -(2**31)), ("u1", 255), ("f4", np.nan)])
@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
def test_an_output_file_declares_its_no_data(interpreter, file, tmp_path, name, dtype, nodata):
    with az.create(tmp_path / name, file.shape, dtype) as output:
        ops.maximum_filter(file, 3, output=output)
    with az.open(tmp_path / name) as result:
        np.testing.assert_equal(result.nodata, nodata)
        np.testing.assert_array_equal(result, OPS["maximum"][1](MASKED).astype(dtype).filled(nodata))


def test_a_file_in_place_and_in_tiles(hardware, tmp_path):
    masked = np.ma.masked_equal(np.tile(STORED, (10, 10)), -99)
    with az.create(tmp_path / "a.zarr", masked.shape, "i2", nodata=-99, chunks=(16, 16)) as file:
        file[...] = masked.data
        with az.using(hardware.limited(max_alloc=4096)):
            ops.maximum_filter(file, 3, output=file)
        np.testing.assert_array_equal(file, OPS["maximum"][1](masked).filled(-99))


def declaring(where, name):
    if where == "attrs":
        return xr.DataArray(STORED, dims=("y", "x"), attrs={name: -99, "units": "m"})
    return xr.decode_cf(declaring("attrs", name).to_dataset(name="a")).a


@pytest.mark.parametrize("name", OPS)
@pytest.mark.parametrize("how", [("attrs", "_FillValue"), ("attrs", "nodata"), ("encoding", "_FillValue")])
def test_an_xarray_declares_what_its_result_lacks(interpreter, name, how):
    (ours, theirs), array = OPS[name], declaring(*how)
    result, expected = ours(array), theirs(MASKED)
    nodata = getattr(result, how[0])[how[1]]
    found = (
        np.ma.masked_equal(result.data, nodata) if how[0] == "attrs" else np.ma.masked_invalid(result.data)
    )
    assert_same(np.round(found), expected)
    assert result.attrs["units"] == "m"


def test_xarrays_on_dask_and_in_a_chain(hardware):
    with az.using(hardware):
        array = declaring("attrs", "_FillValue").chunk(3)
        assert_counts_the_valid(array)
        assert int(ops.sum(ops.maximum_filter(array, 3))) == OPS["maximum"][1](MASKED).sum()


def test_a_flattened_xarray_still_declares_it(interpreter):
    result = ops.cumsum(declaring("attrs", "nodata"))
    assert_same(np.ma.masked_equal(result.data, result.attrs["nodata"]), MASKED.cumsum())


def test_two_no_data_values_are_refused():
    with pytest.raises(ValueError, match="several no-data values"):
        ops.sum(declaring("encoding", "_FillValue").assign_attrs(nodata=3))


def test_an_undeclared_nan_of_an_xarray_is_a_number(interpreter):
    assert np.isnan(ops.sum(xr.DataArray([1, np.nan])))


@pytest.mark.parametrize("scale", [None, 0.1])
def test_variables_of_netcdf4(hardware, tmp_path, scale):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(tmp_path / "a.nc", "w") as file, az.using(hardware.limited(max_alloc=4096)):
        file.createDimension("y", 50), file.createDimension("x", 60)
        source, target = (file.createVariable(name, "i2", ("y", "x"), fill_value=-99) for name in "ab")
        if scale:
            source.scale_factor = target.scale_factor = scale
        source[:] = np.ma.array(np.tile(STORED, (10, 10)) * (scale or 1), mask=np.tile(MISSING, (10, 10)))
        expected = OPS["maximum"][1](source[:])
        assert_same(ops.maximum_filter(source, 3), expected)
        assert ops.maximum_filter(source, 3, output=target) is target
        assert_same(target[:], expected)
        assert ops.min(source) == source[:].min()
        with pytest.raises(ValueError, match="its own output"):
            ops.maximum_filter(source, 3, output=source)
