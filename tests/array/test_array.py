"""What every `az.Array` can do, wherever its elements are."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anysize as az

VALUES = np.arange(6 * 40 * 50, dtype=np.float32).reshape(6, 40, 50)
VIEWS = [
    lambda a: a[1:, ::-3, None, 7],
    lambda a: a.T[2, ...],
    lambda a: a.transpose(1, -1, 0)[:, :1].squeeze(1),
    lambda a: a.reshape(-1),
    lambda a: a[2:].reshape(160, 5, 10)[3::2, 1:, ::-1].T,
    lambda a: a[0, 1, 2, ...],
    lambda a: a[:0].reshape(0, 4),
    lambda a: a.view(np.int32)[1],
]


@az.kernel
def double(a, out):
    (i,) = az.index()
    out[i] = 2 * a[i]


@pytest.fixture(params=["resident", "a.npy", "a.zarr"])
def array(request, tmp_path, hardware):
    with az.using(hardware):
        if request.param == "resident":
            yield az.asarray(VALUES)
            return
        chunks = (2, 16, 16) if request.param == "a.zarr" else None
        with az.create(tmp_path / request.param, like=VALUES, chunks=chunks) as created:
            created[...] = VALUES
            yield created


def test_every_function_gives_the_one_class(tmp_path):
    with az.create(tmp_path / "a.npy", 3, np.uint8) as created:
        made = [created, az.asarray([1]), az.empty(1), az.zeros(1), az.temporary(1)]
    assert {type(each) for each in [*made, az.open(tmp_path / "a.npy")]} == {az.Array}


def test_views_read_and_write_as_numpy_s_do(array):
    expected = VALUES.copy()
    for number, view in enumerate(VIEWS):
        assert_array_equal(view(array).numpy(), view(expected), strict=True)
        view(array)[...] = view(expected)[...] = number
        assert_array_equal(np.from_dlpack(array, copy=True), expected)


def test_a_view_can_be_pickled_and_copied(array):
    for view in VIEWS[3:5]:
        assert_array_equal(pickle.loads(pickle.dumps(view(array))).numpy(), view(VALUES))
        assert_array_equal(view(array).copy().numpy(), view(VALUES))


def test_a_launch_reads_and_writes_overlapping_reshapes(array, hardware):
    expected = VALUES.ravel().copy()
    expected[7:] = 2 * expected[:-7]
    with az.using(hardware.limited(max_alloc=8192)):
        double[array.size - 7](array.reshape(-1)[:-7], array.reshape(-1)[7:])
    assert_array_equal(array.numpy().ravel(), expected)


def test_the_parts_of_a_complex_file(tmp_path):
    np.save(tmp_path / "a.npy", VALUES + 1j * VALUES[::-1])
    array = az.open(tmp_path / "a.npy")
    assert_array_equal(array[1:].imag[:, 3].numpy(), VALUES[::-1][1:, 3])
    assert_array_equal(pickle.loads(pickle.dumps(array.imag)).numpy(), VALUES[::-1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_resident_copy_keeps_what_the_numbers_mean(tmp_path, dtype):
    with az.create(tmp_path / "a.zarr", like=VALUES, axes="zyx", spacing=(5, 2, 2), nodata=3) as file:
        file[...] = VALUES
    copy = pickle.loads(pickle.dumps(az.asarray(file, dtype)[0, :, ::3]))
    assert (copy.axes, copy.spacing) == (("y", "x"), (2, 6))
    assert_array_equal(copy.valid.numpy(), VALUES[0, :, ::3] != 3)


def test_with_frees_a_resident_array():
    with az.zeros(3) as array:
        assert array.axes is None and array.valid.numpy().all()
    with pytest.raises(az.Error, match="freed"):
        array.numpy()


def test_a_large_array_is_assigned_a_box_at_a_time_even_to_itself(tmp_path, hardware):
    values = np.arange(2100 * 2100, dtype=np.int32).reshape(2100, 2100)
    with (
        az.using(hardware, host_memory="4MiB"),
        az.create(tmp_path / "a.zarr", like=values, compression="none") as file,
    ):
        file[...] = az.asarray(values)
        file[1:] = file[:-1]
        assert_array_equal(az.asarray(file[3:, 5:]).numpy(), values[2:-1, 5:])
