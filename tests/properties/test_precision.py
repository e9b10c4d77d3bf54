"""Narrowing float64 to float32 changes no bit: random kernels, against the interpreter and plain Python."""

from dataclasses import replace

import numpy as np
import pytest
from compiler.python.harness import bind, define
from compiler.python.test_fuzz import Grammar
from properties.search import SCALE, SEED

import anysize as az
from anysize.compiler.analysis import exactness
from anysize.compiler.ir import walk
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.ir.types import F64
from anysize.compiler.passes.outline import outline_of
from anysize.job.specialise import specialise

ITEMS = 48
FLOATS = {
    "atoms": [
        *("$V", "$V", "$V", "byte[i]", "byte[i]", "byte[i - 1] * 0.25", "short[i]", "short[i] * 255", "i"),
        *(
            "word[i]",
            "float(single[i])",
            "s",
            "0.5",
            "-3.0",
            "0.1",
            "256.0",
            "2.0**23",
            "0.0",
            "TABLE[i % 3]",
        ),
    ],
    "expressions": [
        *("$E + $E", "$E + $E", "$E - $E", "$E * $E", "$E * 0.5", "$E / 4", "$E / 9", "$E / (byte[i] + 1)"),
        *("-$E", "abs($E)", "math.sqrt(abs($E))", "min($E, $E)", "max($E, $E)", "float(np.floor($E))"),
        *(
            "float(np.rint($E))",
            "$E if $E < $E else $E",
            "$E if $E >= 0.3 else $E",
            "$E if 7.1 >= $E else $E",
        ),
        *("$E if $E == $E else $E", "$E if $E else $E"),
    ],
    "statements": [
        *(
            "break",
            "if $E: continue",
            "$V = $E",
            "$V = $E",
            "$V += $E",
            "$V += byte[i]",
            "$V -= short[i]",
        ),
        *(
            "$V, $V = $V, $E",
            "$V /= 2",
            "if $E < $E:\n$B",
            "if i % 2:\n$B\nelse:\n$B",
            "for _ in range(3):\n$B",
        ),
        *("for _ in range(n):\n$B", "for _ in range(byte[i] % 8):\n$B"),
        "while fuel < 5:\n fuel += 1\n$B",
    ],
}
AROUND = """
TABLE = {table}

def item(byte, short, word, single, i, n, s):
 x, y, z, fuel = 0.0, byte[i] * 0.5, 1.0, 0
{body}
 return {results}

def kernel(byte, short, word, single, rounded, whole, n, s):
 i = az.index()
 rounded[i] = whole[i] = item(byte, short, word, single, i, n, s)
"""


def random_case(seed):
    grammar, random = Grammar(seed, **FLOATS), np.random.default_rng(seed)
    body = grammar.block(seed % 3, " ")
    results = ", ".join(["x", "y", grammar.expression(1 + seed % 3)])
    table = ((0.25, 3.0, -1.5), (0.1, 2.0, 1e-60))[seed % 2]
    inputs = [random.integers(np.iinfo(t).min, np.iinfo(t).max, ITEMS, t, True) for t in ("u1", "i2", "i4")]
    for array in inputs:
        array[:4] = np.iinfo(array.dtype).max, np.iinfo(array.dtype).min, 0, 1
    inputs.append((random.normal(size=ITEMS) * 10.0 ** random.integers(-9, 9, ITEMS)).astype(np.float32))
    return AROUND.format(table=table, body=body, results=results), inputs, (5, 0.7)


def outputs():
    return np.zeros((ITEMS, 3), np.float32), np.zeros((ITEMS, 3), np.int32)


def bits(results):
    rounded, whole = results
    return np.where(np.isnan(rounded), np.float32("nan"), rounded).tobytes(), whole.tobytes()


def doubles(body):
    return sum(expr.type == F64 for expr in walk.expressions(body))


def test_narrowed_programs_give_the_same_bits():
    narrower = without_doubles = 0
    for seed in range(SEED, SEED + 150 * SCALE):
        text, inputs, scalars = random_case(seed)
        expected, found = outputs(), outputs()
        call = bind(define(text), ITEMS, *inputs, *expected, *scalars)
        interpret(call, None)
        _, findings = specialise(call, outline_of(call.program).all_scalars(call), None)
        body = findings.narrowed(True)
        interpret(replace(call, program=replace(call.program, body=body), arrays=[*inputs, *found]), None)
        assert bits(found) == bits(expected), text
        narrower += doubles(body) < doubles(findings.body)
        without_doubles += not doubles(body)
    assert narrower > 100 * SCALE
    assert without_doubles > 20 * SCALE


