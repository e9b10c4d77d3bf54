"""An expression has the value that NumPy would have given at its line, and takes few launches to get it."""

import gc
import pickle

import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from expression.programs import check_program
from kernels import double
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az
from anysize import ops, xp
from anysize.compiler.frontend.traced.programs import storing_program
from anysize.io.raw import RawStore
from anysize.launch.dispatch import recording

VALUES = np.arange(60, dtype=np.float32).reshape(6, 10)


@pytest.fixture(autouse=True)
def on_hardware(hardware):
    with az.using(hardware):
        yield


@pytest.mark.parametrize("seed", range(12))
def test_generated_programs(seed):
    with az.using("python"):
        check_program(seed)


def test_a_generated_program_in_tiles(hardware):
    with az.using(hardware.limited(max_alloc="1KiB", staged=True)):
        check_program(1, longest=14)


def test_elementwise_work_and_slices_are_one_kernel():
    a = az.asarray(VALUES)
    with recording() as reports:
        edges = np.hypot(a[2:, 1:-1] - a[:-2, 1:-1], a[1:-1, 2:] - a[1:-1, :-2]) > 20.05
        assert not reports
        assert edges.numpy().all() and len(reports) == 1
        assert int((a * a + 1).sum()) == (VALUES**2 + 1).sum() and len(reports) == 2


@pytest.mark.parametrize("copy", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        lambda a: a.fill(0),
        lambda a: double[6](a[:, 0], a[:, 1]),
        lambda a: [double[6](a[:, 0], a[:, 0]) for _ in range(3)],
        lambda a: np.add(a, 1, out=a),
        lambda a: ops.cumsum(a, 0, out=a),
        lambda a: a.__setitem__([1, 2], 0),
        lambda a: np.from_dlpack(a, copy=False).fill(0) if not az.device().staged else None,
        lambda a: a.close(),
    ],
)
def test_a_later_write_does_not_show(change, copy):
    a = az.asarray(VALUES.copy(), copy=copy)
    later, row = a + 1, (a[:1] + np.zeros((60, 1), np.float32))[5]
    change(a)
    assert_array_equal(later, VALUES + 1)
    assert_array_equal(row, VALUES[0])


def test_a_repeated_launch_does_not_overtake_an_expression():
    a, seen = az.asarray(np.ones(4, np.int32)), []
    for _ in range(4):
        double[4](a, a)
        seen.append(a + 0)
    with az.fuse():
        for _ in range(3):
            double[4](a, a)
            seen.append(a + 0)
        double[4](a, temporary := az.temporary(4, np.int32))
        seen.append(temporary + 0)
    assert [int(each[0]) for each in seen] == [2, 4, 8, 16, 32, 64, 128, 256]


def test_an_expression_outlives_a_fused_block_that_raises():
    a = az.asarray(VALUES)
    earlier, large = a + 1, a[:1] + np.zeros((60, 1), np.float32)
    with pytest.raises(KeyError), az.fuse():
        double[6](a[:, 0], temporary := az.temporary(6, np.float32))
        inside, of_temporary = (a * 2).sum(0), temporary.sum()
        a[...] = 0
        raise KeyError
    assert_array_equal(a, VALUES)
    assert_array_equal(earlier, VALUES + 1)
    assert_array_equal(large[5], VALUES[0])
    assert_array_equal(inside, 2 * VALUES.sum(0))
    with pytest.raises(az.Error, match="fused block that raised"):
        of_temporary.numpy()


def test_a_scalar_is_replaced_and_an_unviewed_expression_stays_lazy():
    a = az.asarray(VALUES)
    first = total = a.astype(int).sum()
    total /= 4
    assert (first.item(), total.item()) == (1770, 442.5)
    with recording() as reports:
        x = a * 2
        earlier = x + 0
        x += 1
        x[x > 9] = 0
    assert not reports and x[0].tolist() == [1, 3, 5, 7, 9] + [0] * 5 and earlier[0, 9] == 18


