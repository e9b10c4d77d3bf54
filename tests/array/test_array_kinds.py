"""Arrays as users have them."""

import array

import numpy as np
import pytest
from kernels import double, numbers

import anysize as az

SHAPE = (43, 59)


def unaligned(values):
    view = np.zeros(values.nbytes + 1, np.uint8)[1:].view(values.dtype).reshape(values.shape)
    view[...] = values
    return view


def stepped(values):
    view = np.zeros((values.shape[0] * 2, values.shape[1] * 3), values.dtype)[::2, 1::3]
    view[...] = values
    return view


def field(values):
    records = np.zeros(values.shape, [("tag", "u2"), ("value", values.dtype)])
    records["value"] = values
    return records["value"]


KINDS = {
    "fortran": np.asfortranarray,
    "stepped": stepped,
    "reversed": lambda values: values[::-1, ::-1].copy()[::-1, ::-1],
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "unaligned": unaligned,
    "field": field,
}


@pytest.mark.parametrize("kind", KINDS)
def test_any_layout_in_and_out(opencl, kind):
    values = numbers(SHAPE)
    src, dst = KINDS[kind](values), KINDS[kind](np.zeros_like(values))
    double[SHAPE](src, dst)
    np.testing.assert_array_equal(dst, 2 * values)


def test_a_broadcast_input_is_not_expanded(opencl):
    row, dst = numbers(SHAPE[1]), np.zeros(SHAPE, np.int32)
    report = double[SHAPE](np.broadcast_to(row, SHAPE), dst)
    np.testing.assert_array_equal(dst, np.tile(2 * row, (SHAPE[0], 1)))
    assert report.bytes_in <= row.nbytes


def test_memory_maps(opencl, tmp_path):
    values = numbers(SHAPE)
    np.save(tmp_path / "in.npy", values)
    dst = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.int32, SHAPE)
    double[SHAPE](np.load(tmp_path / "in.npy", mmap_mode="r"), dst)
    dst.flush()
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), 2 * values)


class Dataset:
    """Like an HDF5 dataset: `__array__` would load all of it."""

    def __init__(self, values):
        self.values, self.shape, self.dtype, self.largest_read = values, values.shape, values.dtype, 0

    def __getitem__(self, box):
        self.largest_read = max(self.largest_read, self.values[box].nbytes)
        return self.values[box].copy()

    def __array__(self, *args, **kwargs):
        raise AssertionError("loaded whole")


def test_a_sliceable_input_is_read_a_tile_at_a_time(opencl):
    src, dst = Dataset(numbers(SHAPE)), np.zeros(SHAPE, np.int32)
    double[SHAPE](src, dst)
    np.testing.assert_array_equal(dst, 2 * src.values)
    assert src.largest_read <= opencl.max_alloc


def test_the_buffer_protocol(opencl):
    dst = np.zeros(3000, np.int32)
    double[3000](array.array("i", range(3000)), dst)
    np.testing.assert_array_equal(dst, np.arange(0, 6000, 2))


def test_interleaved_views_leave_each_other_alone(opencl):
    memory = numbers(9000)
    expected = memory.copy()
    expected[1::3] = 2 * expected[::3]
    double[3000](memory[::3], memory[1::3])
    np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize(
    ("dst", "cause"),
    [
        (np.broadcast_to(np.int32(0), 5), "read-only"),
        (np.lib.stride_tricks.as_strided(np.zeros(1, np.int32), (5,), (0,)), "the same element"),
    ],
)
def test_an_output_that_cannot_be_written_is_refused(device, dst, cause):
    with pytest.raises(az.KernelError, match=f"'dst'.*{cause}"):
        double[5](numbers(5), dst)


@pytest.mark.parametrize("length", [2**31 + 11, 2**32 + 11])
def test_more_elements_than_32_bits_can_count(hardware, length):
    @az.kernel
    def mark(out):
        i = az.index()
        if i % 2**30 == 7:
            out[i] = (i >> 30) + 1

    # Untouched pages cost nothing, so this holds a few megabytes.
    out = np.zeros(length, np.uint8)
    with az.using(hardware):
        mark[length](out)
    places = np.arange(7, length, 2**30)
    np.testing.assert_array_equal(out[places], 1 + np.arange(len(places)))
    assert not out[-3:].any() and not out[places - 1].any()
