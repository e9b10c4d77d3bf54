"""Random kernels. ANYSIZE_FUZZ_SCALE=50 runs fifty times as many."""

import builtins
import cmath
import math
import os
import random
import warnings

import numpy as np
from compiler.python.harness import bind, define, run

from anysize import language
from anysize.compiler.frontend.python.intrinsics.registry import HANDLERS
from anysize.compiler.ir import walk
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.ir.nodes import Assign, Block, Check, Exit, If, Load, Store, Update, Var
from anysize.compiler.ir.types import BOOL, I64
from anysize.errors import KernelError

SCALE = int(os.environ.get("ANYSIZE_FUZZ_SCALE", "1"))


class Grammar:
    """Fills templates in which E is an expression, V a variable, F a function and B a block."""

    def __init__(self, seed, atoms, expressions, statements, functions=()):
        self.random = random.Random(seed)
        self.atoms, self.expressions, self.statements, self.functions = (
            atoms,
            expressions,
            statements,
            functions,
        )

    def expression(self, depth):
        is_leaf = depth <= 0 or self.random.random() < 0.3
        return f"({self.fill(self.random.choice(self.atoms if is_leaf else self.expressions), depth)})"

    def block(self, depth, indent, in_loop=False):
        usable = [s for s in self.statements if (depth > 0 or "$B" not in s) and (in_loop or s not in JUMPS)]
        lines = []
        for template in self.random.choices(usable, k=self.random.randint(1, 3)):
            inside = in_loop
            for line in template.split("\n"):
                if line == "$B":
                    lines.append(self.block(depth - 1, indent + " ", inside))
                else:
                    inside = in_loop or line.startswith(("for", "while")) or (inside and line.startswith(" "))
                    lines.append(indent + self.fill(line, 3))
        return "\n".join(lines)

    def fill(self, template, depth):
        first, *rest = template.split("$")
        makers = {
            "E": lambda: self.expression(depth - 1),
            "V": lambda: self.random.choice("xyz"),
            "F": lambda: self.random.choice(self.functions),
        }
        return first + "".join(makers[part[0]]() + part[1:] for part in rest)


JUMPS = ["break", "continue", "if $E: break", "if $E: continue", "if $V[1] % 2: break"]
CONTROL = [
    *JUMPS[:4],
    *("$V = $E", "$V, $V = $E, $E", "$V = $V = $E", "$V += $E", "if $E:\n$B", "if $E:\n$B\nelse:\n$B"),
    *(
        "for $V in range($E % 4):\n$B",
        "for $V in ($E, $E):\n$B\nelse:\n$B",
        "for $V in range(2):\n$B\nelse:\n$B",
    ),
    "while fuel < 9 and $E:\n fuel += 1\n$B\nelse:\n$B",
]

# Programs in which no integer can pass 64 bits, so that plain Python gives the right answer.
SOUND = {
    "atoms": ["$V", "$V", "i", "n", "0", "1", "-3", "a[i]", "p[0]", "p[1]"],
    "expressions": [
        *("($E + $E) % 99", "$E * $E % 17 - 8", "$E // 3", "$E & $E", "$E < $E", "$E <= $E < $E", "not $E"),
        *(
            "$E and $E",
            "$E or $E",
            "$E if $E else $E",
            "min($E, $E)",
            "a[$E % 5]",
            "helper($E, $E)",
            "p[$E & 1]",
        ),
        *(
            "sum(x + $E for x in range($E % 3)) % 50",
            "any($E > y for y in ($E, $E))",
            "max($E - z for z in p)",
        ),
    ],
    "statements": [
        *CONTROL,
        "p = p[1], $E",
        "p = $E, p[0]",
        "$V, $V = p",
        "if $E: return x + y",
        "for $V, $V in (p, p[::-1]):\n$B",
    ],
}
HELPER = """
def helper(u, v):
    for k in range(3):
        if u > k + v:
            return k
        u, v = v, u + 1
    return u - v
"""

AROUND_SOUND = """
def item(a, i, n):
 x, y, z, p, fuel = 1, i, n, (2, i), 0
{}
 return x + 3 * y + 7 * z + p[0] - p[1]

def kernel(a, out, n):
 out[az.index()] = item(a, az.index(), n)
"""

