"""`with az.fuse():` gives what the launches give in order, and moves less."""

import itertools
import random

import numpy as np
import pytest
from faults import RefusingDriver
from kernels import double, gather, histogram, numbers

import anysize as az

SHAPE = (203, 181)
_fresh = itertools.count(1)


@az.kernel
def smooth(src, dst):
    y, x = az.index()
    dst[y, x] = src[y, x] + az.at(src, (y - 1, x), mode="wrap") - az.at(src, (y + 1, x + 1), mode="wrap")


def smoothed(a, times=1):
    for _ in range(times):
        a = a + np.roll(a, 1, 0) - np.roll(a, (-1, -1), (0, 1))
    return a


@az.kernel
def relax(src, dst, weight):
    """It leaves the border alone."""
    y, x = az.index()
    if 0 < y < src.shape[0] - 1 and 0 < x < src.shape[1] - 1:
        dst[y, x] = src[y - 1, x] + src[y + 1, x] + src[y, x - 1] + src[y, x + 1] + weight * src[y, x]


def relax_by_numpy(src, dst, weight):
    dst[1:-1, 1:-1] = (
        src[:-2, 1:-1] + src[2:, 1:-1] + src[1:-1, :-2] + src[1:-1, 2:] + weight * src[1:-1, 1:-1]
    )


