"""Arrays that stay on the device."""

import gc
import itertools
import pickle
import random
import threading

import numpy as np
import pytest
from faults import RefusingDriver
from kernels import double, gather, numbers

import anysize as az

_fresh = itertools.count(1)


@az.kernel
def smooth(src, dst):
    y, x = az.index()
    dst[y, x] = src[y, x] + az.at(src, (y - 1, x), mode="wrap") - az.at(src, (y + 1, x + 1), mode="wrap")


def smoothed(a):
    return a + np.roll(a, 1, 0) - np.roll(a, (-1, -1), (0, 1))


@az.kernel
def add(a, amount):
    a[az.index()] += amount


def gpu(hardware, memory=2**24, max_alloc=None):
    """A small GPU of its own, whose memory no other test's arrays take."""
    return hardware.limited(memory=memory + 4 * next(_fresh), max_alloc=max_alloc, staged=True)


@pytest.fixture(params=["interpreter", "plain", "gpu", "pieces", "spilling"])
def anywhere(request, hardware):
    chosen = {
        "interpreter": lambda: az.device("python"),
        "plain": lambda: hardware,
        "gpu": lambda: gpu(hardware),
        "pieces": lambda: gpu(hardware, max_alloc=4096),
        "spilling": lambda: gpu(hardware, memory=2**14),
    }[request.param]()
    with az.using(chosen):
        yield chosen


def test_a_loop_of_stencil_steps(anywhere):
    a = numbers((67, 53))
    front, back = az.asarray(a), az.empty(a.shape, a.dtype)
    for _ in range(3):
        smooth[a.shape](front, back)
        front, back, a = back, front, smoothed(a)
    smooth[a.shape](front, front)
    np.testing.assert_array_equal(front, smoothed(a))


def test_resident_and_host_arrays_in_one_launch(anywhere):
    a = numbers((67, 53))
    middle, out = az.zeros(a.shape, a.dtype), np.empty_like(a)
    smooth[a.shape](a, middle)
    smooth[a.shape](middle, out)
    np.testing.assert_array_equal(out, smoothed(smoothed(a)))


def test_slices_are_views_as_in_numpy(anywhere):
    a = numbers((67, 53))
    d = az.asarray(a)
    for index in np.s_[3:40], np.s_[::-2, 5:], np.s_[..., 7], np.s_[4], np.s_[None, 2:2]:
        assert (d[index].shape, d[index].dtype) == (a[index].shape, a.dtype)
        np.testing.assert_array_equal(d[index], a[index])
    assert d[3, -1] == a[3, -1]
    for array in a, d:
        array[5:9] = np.arange(4 * 53).reshape(4, 53)
        array[:, 1:3] = 7
        array[1:] = array[:-1]
    np.testing.assert_array_equal(d.T.numpy(), a.T)
    np.testing.assert_array_equal(d.T.reshape(-1), a.T.reshape(-1))


@pytest.mark.parametrize("dtype", [bool, np.uint8, ">i2", np.complex128, [("a", "u1"), ("b", "<f8")]])
@pytest.mark.parametrize("shape", [(), (0, 3), (1237,), (2,) * 7])
def test_any_array_comes_back_as_it_went(hardware, dtype, shape):
    a = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype)
    for device in hardware, gpu(hardware, max_alloc=256):
        with az.using(device):
            d = az.asarray(a)
            assert d.shape == shape
            assert (pickle.loads(pickle.dumps(d)).numpy() == a).all()
            assert az.zeros(shape, dtype).numpy().tobytes() == bytes(a.nbytes)


def test_asarray_and_numpy_are_copies(hardware):
    a = np.arange(5, dtype=np.int32)
    with az.using(hardware):
        d = az.asarray(a)
        a[0] = d.numpy()[1] = np.asarray(d)[2] = 9
        assert d.numpy().tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("max_alloc", [None, 4096])
def test_nothing_moves_while_they_fit(hardware, max_alloc):
    a = numbers((67, 253))
    with az.using(gpu(hardware, max_alloc=max_alloc)) as device:
        src, dst = az.asarray(a), az.empty(a.shape, a.dtype)
        reports = [smooth[a.shape](src, dst) for _ in range(3)]
        assert [(r.bytes_in, r.bytes_out) for r in reports] == [(0, 0)] * 3
        assert reports[0].largest_alloc <= device.max_alloc
        assert 2 * a.nbytes <= reports[0].peak_bytes <= device.memory
        np.testing.assert_array_equal(dst, smoothed(a))


def test_more_pieces_than_a_kernel_takes(hardware):
    a = numbers(40_000)
    if hardware.kind != "cpu":
        pytest.skip("a GPU may take thousands of arguments")
    with az.using(gpu(hardware, max_alloc=256)):
        src, dst = az.asarray(a), az.empty(a.shape, a.dtype)
        report = double[a.shape](src, dst)
        assert report.tiles > 1 and report.bytes_in == report.bytes_out == 0
        np.testing.assert_array_equal(dst, 2 * a)


