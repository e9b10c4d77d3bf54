"""Generated kernels with barriers in branches and loops, on the real device against the interpreter."""

import itertools
import random

import numpy as np
import pytest
from properties.search import SCALE, SEED

import anysize as az

GROUPS = 4
# The same for all the items of a group.
UNIFORM = ["g == 0", "g % 2", "g > 1", "n > g", "n == 2", "flags[g]", "flags[(g + 1) % 4] > 1"]
UNEVEN = [
    "t == 0",
    "t == SIZE - 1",
    "t == n - 1",
    "t % 2",
    "t < n",
    "(t + 1) % 4 == 0",
    "v % 3 == 0",
    "t > g",
]
LOOPS = [
    "for (int @ = 2; @ <= 4; @ *= 2)", "for (int @ = 2; @ <= n; @ *= 2)", "for (int @ = 0; @ < n; @++)",
    "for (int @ = 1; @ < g + 1; @++)", "for (int @ = SIZE / 2; @ > 0; @ >>= 1)", "for (int @ = 0; @ < flags[g]; @++)",
]  # fmt: skip
BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"

TWO_SCANS = """
__kernel void k(__global int *o, int n) {
  __local int s[4];
  int t = get_local_id(0), g = get_group_id(0);
  s[t] = 1; barrier(CLK_LOCAL_MEM_FENCE);
  if (g == 0) {
    for (int i = 2; i <= 4; i *= 2) { if ((t + 1) % i == 0) s[t] += s[t - i / 2]; barrier(CLK_LOCAL_MEM_FENCE); }
    if (t == 3) o[g] = s[t];
  } else {
    for (int i = 2; i <= n; i *= 2) { if ((t + 1) % i == 0) s[t] += s[t - i / 2]; barrier(CLK_LOCAL_MEM_FENCE); }
    if (t == n - 1) o[g] = s[t];
  }
}"""


def test_a_store_after_a_loop_of_barriers_in_each_of_two_branches(device):
    o = np.zeros(2, np.int32)
    az.opencl_kernel(TWO_SCANS, "k")[8].with_group(4)(o, 2)
    assert o.tolist() == [4, 2]


class Writer:
    """Between two barriers, an item touches only its own element of `s`, or no item writes to `s`."""

    def __init__(self, rng):
        self.rng, self.names, self.counters = rng, itertools.count(), []
        # With an index that must be checked, items carry a flag and loops get more barriers.
        self.other = rng.choice(["(t + 1) % SIZE", "turn[t]"])

    def kernel(self, size):
        body = "\n".join([*self.block(2), *self.ending(self.rng.randrange(2))])
        return f"""
            #define SIZE {size}
            __kernel void k(__global int *o, __global int *own, __global int *flags, __global int *turn, int n) {{
            __local int s[SIZE];
            int t = get_local_id(0), g = get_group_id(0), i = get_global_id(0), v = t + g;
            s[t] = t + 1; {BARRIER}
            {body}
            }}"""

    def block(self, depth):
        kinds = [self.exchange, self.exchange, self.uneven] + [
            self.branch,
            self.branch,
            self.loop,
            self.loop,
        ] * depth
        lines = [line for _ in range(self.rng.randint(1, 2)) for line in self.rng.choice(kinds)(depth - 1)]
        return lines + self.rng.choice([self.uneven, self.uneven, self.leave, lambda _: []])(depth)

    def ending(self, depth):
        """Only after their last barrier may some items of a group return."""
        if depth:
            first, second = ([*self.block(self.rng.randrange(2)), *self.ending(depth - 1)] for _ in range(2))
            return [f"if ({self.rng.choice(UNIFORM)}) {{", *first, "} else {", *second, "}"]
        return [f"if ({self.rng.choice(UNEVEN)}) return;", *self.uneven(0)] * self.rng.randrange(2)

    def exchange(self, depth):
        guard = self.rng.choice(["", f"if ({self.rng.choice(UNEVEN)}) "])
        return [BARRIER, f"{guard}v += s[{self.other}];", BARRIER, f"{guard}s[t] = v % 97;"][
            : self.rng.randint(3, 4)
        ]

    def uneven(self, depth):
        only = self.rng.choice(["t == 0", "t == SIZE - 1", "t == n - 1"])
        return self.rng.choice(
            [
                [f"if ({only}) o[g * SIZE + t] = s[t];"],
                [f"if ({only}) o[g * SIZE + t] = s[t];"],
                [f"if ({self.rng.choice(UNEVEN)}) own[i] = v;"],
                [f"own[i] += v + {self.rng.choice([*self.counters, '1'])};"],
                ["for (int j = 0; j < t % 3; j++) v += s[t] + j;"],
            ]
        )

    def leave(self, depth):
        way = self.rng.choice(["return"] + ["break", "continue"] * len(self.counters))
        return [f"if ({self.rng.choice(UNIFORM)}) {{", *self.uneven(depth), f"{way}; }}"]

    def branch(self, depth):
        lines = [f"if ({self.rng.choice(UNIFORM)}) {{", *self.block(depth), "}"]
        return [*lines, "else {", *self.block(depth), "}"] if self.rng.random() < 0.7 else lines

    def loop(self, depth):
        self.counters.append(f"c{next(self.names)}")
        lines = [self.rng.choice(LOOPS).replace("@", self.counters[-1]) + " {", *self.block(depth), "}"]
        self.counters.pop()
        return lines


def outputs(kernel, size, flags, n, device):
    o, own = np.zeros((2, GROUPS * size), np.int32)
    with az.using(device):
        kernel[GROUPS * size].with_group(size)(o, own, flags, np.arange(size, dtype=np.int32)[::-1].copy(), n)
    return o.tolist(), own.tolist()


@pytest.mark.parametrize("number", range(8 * SCALE))
def test_barriers_in_branches_and_loops(hardware, number, monkeypatch, tmp_path):
    monkeypatch.setenv("ANYSIZE_CACHE", str(tmp_path))
    rng = random.Random(f"barriers {SEED} {number}")
    size, n = rng.choice([2, 4, 4, 16]), rng.randint(1, 4)
    source = Writer(rng).kernel(size)
    kernel = az.opencl_kernel(source, "k")
    for _ in range(2):
        flags = np.array([rng.randrange(3) for _ in range(GROUPS)], np.int32)
        assert outputs(kernel, size, flags, n, hardware) == outputs(kernel, size, flags, n, "python"), source


def test_a_python_kernel_keeps_each_items_state_across_barriers(device):
    @az.kernel(group=(2, 4))
    def rounds(a, out, n):
        (y, x), (row, column) = az.index(), az.local_index()
        shared = az.local_array((2, 4), a.dtype)
        few, many = az.private_array(3, a.dtype), az.private_array(70, a.dtype)
        for turn in range(n):
            shared[row, column] = a[y, x] + turn
            az.barrier()
            few[turn] = many[turn * 30 + column] = shared[1 - row, 3 - column]
            az.barrier()
        if x % 3 == 0:
            return
        out[y, x] = sum(few) + many[30 + column]

    a, out = np.arange(32).reshape(4, 8), np.zeros((4, 8), np.int64)
    rounds[4, 8](a, out, 3)
    opposite = a.reshape(2, 2, 2, 4)[:, ::-1, :, ::-1].reshape(4, 8)
    np.testing.assert_array_equal(out, (4 * opposite + 4) * (np.arange(8) % 3 > 0))
