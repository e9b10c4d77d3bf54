"""Whatever else happens around a fused block, it gives what its launches give in order, or an error."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zarr
from kernels import double, numbers

import anysize as az

SMALL, LARGE = 300, 30_000


@az.kernel
def add(a, b, s):
    p = az.index()
    b[p] = a[p] + s


def ramp(n):
    return np.arange(n, dtype=np.int32)


def blank(*shape):
    return np.zeros(shape, np.int32)


def test_weights_and_captured_values_that_the_block_has_written(device):
    weights, out = np.zeros(3), np.zeros(2)
    tables = (weights[:2], [weights[2:]])

    @az.kernel
    def total(out):
        out[az.index()] = tables[0][0] + tables[0][1] + tables[1][0][0]

    with az.fuse():
        add[3](np.arange(3.0), weights, 1)
        result = az.ops.convolve(np.ones(9), weights)
        add[3](np.arange(3.0), weights, 2)
        total[2](out)
        add[3](np.arange(3.0), weights, 3)
    assert result.tolist() == [6] * 9 and out.tolist() == [9, 9]


SQUARE = numbers((4, 4), np.float64) + 1
OPS = {
    "weights in a list": lambda a: az.ops.correlate(SQUARE, [a[0], a[1]]),
    "a footprint": lambda a: az.ops.median_filter(SQUARE, footprint=a[:3, :3]),
    "sigmas": lambda a: az.ops.gaussian_filter(SQUARE, a[0, :2], radius=1),
    "a list of rows": lambda a: az.ops.sum([a[0], a[1]], axis=0),
    "a flattened transpose": lambda a: az.ops.cumsum(a.T),
    "another dtype": lambda a: az.ops.cumsum(a, dtype=np.int32),
    "a maximum": lambda a: az.ops.max(a, axis=1),
    "a transpose": lambda a: az.ops.transpose(a),
    "a histogram": lambda a: az.ops.histogram(a, 3)[0],
    "counts": lambda a: az.ops.bincount(ramp(4), a[0]),
    "eigenvalues": lambda a: az.ops.eigvalsh_tridiagonal(a[0], a[1, :3]),
    "paths": lambda a: az.ops.floyd_warshall(a),
    "a masked array": lambda a: az.ops.uniform_filter(np.ma.array(a, mask=np.eye(4)), 3),
    "a resident copy": az.asarray,
    "an image": lambda a: az.Image(a.view(np.float32), "2d", "R", "float"),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_sees_what_the_block_has_written(interpreter, name):
    written = np.zeros_like(SQUARE)
    with az.fuse():
        add[4, 4](SQUARE, written, 0)
        result = OPS[name](written)
    np.testing.assert_array_equal(result, OPS[name](SQUARE))
    if isinstance(result, np.ndarray):
        result[...] = 0


@pytest.mark.parametrize("kind", [np.array, az.asarray, zarr.array])
def test_a_small_input_may_be_filled_again(device, kind):
    buffer, outs = kind(blank(SMALL)), blank(3, SMALL)
    with az.fuse():
        for k in range(3):
            buffer[:] = k
            add[SMALL](buffer, outs[k], 0)
    assert (outs.T == [0, 1, 2]).all()


@pytest.mark.parametrize("view", [lambda a: a, lambda a: a[1:], lambda a: a.reshape(2, -1).T])
def test_assignment_to_a_large_input_or_an_output_raises_until_the_launch_has_run(opencl, view):
    source, target = ramp(2 * LARGE), blank(2 * LARGE)
    with az.fuse():
        add[view(source).shape](view(source), view(target), 1)
        for array in source, target:
            with pytest.raises(ValueError, match="read-only"):
                array[5] = 0
        add[view(source).shape](late := view(target), late, 1)
        az.synchronize()
        source[5] = late[0] = 0
        add[3](source, target, 0)
    source[5] = target[5] = late[0] = 7
    assert target[-1] == 2 * LARGE + 1


@pytest.mark.parametrize("kind", ["an older view", "a buffer", "Zarr"])
def test_a_change_that_no_lock_reaches_is_an_error(interpreter, kind):
    source = zarr.array(blank(LARGE)) if kind == "Zarr" else blank(LARGE)
    other, out = {"an older view": source[:], "Zarr": source}.get(kind), blank(3)
    other = memoryview(source).cast("B") if other is None else other
    with pytest.raises(az.Error, match="'a' of 'add' was changed"), az.fuse():
        add[3](source, out, 1)
        other[0] = 1
    assert not out.any()
    source[0] = out[0] = 2


def test_a_read_only_array_stays_so(interpreter):
    fixed = ramp(LARGE)
    fixed.flags.writeable = False
    with pytest.raises(az.KernelError, match="read-only"), az.fuse():
        add[3](fixed, blank(3), 0)
        add[3](blank(3), fixed, 0)
    assert not fixed.flags.writeable


def test_an_inner_block_that_raises_is_dropped(device):
    outs = blank(4, SMALL)
    with az.fuse():
        add[SMALL](blank(SMALL), outs[0], 1)
        with contextlib.suppress(KeyError), az.fuse():
            add[SMALL](blank(SMALL), outs[1], 1)
            with az.fuse():
                add[SMALL](blank(SMALL), outs[2], 1)
            raise KeyError
        add[SMALL](blank(SMALL), outs[3], 1)
    assert (outs.T == [1, 0, 0, 1]).all()


@pytest.mark.parametrize("kind", [np.array, az.asarray])
def test_another_thread_cannot_overtake(hardware, kind):
    source, halves, out = kind(ramp(LARGE)), kind(blank(2, LARGE)), kind(blank(LARGE))

    def elsewhere(function, *args):
        def on_the_device():
            with az.using(hardware):
                return function(*args)

        with ThreadPoolExecutor(1) as pool:
            return pool.submit(on_the_device).result()

    for _ in range(3):  # a launch that repeats takes a short cut
        elsewhere(add[LARGE], halves[0], out, 0)
    with az.using(hardware), az.fuse():
        add[LARGE](source, halves[0], 1)
        for clashing in (halves[0], out), (out, source), (out, halves[0]):
            with pytest.raises(az.Error, match="another thread"):
                elsewhere(add[LARGE], *clashing, 0)
        with pytest.raises(az.Error, match="another thread"):
            elsewhere(az.asarray, halves[0])
        elsewhere(add[LARGE], source, halves[1], 2)
    np.testing.assert_array_equal(halves, [ramp(LARGE) + 1, ramp(LARGE) + 2])


def test_threads_with_blocks_of_their_own_share_an_input_and_an_output(hardware):
    source, outs, barrier = ramp(LARGE), blank(3, LARGE), threading.Barrier(3, timeout=60)

    def work(k):
        with az.using(hardware), az.fuse():
            between = az.temporary(LARGE, np.int32)
            add[LARGE](source, between, k)
            barrier.wait()
            double[LARGE](between, outs[k])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    np.testing.assert_array_equal(outs, 2 * (source + np.arange(3)[:, None]))
    assert source.flags.writeable and outs.flags.writeable


def steps(out):
    with az.fuse():
        between = az.temporary(SMALL, np.int32)
        add[SMALL](blank(SMALL), between, 1)
        add[SMALL](between, out, 0)
        yield
        double[SMALL](between, out)


def test_a_generator_s_caller_is_outside_its_block(device):
    outs, own = [blank(SMALL), blank(SMALL)], blank(SMALL)
    first, second = map(steps, outs)
    next(first), next(second)
    add[SMALL](blank(SMALL), own, 5)
    assert (own == 5).all() and (az.ops.uniform_filter(own, 3) == 5).all()
    with pytest.raises(az.Error, match="suspended generator"):
        add[SMALL](outs[0], own, 0)
    next(first, None)
    assert (outs[0] == 2).all()
    second.close()
    assert not outs[1].any()


def test_closing_a_generator_drops_only_its_own_launches(interpreter):
    theirs, own = blank(SMALL), blank(SMALL)
    with az.fuse():
        next(generator := steps(theirs))
        add[SMALL](blank(SMALL), own, 5)
        generator.close()
    assert (own == 5).all() and not theirs.any()


def test_a_task_that_was_started_in_a_block_is_outside_it(interpreter):
    async def child():
        add[3](ramp(3), out := blank(3), 1)
        return out.tolist()

    async def parent():
        with az.fuse():
            add[3](ramp(3), between := az.temporary(3, np.int32), 1)
            seen = await asyncio.create_task(child())
            double[3](between, out := blank(3))
        return seen, out.tolist()

    assert asyncio.run(parent()) == ([1, 2, 3], [2, 4, 6])


def test_a_block_may_be_opened_by_a_context_manager_of_the_user_s(interpreter):
    @contextlib.contextmanager
    def fused():
        with az.fuse():
            yield

    for manager in fused, az.fuse:
        with contextlib.ExitStack() as stack:
            stack.enter_context(manager())
            add[3](ramp(3), between := az.temporary(3, np.int32), 1)
            double[3](between, out := blank(3))
        assert out.tolist() == [2, 4, 6]


@az.kernel
def increment(a):
    a[az.index()] += 1


@az.kernel
def rotate(a):
    i = az.index()
    a[i] = a[i - 1]


@pytest.mark.parametrize(
    "use",
    [
        lambda t, out: add[SMALL](t, out, 0),
        lambda t, out: add[SMALL](t, t, 0),
        lambda t, out: increment[SMALL](t),
        lambda t, out: rotate[SMALL](t),
        lambda t, out: t.numpy(),
        lambda t, out: az.ops.uniform_filter(t, 3, output=out),
        lambda t, out: (add[SMALL - 1](out, t, 0), add[SMALL](t, out, 0)),
        lambda t, out: (add[SMALL // 2](out, t[::2], 0), add[SMALL // 2](t[1::2], out, 0)),
        lambda t, out: (add[5](out, t, 0), t[7]),
    ],
)
def test_reading_a_temporary_that_is_not_written_is_an_error(device, use):
    with pytest.raises(az.Error, match="written"), az.fuse():
        use(az.temporary(SMALL, np.int32), blank(SMALL))


def test_what_a_kernel_leaves_unwritten_by_its_data_is_zero(opencl):
    @az.kernel
    def keep_odd(a, b):
        i = az.index()
        if a[i] % 2:
            b[i] = a[i]

    values, out = numbers(LARGE), blank(LARGE)
    az.asarray(values + 1).free()
    with az.fuse():
        stale, between = az.temporary(LARGE, np.int32), az.temporary(LARGE, np.int32)
        add[LARGE](values, stale, 7)
        add[LARGE](stale, out, 0)
        keep_odd[LARGE](values, between)
        add[LARGE](between, out, 0)
    np.testing.assert_array_equal(out, values * (values % 2))


def test_a_temporary_may_be_written_in_parts_and_read_back_by_its_writer(device):
    @az.kernel
    def running_sum(a, b):
        y = az.index()
        for x in range(a.shape[1]):
            b[y, x] = a[y, x] + (b[y, x - 1] if x else 0)

    values, out = numbers((6, 50)), blank(4, 50)
    with az.fuse():
        between = az.temporary(values.shape, np.int32)
        running_sum[2](values, between)
        running_sum[2](values[2:], between[2:])
        add[4, 50](between, out, 0)
    np.testing.assert_array_equal(out, values.cumsum(1)[:4])


def test_a_resident_array_compares_by_its_elements_and_hashes_by_identity(interpreter):
    resident = az.zeros(3)
    assert (resident == 0).tolist() == [True] * 3 and not (resident != resident.copy()).any()
    assert {resident: 1}[resident] and resident not in (None, "all")