def test_the_least_recently_used_array_spills_and_comes_back(hardware):
    n = 1000
    with az.using(gpu(hardware, memory=3 * 4 * n + 100)):
        a, b, c = (az.zeros(n, np.int32) for _ in range(3))
        for array in a, b, c, a:
            assert add[n](array, 1).bytes_out == 0
        assert add[n](d := az.zeros(n, np.int32), 1).bytes_out == 4 * n
        assert [add[n](array, 1).bytes_in for array in (a, c, d, b)] == [0, 0, 0, 4 * n]
        assert [int(array.numpy().max()) for array in (a, b, c, d)] == [3, 2, 2, 2]


def test_a_part_of_an_array_larger_than_the_device_stays(hardware):
    with az.using(gpu(hardware, memory=2**15)) as device:
        d = az.asarray(np.arange(50_000, dtype=np.int32))
        moved = [add[1000](d[20_000:21_000], 1).bytes_in for _ in range(2)]
        assert 4000 <= moved[0] < 10_000 and moved[1] == 0
        assert add[50_000](d, 1).peak_bytes <= device.memory
        expected = np.arange(1, 50_001)
        expected[20_000:21_000] += 2
        np.testing.assert_array_equal(d, expected)


def test_freed_arrays_make_room_and_lend_their_buffers(hardware, monkeypatch):
    with az.using(gpu(hardware, memory=2**14)):
        kept = az.asarray(np.zeros(1000, np.int32))
        add[1001](az.zeros(1001, np.int32), 1)
        driver = RefusingDriver(monkeypatch, lambda count, size: False)
        for _ in range(20):
            d = az.zeros(1001, np.int32)
            assert add[1001](d, 1).bytes_out == 0
            assert d.numpy().sum() == 1001
            del d
        assert driver.calls == 0 and add[1000](kept, 1).bytes_in == 0


def test_an_array_follows_its_launches_from_device_to_device(hardware):
    d = az.zeros(3000, np.int32)
    devices = [gpu(hardware), hardware, gpu(hardware, max_alloc=4096), az.device("python")] * 2
    for device in devices:
        with az.using(device):
            add[3000](d, 1)
            add[3000](d, 1)
    assert set(d.numpy()) == {2 * len(devices)}


def test_any_mix_of_launches_and_assignments_under_pressure(hardware):
    choose = random.Random(5)
    devices = [gpu(hardware, memory=2**14, max_alloc=8192), gpu(hardware, memory=2**15), hardware]
    hosts = [numbers(n, seed=n) for n in (500, 900, 1500, 3000, 9000)]
    residents = [az.asarray(a) for a in hosts]
    for _ in range(300):
        k = choose.randrange(len(hosts))
        low = choose.choice([0, 100, 300])
        part = np.s_[low : choose.choice([low + 200, len(hosts[k])])]
        a, d = hosts[k][part], residents[k][part]
        with az.using(choose.choices(devices, [8, 1, 1])[0]):
            match choose.randrange(6):
                case 0:
                    a[...] = d[...] = numbers(len(a), seed=low)
                case 1:
                    np.testing.assert_array_equal(d, a)
                case 2:
                    double[len(a)](a.copy(), d)
                    a *= 2
                case _:
                    add[len(a)](d, 3)
                    a += 3
    for a, d in zip(hosts, residents, strict=True):
        np.testing.assert_array_equal(d, a)


@pytest.mark.parametrize("staged", [False, True])
def test_an_error_is_raised_by_whatever_waits(hardware, staged):
    if not (staged or hardware.staged or hardware._capabilities.computes_in_place):
        pytest.skip("the driver copies the host's memory, so every launch waits")
    with az.using(hardware.limited(staged=staged)):
        table, out = az.asarray(numbers(10)), az.empty(3, np.int32)
        good, bad = az.asarray(np.int32([1, 2, 3])), az.asarray(np.int32([1, 77, 3]))
        for wait in az.synchronize, out.numpy, lambda: double[3](out, np.empty(3, np.int32)):
            gather[3](table, bad, out)
            gather[3](table, good, out)
            with pytest.raises(IndexError, match="77"):
                wait()
            az.synchronize()
        np.testing.assert_array_equal(out, numbers(10)[1:4])


def test_a_small_host_input_may_change_as_soon_as_the_launch_returns(hardware):
    with az.using(hardware):
        keys, outs, table = (
            az.asarray(np.int32([1, 2, 3])),
            az.zeros((20, 3), np.int32),
            np.zeros(10, np.int32),
        )
        for k in range(20):
            table[:] = k
            gather[3](table, keys, outs[k])
        np.testing.assert_array_equal(outs, np.arange(20).repeat(3).reshape(20, 3))


