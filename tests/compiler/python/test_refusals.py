"""What a kernel cannot do is refused before the launch, with the place and a way out."""

import time

import numpy as np
import pytest
from compiler.python.harness import bind, define

from anysize import language as az
from anysize.errors import KernelError

PREAMBLE = """\
BIG, SMALL = np.zeros(5000), np.zeros(3)
def again(x):
    return again(x)
def sometimes(x):
    if x:
        return 1
def kernel(a, b, n):
    i = az.index()
"""

# The body, the text that the caret marks, and words of the message.
CASES = [
    ("window = []", "[]", "np.zeros(9)"),
    ("d = {1: 2}", "{1: 2}", "cannot build a dict"),
    ("f = lambda x=1: x", "lambda x=1: x", "only plain parameters"),
    ("import os", "import os", "top of the file"),
    ("try: pass\nfinally: pass", "try: pass", "cannot catch"),
    ("yield i", "yield i", "cannot yield"),
    ("global n2", "global n2", "array argument"),
    ("a[i] = (k := 1)", "k := 1", ":="),
    ("a[::i] = 0", "a[::i]", "must be a constant"),
    ("é = 1; a[i] = missing", "missing", "'missing' is not defined"),
    ("if i:\n    x = 1\na[i] = x", "x", "'x' may be read before it is set"),
    ("for k in range(n):\n    x = k\na[i] = x", "x", "may be read before it is set"),
    ("x += 1", "x", "read before it is set"),
    ("a[i / 2] = 1", "a[i / 2]", "Divide with //"),
    ("k = i if i else 0.5\na[k] = 1", "a[k]", "if any path to here gives it a float"),
    ("a[i > 2] = 1", "a[i > 2]", "mask"),
    ("a[i, 0] = 1", "a[i, 0]", "'a' has 1 dimension, but is given 2 indices"),
    ("b[i] = b", "b[i]", "does not fit"),
    ("a[i] = b[i] + 1", "a[i]", ".sum()"),
    ("a[i] = n[0]", "n[0]", "'n' is an integer, and cannot be indexed"),
    ("n[i] = 0", "n[i]", "'n' is an integer"),
    ("y, x = az.index()", "y, x", "this grid has 1"),
    ("for k in len(a): pass", "len(a)", "range()"),
    ("a[i] = a.norm()", "a.norm", "np.linalg.norm(a)"),
    ("a[i] = math.nope", "math.nope", "'math' has no attribute 'nope'"),
    ("a[i] = np.random.rand()", "np.random.rand()", "az.random_uniform"),
    ("a[i] = math.sqrt(1, 2)", "math.sqrt(1, 2)", "takes 1 argument"),
    ("a[i] = az.at(a)", "az.at(a)", "missing a required argument: 'index'"),
    ("a[i] = az.at(a, i, mode='edge')", "az.at(a, i, mode='edge')", "'nearest'"),
    ("a[i] = again(i)", "again(x)", "cannot recurse"),
    ("a[i] = sometimes(i)", "sometimes(i)", "returns None on one path and an integer on another"),
    ("a[i] = sometimes()", "sometimes()", "missing a required argument"),
    ("a[i] = BIG[i]", "BIG", "Pass it as an array argument"),
    ("SMALL[i] = 1", "SMALL[i]", "cannot be changed"),
    ("a[i] = 1.5 & i", "1.5 & i", "works on integers"),
    ("a[i] = ~(i > 0)", "~(i > 0)", "Write `not`"),
    ("a[i] = i % 2**64", "i % 2**64", "does not fit in 64 bits"),
    ("a[i] = 1j", "a[i]", ".real"),
    ("a[i] = (1, 2)[2]", "(1, 2)[2]", "index 2 is out of range"),
    ("c = a if i else b", "a if i else b", "cannot be left to run time"),
    ("c = a\nwhile c[0]:\n    c = b", "c", "changes from one turn"),
    ("t = az.private_array(i, az.int32)", "az.private_array(i, az.int32)", "same for every work item"),
    ("t = az.local_array(4, np.str_)", "az.local_array(4, np.str_)", "is not a type"),
    ("az.atomic_or(a, i, 1)", "az.atomic_or(a, i, 1)", "holds float32"),
    ("v = az.float4(1, 2)", "az.float4(1, 2)", "has 4 lanes"),
    ("v = az.float2(1) + az.float4(1)", "az.float2(1) + az.float4(1)", "do not combine"),
    ("print(f'{i:^9}')", "print(f'{i:^9}')", "format '^9'"),
    ("if a: pass", "a", "neither true nor false"),
    ("return i", "return i", ".reduce("),
]


def refusal_of(body, **options):
    function = define(PREAMBLE + "".join(f"    {line}\n" for line in body.split("\n")))
    with pytest.raises(KernelError) as caught:
        bind(function, 4, np.zeros(4, np.float32), np.zeros((4, 4), np.int32), 3, **options)
    return str(caught.value)


@pytest.mark.parametrize(("body", "marked", "words"), CASES, ids=[case[0] for case in CASES])
def test_a_refusal_marks_the_place_and_gives_a_cure(body, marked, words):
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
