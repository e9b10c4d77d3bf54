"""Random chains of launches on views of every kind of array, beside the same steps in NumPy.

For a longer search than the test's: python tests/properties/chains.py FIRST_SEED SECONDS [cells | joined | waves]
"""

import random
import sys
import time
import traceback
from contextlib import ExitStack, nullcontext
from unittest.mock import patch

import numpy as np

import anysize as az

N = 48
SHAPE, HALF = (N, N), (N // 2, N // 2)


@az.kernel
def wrapping(src, dst):
    y, x = az.index()
    dst[y, x] = az.at(src, (y - 1, x), mode="wrap") + 3 * az.at(src, (y + 1, x + 1), mode="wrap")


@az.kernel
def edged(src, dst):
    y, x = az.index()
    dst[y, x] = (
        az.at(src, (y - 2, x), mode="reflect")
        + 3 * az.at(src, (y + 2, x), mode="mirror")
        + 5 * az.at(src, (y, x - 2), mode="nearest")
        + 7 * az.at(src, (y, x + 2), mode="constant")
    )


@az.kernel
def where_odd(src, dst):
    y, x = az.index()
    if src[y, x] & 1:
        dst[y, x] = src[y, x] >> 1


@az.kernel
def red_black(a, colour):
    y, x = az.index()
    if 0 < y < N - 1 and 0 < x < N - 1 and (y + x) % 2 == colour:
        a[y, x] = a[y - 1, x] + a[y + 1, x] + a[y, x - 1] + a[y, x + 1]


@az.kernel
def accumulate(src, dst):
    y, x = az.index()
    dst[y, x] += src[y, x]


@az.kernel
def flat(src, dst, width):
    i = az.index()
    dst[i // width, i % width] = src[i // width, i % width] + i


@az.kernel
def shrink(src, dst):
    y, x = az.index()
    dst[y, x] = src[2 * y, 2 * x] - src[2 * y + 1, 2 * x + 1]


@az.kernel
def enlarge(src, dst):
    y, x = az.index()
    dst[y, x] = src[y // 2, x // 2] + x


@az.kernel
def split(src, low, high):
    y, x = az.index()
    value = src[y, x]
    low[y, x] = value & 255
    high[y, x] = value >> 3


@az.kernel
def row_sums(src, dst):
    y, total = az.index(), 0
    for x in range(src.shape[1]):
        total += src[y, x]
    dst[y] = total


@az.kernel
def count(src, bins):
    y, x = az.index()
    bins[src[y, x] % N] += 1


@az.kernel
def gather(src, dst):
    y, x = az.index()
    dst[y, x] = src[y, src[y, x] % N] + 1


@az.kernel(group=(4, 4))
def flip_blocks(src, dst):
    y, x = az.index()
    ly, lx = az.local_index()
    block = az.local_array((4, 4), az.int32)
    block[ly, lx] = src[y, x]
    az.barrier()
    dst[y, x] = block[lx, ly]


@az.kernel
def element(src):
    y, x = az.index()
    return src[y, x]


in_c = az.opencl_kernel(
    """__kernel void in_c(__global const int *src, __global int *dst, int n) {
        int i = get_global_id(0);
        dst[i] = src[i] ^ src[min(i + 50, n - 1)];
    }""",
    "in_c",
)


def _edged(a):
    rows = [np.pad(a, ((2, 2), (0, 0)), mode) for mode in ("symmetric", "reflect")]
    columns = [np.pad(a, ((0, 0), (2, 2)), mode) for mode in ("edge", "constant")]
    return rows[0][:N] + 3 * rows[1][4:] + 5 * columns[0][:, :N] + 7 * columns[1][:, 4:]


def _red_black(a, colour):
    new = a.copy()
    new[1:-1, 1:-1] = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    return np.where(np.indices(SHAPE).sum(0) % 2 == colour, new, a)


def _with(b, index, values):
    b = b.copy()
    b[index] = values
    return b


def _assign(a, b):
    if isinstance(b, np.ndarray):
        az.synchronize()
        b.flags.writeable = True  # a view that is made in a block stays read-only
    b[...] = a


# Each step from `a` to `b`: its launch, and what NumPy makes of `b`. These set all of `b` without reading it.
FILLING = {
    "wrapping": (wrapping[SHAPE], lambda a, b: np.roll(a, 1, 0) + 3 * np.roll(a, (-1, -1), (0, 1))),
    "edged": (edged[SHAPE], lambda a, b: _edged(a)),
    "flat": (lambda a, b: flat[N * N](a, b, N), lambda a, b: a + np.arange(N * N).reshape(SHAPE)),
    "enlarge": (enlarge[SHAPE], lambda a, b: a[: N // 2, : N // 2].repeat(2, 0).repeat(2, 1) + np.arange(N)),
    "gather": (gather[SHAPE], lambda a, b: np.take_along_axis(a, a % N, 1) + 1),
    "flip_blocks": (
        flip_blocks[SHAPE],
        lambda a, b: a.reshape(N // 4, 4, N // 4, 4).transpose(0, 3, 2, 1).reshape(SHAPE),
    ),
    "assign": (_assign, lambda a, b: a.copy()),
}
STEPS = FILLING | {
    "where_odd": (where_odd[SHAPE], lambda a, b: np.where(a & 1, a >> 1, b)),
    "red": (lambda a, b: red_black[SHAPE](b, 0), lambda a, b: _red_black(b, 0)),
    "black": (lambda a, b: red_black[SHAPE](b, 1), lambda a, b: _red_black(b, 1)),
    "accumulate": (accumulate[SHAPE], lambda a, b: a + b),
    "shrink": (shrink[HALF], lambda a, b: _with(b, np.s_[: N // 2, : N // 2], a[::2, ::2] - a[1::2, 1::2])),
    "row_sums": (lambda a, b: row_sums[N](a, b[:, 3]), lambda a, b: _with(b, np.s_[:, 3], a.sum(1))),
    "count": (
        lambda a, b: count[SHAPE](a, b[5]),
        lambda a, b: _with(b, 5, b[5] + np.bincount(a.ravel() % N, minlength=N)),
    ),
}
EVERYTHING = (*STEPS, "split", "in_c", "reduce")

# The shape of an array, and the ways to take a square from it.
PLAIN = SHAPE, [lambda a: a]
FORMS = [
    PLAIN,
    (SHAPE, [lambda a: a, lambda a: a.T, lambda a: a[::-1]]),
    ((2, N, N), [lambda a: a[0], lambda a: a[1]]),
    ((N + 3, N + 2), [lambda a: a[:N, 2:], lambda a: a[3:, :N]]),
    ((N * N,), [lambda a: a.reshape(SHAPE)]),
]


class Trial:
    steps, temporary = EVERYTHING, staticmethod(az.temporary)

    def __init__(self, seed, log):
        self._choose, self._log = random.Random(seed), log
        self._forms = [self._choose.choice(FORMS) if self._choose.random() < 0.4 else PLAIN for _ in range(5)]
        generator = np.random.default_rng(seed)
        self._expected = [generator.integers(0, 1000, shape, np.int32) for shape, _ in self._forms]
        self._actual = []
        self._filled = [(k, way) for k in range(3) for way in range(len(self._forms[k][1]))]

    def run(self, hardware):
        choose = self._choose
        with az.using(self._device(hardware)) as device:
            makers = self._makers()
            self._actual = [choose.choice(makers)(a) for a in self._expected[:3]]
            is_fused = choose.random() < 0.85
            self._log(
                device, device.staged, device.memory, is_fused, [(type(a), a.strides) for a in self._actual]
            )
            with az.fuse() if is_fused else nullcontext() as run:
                new = self.temporary if is_fused else az.empty
                self._actual += [new(a.shape, a.dtype) for a in self._expected[3:]]
                names = choose.choices(choose.choices(self.steps, k=3), k=choose.randrange(2, 8))
                for position, name in enumerate(names):
                    self._step(name, *self._ends(name, len(names) - 1 - position))
            for actual, expected in zip(self._actual[:3], self._expected, strict=False):
                np.testing.assert_array_equal(actual, expected)
        return str(run.report) if run else ""

    def _device(self, hardware):
        memory = self._choose.choice([2**13, 2**14, 2**15, 2**16])
        max_alloc = memory // self._choose.choice([1, 4])
        return hardware.limited(max_alloc=max_alloc, memory=memory, staged=self._choose.random() < 0.7)

    def _makers(self):
        return self._choose.choice([[np.array], [az.asarray], [np.array, az.asarray, _in_columns]])

    def _views(self, place):
        k, way = place
        return [self._forms[k][1][way](arrays[k]) for arrays in (self._actual, self._expected)]

    def _ends(self, name, steps_left):
        choose = self._choose
        source, k = choose.choice([self._filled[-1], choose.choice(self._filled)]), choose.randrange(5)
        target = k, choose.randrange(len(self._forms[k][1]))
        if target not in self._filled and name not in FILLING:
            target = choose.choice(self._filled)
        return source, target

    def _step(self, name, source, target):
        (a, known_a), (b, known_b) = self._views(source), self._views(target)
        self._log(name, source, target, a.strides, b.strides)
        is_apart = source[0] != target[0]
        if name == "reduce":
            assert element[SHAPE].reduce("sum", a) == known_a.sum(dtype=np.int64)
        elif name == "split" and is_apart:
            split[SHAPE](a, a, b)
            known_a[...], known_b[...] = known_a & 255, known_a >> 3
        elif name == "in_c" and is_apart and a.strides == b.strides == (4 * N, 4):
            in_c[N * N](a, b, N * N)
            known_b[...] = known_a ^ known_a.ravel()[np.minimum(np.arange(N * N) + 50, N * N - 1)].reshape(
                SHAPE
            )
        elif name in STEPS and (is_apart or name not in ("count", "accumulate")):
            launch, by_numpy = STEPS[name]
            launch(a, b)
            known_b[...] = by_numpy(known_a, known_b)
            self._filled.append(target)


class CelledTrial(Trial):
    """Steps from the first array through the temporaries into the next two, which a CPU runs in tiny cells."""

    steps = tuple(name for name in EVERYTHING if name not in ("wrapping", "flip_blocks", "reduce", "split"))

    def run(self, hardware):
        cells = {
            "CELL_BYTES": self._choose.choice([2**10, 2**12, 2**13]),
            "WIDTHS": (self._choose.choice([8, 16, 48]),),
            "CACHE_LINE": 8,
            "_MOST_REPETITION": 100,
        }
        self._log(cells)
        with (
            patch.multiple("anysize.plan.cells", **cells),
            patch("anysize.fusion.running.CACHED_BYTES", 0),
        ):
            return super().run(hardware)

    def _device(self, hardware):
        return hardware.limited(memory=self._choose.choice([2**15, 2**20]) + self._choose.randrange(2**12))

    def _ends(self, name, steps_left):
        choose = self._choose
        readable = [place for place in self._filled if place[0] in (0, 3, 4)]
        source = choose.choice([readable[-1], readable[-1], choose.choice(readable)])
        k = choose.choice([3, 4])
        target = k, choose.randrange(len(self._forms[k][1]))
        if steps_left and (target in self._filled or name in FILLING):
            return source, target
        k = 1 if steps_left else 2
        return source, (k, choose.randrange(len(self._forms[k][1])))


class JoinedTrial(Trial):
    """On resident arrays that fit a GPU, with every run of launches that can be one kernel made one."""

    steps = (
        *EVERYTHING,
        *(name for name in STEPS if name not in ("flip_blocks", "count", "row_sums", "shrink")),
    )

    def run(self, hardware):
        with always_joining():
            return super().run(hardware)

    def _device(self, hardware):
        return hardware.limited(memory=2**24, staged=True)

    def _makers(self):
        return [az.asarray]


class WaveTrial(Trial):
    """On a CPU and with no temporaries, as waves of many stages."""

    steps, temporary = (*STEPS, "split", "in_c"), staticmethod(az.empty)

    def run(self, hardware):
        with always_in_waves(self._choose.choice([2, 5, 16])):
            return super().run(hardware)

    def _device(self, hardware):
        return hardware


def always_in_waves(stages):
    stack = ExitStack()
    stack.enter_context(
        patch("anysize.fusion.running.count_stages", lambda block: stages * (not block.overlapping))
    )
    stack.enter_context(patch("anysize.fusion.waves._times_of", lambda *_: [2, 1, 2, 1]))
    return stack


def always_joining():
    """Whatever that costs."""
    stack = ExitStack()
    stack.enter_context(patch("anysize.fusion.cost.build_pays", lambda *_: True))
    stack.enter_context(patch("anysize.fusion.joining._Joiner.pays", lambda *_: True))
    return stack


def _in_columns(a):
    return np.array(a, order="F")


def check(seed, hardware, kind=Trial):
    """Returns the block's report."""
    steps = []
    try:
        return kind(seed, lambda *facts: steps.append(" ".join(map(str, facts)))).run(hardware)
    except Exception as error:
        error.add_note("\n".join([f"seed {seed}:", *steps]))
        raise


if __name__ == "__main__":
    seed, deadline = int(sys.argv[1]), time.monotonic() + float(sys.argv[2])
    kinds = {"cells": CelledTrial, "joined": JoinedTrial, "waves": WaveTrial}
    while time.monotonic() < deadline:
        try:
            check(
                seed,
                az.device("cpu"),
                {"cells": CelledTrial, "joined": JoinedTrial, "waves": WaveTrial}.get(sys.argv[-1], Trial),
            )
        except Exception:
            traceback.print_exc(limit=-4)
        seed += 1
    print(f"the next seed is {seed}")
