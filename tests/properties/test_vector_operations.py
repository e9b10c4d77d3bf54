"""Every exact operation gives in a vector what the interpreter gives, on each type's awkward values."""

import itertools
import random

import numpy as np
import pytest
from properties.search import SCALE, SEED

from anysize.compiler.ir import build
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.nodes import Array, Grid, Load, Program, Store, Var
from anysize.compiler.ir.types import F32, F64, I32, LIMITS, TYPES, convert
from anysize.errors import Location
from anysize.job.request import Request
from anysize.launch.dispatch import launch

AT = Location("<vector operations>", 1)
SAMPLED_TYPES = random.Random(SEED).sample(TYPES, min(2 * SCALE, len(TYPES)))


def awkward(type):
    if type.kind == "f":
        sizes = [
            0,
            1e-40,
            0.5,
            1,
            2.5,
            3,
            127.9,
            255.5,
            65536,
            2.0**31 - 128,
            2.0**31,
            2.0**32,
            2.0**63,
            1e30,
            np.inf,
        ]
        return [convert(sign * size, type) for size in sizes for sign in (1.0, -1.0)] + [np.nan]
    low, high = LIMITS[type]
    return sorted(
        {
            convert(n, type)
            for n in (*range(-3, 4), 7, -9, 31, 32, 64, 2**31, 2**32, 2**51 - 1, 2**51, low, low + 1, high)
        }
    )


def operations(a, b):
    for name, row in BUILTINS.items():
        is_total = not name.endswith("_exact") and name not in ("reflect", "mirror")
        if row.exact and row.result != "given" and a.type.kind in row.kinds and is_total:
            yield build.op(name, *(a, b, a)[: row.arity])
    yield from (build.cast(a, type) for type in TYPES)
    yield build.op("select", build.op("lt", a, b), a, b)
    if a.type.kind == "f":
        yield build.op("ldexp", a, build.cast(b, I32), type=a.type)
    if a.type.kind in "iu":
        yield from (build.op(name, a, build.const(7, a.type)) for name in ("div", "rem", "floordiv", "mod"))
    if a.type.kind == "i":
        length = build.op("add", build.op("and", b, build.const(31, b.type)), build.const(1, b.type))
        yield from (build.op(name, a, length) for name in ("reflect", "mirror"))


@pytest.mark.usefixtures("eager_compiler")
@pytest.mark.parametrize("type", dict.fromkeys([F32, F64, *SAMPLED_TYPES]), ids=str)
def test_vectors_equal_the_interpreter(hardware, type, monkeypatch):
    monkeypatch.setattr("anysize.compiler.codegen.simd.cost_model.CostModel.is_plain", lambda _: False)
    pairs = list(itertools.product(awkward(type), repeat=2))
    # Each pair also fills a block of its own, since one awkward lane sends a whole block the slow way.
    order = np.concatenate([np.arange(len(pairs)).repeat(32), np.arange(len(pairs))])
    index, (a, b) = Grid("index", 0), (Var(name, type) for name in "ab")
    values, source = list(operations(a, b)), Array("source", type, 2)
    results = {
        kind: Array(f"results {kind}", kind, 2) for kind in dict.fromkeys(value.type for value in values)
    }
    body = [Load(var, source, (build.const(k), index), AT) for k, var in enumerate((a, b))]
    body += [Store(results[value.type], (build.const(k), index), value, AT) for k, value in enumerate(values)]
    program = Program("operations", 1, (source, *results.values()), (), tuple(body), AT)
    found = {kind: np.zeros((len(values), len(order)), kind) for kind in results}
    arrays = [np.array(pairs, type)[order].T.copy(), *found.values()]
    launch(Request(Call(program, (len(order),), arrays, []), hardware, True))
    for k, value in enumerate(values):
        answers = [build.evaluate(value, dict(zip((a, b), pair, strict=True)).get) for pair in pairs]
        expected, actual = np.array(answers, value.type)[order], found[value.type][k]
        is_same = (actual != actual) & (expected != expected) | (actual == expected) & (
            np.signbit(actual) == np.signbit(expected)
        )
        assert is_same.all(), (value, pairs[order[is_same.argmin()]])
