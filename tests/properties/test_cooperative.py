"""Generated kernels with long loops or small tables mean the same when a GPU's group shares their work.

The rewritten body runs in the interpreter, which finds a missing barrier where a device might not.
"""

import math
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from properties.search import SCALE, SEED
from properties.templates import Templates, indented
from properties.test_lockstep import compiled

import anysize as az
from anysize.compiler.codegen import generate
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.ir.nodes import TILE_SCALAR, Grid, Var
from anysize.compiler.passes.outline import outline_of
from anysize.job import compile, prepare
from anysize.job.views import realise
from anysize.plan.schedule import THREADS

ON_OWN_ROW = [
    "v += $own * $shared", "v = v * 0.5 + $own", "v = max(v, $own - w)", "w = $own", "n += int($own > 4)",
    "if $own > v:\n    v, n = $own, k", "out[y, x, k] = v + $own", "out[y, x, k] = $own * w", "out[y, x, k] += 1",
    "v -= out[y, x, k]", "v += out[y, x, k + 1]", "if $own > 3:\n    out[y, x, k] = $shared", "flat[y, x] += $own",
    "t = $own\nif t > 2:\n    t = $own + t\nv += t", "n += 77 // (keys[y, x, k] + 1)", "v += line[keys[y, x, k]]",
    "t = $own\nv += t\nt = t * t\nw += t", "if k > 5 and $own > 7:\n    continue", "if v > 90:\n    break",
    "for j in range(few):\n    v += $own", "if $own > 6:\n    flat[y, x] = k", "n += 9 // keys[y, x, k]",
    "out[y, x, k] = out[y, x, k - 1] * 0.5 + $own", "out[y, x, k] += out[y, x, k + 1]",
    "if k < 9:\n    v += a[y, x, k + 20]", "counts[keys[y, x, k]] += 1",
]  # fmt: skip
ON_SHARED_ROWS = [
    "v += $shared * $shared", "flat[y, x] += $shared * $shared", "w = min(w, $shared - $shared + a[y, x, 0])",
    "t = $shared * $shared\nif t > v:\n    v, n = t, k", "n += k * x - y", "if k != x:\n    v += $shared - a[y, x, 0]",
]  # fmt: skip
ON_TABLES = [
    "counts[keys[y, x, @small]] += 1", "counts[(x + y) % 5] -= keys[y, x, 0]", "table[y % 3, keys[y, x, 1] % 4] += 2",
    "if a[y, x, 0] > 4:\n    return", "for k in range(few):\n    counts[keys[y, x, k]] += 1", "v += $small",
]  # fmt: skip
ON_ONE_ELEMENT = [
    "counts[y % 9] += keys[y, x, 0]", "if a[y, x, 0] > 3:\n    table[0, 1] -= keys[y, x, 1]",
    "counts[1] += keys[y, x, 2]\nif a[y, x, 1] > 6:\n    return",
]  # fmt: skip
RANGES = [
    "m",
    "m",
    "1, m",
    "m - 1, -1, -1",
    "few, m, 3",
    "m - 1, 0, -2",
    "33",
    "few, few",
    "m - 3 * x - y",
    "y + x, m",
    "max(m - 1 - 20 * y, 0), x, -1",
]
AROUND = ["if x != 1:", "if a[y, x, 0] > 3:", "if y < height - 1:", "for turn in range(few):"]
BETWEEN = ["if a[y, x, 1] > 6:\n    return", "w = v + a[y, x, 2]", "flat[y, x] = w", "out[y, x, 1] += v"]


class Writer(Templates):
    def own(self, depth):
        return self.fill(
            ["a[y, x, k]"] * 3 + ["a[y, x, m - k]", "a[min(y + 1, height - 1), x, k]", "a[row, x, k]"]
        )

    def shared(self, depth):
        return self.fill(["b[k, x]", "c[y, k]", "c[y, k + 1]", "line[k]"])

    def lines(self, options, most):
        return [line for _ in range(self.rng.randint(1, most)) for line in self.fill(options).split("\n")]

    def body(self, kind):
        if kind is ON_ONE_ELEMENT:
            return self.lines(kind, 2)
        if kind is ON_TABLES:
            return ["counts[keys[y, x, 0]] += 1", *self.lines(kind, 3)]
        lines = []
        for _ in range(self.rng.randint(1, 2)):
            loop = [f"for k in range({self.fill(RANGES)}):", *indented(self.lines(kind, 3))]
            while kind is ON_OWN_ROW and self.chance(0.3):
                loop = [self.fill(AROUND), *indented(loop + self.lines(BETWEEN, 1) * self.chance(0.3))]
            lines += loop + self.lines(BETWEEN[kind is ON_SHARED_ROWS :], 1) * self.chance(0.4)
        return lines


