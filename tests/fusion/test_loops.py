"""A loop in a fused block: its like steps are recorded, analysed and planned once, and a GPU joins them."""

import itertools
from contextlib import nullcontext

import numpy as np
import pytest
from kernels import numbers
from properties.chains import always_in_waves, always_joining

import anysize as az
from anysize.fusion import building, joining, members
from anysize.plan.wavefront import Stretches, Sweep, fronts

SHAPE = (37, 45)
_fresh = itertools.count(1)


@az.kernel
def heat(u, new, rate):
    y, x = az.index()
    if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1:
        new[y, x] = u[y, x] + rate * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1] - 4 * u[y, x])


@az.kernel
def add(src, dst, amount):
    p = az.index()
    dst[p] = src[p] + amount


@az.kernel
def pick(table, dst, step):
    i = az.index()
    dst[i] = 2 * dst[i] + table[step]


def counted(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *args: calls.append(args) or function(*args))
    return calls


@pytest.mark.parametrize("kind", [np.array, az.asarray])
def test_each_step_has_its_own_numbers(device, kind):
    table, a, b = kind(np.arange(9.0)), kind(np.zeros(4)), kind(np.zeros(4))
    for _ in range(3):
        with az.fuse():
            for step in range(9):
                pick[4](table, a, step=step)
                add[4](b, b, step / 2)
                add[4](b, b, 1.0)
    expected = sum(step % 9 * 2 ** (26 - step) for step in range(27))
    assert (np.asarray(a) == expected).all() and (np.asarray(b) == 81).all()


def test_a_step_sees_what_has_changed_since_the_last_like_it(device):
    amounts, small, total = [0], np.zeros(3), np.zeros(3)

    @az.kernel
    def gain(src, dst):
        i = az.index()
        dst[i] += src[i] + amounts[0]

    with az.fuse():
        gain[3](small, total)
        small[:] = 1
        gain[3](small, total)
        amounts[0] = 10
        gain[3](small, total)
        add[3](small, small, 99.0)
        gain[3](small, total)
    assert total.tolist() == [0 + 1 + 11 + 110] * 3


def test_an_array_that_is_changed_and_put_back_between_like_steps_is_an_error(interpreter):
    large, out = np.zeros(30_000), np.zeros(3)
    older = large[:]
    with pytest.raises(az.Error, match="was changed"), az.fuse():
        for value in 0, 1, 0:
            older[0] = value
            add[3](large, out, 1.0)


@pytest.mark.parametrize("kind", [np.array, az.asarray])
def test_views_that_are_made_anew_for_each_step(opencl, kind):
    rows, views = kind(np.zeros((2, 20_000), np.float32)), []
    with az.fuse():
        for step in range(8):
            views += rows[step % 2], rows[1 - step % 2]
            add[20_000](*views[-2:], 1.0)
    views[-1][0] = views[-2][0] = 0
    assert np.asarray(rows)[:, :2].tolist() == [[0, 8], [0, 7]]


def test_a_freed_array_is_not_taken_for_the_one_that_has_its_memory(opencl):
    freed = az.empty(777)
    add[777](freed, freed, 1.0), add[777](freed, freed, 1.0)
    freed.free()
    successor = az.empty(777)
    with pytest.raises(az.Error, match="freed"), az.fuse():
        add[777](successor, successor, 1.0)
        add[777](freed, freed, 1.0)


def heat_steps(kind, count, block=az.fuse, shape=SHAPE):
    a, b = (kind(numbers(shape, np.float32, seed=seed)) for seed in (0, 1))
    with block() as run:
        for step in range(count):
            heat[shape](a, b, 1 / (8 + step))
            a, b = b, a
    return [np.asarray(a), np.asarray(b)], run


def test_a_loop_that_tiles_would_not_speed_up_is_not_analysed_for_them(hardware, monkeypatch):
    analysed = counted(monkeypatch, members, "_new_member")
    for kind, staged in (np.array, False), (az.asarray, True), (np.array, True):
        with az.using(hardware.limited(staged=staged or hardware.staged)):
            heat_steps(kind, 10 + next(_fresh), shape=(1500, 1500) if not staged else SHAPE)
    assert not analysed


def test_a_long_loop_is_analysed_and_planned_once(hardware, monkeypatch):
    shape = (300, 200)
    expected, _ = heat_steps(np.array, 64, nullcontext, shape)
    analysed, planned = (
        counted(monkeypatch, members, "_new_member"),
        counted(monkeypatch, building, "ChainCut"),
    )
    with az.using(hardware.limited(memory=2**18 + 4 * next(_fresh), staged=True)):
        results, run = heat_steps(np.array, 64, shape=shape)
    np.testing.assert_array_equal(results, expected)
    assert len(analysed) == len(planned) == 1 and "16 launches are fused" in str(run.report)