def test_threads_share_a_gpu(hardware):
    device, results = gpu(hardware, memory=2**14), {}

    def work(number):
        with az.using(device):
            d = az.zeros(1500, np.int32)
            for _ in range(30):
                add[1500](d, number)
            results[number] = set(d.numpy())

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {number: {30 * number} for number in range(4)}


def test_a_gpu_that_refuses_the_pieces_streams_the_array(hardware, monkeypatch):
    with az.using(gpu(hardware)):
        RefusingDriver(monkeypatch, lambda count, size: size > 5000)
        d = az.asarray(np.arange(3011, dtype=np.int32))
        add[3011](d, 1)
        np.testing.assert_array_equal(d, np.arange(1, 3012))


def test_reduce_plan_and_opencl_c_take_them(anywhere):
    @az.kernel
    def element(a):
        return a[az.index()]

    twice = az.opencl_kernel("__kernel void twice(__global int *a) { a[get_global_id(0)] *= 2; }", "twice")
    a = numbers((30, 50))
    d = az.asarray(a)
    assert twice[a.size].plan(d).tiles >= 1
    twice[a.size](d)
    assert element[a.size].reduce("sum", d.reshape(-1)) == 2 * a.sum()


def test_a_freed_array_is_refused(hardware):
    with az.using(hardware):
        d = az.zeros(10, np.int32)
        view = d[2:]
        add[8](view, 1)
        d.free()
        for use in d.numpy, view.numpy, lambda: add[8](view, 1), lambda: d[1:]:
            with pytest.raises(az.Error, match="freed"):
                use()


def test_bad_arguments():
    with pytest.raises(TypeError, match="object"):
        az.asarray([None])
    with pytest.raises(ValueError, match="negative"):
        az.empty((3, -1))
    with pytest.raises(IndexError, match="valid indices"):
        az.zeros(5)[1.5]
    with pytest.raises(ValueError, match="broadcast"):
        az.zeros(5)[:3] = np.ones(4)


class Tensor:
    """All that DLPack asks of another library's array."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def test_dlpack_shares_memory_both_ways():
    with az.using("cpu") as device:
        a, d = numbers(100), az.zeros(100, np.int32)
        expected = a + 1
        add[100](Tensor(a), 1)
        np.testing.assert_array_equal(a, expected)
        shared = np.from_dlpack(d)
        double[100](Tensor(a), d)
        del d
        gc.collect()
        np.testing.assert_array_equal(shared, 0 * expected if device.staged else 2 * expected)


def test_pytorch():
    torch = pytest.importorskip("torch")
    with az.using("cpu"):
        tensor, d = torch.arange(100, dtype=torch.int32), az.zeros(100, np.int32)
        add[100](tensor, 1)
        shared = torch.from_dlpack(d)
        double[100](tensor, d)
        assert shared.tolist() == list(range(2, 202, 2))


def test_jax():
    jax = pytest.importorskip("jax")
    with az.using("cpu"):
        array, d = (
            jax.device_put(np.arange(100, dtype=np.int32), jax.devices("cpu")[0]),
            az.zeros(100, np.int32),
        )
        double[100](array, d)
        shared = jax.numpy.from_dlpack(d)
        assert shared.tolist() == list(range(0, 200, 2))
        assert shared.unsafe_buffer_pointer() == np.from_dlpack(d).ctypes.data
        with pytest.raises(az.KernelError, match="read-only"):
            add[100](array, 1)


def test_a_repeated_launch_sees_new_scalars_and_captured_values(hardware):
    factor = 2.0

    @az.kernel
    def put(out, place, value):
        out[place] = factor / value

    with az.using(hardware):
        out, seen = az.zeros(2, np.float64), []
        for place, value, numerator in zip(
            [0, 0, 0, 0, 1, 1], [4.0, 4.0, 0.0, -0.0, 4.0, 4.0], [2.0] * 5 + [8.0], strict=True
        ):
            factor = numerator
            put[1](out, place, value)
            seen.append(out[place])
        assert seen == [0.5, 0.5, np.inf, -np.inf, 0.5, 2.0]


def test_a_repeated_launch_finds_pieces_that_left_and_came_back(hardware):
    with az.using(hardware.limited(memory=2**20, staged=True)):
        total, other = az.zeros(2**17, np.int32), az.zeros(3 * 2**16, np.int32)
        for amount in (1, 1, 5):
            for _ in range(5):
                add[total.size](total, amount)
            add[other.size](other, 1)
            add[total.size - 1](total, 0)  # brings it back in new buffers, unknown to the repeated launch
        assert (total.numpy() == 35).all() and (other.numpy() == 3).all()


def test_a_loop_over_rows_is_planned_for_its_first_two_alone(hardware, monkeypatch, tmp_path):
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path))
    with az.using(gpu(hardware)):
        d = az.zeros((20, 64), np.int32)
        for row in range(20):
            add[64](d[row], row)
        np.testing.assert_array_equal(d, np.arange(20).repeat(64).reshape(20, 64))
    assert len(list(tmp_path.glob("*-plan.txt"))) == 2
