"""The interpreter's meaning of memory, its reports, and its printing and debugging."""

import dataclasses
import itertools
import sys

import numpy as np
import pytest
from compiler.python.harness import bind, define, run

from anysize import language as az
from anysize.compiler.ir.builtins import BUILTINS, apply
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.ir.nodes import Assign, Op, Program, Var
from anysize.compiler.ir.types import BOOL, LIMITS, TYPES, convert
from anysize.errors import KernelError, Location


def as_in_c(call):
    return dataclasses.replace(call, program=dataclasses.replace(call.program, isolated=False))


def test_reads_see_the_start_and_own_writes_by_address():
    def kernel(words, octets, seen):
        i = az.index()
        words[i] = 0x0101 * (i + 1)
        seen[i] = octets[-1 - 2 * i], az.at(words, i - 1, "wrap")

    words, seen = np.array([7, 8, 9], np.uint16), np.zeros((3, 2), int)
    run(kernel, 3, words, words.view(np.uint8)[::-1], seen)
    assert seen.tolist() == [[1, 9], [2, 7], [3, 8]]
    assert words.tolist() == [0x0101, 0x0202, 0x0303]


def test_without_isolation_reads_see_memory_in_item_order():
    def kernel(a):
        a[az.index() + 1] = a[az.index()]

    a = np.arange(4)
    interpret(as_in_c(bind(kernel, 3, a)))
    assert a.tolist() == [0, 0, 0, 0]


def test_a_barrier_shows_an_item_its_own_groups_writes_only():
    def kernel(a, seen):
        i = az.index()
        a[i] = 10 + i
        before = a[i - 1]
        az.barrier()
        seen[i] = before, a[i - 1]

    seen = np.zeros((4, 2), int)
    run(kernel, 4, np.arange(4), seen, group=(2,))
    assert seen.tolist() == [[3, 3], [0, 10], [1, 1], [2, 12]]


def test_padded_items_run_but_give_no_result_and_accesses_are_observed():
    def kernel(a):
        a[az.index()] = az.local_index()
        return az.grid_shape() * 10 + az.group_index()

    seen = []
    call = bind(kernel, 3, np.zeros(4), reducing=True)
    results = interpret(call, (2,), lambda stmt, item, element: seen.append((stmt.array.name, item, element)))
    assert results.tolist() == [30, 30, 31]
    assert seen == [("a", (k,), (k,)) for k in range(4)]


def in_one_group(*lines):
    head = "def kernel(a):\n    k = az.local_index()\n    s = az.local_array(4, az.int32)\n"
    return bind(define(head + "".join(f"    {line}\n" for line in lines)), 4, np.zeros(4, np.int32))


@pytest.mark.parametrize(
    ("lines", "pattern"),
    [
        (
            ["s[k] = k", "a[k] = s[k // 2]"],
            r":5: data race: work item \(1,\) reads s\[0\].*:4: and item \(0,\) writes",
        ),
        (["s[k] = k", "az.barrier()", "x = s[k - 1]", "s[k] = x"], r":6: data race.*:7: and item"),
        (["s[0] = k"], r":4: data race.*writes s\[0\]"),
        (["if k == 0: s[0] = 0", "s[0] += 1"], r":5: data race.*updates.*:4: "),
        (
            ["if k: s[k] = 1", "az.barrier()", "a[k] = s[0]"],
            r":6: .*reads s\[0\], which its group has not written.*:4: ",
        ),
        (["if a[k] == k: az.barrier()"], r":4: .*item \(1,\) of its group has finished without it"),
        (["if k: az.barrier()", "else: az.barrier()"], r":5: .*waits at another.*:4: the other barrier"),
    ],
)
def test_faults_within_a_group_are_reported_with_both_lines(lines, pattern):
    with pytest.raises(KernelError, match=f"(?s){pattern}"):
        interpret(in_one_group(*lines), (4,))


def test_harmless_sharing_is_not_reported():
    call = in_one_group(
        "s[0] = 1",
        "x = s[0]",
        "az.barrier()",
        "s[0] += x",
        "az.barrier()",
        "a[0] = k",
        "a[k] = s[0]",
        "a[0] = s[0]",
    )
    interpret(call, (4,))
    assert call.arrays[0].tolist() == [5] * 4


def test_a_race_on_global_memory_is_reported_only_under_the_meaning_of_c():
    call = in_one_group("a[k] = k + 1", "a[k] = a[k - 1]")
    interpret(call, (4,))
    assert call.arrays[0].tolist() == [0] * 4
    with pytest.raises(KernelError, match="data race"):
        interpret(as_in_c(call), (4,))


def test_code_nested_deeper_than_python_allows():
    def inner(a, depth):
        for j in range(2):
            for k in range(2):
                a[0] += 1
                if j + k == depth:
                    return

    loops = "".join(f"{' ' * (n + 1)}for k{n} in range(1):\n" for n in range(19))
    branches = "".join(f" elif a[1] == {n}: a[1] = -{n}\n" for n in range(90))
    a = np.array([0, 77])
    run(
        define(f"def kernel(a):\n{loops}{' ' * 20}inner(a, 1)\n if a[1] < 0: pass\n{branches}", inner=inner),
        1,
        a,
    )
    assert a.tolist() == [2, -77]


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "neg", "abs", "and", "xor", "not", "lt", "min", "from_end", "cast"]
)
def test_spelled_out_operations_agree_with_the_table(name):
    row, at = BUILTINS[name], Location("test", 1)
    for type in (t for t in TYPES if t.kind in row.kinds):
        edges = (*LIMITS[type], -1, 3) if type in LIMITS else (0.1, -3e38, np.inf, np.nan)
        for result in TYPES if name == "cast" else [BOOL if row.result == "bool" else type]:
            args, target = tuple(Var(f"x{k}", type) for k in range(row.arity)), Var("y", result)
            program = Program(
                "p", 1, (), args, (Assign(target, Op(name, args, result), at),), at, results=(target,)
            )
            for values in itertools.product([convert(edge, type) for edge in edges], repeat=row.arity):
                got = interpret(Call(program, (1,), [], values))[0]
                np.testing.assert_equal(got.item(), apply(name, result, type, values))


def test_print(capsys):
    def kernel(a):
        p = az.index()
        print("item", p, a[p], a[p] > 0, 1.5, sep="|")
        print(f"{a[p]:6.2f} {p[1]:03d} {255 + p[0]:x} 100%", end=";")

    run(kernel, (1, 1), np.array([[0.1]], np.float32))
    assert capsys.readouterr().out == "item|(0, 0)|0.1|True|1.5\n  0.10 000 ff 100%;"


def test_breakpoint_shows_the_variables_of_the_function_that_it_is_in(monkeypatch):
    def helper(x):
        x += 100
        return x

    def kernel(a, n):
        p, x, z = az.index(), a[0, 0] + 1, 1j
        a[p] = helper(x) + z.imag
        breakpoint()

    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append(sys._getframe(1)))
    run(kernel, (1, 1), np.array([[4]]), 9)
    (frame,) = stops
    assert (frame.f_code.co_filename, frame.f_lineno) == (__file__, kernel.__code__.co_firstlineno + 3)
    assert [frame.f_locals[name] for name in "pxzn"] == [(0, 0), 5, 1j, 9]
    assert frame.f_locals["a"].shape == (1, 1)
