"""What a kernel cannot do is refused before the launch, with the place and a way out."""

import time
from collections import namedtuple

import numpy as np
import pytest
from compiler.python.harness import bind, define

from anysize import language as az
from anysize.errors import KernelError

PREAMBLE = """\
BIG, SMALL, RECORDS = np.zeros(5000), np.zeros(3), np.zeros(4, [("x", "f4"), ("name", "U3")])
def again(x):
    return again(x)
def sometimes(x):
    if x:
        return 1
def kernel(a, b, n):
    i = az.index()
"""

# The body, the text that the caret marks, words of the message, and the body once its advice has been followed.
CASES = [
    ("w = [1, i]", "[1, i]", "np.array() around", "w = np.array([1, i])"),
    ("window = []", "[]", "np.zeros(9)", "window = np.zeros(9)"),
    ("d = {1: 2}", "{1: 2}", "Use a tuple", "d = (0, 2)"),
    ("f = lambda x=1: x", "lambda x=1: x", "outside the kernel", "f = sometimes"),
    ("import math", "import math", "top of the file", "a[i] = math.pi"),
    ("try: a[i] = 1 // n\nfinally: pass", "try: a[i] = 1 // n", "with an if", "if n: a[i] = 1 // n"),
    ("yield i", "yield i", "to an array argument", "a[i] = i"),
    ("global n2", "global n2", "array argument", "a[0] = n"),
    ("a[i] = (k := 1)", "k := 1", "statement of its own", "k = 1\na[i] = k"),
    ("x = (1, 2)[::n]", "(1, 2)[::n]", "Use a literal", "x = (1, 2)[::2]"),
    ("é = 1; a[i] = missing", "missing", "'missing' is not defined", "missing = 1; a[i] = missing"),
    ("if i:\n    x = 1\na[i] = x", "x", "before the branch", "x = 0\nif i:\n    x = 1\na[i] = x"),
    (
        "for k in range(n): x = k\na[i] = x",
        "x",
        "or loop that sets it",
        "x = 0\nfor k in range(n): x = k\na[i] = x",
    ),
    ("x += 1", "x", "a value first", "x = 0\nx += 1"),
    ("a[i / 2] = 1", "a[i / 2]", "Divide with //", "a[i // 2] = 1"),
    ("k = i if i else 0.5\na[k] = 1", "a[k]", "use int()", "k = i if i else 0.5\na[int(k)] = 1"),
    ("a[i > 2] = 1", "a[i > 2]", "with int()", "a[int(i > 2)] = 1"),
    ("a[i, 0] = 1", "a[i, 0]", "'a' has 1 dimension, but is given 2 indices", "a[i] = 1"),
    ("b[i] = b", "b[i]", ".sum(axis=0)", "b[i] = b.sum(axis=0)"),
    ("a[i] = b[i] + 1", "a[i]", "as with [0]", "a[i] = (b[i] + 1)[0]"),
    ("a[i] = b[i]", "a[i]", "as with .sum()", "a[i] = b[i].sum()"),
    ("b[i] = math.sqrt(a)", "math.sqrt(a)", "NumPy's functions", "b[i] = np.sqrt(a)"),
    ("b[i] = a if a > 0 else 0", "a > 0", "np.where()", "b[i] = np.where(a > 0, a, 0)"),
    ("b[i] /= 2", "b[i] /= 2", "a[i] = a[i] / b", "b[i] = b[i] / 2"),
    ("b[i] = a[:3] + a[:2]", "a[:3] + a[:2]", "lengths 3 and 2", "b[i, :2] = a[1:3] + a[:2]"),
    (
        "b[i] = (1, 2, 3, 4) * a[i]",
        "(1, 2, 3, 4) * a[i]",
        "np.array() around",
        "b[i] = np.array((1, 2, 3, 4)) * a[i]",
    ),
    ("t = 1, 2\nt[0] = i", "t[0]", "with np.array()", "t = np.array((1, 2))\nt[0] = i"),
    ("a[i] = (1, i).sum()", "(1, i).sum", "np.array() around", "a[i] = np.array((1, i)).sum()"),
    ("p = Pair(1, 2)\np.x = i", "p.x", "p = p._replace(x=...)", "p = Pair(1, 2)\np = p._replace(x=i)"),
    ("a[i] = Pair(1, 2).z", "Pair(1, 2).z", "fields are x, y", "a[i] = Pair(1, 2).y"),
    ("a[i] = RECORDS[0].z", "RECORDS[0].z", "fields are x, name", "a[i] = RECORDS[0].x"),
    ("x = RECORDS[i].name", "RECORDS[i].name", "the other fields", "x = RECORDS[i].x"),
    ("v = b[i]\nif i: v = -v\nv[0] = 1", "v[0]", ".copy() after", "v = b[i].copy()\nif i: v = -v\nv[0] = 1"),
    (
        "u = a + 1\nv = u if i else -u\nu[0] = 1\nb[i] = v",
        "v",
        "Write .copy()",
        "u = a + 1\nv = u.copy() if i else -u\nu[0] = 1\nb[i] = v",
    ),
    ("b[b > 0] = a", "b[b > 0]", "np.where(mask, values, a)", "b[:] = np.where(b > 0, a, b)"),
    ("a[i] = b[i, a > 0].sum()", "b[i, a > 0]", "a[i][mask]", "a[i] = b[i][a > 0].sum()"),
    ("a[i] = np.cross(a, b[i])[0]", "np.cross(a, b[i])", "a[i, :3]", "a[i] = np.cross(a[:3], b[i, :3])[0]"),
    ("a[i] = np.sort(b)[0]", "np.sort(b)", ".ravel()", "a[i] = np.sort(b.ravel())[0]"),
    ("x = np.median(b, 0)", "np.median(b, 0)", "for each row", "for row in b.T: x = np.median(row)"),
    ("x = np.arange(0, 1, 0.5)", "np.arange(0, 1, 0.5)", "np.linspace", "x = np.linspace(0, 0.5, 2)"),
    ("x = np.nonzero(a)", "np.nonzero(a)", "np.flatnonzero", "x = np.flatnonzero(a)"),
    ("a[i] = a.norm()", "a.norm", "np.linalg.norm(a)", "a[i] = np.linalg.norm(a)"),
    ("a[i] = n[0]", "n[0]", "Pass an array", "a[i] = a[0]"),
    ("n[i] = 0", "n[i]", "Assign to a variable", "n = 0"),
    ("y, x = az.index()", "y, x", "this grid has 1", "y = az.index()"),
    ("for k in len(a): pass", "len(a)", "range()", "for k in range(len(a)): pass"),
    ("a[i] = math.nope", "math.nope", "'math' has no attribute 'nope'", "a[i] = math.e"),
    ("a[i] = np.random.rand()", "np.random.rand()", "az.random_uniform", "a[i] = az.random_uniform(1, i, 0)"),
    (
        "for k in range(n): a[i] += az.random_normal(1, i)",
        "az.random_normal(1, i)",
        "draw=k",
        "for k in range(n): a[i] += az.random_normal(1, i, draw=k)",
    ),
    ("a[i] = math.sqrt(1, 2)", "math.sqrt(1, 2)", "takes 1 argument", "a[i] = math.sqrt(1)"),
    ("a[i] = az.at(a)", "az.at(a)", "it takes (array, index", "a[i] = az.at(a, i)"),
    (
        "a[i] = az.at(a, i, mode='edge')",
        "az.at(a, i, mode='edge')",
        "'nearest'",
        "a[i] = az.at(a, i, 'nearest')",
    ),
    ("a[i] = again(i)", "again(x)", "Write a loop", "while i: i -= 1"),
    (
        "a[i] = sometimes(i)",
        "sometimes(i)",
        "returns None on one path and an integer",
        "a[i] = sometimes(True)",
    ),
    ("a[i] = sometimes()", "sometimes()", "It takes (x)", "a[i] = sometimes(1)"),
    ("a[i] = BIG[i]", "BIG", "Pass it as an array argument", "a[i] = b[i, 0]"),
    ("SMALL[i] = 1", "SMALL[i]", "a .copy() of it", "own = SMALL.copy()\nown[i] = 1"),
    ("a[i] = 1.5 & i", "1.5 & i", "with int()", "a[i] = int(1.5) & i"),
    ("a[i] = ~(i > 0)", "~(i > 0)", "Write `not`", "a[i] = not i > 0"),
    ("a[i] = i % 2**64", "i % 2**64", "az.uint64()", "a[i] = az.uint64(i)"),
    ("a[i] = 1j", "a[i]", ".real", "a[i] = 1j.real"),
    ("a[i] = (1, 2)[2]", "(1, 2)[2]", "a smaller index", "a[i] = (1, 2)[1]"),
    ("c = a if i else b", "a if i else b", "in its own branch", "if i: a[0] = 1\nelse: b[0] = 1"),
    ("c = a\nwhile c[0]:\n    c = b", "c", "in its own variable", "c = a\nwhile c[0]:\n    d = b"),
    (
        "t = az.private_array(i, int)",
        "az.private_array(i, int)",
        "scalar arguments",
        "t = az.private_array(n, int)",
    ),
    (
        "t = az.local_array(4, np.str_)",
        "az.local_array(4, np.str_)",
        "az.int32",
        "t = az.local_array(4, az.int32)",
    ),
    ("az.atomic_add(b, i, 1)", "az.atomic_add(b, i, 1)", "b[k] += values", "b[i] += 1"),
    ("a[i] = Mutable(1, 2).x", "Mutable(1, 2)", "a NamedTuple", "a[i] = Pair(1, 2).x"),
    ("az.atomic_or(a, i, 1)", "az.atomic_or(a, i, 1)", "array of int32", "az.atomic_or(b, (i, 0), 1)"),
    ("v = az.float4(1, 2)", "az.float4(1, 2)", "one for all its lanes", "v = az.float4(1)"),
    (
        "az.float2(1) + az.float4(1)",
        "az.float2(1) + az.float4(1)",
        "of one length",
        "az.float4(1) + az.float4(1)",
    ),
    ("print(f'{i:^9}')", "print(f'{i:^9}')", "like 5d", "print(f'{i:5d}')"),
    ("assert i, f'{a}'", "assert i, f'{a}'", "one at a time", "assert i, f'{a[0]} {a[1]}'"),
    ("if a: pass", "a", "any() or all()", "if any(a): pass"),
    ("return i", "return i", "Store it in an array", "a[i] = i"),
]


