"""Launches with Dask arrays, on the threaded scheduler."""

import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from kernels import double, gather, histogram, numbers, scatter
from numpy.testing import assert_array_equal

import anysize as az
from anysize.distribute.cluster import placement

UNEVEN = ((9, 1, 0, 13), (10, 2, 19))


@az.kernel
def turn_and_count(src, turned, counts):
    y, x = az.index()
    turned[x, y] = src[(y + 3) % src.shape[0], x] + 1000 * y
    counts[src[y, x]] += 1


@az.kernel
def slope(src, dst, w):
    y, x = divmod(az.index(), w)
    if y > 0 and x > 0:
        dst[y * w + x] = src[y * w + x] - src[(y - 1) * w + x - 1]


@az.kernel
def shift_and_mirror(src, dst):
    i = az.index()
    dst[(i + 3) % len(dst)] = src[i] + dst[len(dst) - 1 - i]


@az.kernel
def compact(values, count, kept):
    value = values[az.index()]
    if value % 2:
        kept[az.atomic_add(count, 0, 1)] = value


@az.kernel
def square(values):
    return values[az.index()] ** 2


def task_count(array, kernel_name):
    return sum(key[0].startswith(f"{kernel_name}-") for key in array.dask)


def test_several_outputs_share_their_tasks_and_wait_to_be_asked(never_computes):
    a = numbers((23, 31))
    with never_computes():
        outputs = az.temporary((31, 23), np.int32), az.temporary(100, np.int64)
        turned, counts = turn_and_count[a.shape].lazy(da.from_array(a, UNEVEN), *outputs)
    assert turned.chunks == ((10, 2, 19), (9, 1, 13))
    assert task_count(counts, "turn_and_count") == 9
    turned, counts = dask.compute(turned, counts)
    assert np.array_equal(turned, (np.roll(a, -3, 0) + 1000 * np.arange(23)[:, None]).T)
    assert np.array_equal(counts, np.bincount(a.ravel(), minlength=100))


def test_a_flat_index_keeps_its_meaning_and_gaps_keep_their_contents(tmp_path):
    src, before = numbers(23 * 31), numbers(23 * 31, seed=1)
    expected, x = before.copy(), da.from_array(src, 200)
    expected.reshape(23, 31)[1:, 1:] = src.reshape(23, 31)[1:, 1:] - src.reshape(23, 31)[:-1, :-1]
    in_memory = before.copy()
    report = slope[src.size](x, in_memory, 31)
    assert np.array_equal(in_memory, expected)
    assert "4 Dask tasks" in str(report)
    stored = zarr.create_array(tmp_path / "out.zarr", data=before, chunks=(16,), shards=(128,))
    slope[src.size](x, stored, 31)
    assert np.array_equal(stored[...], expected)


def test_launches_that_differ_in_one_scalar_each_get_their_own_halo():
    @az.kernel
    def rolled(src, dst, by):
        i = az.index()
        dst[i] = src[(i + by) % len(src)]

    a = numbers(60)
    for by in 1, 25, 1:
        result = rolled[60].lazy(da.from_array(a, 10), az.temporary(60, a.dtype), by)
        np.testing.assert_array_equal(result, np.roll(a, -by))


def test_a_gather_and_a_scatter():
    keys, values = np.random.default_rng(0).permutation(60).astype(np.int32), numbers(60)
    x, out = da.from_array(keys, 25), az.temporary(60, np.int32)
    assert np.array_equal(gather[60].lazy(da.from_array(values, 7), x, out).compute(), values[keys])
    assert np.array_equal(scatter[60].lazy(values, x, out).compute(), values[np.argsort(keys)])


def test_reads_see_an_output_as_it_was_and_stores_may_wrap():
    src, dst = numbers(100), numbers(100, seed=1)
    expected = np.roll(src + dst[::-1], 3)
    shift_and_mirror[100](da.from_array(src, 25), dst)
    assert np.array_equal(dst, expected)


def test_a_histogram_adds_to_what_the_output_held():
    values, counts = numbers(500, np.uint8), np.full(256, 7, np.int32)
    assert histogram[500](da.from_array(values, 50), counts).tiles == 10
    assert np.array_equal(counts, 7 + np.bincount(values, minlength=256))


def test_an_atomic_whose_result_is_used_makes_one_task():
    values = numbers(90)
    outputs = az.temporary(1, np.int32), az.temporary(90, np.int32)
    count, kept = dask.compute(*compact[90].lazy(da.from_array(values, 20), *outputs))
    assert sorted(kept[: count[0]]) == sorted(values[values % 2 == 1])


def test_an_item_that_no_chunk_needs_still_fails():
    doubled = double[9].lazy(da.from_array(numbers(9), 4), az.temporary(8, np.int32))
    with pytest.raises(IndexError, match="'dst'"):
        doubled.compute()


def test_a_task_that_no_disk_could_hold_fails_at_once():
    keys = da.zeros(10**15, dtype=np.int64, chunks=10**14)
    with pytest.raises(az.TooLargeError, match="scratch file"):
        gather[10**15].lazy(keys, keys, az.temporary(10**15, np.int64))[0].compute()


def test_a_temporary_needs_a_lazy_launch():
    with pytest.raises(az.Error, match=r"\.lazy"):
        double[8](da.from_array(numbers(8), 4), az.temporary(8, np.int32))


