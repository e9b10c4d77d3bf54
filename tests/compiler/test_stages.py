"""The IR's printer and verifier, ANYSIZE_DUMP, and the facts that a generated source carries."""

import re
from dataclasses import replace

import numpy as np
import pytest

import anysize as az
from anysize.compiler.ir.build import FALSE, TRUE, const
from anysize.compiler.ir.nodes import (
    Array,
    Assign,
    Block,
    Check,
    Const,
    Exit,
    Extent,
    For,
    Grid,
    If,
    Load,
    Loop,
    Op,
    Program,
    Store,
    Update,
    Var,
)
from anysize.compiler.ir.printer import program_text
from anysize.compiler.ir.types import F32, I64, U8
from anysize.compiler.ir.verifier import InvalidIR, verify
from anysize.compiler.passes import pipeline
from anysize.errors import Location

AT = Location("folder/k.py", 3)
A, N, X, K = Array("a", F32, 1), Var("n", I64), Var("the x", F32), Var("k", I64)
HERE, ONE = (Grid("index", 0),), const(1, F32)


def program(*body):
    return Program("k", 1, (A,), (N,), body, AT)


def counted(*body):
    return For(K, const(0), N, const(1), body, AT)


BROKEN = {
    "is int64, where float32 is needed": [Store(A, HERE, N, AT)],
    "is float32, where int64 is needed": [Load(X, A, (ONE,), AT)],
    "is int64, where bool is needed": [If(N, (), (), AT)],
    "cannot take float32, int64": [Assign(X, Op("add", (ONE, N), F32), AT)],
    "cannot take float32, float32 and give float32": [Assign(X, Op("lt", (ONE, ONE), F32), AT)],
    "is no built-in": [Assign(X, Op("add", (ONE,), F32), AT)],
    "is not a value of its type": [Assign(Var("b", U8), Const(256, U8), AT)],
    "is both float32 and int64": [Assign(X, ONE, AT), Assign(Var("the x", I64), N, AT)],
    "'the x' is read before": [Store(A, HERE, X, AT), Assign(X, ONE, AT)],
    "k is read before": [counted(), Load(X, A, (K,), AT)],
    "the scalar 'n' is assigned": [Assign(N, const(0), AT)],
    "the counter 'k' is assigned": [counted(Assign(K, N, AT))],
    "'a' has rank 1": [Load(X, A, HERE * 2, AT)],
    "past the grid's rank": [Assign(K, Grid("index", 1), AT)],
    "past the array's rank": [Assign(K, Extent(A, 1), AT)],
    "not among the arguments": [Load(X, Array("b", F32, 1), HERE, AT)],
    "two arrays are named 'a'": [Load(X, Array("a", F32, 1, "private", (N,)), HERE, AT)],
    "no block around this has the label": [Block("b", (), AT), Exit("b", AT)],
    "a block around this one has its label": [Block("b", (Block("b", (), AT),), AT)],
    "too many values": [Check(TRUE, ValueError, "", (N,) * 5, AT)],
}


@pytest.mark.parametrize("problem", BROKEN)
def test_the_verifier_names_the_broken_rule_and_its_line(problem):
    with pytest.raises(InvalidIR, match=f"k.py:3: .*{re.escape(problem)}"):
        verify(program(*BROKEN[problem]))


@pytest.mark.parametrize("end", [Exit("b", AT), Loop((), AT), Check(FALSE, ValueError, "", (), AT)])
def test_only_a_read_that_can_be_reached_needs_a_value(end):
    read = Store(A, HERE, X, AT)
    verify(program(Block("b", (end, read), AT)))
    with pytest.raises(InvalidIR, match="read before"):
        verify(program(Block("b", (If(TRUE, (end,), (), AT), read), AT)))