def test_a_numpy_operand_is_taken_as_it_was_and_a_view_writes_through():
    operand = np.ones(10, np.float32)
    total = az.asarray(VALUES) + operand
    operand[...], before, column = 0, total * 1, total[:, 0]
    column[...] = -1
    assert_array_equal(before, VALUES + 1)
    assert_array_equal(total, np.where(VALUES % 10, VALUES + 1, -1))


def test_a_long_loop_keeps_few_arrays_and_builds_few_kernels():
    u, expected = az.asarray(VALUES[0]), VALUES[0]
    with recording() as reports:
        for step in range(2000):
            u, expected = u * 0.5 + step, expected * 0.5 + step
    assert_array_equal(u, expected)
    assert 10 < len(reports) < 100
    gc.collect()
    assert sum(type(each).__name__ == "Node" for each in gc.get_objects()) < 300


def test_a_loop_of_stencils_does_not_grow_exponentially():
    u, expected = az.asarray(VALUES.ravel()), VALUES.ravel()
    for _ in range(100):
        u, expected = (0.5 * (np.roll(x, 1) + x[::-1]) for x in (u, expected))
    assert_array_equal(u, expected)


def test_errors_come_at_the_line_and_in_numpy_s_class():
    a = az.asarray(VALUES)
    for wrong, error in [
        (lambda: a + a.T, ValueError),
        (lambda: a << 1, TypeError),
        (lambda: a.astype(np.uint8) + 300, OverflowError),
        (lambda: a[[6]], IndexError),
        (lambda: np.nanargmax(a / 0 * 0, 1), ValueError),
        (lambda: a.astype(int).__iadd__(0.5), TypeError),
    ]:
        with pytest.raises(error):
            wrong()
    with pytest.raises(TypeError, match=r"np\.linalg\.svd(?s:.*)np\.asarray"):
        np.linalg.svd(a)
    picked = a[az.asarray([1, 6])]
    with pytest.raises(IndexError, match=r"(?s)index 6 is out of bounds.*picked = a\["):
        picked.numpy()


def test_an_expression_of_a_file_streams_into_a_file_an_op_and_a_kernel(tmp_path, monkeypatch):
    values, shares, read = np.random.default_rng(0).random((700, 600)), [], RawStore.read
    np.save(tmp_path / "in.npy", values)
    monkeypatch.setattr(RawStore, "read", lambda s, box, out: (shares.append(out.size), read(s, box, out))[1])
    with az.using(host_memory="4MiB"), az.open(tmp_path / "in.npy") as a:
        scaled = (a - a.mean()) / a.std()
        az.save(tmp_path / "out.zarr", scaled)
        assert sum(shares) == 3 * values.size and max(shares) < values.size / 2
        double[600](scaled[3], row := np.empty(600))
        largest = ops.maximum_filter(scaled, 3)
    expected = (values - values.mean()) / values.std()
    assert_allclose(az.open(tmp_path / "out.zarr"), expected, atol=1e-12)
    assert_allclose(row, 2 * expected[3], atol=1e-12)
    assert type(largest) is az.Array and largest[1, 1] == scaled[:3, :3].max()


def test_a_sum_follows_a_file_that_another_program_writes(tmp_path):
    theirs = zarr.create_array(path := tmp_path / "a.zarr", data=np.ones((50, 50), np.float32))
    a = az.open(path)
    assert a.sum() == 2500
    theirs[:] = 3
    assert a.sum() == 7500


def test_a_file_that_is_replaced_does_not_change_an_expression(tmp_path):
    az.save(path := tmp_path / "a.zarr", VALUES)
    earlier = az.open(path) + 1
    az.save(path, az.open(path) * 2)
    assert_array_equal(earlier, VALUES + 1)
    assert_array_equal(pickle.loads(pickle.dumps(az.open(path) / 2)), VALUES)