def test_the_interpreter_gives_pythons_floats():
    for seed in range(SEED, SEED + 60 * SCALE):
        text, inputs, scalars = random_case(seed)
        text = text.replace("word[i]", "float(word[i])").replace(
            "[i] * 255", "[i] * 255.0"
        )  # no product wraps
        kernel, found = define(text), np.zeros((ITEMS, 3))
        interpret(bind(kernel, ITEMS, *inputs, found, outputs()[1], *scalars), None)
        lists = [array.tolist() for array in inputs]
        expected = [kernel.__globals__["item"](*lists, i, *scalars) for i in range(ITEMS)]
        # Python's integers outgrow float64's digits, where a kernel's variable has become a float.
        is_small = np.abs(np.array(expected, object)) < 2**53
        np.testing.assert_array_equal(
            found[is_small], np.array(expected, object)[is_small].astype(float), text
        )


@pytest.mark.usefixtures("eager_compiler")
@pytest.mark.parametrize("staged", [False, True])
def test_devices_give_the_interpreters_bits(hardware, staged):
    for seed in range(SEED + staged, SEED + 6 * SCALE, 2):
        text, inputs, scalars = random_case(seed)
        kernel, results = az.kernel(define(text)), []
        for device in "python", hardware.limited(staged=staged):
            with az.using(device):
                kernel[ITEMS](*inputs, *(found := outputs()), *scalars)
            results.append(bits(found))
        assert results[0] == results[1], text


def test_small_roots_and_quotients_round_to_the_same_integers():
    def halves(x):
        return np.floor(2 * x), np.ceil(2 * x)

    n = np.arange(exactness._MOST_RADICAND + 1)
    np.testing.assert_array_equal(halves(np.sqrt(n.astype(np.float32))), halves(np.sqrt(n)))
    top = exactness._MOST_DIVIDEND - np.arange(3000)[:, None]
    bottom = np.r_[1:300, 2**22 - 50 : 2**22 + 50, 2**24 - 100 : 2**24]
    np.testing.assert_array_equal(halves(top.astype("f4") / bottom.astype("f4")), halves(top / bottom))


@pytest.mark.parametrize(
    ("statement", "is_single"),
    [
        ("out[i] = a[i] * 0.5", True),
        ("out[i] = (a[i] + a[i - 1]) / 4", True),
        ("single[i] = a[i] / 255", True),
        ("single[i] = math.sqrt(a[i] * a[i] + i)", True),
        ("out[i] = az.saturate(sum(a[i - k] for k in range(9)) / 9, az.uint8)", True),
        ("out[i] = min(math.sqrt(a[i] ** 2 + a[i - 1] ** 2), 255)", True),
        ("out[i] = a[i] * 0.25 > 30.1", True),
        (
            "t = 0.0\n for y in range(n):\n  for x in range(n): t += a[i - x] * 0.5\n t /= n * n\n out[i] = t",
            True,
        ),
        ("t = math.inf\n for k in range(n): t = min(t, a[i - k])\n out[i] = t", True),
        ("t = 0.0\n for k in range(n * 10**4): t += a[i]\n single[i] = t", False),
        ("out[i] = a[i] * 0.3", False),
        ("single[i] = a[i] / 3 + 1", False),
    ],
)
def test_what_is_narrowed(statement, is_single):
    kernel = define(f"def kernel(a, out, single, n):\n i = az.index()\n {statement}")
    call = bind(kernel, 20, np.zeros(20, np.uint8), np.zeros(20, np.uint8), np.zeros(20, np.float32), 9)
    _, findings = specialise(call, outline_of(call.program).all_scalars(call), None)
    assert (not doubles(findings.narrowed(True))) == is_single


def test_inexact_division_stays_in_float64():
    kernel = define("def kernel(a):\n i = az.index()\n a[i] = a[i] / 9")
    _, findings = specialise(bind(kernel, 20, np.zeros(20, np.uint8)), [], None)
    assert not doubles(findings.narrowed(True))
    assert doubles(findings.narrowed(False))