@az.kernel(group=8)
def gather_by_groups(table, keys, out):
    i = az.index()
    if i < len(out):
        out[i] = table[keys[i]] + az.group_index() * 1000 + az.local_index() + az.grid_shape()


@az.kernel
def twice_removed(p, out):
    out[az.index()] = p[p[az.index()]]


@az.kernel
def looked_up(table, keys):
    return table[keys[az.index()]]


def test_a_task_takes_passes_over_a_table_that_its_device_cannot_hold(hardware):
    keys, table = np.random.default_rng(0).permutation(4001).astype(np.int32), numbers(4001)
    x, lazy_table, out = da.from_array(keys, 1500), da.from_array(table, 999), az.temporary(4001, np.int32)
    i = np.arange(4001)
    with az.using(hardware.limited(memory="8KiB")):
        assert_array_equal(gather[4001].lazy(lazy_table, x, out), table[keys])
        assert_array_equal(gather[4001].lazy(lazy_table, da.arange(4001) // 2, out), table[i // 2])
        assert_array_equal(scatter[4001].lazy(table, x, out), table[np.argsort(keys)])
        assert_array_equal(twice_removed[4001].lazy(x, out), keys[keys])
        by_groups = gather_by_groups[4001].lazy(table, x, out)
        assert_array_equal(by_groups, table[keys] + i // 8 * 1000 + i % 8 + 4001)
        assert looked_up[4001].reduce("sum", lazy_table, x) == table.sum()


def test_what_passes_a_task_s_memory_goes_through_a_scratch_file(hardware):
    size = 2**19
    keys, table = np.random.default_rng(0).permutation(size).astype(np.int32), numbers(size)
    x, out = da.from_array(keys, size // 2), az.temporary(size, np.int32)
    with az.using(hardware, host_memory="1MiB"):
        doubled = double[size].lazy(da.from_array(table, size // 4), out)
        gathered = gather[size].lazy(doubled, x, out)
        assert_array_equal(gathered, 2 * table[keys])
        assert_array_equal(scatter[size].lazy(doubled, x, out), 2 * table[np.argsort(keys)])
        assert_array_equal(histogram[size].lazy(x // 2, out), np.bincount(keys // 2, minlength=size))
    # No task waits for the table's chunks, so no scheduler holds them all.
    assert not any(key[0] == doubled.name for key in gathered.dask.cull(set(gathered.__dask_keys__())))


def test_reduce_has_the_bits_that_it_has_in_memory(monkeypatch):
    monkeypatch.setattr(placement, "_MOST_GATHERED", 100)
    a = np.random.default_rng(0).random(20_011, np.float32)
    assert square[a.size].reduce("sum", da.from_array(a, 7001)) == square[a.size].reduce("sum", a)


def test_opencl_c_sees_an_array_flat_and_in_its_own_units():
    source = (
        "kernel void f(global const uint* s, global uint* d) { d[get_global_id(0)] = ~s[get_global_id(0)]; }"
    )
    pixels = numbers((9, 7, 4), np.uint8)
    x, out = da.from_array(pixels, (5, 7, 3)), az.temporary(pixels.shape, np.uint8)
    assert np.array_equal(az.opencl_kernel(source, "f")[63].lazy(x, out).compute(), ~pixels)


@pytest.mark.usefixtures("interpreter")
def test_complex_arrays_and_files_are_inputs_too(tmp_path):
    a = numbers((5, 4)) + 1j * numbers((5, 4), seed=1)
    stored = zarr.create_array(tmp_path / "in.zarr", data=a, chunks=(2, 2))
    assert np.array_equal(double[a.shape].lazy(stored, az.temporary(a.shape, complex)).compute(), 2 * a)


def test_names_depend_on_what_is_computed_and_on_nothing_else():
    def name(gain, seed=0):
        @az.kernel
        def scale(src, dst):
            dst[az.index()] = gain * src[az.index()]

        return scale[9].lazy(da.from_array(numbers(9, seed=seed), 4), az.temporary(9, np.int32)).name

    assert name(2) == name(2)
    assert len({name(2), name(3), name(2, seed=1)}) == 3


def test_a_zarr_output_is_never_one_that_is_read(tmp_path):
    data = numbers(256)
    stored = zarr.create_array(tmp_path / "a.zarr", data=data, chunks=(64,))
    with pytest.raises(az.KernelError, match="the same Zarr array, or reads it"):
        double[256](da.from_zarr(str(tmp_path / "a.zarr"))[::-1] + 1, stored)
    with pytest.raises(az.KernelError, match="read too"):
        histogram[256](da.from_array(data, 64), stored)
    assert np.array_equal(stored[...], data)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda x: double[8](x, x + 1), "Dask array cannot be changed"),
        (lambda x: double[8].lazy(x, np.empty(8)), "was passed none"),
        (lambda x: scatter[8].lazy(x, az.temporary(8, x.dtype), np.empty(8)), "changes no argument"),
        (lambda x: double[8].lazy(x[x > 2], az.temporary(8, x.dtype)), "compute_chunk_sizes"),
        (lambda x: double[8](x.map_blocks(np.sqrt, dtype=x.dtype), np.empty(8)), "promises int32"),
    ],
)
def test_refusals(launch, message):
    with pytest.raises(az.KernelError, match=message):
        launch(da.from_array(numbers(8), 4))