def translated(body, **options):
    classes = {"Pair": namedtuple("Pair", "x y"), "Mutable": type("Mutable", (), {})}
    function = define(PREAMBLE + "".join(f"    {line}\n" for line in body.split("\n")), **classes)
    return bind(function, 4, np.zeros(4, np.float32), np.zeros((4, 4), np.int32), 3, **options)


def refusal_of(body, **options):
    with pytest.raises(KernelError) as caught:
        translated(body, **options)
    return str(caught.value)


@pytest.mark.parametrize(("body", "marked", "words", "mended"), CASES, ids=[case[0] for case in CASES])
def test_a_refusal_marks_the_place_and_gives_a_cure_that_works(body, marked, words, mended):
    translated(mended)
    message = refusal_of(body)
    heading, code, carets, cure, *_ = message.split("\n")
    assert heading.startswith("<cell ")
    assert code[carets.index("^") : len(carets)] == marked
    assert cure
    assert words in message


def test_an_error_in_a_helper_names_the_call():
    lines = refusal_of("a[i] = sometimes(a)").split("\n")
    assert ":5: " in lines[0]
    assert lines[-1].endswith(":9: a[i] = sometimes(a)")


def test_an_error_in_a_library_function_points_at_the_users_call():
    assert "^^^^^^^^^^^^^^^^\n" in refusal_of("a[i] = math.gcd(1.5, 2)")


def test_reduce_needs_a_number_on_every_path():
    assert "None on one path" in refusal_of("if i:\n    return 1", reducing=True)


@pytest.mark.parametrize(
    "body",
    [
        "a[i] = " + " + ".join(["i"] * 400),
        "if i == 0: pass\n" + "".join(f"elif i == {k}: pass\n" for k in range(150)),
        "t = (0,) * 100\nfor x in t:\n  for y in t:\n    for z in t:\n      a[x] += y + z",
        "t = (i, i)\n" + "t = (t, t)\n" * 60,
        "t = (i,) * 10**12",
        "t = tuple(range(10**15))",
    ],
    ids=["deep expression", "deep branches", "unrolled", "doubled", "repeated", "long range"],
)
def test_a_kernel_past_a_limit_is_refused_quickly(body):
    start = time.process_time()
    assert "limit" in refusal_of(body)
    assert time.process_time() - start < 20


@pytest.mark.parametrize("call", [az.index, az.barrier, lambda: az.at([1], 0), lambda: az.float4(1)])
def test_kernel_functions_explain_themselves_on_the_host(call):
    with pytest.raises(KernelError, match="works only inside a kernel"):
        call()
