"""Plans of many tiles, where like tiles are planned once: the same tiles as one by one, and made on demand."""

import numpy as np
import pytest
from kernels import numbers

import anysize as az
from anysize.plan.problem import Problem


@az.kernel
def around(a, b):
    y, x = az.index()
    b[y, x] = az.at(a, (y - 1, x + 2), mode="wrap") + 2 * az.at(a, (y + 1, x // 3), mode="reflect")


@pytest.mark.parametrize("staged", [False, True])
def test_a_long_plan_runs(hardware, staged):
    a, b = numbers((203, 161)), np.zeros((203, 161), np.int32)
    with az.using(hardware.limited(max_alloc=512, max_group=16, staged=staged)):
        plan, report = around[a.shape].plan(a, b), around[a.shape](a, b)
    assert plan.tiles == report.tiles > 800 and report.largest_alloc <= 512
    assert (plan.bytes_in, plan.bytes_out) == (report.bytes_in, report.bytes_out)
    below = np.vstack([a[1:], a[-1:]])
    np.testing.assert_array_equal(b, np.roll(a, (1, -2), (0, 1)) + 2 * below[:, np.arange(161) // 3])


def test_millions_of_tiles_are_planned_without_being_made(hardware, monkeypatch):
    @az.kernel
    def any_set(a, found):
        if a[az.index()]:
            found[0] = 1

    planned, windows = [], Problem.windows
    monkeypatch.setattr(Problem, "windows", lambda *args: planned.append(args) or windows(*args))
    a = np.empty(3_000_000 * 64, np.uint8)  # whose pages are never touched
    with az.using(hardware.limited(max_alloc=64, max_group=16)):
        plan = any_set[a.size].plan(a, np.zeros(1, np.int32))
    assert plan.tiles >= 3_000_000 and plan.largest_alloc <= 64
    assert "a: reads [" in str(plan) and len(planned) < 1000