def small(hardware, staged, memory=2**17):
    return hardware.limited(max_alloc=memory // 4, memory=memory + 4 * next(_fresh), staged=staged)


@pytest.fixture(params=[False, True], ids=["shared", "staged"])
def limited(request, hardware):
    with az.using(small(hardware, request.param)) as device:
        yield device


def is_one_job(run):
    return "are fused" in str(run.report) and "one after another" not in str(run.report)


def test_a_temporary_is_never_whole_and_each_array_crosses_once(limited):
    a = numbers(SHAPE)
    b = np.empty_like(a)
    with az.fuse() as run:
        first, second = az.temporary(SHAPE, np.int32), az.temporary(SHAPE, np.int32)
        smooth[SHAPE](a, first)
        smooth[SHAPE](first, second)
        smooth[SHAPE](second, b)
    np.testing.assert_array_equal(b, smoothed(a, 3))
    assert is_one_job(run) and run.report.tiles > 4
    assert run.report.peak_bytes <= limited.memory < a.nbytes
    assert run.report.bytes_in < 1.35 * a.nbytes and run.report.bytes_out <= a.nbytes


def test_on_the_interpreter_and_without_limits(hardware):
    a = numbers((9, 7))
    for device in "python", hardware:
        b = np.empty_like(a)
        with az.using(device), az.fuse() as run:
            between = az.temporary(a.shape, a.dtype)
            smooth[a.shape](a, between)
            smooth[a.shape](between, b)
        np.testing.assert_array_equal(b, smoothed(a, 2))
        assert run.report.tiles and run.report.seconds > 0


@pytest.mark.parametrize("kind", [np.array, az.asarray])
def test_a_loop_of_steps_advances_many_for_each_visit(limited, kind):
    a, b, steps = numbers(SHAPE), numbers(SHAPE, seed=1), 9
    front, back = kind(a), kind(b)
    with az.fuse() as run:
        for step in range(steps):
            relax[SHAPE](front, back, step)
            front, back = back, front
    for step in range(steps):
        relax_by_numpy(a, b, step)
        a, b = b, a
    np.testing.assert_array_equal(front, a)
    np.testing.assert_array_equal(back, b)
    if limited.staged:  # one by one, each step would move three times the array
        assert run.report.bytes_in + run.report.bytes_out < 3 * steps * a.nbytes / 3.5


def test_steps_in_place_read_snapshots(limited):
    a = numbers(SHAPE)
    expected = smoothed(a, 4)
    with az.fuse() as run:
        for _ in range(4):
            smooth[SHAPE](a, a)
    np.testing.assert_array_equal(a, expected)
    assert is_one_job(run) or not limited.staged  # a CPU's tiles would be mostly halo here


def test_an_ordinary_array_between_two_launches_is_filled_too(limited):
    a = numbers(SHAPE)
    b, c = np.empty_like(a), np.empty_like(a)
    with az.fuse() as run:
        smooth[SHAPE](a, b)
        smooth[SHAPE](b, c)
    np.testing.assert_array_equal([b, c], [smoothed(a), smoothed(a, 2)])
    assert is_one_job(run) and run.report.bytes_in < 1.4 * a.nbytes


def test_views_of_a_temporary(limited):
    a = numbers(SHAPE)
    b = np.empty((SHAPE[1], SHAPE[0] - 3), np.int32)
    with az.fuse() as run:
        between = az.temporary(SHAPE, np.int32)
        smooth[SHAPE](a, between)
        smooth[b.shape](between[:2:-1].T, b)
    np.testing.assert_array_equal(b, smoothed(smoothed(a)[:2:-1].T))
    assert is_one_job(run)


def test_a_histogram_ends_a_fused_job_and_counts_each_item_once(limited):
    a, counts = numbers(50_000), np.zeros(200, np.int32)
    with az.fuse() as run:
        between = az.temporary(a.shape, np.int32)
        double[a.shape](a, between)
        histogram[a.shape](between, counts)
    np.testing.assert_array_equal(counts, np.bincount(2 * a, minlength=200))
    assert is_one_job(run)


def test_what_cannot_be_fused_runs_in_order(limited):
    n = 30_000
    keys, counts, out = numbers(n), np.zeros(200, np.int32), np.empty(n, np.int32)
    with az.fuse():
        doubled = az.temporary(n, np.int32)
        double[n](keys, doubled)
        histogram[n](doubled, counts)
        gather[n](counts, doubled, out)
    np.testing.assert_array_equal(out, np.bincount(2 * keys)[2 * keys])


def test_the_host_may_look_in_the_middle(limited):
    @az.kernel
    def element(a):
        return a[az.index()]

    a, out = numbers(30_000), az.empty(30_000, np.int32)
    with az.fuse():
        between = az.temporary(a.shape, np.int32)
        double[a.shape](a, between)
        assert element[a.shape].reduce("sum", between) == 2 * a.sum()
        double[a.shape](between, out)
        assert out[7] == 4 * a[7]


def test_resident_arrays_that_fit_stay_where_they_are(hardware):
    a = numbers(SHAPE)
    with az.using(hardware.limited(memory=int(2.6 * a.nbytes), staged=True)):
        src, dst = az.asarray(a), az.empty(SHAPE, np.int32)
        with az.fuse() as run:
            between = az.temporary(SHAPE, np.int32)
            smooth[SHAPE](src, between)
            smooth[SHAPE](between, dst)
        np.testing.assert_array_equal(dst, smoothed(a, 2))
    assert is_one_job(run) and run.report.bytes_in == run.report.bytes_out == 0


@pytest.mark.parametrize("seed", range(12))
def test_any_chain_equals_its_launches_in_order(hardware, seed):
    choose = random.Random(seed)
    expected = [numbers(SHAPE, seed=k) for k in range(5)]
    actual = [a.copy() for a in expected[:3]]
    with az.using(small(hardware, staged=seed % 3 > 0)), az.fuse():
        actual += [az.temporary(SHAPE, np.int32) for _ in range(2)]
        filled = [0, 1, 2]
        for _ in range(choose.randrange(2, 9)):
            source, target = choose.choice(filled), choose.randrange(5)
            if target in filled and target != source and choose.random() < 0.5:
                relax[SHAPE](actual[source], actual[target], 3)
                relax_by_numpy(expected[source], expected[target], 3)
            else:
                smooth[SHAPE](actual[source], actual[target])
                expected[target] = smoothed(expected[source])
            filled.append(target)
    np.testing.assert_array_equal(actual[:3], expected[:3])


@pytest.mark.parametrize("point", [1, 3, 4])
def test_a_refusal_in_the_middle_leaves_the_answer_right(hardware, monkeypatch, point):
    if hardware.staged:
        pytest.skip("a GPU's streams keep their buffers, so nothing is allocated in the middle")
    a = numbers(SHAPE)
    expected = smoothed(a, 3)
    driver = RefusingDriver(monkeypatch, lambda count, size: count == point)
    with az.using(small(hardware, staged=False)), az.fuse() as run:
        between = az.temporary(SHAPE, np.int32)
        smooth[SHAPE](a, between)
        smooth[SHAPE](between, between)
        smooth[SHAPE](between, a)
    assert driver.refusals == 1 and is_one_job(run)
    np.testing.assert_array_equal(a, expected)


def test_an_error_names_the_launch_that_made_it(limited):
    keys = numbers(30_000)
    keys[20_000] = 150
    with pytest.raises(IndexError, match=r"300.*table|table.*300"), az.fuse():
        first, second = az.temporary(keys.shape, np.int32), az.temporary(keys.shape, np.int32)
        double[keys.shape](keys, first)
        gather[keys.shape](numbers(200), first, second)
        double[keys.shape](second, np.empty_like(keys))


def test_a_temporary_lives_only_in_its_block(interpreter):
    a = numbers(5)
    with pytest.raises(az.Error, match="outside"):
        double[5](a, az.temporary(5, np.int32))
    with az.fuse() as run:
        between = az.temporary(5, np.int32)
        view = between[1:]
        double[5](a, between)
        with pytest.raises(az.Error, match="after the block"):
            _ = run.report
    for use in between.numpy, view.numpy, lambda: np.asarray(between), lambda: double[5](between, a):
        with pytest.raises(az.Error, match="outside"):
            use()


def test_a_block_that_raises_runs_nothing(interpreter):
    out = np.zeros(5, np.int32)
    with pytest.raises(KeyError), az.fuse():
        double[5](np.ones(5, np.int32), out)
        raise KeyError
    assert not out.any()
    double[5](np.ones(5, np.int32), out)
    assert out.all()