def test_a_program_as_text():
    add = Update(X, A, (K,), Op("add", (X, ONE), F32), True, Location("k.py", 4))
    loop = counted(If(Op("lt", (K, Extent(A, 0)), TRUE.type), (add,), (Exit("end", add.at),), AT))
    assert program_text(program(Block("end", (loop,), AT))).splitlines() == [
        "kernel k (rank 1, isolated):",
        "    global a: f32[?]",
        "    scalar n: i64",
        "    var 'the x': f32",
        "    var k: i64",
        "    block end:  # k.py:3",
        "        for k in range(0:i64, n, 1:i64):",
        "            if lt(k, a.shape[0]):",
        "                atomic update a[k] from 'the x' to add('the x', 1.0:f32)  # k.py:4",
        "            else:",
        "                exit end",
    ]


def new_kernel():
    @az.kernel
    def shift(a):
        i = az.index()
        a[i] = a[max(i - 1, 0)]

    return shift


def test_a_pass_that_breaks_the_program_is_named(monkeypatch, interpreter):
    def without_arrays(binding, _):
        return replace(binding, program=replace(binding.program, arrays=()))

    monkeypatch.setattr(pipeline, "resolve_aliases", without_arrays)
    with pytest.raises(InvalidIR, match="resolve_aliases"):
        new_kernel()[4](np.zeros(4))


@pytest.mark.parametrize("body", ["int x;", "int x; if (n > 9) x = 1;", "int2 v; v.x = 1; int x = v.y;"])
def test_a_variable_that_c_leaves_unset_is_zero(interpreter, body):
    a = np.ones(1, np.int32)
    az.opencl_kernel(f"__kernel void k(__global int *a, int n) {{ {body} a[0] = x; }}", "k")[1](a, 3)
    assert a[0] == 0


def test_every_stage_is_dumped_in_order(monkeypatch, tmp_path, hardware):
    folder, a, shift = tmp_path / "new" / "folder", np.arange(4000.0), new_kernel()
    monkeypatch.setenv("ANYSIZE_DUMP", str(folder))
    with az.using(hardware.limited(max_alloc=16384)):
        shift[len(a)](a)
        files = {path.name.split("-", 2)[2]: path.read_text("utf-8") for path in sorted(folder.iterdir())}
        assert files["opencl.cl"] == shift[len(a)].source(a)
    assert np.array_equal(a, [0, *range(3999)])
    assert list(files)[:4] == ["frontend.ir", "simplify.ir", "analyse.ir", "isolate.ir"]
    assert list(files)[-3:] == ["footprints.txt", "plan.txt", "opencl.cl"]
    assert "check " in files["frontend.ir"] and "check " not in files["narrow.ir"]
    assert "touches [0:3999], writes nothing" in files["footprints.txt"]
    assert "tile [0:" in files["plan.txt"]


def test_a_later_dump_overwrites_nothing(monkeypatch, tmp_path, interpreter):
    (earlier := tmp_path / "0041-shift-frontend.ir").write_text("kept")
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path))
    new_kernel()[4](np.zeros(4))
    assert earlier.read_text() == "kept" and (tmp_path / "0042-shift-frontend.ir").exists()


def test_a_dump_that_cannot_be_written_names_the_setting(monkeypatch, tmp_path, interpreter):
    (tmp_path / "file").touch()
    monkeypatch.setenv("ANYSIZE_DUMP", str(tmp_path / "file"))
    with pytest.raises(az.Error, match="ANYSIZE_DUMP"):
        new_kernel()[4](np.zeros(4))


def test_short_loops_are_not_unrolled_round_one_that_stays(hardware):
    @az.kernel
    def neighbours(a, counts, out):
        i, total = az.index(), 0
        for p in range(-1, 2):
            for q in range(-1, 2):
                for r in range(-1, 2):
                    for k in range(counts[i]):
                        total += a[13 + 9 * p + 3 * q + r, k]
        out[i] = total

    a, counts, out = np.arange(27 * 5).reshape(27, 5), np.arange(6), np.zeros(6, np.int64)
    with az.using(hardware):
        neighbours[6](a, counts, out)
        assert neighbours[6].source(a, counts, out).count("for (") < 27
    assert out.tolist() == [a[:, :n].sum() for n in counts]