def draw(rng, kind):
    start = ["y, x = az.index()", "height, m = len(a), a.shape[2] - 1", "row = keys[y, x, 0] % height"]
    body = [*start, "v, w, n = 0.0, 1.0, 0", *Writer(rng).body(kind), "flat[y, x] += v + w + n"]
    kernel, source = compiled(["def f(a, b, c, line, keys, out, flat, counts, table, few):", *indented(body)])
    numbers, m = np.random.default_rng(rng.randrange(2**32)), rng.choice([34, 41, 70])
    grid = rng.choice([(2, 3), (1, 5), (4, 1)] if kind is ON_OWN_ROW else [(5, 19), (35, 3), (1, 270)])

    def array(*shape, types=("uint8", "int32", "float32", "float32", "float64")):
        values = numbers.integers(1, 9, shape).astype(rng.choice(types))
        return np.asfortranarray(values) if rng.random() < 0.25 else values

    inputs = array(*grid, m), array(m, grid[1]), array(grid[0], m), array(m), array(*grid, m, types=["int8"])
    outputs = array(*grid, m), array(*grid), array(9, types=["int64", "uint8"]), array(3, 4)
    return kernel[grid], [*inputs, *outputs], source


class Found(Exception):
    pass


def as_rewritten(launch, arrays, device, monkeypatch):
    """The call that runs the launch's cooperative body on these arrays, if it has one."""

    def stop(arrangement, dialect, strips, *_):
        raise Found(arrangement.binding, compile._variant(arrangement, dialect, strips, 0))

    with monkeypatch.context() as patch, az.using(device), pytest.raises(Found) as found:
        patch.setattr(prepare, "compile_launch", stop)
        launch(*arrays, 2)
    binding, variant = found.value.args
    with monkeypatch.context() as patch:
        patch.setattr(generate, "_in_groups", lambda _, cooperative: [cooperative])
        cooperative = generate._generated(variant.task)[0]
    if not hasattr(cooperative, "body"):
        return None
    numbers = {"strip": 2}
    for axis, (length, inner) in enumerate(zip(binding.grid, variant.interior, strict=True)):
        numbers |= {
            f"low{axis}": 0,
            f"high{axis}": length,
            f"inner_low{axis}": inner[0],
            f"inner_high{axis}": inner[1],
        }

    def leaf(expr):
        if isinstance(expr, Var) and expr.name.startswith(TILE_SCALAR):
            return build.const(numbers[expr.name.split()[-1]])
        return (
            build.const(binding.grid[expr.axis]) if isinstance(expr, Grid) and expr.what == "shape" else expr
        )

    spans = math.prod(-(-n // each) for n, each in zip(binding.grid, cooperative.span, strict=True))
    program = replace(
        binding.program, body=walk.replace_leaves(cooperative.body, leaf), rank=1, isolated=False
    )
    call = launch._call((*arrays, 2), {}, device)
    outline, snapshots = outline_of(call.program), {}
    values = dict(zip(outline.names, outline.all_scalars(call), strict=True)) | dict(binding.added)
    return Call(
        program,
        (THREADS * (-(-spans // 2) if cooperative.repeats else spans),),
        [realise(view, call.arrays, snapshots) for view in binding.views],
        [values[var.name] for var in program.scalars],
    )


@pytest.mark.parametrize(
    ("kind", "count"), [(ON_OWN_ROW, 14), (ON_SHARED_ROWS, 3), (ON_TABLES, 3), (ON_ONE_ELEMENT, 2)]
)
def test_the_rewritten_body_gives_the_same_bits(hardware, monkeypatch, eager_compiler, kind, count):
    device, seen = hardware.limited(staged=True), Counter()
    for number in range(count * SCALE):
        launch, arrays, source = draw(random.Random(f"{kind} {SEED} {number}"), kind)
        expected, rewritten, run = ([array.copy("K") for array in arrays] for _ in range(3))
        if not (call := as_rewritten(launch, rewritten, device, monkeypatch)):
            continue
        with az.using("python"):
            launch(*expected, 2)
        try:
            interpret(call, (THREADS,))
            np.testing.assert_equal(rewritten, expected)
            if seen["rewritten"] % 8 == 0:  # a build takes a second
                with az.using(device):
                    launch(*run, 2)
                np.testing.assert_equal(run, expected)
        except Exception as error:
            error.add_note(f"{source}\n{[(array.shape, array.strides, array.dtype) for array in arrays]}")
            raise
        seen["rewritten"] += 1
    assert seen["rewritten"] >= count * SCALE / 3
