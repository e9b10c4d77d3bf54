"""Loops of stencil steps inside `az.fuse`, beside the same loops outside it."""

import statistics
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
from harness import Scoreboard, medians, once, sized

import anysize as az

STEPS = 200
_FIRST_TIMES = 5


@az.kernel
def heat(u, new, rate):
    y, x = az.index()
    if 0 < y < u.shape[0] - 1 and 0 < x < u.shape[1] - 1:
        new[y, x] = u[y, x] + rate * (u[y - 1, x] + u[y + 1, x] + u[y, x - 1] + u[y, x + 1] - 4 * u[y, x])


@az.kernel
def leapfrog(u, old, rate):
    z, y, x = az.index()
    if 0 < z < u.shape[0] - 1 and 0 < y < u.shape[1] - 1 and 0 < x < u.shape[2] - 1:
        around = (
            u[z - 1, y, x]
            + u[z + 1, y, x]
            + u[z, y - 1, x]
            + u[z, y + 1, x]
            + u[z, y, x - 1]
            + u[z, y, x + 1]
        )
        old[z, y, x] = 2 * u[z, y, x] - old[z, y, x] + rate * (around - 6 * u[z, y, x])


class _Loop:
    """The same loop on two pairs of arrays, of which one is only ever run fused."""

    def __init__(self, kernel: Any, shape: tuple[int, ...], make: Callable[[np.ndarray], Any]) -> None:
        first = np.random.default_rng(0).random(shape, np.float32)
        self._kernel, self._shape = kernel, shape
        self._pairs = {is_fused: (make(first), make(first)) for is_fused in (False, True)}

    def run(self, is_fused: bool, steps: int) -> None:
        a, b = self._pairs[is_fused]
        with az.fuse() if is_fused else nullcontext():
            for _ in range(steps):
                self._kernel[self._shape](a, b, 0.1)
                a, b = b, a
        az.synchronize()

    def warm_up(self) -> None:
        """Outside any block."""
        for a, b in self._pairs.values():
            self._kernel[self._shape](a, b, 0.1)
            self._kernel[self._shape](b, a, 0.1)

    def check(self) -> None:
        for ours, theirs in zip(*self._pairs.values(), strict=True):
            assert np.array_equal(ours, theirs)


def cpu_rows(board: Scoreboard) -> None:
    side = sized(192, 24)
    _repeated(board, f"40 leapfrog steps, {side}³, in az.fuse", _Loop(leapfrog, (side,) * 3, np.array), 40, 1)
    side = sized(2048, 64)
    _first_time(
        board, f"{STEPS} heat steps, {side}², in az.fuse, the first time", _Loop(heat, (side, side), np.array)
    )


def gpu_rows(board: Scoreboard) -> None:
    for side, least in (512, 1), (sized(8192, 1024), 1.5):
        loop = _Loop(heat, (side, side), az.asarray)
        _repeated(board, f"{STEPS} heat steps, {side}², in az.fuse", loop, STEPS, least)
    _first_time(board, f"{STEPS} heat steps, {side}², in az.fuse, the first time", loop)


def _repeated(board: Scoreboard, work: str, loop: _Loop, steps: int, least: float) -> None:
    times = medians({"fused": lambda: loop.run(True, steps), "apart": lambda: loop.run(False, steps)}, 9)
    loop.check()
    board.gain(work, times["fused"], "the same loop outside it", times["apart"], least)


def _first_time(board: Scoreboard, work: str, loop: _Loop) -> None:
    """The kernel is built. Each block has another count of steps, and so has never been seen."""
    loop.warm_up()
    times = [
        [once(lambda: loop.run(is_fused, STEPS + 2 + 2 * k)) for is_fused in (True, False)]  # noqa: B023
        for k in range(_FIRST_TIMES)
    ]
    loop.check()
    # A median would hide what the very first of them pays for all.
    fused, apart = (statistics.mean(each) for each in zip(*times, strict=True))
    board.gain(work, fused, "the same loop outside it", apart, 0.8)