def test_missing_elements_and_axes_come_through(tmp_path):
    bands = np.array([[[4, 0, 3]], [[2, 1, 1]]], np.uint16)
    az.save(tmp_path / "bands.tif", bands, axes="cyx", spacing={"y": 2, "x": 3}, units="cm", nodata=0)
    nir, red = az.open(tmp_path / "bands.tif")
    az.save(tmp_path / "index.tif", (nir - red) / (nir + red))
    az.save(tmp_path / "green.tif", (nir > red).astype(np.uint8))
    for name, wanted in (("index", [1 / 3, 0.5]), ("green", [1, 1])):
        result = az.open(tmp_path / f"{name}.tif")
        assert result.axes == ("y", "x") and result.spacing == pytest.approx((2, 3))
        assert result.valid.tolist() == [[True, False, True]] and result[0, ::2].tolist() == wanted
    assert float((nir - red).mean()) == 2 and (nir + red).sum("y").valid.tolist() == [True, False, True]


def test_xarray_and_dask(tmp_path):
    np.save(tmp_path / "a.npy", VALUES)
    a = xr.DataArray(az.open(tmp_path / "a.npy"), dims=("y", "x"))
    anomaly = a - a.mean("y")
    assert type(anomaly.data) is az.Array
    assert_array_equal(anomaly, VALUES - VALUES.mean(0))
    assert_array_equal(a.shift(x=1).fillna(-1)[0, :2], [-1, 0])
    assert_array_equal(a.rolling(x=3).sum().compute()[0, 2:4].data, [3, 6])
    assert type(da.from_array(a.data, 3).compute()) is np.ndarray
    az.save(tmp_path / "b.zarr", a.data * da.from_array(VALUES, 3))
    assert_array_equal(az.open(tmp_path / "b.zarr"), VALUES**2)


def test_the_namespace():
    x = xp.linspace(0, 1, 5, dtype=xp.float32)
    assert x.__array_namespace__(api_version="2025.12") is xp
    assert_array_equal(
        xp.tril(xp.ones((2, 1)) * x, k=1) + xp.eye(2, 5), [[1, 0.25, 0, 0, 0], [0, 1.25, 0.5, 0, 0]]
    )
    assert xp.sort(xp.arange(3), descending=True).tolist() == [2, 1, 0]


def test_explaining_and_showing_run_nothing_that_is_large():
    a = az.zeros((5000, 5000), np.float32)
    dear = np.exp(np.sin(a))
    with recording() as reports:
        plan, shown = az.explain(dear[1:] - dear[:-1]), repr(dear) + dear._repr_html_()
        assert "it takes 2 kernels" in str(plan) and az.explain(a[1:] - a[:-1]).tiles >= 1
    assert not reports and "<expression of (5000, 5000) float32>" in shown and "<svg" in shown
    assert repr(az.asarray([1, 2]) * 2).endswith("[2 4]") and f"{az.asarray([1, 2]).sum()}" == "3"


def test_rolls_and_borders_of_an_expression_are_one_kernel():
    def program(a):
        return np.roll(np.roll(a.T * 2, 3, 0), -1, 1)[1:] + np.pad(a[1:, 2:].T + 1, ((1, 0), (0, 1)), "edge")

    with recording() as reports:
        assert_array_equal(program(az.asarray(VALUES)), program(VALUES))
    assert len(reports) == 1


@pytest.mark.parametrize("step", [lambda u: u * 0.5, lambda u: np.roll(u, 1)])
def test_a_loop_that_looks_at_products_has_few_programs(step, interpreter):
    u, v, before = az.asarray(VALUES[0]), az.asarray(VALUES[1]), storing_program.cache_info().misses
    expected = VALUES[0]
    for _ in range(60):
        u, expected = step(u), step(expected)
        assert_allclose((u * v).sum(), (expected * VALUES[1]).sum(), 1e-6)
    assert storing_program.cache_info().misses - before < 6


def test_a_loop_computes_each_value_once_where_it_looks_at_each():
    u, launches = az.asarray(VALUES), []
    for _ in range(8):
        with recording() as reports:
            new = np.cos(u) + 1
            float(abs(new - u).max())
        u = new
        launches.append((len(reports), new._is_resident or new._settle()))
    assert launches[4:] == [(2, True)] * 4
