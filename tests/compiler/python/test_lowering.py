"""Properties of the IR that later steps rely on."""

import math

import numpy as np
import pytest
from compiler.python.harness import bind, define

from anysize import language as az
from anysize.compiler.frontend.python.binder import Binder
from anysize.compiler.frontend.python.emitter import Emitter, Findings
from anysize.compiler.frontend.python.intrinsics.philox import philox
from anysize.compiler.frontend.python.source import find
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Block, Const, If, Update
from anysize.compiler.ir.types import F32, F64, U32

SINGLE = np.zeros(4, np.float32)


def statements_of(kind, program):
    return [stmt for stmt in walk.statements(program.body) if isinstance(stmt, kind)]


def test_a_float32_kernel_mentions_no_float64():
    def kernel(a, dt, n, c):
        i = az.index()
        h = dt / 3 if n > 2 else math.sqrt(dt * n)
        total, z = 0.0, 0j
        for k in range(int(dt * 10)):
            total += a[k] * h + (0.1, 0.2)[k & 1] + i / n + (dt if k < dt else 0.5) + math.degrees(k)
            z = z * z / c + total
        print(dt)
        a[i] = total + abs(z) + az.at(a, i, "constant", dt) + az.random_normal(n, i) + round(dt, 2)

    program = bind(Binder(kernel, F32), 4, SINGLE, 0.5, 3, 1j).program
    assert F64 not in {expr.type for expr in walk.expressions(program.body)}
    assert F32 in {var.type for var, _ in program.derived}


def test_blocks_and_branches_appear_only_where_they_are_needed():
    def clamp(x, low, high):
        if x < low:
            return low
        else:
            return min(x, high)

    def kernel(a, n):
        i = az.index()
        for _ in range(3):
            a[i] += clamp(i, 1, 2) if 0 < i < n or not n else 0

    program = bind(kernel, 4, SINGLE, 3).program
    assert not statements_of(Block, program)
    assert len(statements_of(If, program)) == 2
    assert [update.atomic for update in statements_of(Update, program)] == [False]


def test_expressions_stay_small():
    body = "    x = x * x + x\n" * 50 + "    z = z * z / z\n" * 20 + "    m = m * m + m\n" * 50
    text = (
        f"def kernel(a, m, z):\n    x = a[0]\n{body}    a[0] = sum(a[k] * x * m for k in range(200)) + z.real"
    )
    program = bind(define(text), 1, SINGLE, 2, 1j).program
    roots = [expr for stmt in walk.statements(program.body) for expr in walk.operands(stmt)]
    assert (
        max(len(list(walk.subexpressions([root]))) for root in roots + [e for _, e in program.derived]) < 130
    )


# The known-answer vectors that come with Random123.
@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [
        ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
            [0xA4093822, 0x299F31D0],
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_published_answers(counter, key, expected):
    emit = Emitter(Findings(), find(statements_of), 1, F32)
    words = philox(emit, [Const(word, U32) for word in counter], [Const(word, U32) for word in key])
    values = {}
    for stmt in emit.body:
        values[stmt.target] = build.evaluate(stmt.value, values.__getitem__)
    assert [values[word] for word in words] == expected
