"""Generated nests of shared and own control flow: one block in lockstep equals its items run one by one."""

import linecache
import random
from dataclasses import replace

import numpy as np
from properties.search import SCALE, SEED

import anysize as az
from anysize.codegen.lockstep import in_lockstep
from anysize.ir.interpret import interpret
from anysize.launch.outline import outline_of
from anysize.launch.specialise import specialise

SHARED, OWN = ["s", "t", "n"], ["u", "v", "i", "a[i]"]
HEAD = [
    "def f(a, out, n):",
    " i = az.index()",
    " s, t, u, v = 1, n, a[i], 2",
    " own = az.private_array(4, az.int64)",
]


def value(rng, names):
    left, right = rng.choice(names), rng.choice([*names, "1", "3"])
    return f"(({left} {rng.choice('+-*^')} {right}) & 15)"


def statements(rng, depth, names, in_loop):
    lines = []
    for _ in range(rng.randint(1, 4)):
        pool = names if rng.random() < 0.7 else names + OWN
        mixed, kind = names + OWN, rng.random() * (1 if depth < 3 else 0.6)
        if kind < 0.15:
            lines.append(f"{rng.choice('st')} = {value(rng, names)}")
        elif kind < 0.35:
            lines.append(f"{rng.choice('uv')} = {value(rng, mixed)} + own[{value(rng, pool)} & 3]")
        elif kind < 0.45:
            lines.append(f"{rng.choice(['out[i]', f'own[{value(rng, pool)} & 3]'])} += {value(rng, mixed)}")
        elif kind < 0.6:
            jump = rng.choice(["break", "continue"] * 4 * in_loop + ["return"])
            lines.append(f"if {value(rng, pool)} == {rng.randrange(16)}: {jump}")
        else:
            lines += compound(rng, depth, names, in_loop, pool)
    return lines


def compound(rng, depth, names, in_loop, pool):
    k, j = f"k{depth}", f"j{rng.randrange(10**6)}"
    head, inner, loops = rng.choice(
        [
            ([f"if {value(rng, pool)} > 5:"], names, in_loop),
            ([f"for {k} in range({value(rng, pool)} & 3):"], [*names, k], True),
            ([f"{k} = n", f"while {k} > 0:", f" {k} -= 1"], [*names, k], True),
            (
                [f"{j} = i + {rng.choice(names)}", f"for {k} in range(n):", f" v += a[{j} & 31]"],
                [*names, k],
                True,
            ),
        ]
    )
    return [*head, *(f" {line}" for line in statements(rng, depth + 1, inner, loops))]


def test_lockstep_changes_no_result():
    interchanged = 0
    for number in range(60 * SCALE):
        rng = random.Random(f"{SEED} {number}")
        body = [*statements(rng, 0, SHARED, False), *compound(rng, 0, SHARED, False, SHARED)]
        source = "\n".join([*HEAD, *(f" {line}" for line in body), " out[i] += s + 2 * t + 3 * u + 5 * v\n"])
        name, scope = f"<lockstep {number}>", {"az": az}
        linecache.cache[name] = len(source), None, source.splitlines(True), name
        exec(compile(source, name, "exec"), scope)
        a, expected, actual = np.array(rng.choices(range(16), k=32)), np.zeros(32, int), np.zeros(32, int)
        call = az.kernel(scope["f"])[32]._call((a, expected, 3), {}, az.device("python"))
        interpret(call)
        _, findings = specialise(call, outline_of(call.program).all_scalars(call), None)
        if lockstep := in_lockstep(findings.body, 0, wide=False):
            interchanged += 1
            program = replace(call.program, body=lockstep.body)
            interpret(replace(call, program=program, grid=(1,), arrays=[a, actual]))
            assert actual.tolist() == expected.tolist(), source
    assert interchanged > 20 * SCALE
