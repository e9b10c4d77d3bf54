"""A known kernel with a new grid, shape or steering scalar: no new analysis, and the same results and errors."""

import numpy as np
import pytest

import anysize as az
from anysize.compiler.passes import binding
from anysize.job.cache import forget_jobs


@az.kernel
def record(field, history, t: int, gain=2):
    i = az.index()
    history[t, i] = gain * field[i] + t


@az.kernel
def differences(src, dst):
    y, x = az.index()
    dst[y, x] = az.at(src, (y + 1, x), mode="wrap") - az.at(src, (y, x - 1), mode="reflect")


@az.kernel
def move(a, distance):
    i = az.index()
    a[i + distance] = a[i] + 1


@pytest.fixture(params=["in place", "staged"])
def on_device(request, hardware):
    forget_jobs()
    with az.using(hardware.limited(staged=request.param == "staged")):
        yield


@pytest.fixture(params=[np.array, az.asarray], ids=["NumPy", "resident"])
def made(request):
    return request.param


@pytest.fixture
def analyses(monkeypatch):
    found, analyse = [], binding.analyse
    monkeypatch.setattr(binding, "analyse", lambda *args: found.append(args) or analyse(*args))
    return found


def test_a_step_number_takes_no_new_analysis(on_device, made, analyses):
    field, history = made(np.arange(100.0)), made(np.zeros((40, 100)))
    for t in range(3):
        record[100](field, history, t)
    analyses.clear()
    for t in range(3, 40):
        for _ in range(1 + t % 3):
            report = record[100](field, history, t)
    assert not analyses
    np.testing.assert_array_equal(history, 2 * np.arange(100) + np.arange(40)[:, None])
    assert "writes [39:40, 0:100]" in str(report)


def test_a_step_number_past_the_end_still_raises(on_device, made):
    field, history = made(np.ones(100)), made(np.zeros((20, 100)))
    for t in range(-20, 20):
        record[100](field, history, t)
    for t in (20, 21, -21, 2**40):
        with pytest.raises(IndexError, match=f"index {t} is out of range"):
            record[100](field, history, t)
            az.synchronize()
    np.testing.assert_array_equal(np.asarray(history)[:, 5], 2 + np.arange(20))


def test_a_grid_seldom_takes_an_analysis_and_may_not_leave_the_array(on_device, made, analyses):
    field, history = made(np.ones(100)), made(np.zeros((40, 100)))
    for t in range(40):
        if t == 3:
            analyses.clear()
        record[61 + t](field, history, t)
    assert len(analyses) <= 4  # whether a GPU's rows are aligned changes its program
    t, i = np.ogrid[:40, :100]
    np.testing.assert_array_equal(history, np.where(i < 61 + t, 2 + t, 0))
    with pytest.raises(IndexError, match="index 100 is out of range"):
        record[101](field, history, 5)
        az.synchronize()


def test_new_shapes_seldom_take_an_analysis(on_device, made, analyses):
    rng, analysed = np.random.default_rng(0), 0
    for shape in rng.integers((40, 100), (60, 128), (40, 2)).tolist():
        src = rng.integers(0, 100, shape)
        differences[shape](made(src), dst := made(np.zeros_like(src)))
        np.testing.assert_array_equal(
            dst, np.roll(src, -1, 0) - np.pad(src, ((0, 0), (1, 0)), "edge")[:, :-1]
        )
        analysed += bool(analyses)
        analyses.clear()
    assert analysed <= 6


def test_a_proof_that_items_lie_apart_holds_only_for_its_own_distances(on_device, made):
    expected = np.arange(200)
    a = made(expected.copy())
    for distance in (80, 70, 60, 51, 50, 49, 1, 0, 30, 90):
        move[50](a, distance)
        expected[distance : distance + 50] = expected[:50] + 1
    np.testing.assert_array_equal(a, expected)


def test_views_of_one_array_may_lie_any_distance_apart(on_device, analyses):
    @az.kernel
    def add(a, b, out):
        i = az.index()
        out[i] = a[i] + b[i]

    a, out = np.arange(200), np.zeros(100, np.int64)
    for distance in range(1, 30):
        add[100](a[:100], a[distance:][:100], out)
        np.testing.assert_array_equal(out, 2 * np.arange(100) + distance)
    assert len(analyses) <= 4
    for distance in (90, 40, 41, 1, 0):
        expected = a[:100] + out
        add[100](a[:100], out, a[distance:][:100])
        np.testing.assert_array_equal(a[distance:][:100], expected)
    # The ends of a chain of three views lie apart at first, and then meet.
    for distance in (104, 103, 102, 60):
        b = np.arange(300)
        add[100](b[:100], b[50:150], b[distance:][:100])
        np.testing.assert_array_equal(b[distance:][:100], 2 * np.arange(100) + 50)