ANYTHING = {
    "atoms": [
        *(
            "$V",
            "$V",
            "$V",
            "i",
            "i",
            "n",
            "w",
            "a",
            "b",
            "c",
            "a[i]",
            "b[i, 0]",
            "c[i]",
            "b[i]",
            "u",
            "0",
            "2",
            "-1",
        ),
        *(
            "0.5",
            "1e400",
            "2j",
            "True",
            "None",
            "'wrap'",
            "()",
            "2**70",
            "2**63",
            "b''",
            "...",
            "TABLE",
            "ARRAY",
            "$F",
        ),
        *("az.float4(1)", "az.int2(i, 1)", "range(3)", "range(n)", "az.float32", "a.dtype", "math", "DICT"),
    ],
    "expressions": [
        *(
            f"$E {op} $E"
            for op in ["+", "-", "*", "/", "//", "%", "**", "<<", ">>", "&", "|", "^", "@", "and", "or"]
        ),
        *(f"$E {op} $E" for op in ["<", "==", "!=", "is", "in", "not in"]),
        *(
            "-$E",
            "~$E",
            "not $E",
            "$E if $E else $E",
            "$E[$E]",
            "$E[$E, $E]",
            "$E[$E:$E]",
            "$E[::$E]",
            "$E, $E",
        ),
        *(
            "*$E, $E",
            "[$E]",
            "$E.x",
            "$E.real",
            "$E.shape",
            "$E.lo",
            "$E.conj()",
            "$E($E)",
            "f'{$E}'",
            "DICT[$E]",
        ),
        *(["$F()", "$F($E)", "$F($E)", "$F($E, $E)", "$F($E, $E)", "$F($E, $E, $E)", "$F(a, $E, $E)"] * 4),
        *(
            "$F($E, $E, $E, $E)",
            "$F(*$E)",
            "$F($E, start=$E)",
            "$F($E, emit=$E)",
            "$F($E for $V in $E if $E)",
        ),
        *(f"{name}($E for $V in $E)" for name in ("sum", "min", "any", "tuple")),
    ],
    "statements": [
        *CONTROL,
        *(
            "$E",
            "$E[$E] = $E",
            "$E[$E] += $E",
            "$V.x = $E",
            "$V, *$V = $E",
            "for $V in $E:\n$B",
            "assert $E, $E",
        ),
        *(
            "a[i] = $E",
            "c[i] *= $E",
            "b[i, 0] <<= $E",
            "b[i] = $E",
            "return $E",
            "return",
            "raise $E",
            "print($E)",
        ),
    ],
}


def test_integer_programs_give_what_python_gives():
    a = np.array([4, 0, -7, 2, 9])
    for seed in range(100 * SCALE):
        body = Grammar(seed, **SOUND).block(3, " ")
        text = HELPER + AROUND_SOUND.format(body)
        kernel = define(text)
        out = np.zeros(5, np.int64)
        run(kernel, 5, a, out, 3)
        assert out.tolist() == [kernel.__globals__["item"](a.tolist(), i, 3) for i in range(5)], text


# Each $V is a row of integers, so NumPy gives the right answer, down to which rows share their memory.
ROWS = {
    "atoms": ["$V", "$V", "$V", "a[i]", "a[2 - i]", "np.arange(len(x))", "np.ones_like(x)"],
    "expressions": [
        *(
            "($E + $E) % 9",
            "$E - $E[0]",
            "$E[::-1]",
            "$E.copy()",
            "np.maximum($E, $E)",
            "$E * 0 + $E.sum() % 5",
        ),
        *(
            "same($E)",
            "doubled($E)",
            "np.where($E > 2, $E, i)",
            "np.sort($E)",
            "either($E, $E, i)",
            "$E.ravel()",
        ),
    ],
    "statements": [
        *("$V = $E", "$V = $E", "$V, $V = $E, $E", "$V = $V = $E", "$V += $E", "$V[i] = 7", "$V[:] = $E"),
        *(
            "$V[1:] = $E[:-1]",
            "$V[:i] -= $E[1 : i + 1]",
            "a[i] = $E",
            "a[i, 0] += 1",
            "raised($V)",
            "$V.sort()",
        ),
        *(
            "if i == 1:\n$B",
            "if $V[0] % 2:\n$B\nelse:\n$B",
            "for _ in range(i):\n$B",
            "for _ in range(2):\n$B",
        ),
        "if $V[1] % 2: break",
    ],
}
AROUND_ROWS = """
def same(v):
    return v

def doubled(v):
    w = v + 0
    w[1] *= 2
    return w

def either(u, v, i):
    if i % 2:
        return u
    return v

def raised(v):
    v += 1

def item(a, i):
 x, y, z = a[0] + 0, a[1] * 2, a[i].copy()
{}
 return x + 3 * y + 7 * z

def kernel(a, out):
 out[az.index()] = item(a[az.index()], az.index())
"""


