"""Generated nests of shared and own control flow: blocks in lockstep, and patches, equal the interpreter."""

import linecache
import random

import numpy as np
import pytest
from drivers import is_vectorised
from properties.reference import error_of
from properties.search import SCALE, SEED

import anysize as az

SHARED, OWN = ["s", "t", "n", "y"], ["u", "v", "i", "a[i]", "b[y, i]"]
HEAD = [
    "def f(a, b, out, marks, counts, n):",
    " y, i = az.index()",
    " s, t, u, v, w = 1, n, a[i], 2, 0.5",
    " own = az.private_array(4, az.int32)",
]
TABLE = np.arange(16)[::-1].copy()
ROWS, COLUMNS = 19, 77
TYPES = ["bool", "int8", "uint8", "int16", "uint32", "int32", "int64", "float32", "float64"]


def value(rng, names):
    left, right = rng.choice(names), rng.choice([*names, "1", "3"])
    form = rng.choice(
        ["{} + {}", "{} - {}", "{} * {}", "{} ^ {}", "min({}, {})", "({} - 7) // (1 + ({} & 3))"]
    )
    return f"(int({form.format(f'int({left})', f'int({right})')}) & 15)"


def element(rng, names):
    """A read at a step from its neighbour's, or anywhere; some are in range only because of a guard."""
    near, some = rng.randint(1, 9), value(rng, names)
    return rng.choice(
        [
            f"a[{rng.randint(1, 5)} * i + {some}]",
            f"a[{COLUMNS * 3} - {rng.randint(1, 3)} * i]",
            f"(b[y, i - {near}] if i >= {near} and {some} > 3 else 1)",
            f"(b[y, i + {some}] if i + {some} < {COLUMNS} else 2)",
            f"az.at(b, (y + {rng.randint(-2, 2)}, i + {some} - 8), mode='{rng.choice(['wrap', 'mirror', 'reflect'])}')",
            f"az.at(b, (y + {rng.randint(-2, 2)}, i + {rng.randint(-2, 2)}), mode='nearest')",
            f"TABLE[{some}]",
            f"(int({some} * w * 3e8) >> 20)",
            f"own[{some} & 3]",
            f"a[(int(a[i]) + {some}) * {rng.choice([1, 1, 1, 14])}]",
        ]
    )


def statements(rng, depth, names, in_loop):
    lines = []
    for _ in range(rng.randint(1, 4)):
        pool = names if rng.random() < 0.6 else names + OWN
        mixed, kind = names + OWN, rng.random() * (1 if depth < 3 else 0.65)
        if kind < 0.12:
            lines.append(f"{rng.choice('st')} = {value(rng, names)}")
        elif kind < 0.3:
            lines.append(f"{rng.choice('uv')} = {value(rng, mixed)} + int({element(rng, pool)})")
        elif kind < 0.35:
            lines.append(f"w = w * 0.5 - {element(rng, pool)} / (1 + {value(rng, pool)})")
        elif kind < 0.4:
            store = effect(rng, pool)
            lines += [
                f"if {value(rng, pool)} > 7: {store} {value(rng, mixed)}",
                f"else: {store} {value(rng, mixed)}",
            ]
        elif kind < 0.53:
            lines.append(f"{effect(rng, pool)} {value(rng, mixed)}")
        elif kind < 0.65:
            jump = rng.choice(["break", "continue"] * 4 * in_loop + ["return"])
            lines.append(f"if {value(rng, pool)} == {rng.randrange(16)}: {jump}")
        else:
            lines += compound(rng, depth, names, in_loop, pool)
    return lines


def effect(rng, names):
    some = value(rng, names)
    return rng.choice(
        [
            "out[y, i] +=",
            f"own[{some} & 3] +=",
            "marks[y, 0, i] =",
            f"marks[y, {some} & 1, i] =",
            f"counts[{some}] +=",
        ]
    )


def compound(rng, depth, names, in_loop, pool):
    k, j = f"k{depth}", f"j{rng.randrange(10**6)}"
    head, inner, loops = rng.choice(
        [
            ([f"if {value(rng, pool)} > 5:"], names, in_loop),
            (
                [f"if {value(rng, pool)} > 9:", *indented(statements(rng, 3, names, in_loop)), "else:"],
                names,
                in_loop,
            ),
            ([f"for {k} in range({value(rng, pool)} & 3):"], [*names, k], True),
            ([f"for {k} in range({value(rng, pool)}, {value(rng, pool)}, -3):"], [*names, k], True),
            ([f"{k} = {value(rng, pool)} & 3", f"while {k} > 0:", f" {k} -= 1"], [*names, k], True),
            (
                [f"{j} = i + {rng.choice(names)}", f"for {k} in range(n):", f" v += int(a[{j} + {k}])"],
                [*names, k],
                True,
            ),
        ]
    )
    return [*head, *indented(statements(rng, depth + 1, inner, loops))]


def indented(lines):
    return [f" {line}" for line in lines]


def draw_kernel(rng, loops):
    body = statements(rng, 0 if loops else 3, SHARED, False)
    body += compound(rng, 0, SHARED, False, SHARED + OWN) if loops else statements(rng, 3, SHARED, False)
    last = f"out[y, i] {rng.choice(['=', '+='])} s + 2 * t + 3 * u + 5 * v + int(8 * w)"
    return compiled([*HEAD, *indented([*body, last])])


def compiled(lines):
    source = "\n".join([*lines, ""])
    name, scope = f"<generated {hash(source)}>", {"az": az, "TABLE": TABLE}
    linecache.cache[name] = len(source), None, source.splitlines(True), name
    exec(compile(source, name, "exec"), scope)
    return az.kernel(scope["f"]), source


def draw_arguments(rng):
    numbers = np.random.default_rng(rng.randrange(2**32))
    a, b = (
        numbers.integers(0, 16, shape).astype(rng.choice(TYPES))
        for shape in (5 * COLUMNS + 16, (ROWS, COLUMNS))
    )
    marks = np.zeros((ROWS, 2, COLUMNS), rng.choice(TYPES))
    return a, b, np.zeros((ROWS, COLUMNS), rng.choice(["int32", "int64"])), marks, np.zeros(16, np.int32)


def outcome(kernel, arrays, device):
    copies = [array.copy() for array in arrays]
    with az.using(device):
        error = error_of(lambda: kernel[ROWS, COLUMNS](*copies, 3))
        return error or [array.tolist() for array in copies]


def checked_sources(title, device, kernels, share_with_loops):
    """The programs of the kernels that ran to their end."""
    for number in range(kernels):
        rng = random.Random(f"{title} {SEED} {number}")
        (kernel, source), arrays = draw_kernel(rng, rng.random() < share_with_loops), draw_arguments(rng)
        expected = outcome(kernel, arrays, "python")
        assert outcome(kernel, arrays, device) == expected, source
        if isinstance(expected, list):
            with az.using(device):
                yield kernel[ROWS, COLUMNS].source(*arrays, 3)


@pytest.mark.usefixtures("eager_compiler")
def test_lockstep_changes_no_result(hardware):
    sources = list(checked_sources("lockstep", hardware, 6 * SCALE, 0.7))
    if is_vectorised(hardware):
        assert sum("_lanes" in source for source in sources) >= 3 * SCALE


@pytest.mark.usefixtures("eager_compiler")
def test_patches_change_no_result(hardware):
    sources = checked_sources("patches", hardware.limited(staged=True), 3 * SCALE, 0)
    assert sum("patch_load" in source for source in sources) >= SCALE