@pytest.fixture
def cpu(hardware):
    if not hardware._hardware.is_pocl_cpu:
        pytest.skip("only PoCL's CPU device runs waves")
    with az.using(hardware):
        yield


@pytest.mark.parametrize("kind", [np.array, az.asarray, np.asfortranarray, lambda a: a[::-1]])
def test_steps_follow_each_other_as_waves(cpu, kind):
    with always_in_waves(5):
        results, run = heat_steps(kind, 15, shape=(101, 93))
    np.testing.assert_array_equal(results, heat_steps(kind, 15, nullcontext, (101, 93))[0])
    assert "12 launches follow each other" in str(run.report) and run.report.tiles == 2 * 5


def test_a_wave_keeps_each_launch_as_far_behind_as_its_reach():
    rows = np.arange(10)
    own, around = (Stretches(rows - reach, rows + reach + 1) for reach in (0, 1))
    there, back = (
        Sweep(10, [around.shifted(a), own.shifted(b)], [own.shifted(b)]) for a, b in ((0, 50), (50, 0))
    )
    assert fronts([there, back, there], 2) == [[5, 10], [4, 10], [3, 10]]


def test_a_loop_is_tried_in_order_and_as_a_wave(cpu):
    shape = (101 + next(_fresh), 93)
    results, run = heat_steps(np.array, 24, shape=shape)
    np.testing.assert_array_equal(results, heat_steps(np.array, 24, nullcontext, shape)[0])
    assert "as a wave" in str(run.report) and "13 parts" in str(run.report)


@pytest.fixture
def gpu(hardware):
    with az.using(hardware.limited(staged=True)), always_joining():
        yield


@pytest.mark.parametrize(("count", "shape"), [(5, SHAPE), (7, SHAPE), (7, (520, 516))])
def test_steps_are_joined_in_pairs_and_keep_both_borders(gpu, count, shape):
    results, run = heat_steps(az.asarray, count, shape=shape)
    np.testing.assert_array_equal(results, heat_steps(az.asarray, count, nullcontext, shape)[0])
    assert f"{count - 1} launches are joined into {count // 2}" in str(run.report)


def test_staggered_fields_with_a_source_between_their_steps(gpu):
    @az.kernel
    def flux(level, flow):
        i = az.index()
        flow[i + 1] += level[i] - level[i + 1]
        if flow[i + 1] > 50:
            flow[i + 1] = flow[i + 1] // 2

    @az.kernel
    def fill(level, flow):
        i = az.index()
        level[i] += (flow[i] - flow[i + 1]) // 4

    def simulate(block):
        level, flow, total = az.asarray(numbers(99)), az.asarray(numbers(100, seed=1)), az.zeros(1, np.int32)
        with block() as run:
            for _ in range(3):
                flux[98](level, flow)
                fill[99](level, flow)
                pick[1](level[40:], total, 3)
        return np.concatenate([level, flow, total]), run

    results, run = simulate(az.fuse)
    np.testing.assert_array_equal(results, simulate(nullcontext)[0])
    assert "are joined" in str(run.report)


def test_a_temporary_that_is_read_at_its_own_index_is_never_stored(gpu):
    a, out = az.asarray(numbers(SHAPE)), az.empty(SHAPE, np.int32)
    with az.fuse() as run:
        between = [az.temporary(SHAPE, np.int32) for _ in range(3)]
        for k, (src, dst) in enumerate(itertools.pairwise([a, *between, out])):
            add[SHAPE](src, dst, 10**k)
    np.testing.assert_array_equal(out, numbers(SHAPE) + 1111)
    assert "4 launches are joined into 1" in str(run.report) and run.report.tiles == 1


@pytest.mark.parametrize("saved", [-1.0, 1.0])
def test_a_joined_kernel_is_tried_on_twins_and_used_only_if_it_is_faster(hardware, monkeypatch, saved):
    measure = joining._Joiner._saved_seconds
    monkeypatch.setattr(joining._Joiner, "_saved_seconds", lambda *args: (measure(*args), saved)[1])
    monkeypatch.setattr("anysize.fusion.cost.build_pays", lambda *_: True)
    with az.using(hardware.limited(memory=2**24 + 4 * next(_fresh), staged=True)):
        results, run = heat_steps(az.asarray, 5)
    np.testing.assert_array_equal(results, heat_steps(np.array, 5, nullcontext)[0])
    assert ("are joined" in str(run.report)) == (saved > 0)