def test_programs_on_rows_give_what_numpy_gives_or_ask_for_a_copy():
    accepted = 0
    for seed in range(100 * SCALE):
        text = AROUND_ROWS.format(Grammar(seed, **ROWS).block(2, " "))
        a = np.random.default_rng(seed).integers(0, 9, (3, 3, 3 if seed % 3 else 17))
        kernel, out, expected = define(text), np.zeros_like(a[:, 0]), a.copy()
        try:
            run(kernel, 3, a, out)
        except KernelError as error:
            assert ".copy()" in str(error), text
            continue
        accepted += 1
        assert out.tolist() == [kernel.__globals__["item"](expected[i], i).tolist() for i in range(3)], text
        assert a.tolist() == expected.tolist(), text
    assert accepted > 60 * SCALE


def known_functions():
    modules = {"": builtins, "az.": language, "math.": math, "cmath.": cmath, "np.": np}
    found = [p + name for p, m in modules.items() for name, f in vars(m).items() if id(f) in HANDLERS]
    ours = [name for name in found if not name.startswith(("math", "cmath", "np"))]
    return sorted(
        found + ours * 3 + ["helper", "sum", "all", "print", "az.uint8", "az.complex64", "az.float2"] * 3
    )


def assert_well_formed(program):
    types = {var.name: var.type for var in (*program.scalars, *(var for var, _ in program.derived))}
    parameters = set(types)
    for stmt in walk.statements(program.body):
        if target := walk.target(stmt):
            assert target.name not in parameters
            assert types.setdefault(target.name, target.type) == target.type
        if isinstance(stmt, Assign):
            assert stmt.target.type == stmt.value.type
        if isinstance(stmt, Load | Store | Update):
            assert [index.type for index in stmt.index] == [I64] * stmt.array.rank
            assert (stmt.target if isinstance(stmt, Load) else stmt.value).type == stmt.array.type
        if isinstance(stmt, If | Check):
            assert stmt.condition.type == BOOL
        if isinstance(stmt, Exit):
            assert any(isinstance(s, Block) and s.label == stmt.label for s in walk.statements(program.body))
    assert all(types[e.name] == e.type for e in walk.expressions(program.body) if isinstance(e, Var))


def test_any_text_gives_a_program_or_a_kernel_error():
    functions, accepted = known_functions(), 0
    args = np.ones(3, np.float32), np.ones((3, 2), np.int32), np.ones(3, np.complex64), 2, 0.5, 2**63
    names = {"TABLE": ((1, 0.5), (2, 1.5)), "ARRAY": np.eye(2), "DICT": {"wrap": 1, 2: (3, 4)}}
    for seed in range(1500 * SCALE):
        grammar = Grammar(seed, functions=functions, **ANYTHING)
        if seed % 4:
            body = " " + grammar.fill(grammar.random.choice(["x = $E", "c[i] = $E"]), 2 + seed % 2)
        else:
            body = grammar.block(1, " ")
        text = (
            f"{HELPER}\ndef kernel(a, b, c, n, w, u):\n i = az.index()\n x, y, z, fuel = i, w, 1, 0\n{body}\n"
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SyntaxWarning)
            try:
                function = define(text, **names)
            except SyntaxError:
                continue
        try:
            call = bind(function, 3, *args)
            assert_well_formed(call.program)
            interpret(bind(function, 0, *args), (1,))  # compiles it, and runs no item
        except KernelError:
            continue
        except Exception as error:
            raise AssertionError(text) from error
        accepted += 1
    assert accepted > 150 * SCALE
