"""Expressions in OpenCL C, with the helper functions that they need."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from anysize.compiler.codegen.functions import expansion_for
from anysize.compiler.codegen.functions.expansions import Expansion
from anysize.compiler.ir import build
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.nodes import Const, Expr, Extent, Grid, Op, Var
from anysize.compiler.ir.types import BOOL, F32, F64, I32, LIMITS, TYPES, U32, Type, unsigned

FP64 = "cl_khr_fp64"
WIDE_ATOMICS, EXTENDED_ATOMICS = "cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"

C_TYPES: dict[Type, str] = dict(
    zip(
        TYPES,
        ["bool", "char", "short", "int", "long", "uchar", "ushort", "uint", "ulong", "float", "double"],
        strict=True,
    )
)

OPERATORS = {
    **{"add": "+", "sub": "-", "mul": "*", "div": "/", "rem": "%", "and": "&", "or": "|", "xor": "^"},
    **{"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "shl": "<<", "shr": ">>"},
}

# PoCL 3 cannot inline its own library into a kernel, and a call stops a loop from vectorising. These become
# single instructions instead.
_COMPILER_BUILTINS = {"sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fabs", "fma"}

# The bodies of helpers, on operands a, b and c. T is their type, and U its unsigned form of 32 bits or more.
_ANY_TYPE = {
    "min": "return b < a ? b : a;",
    "max": "return b > a ? b : a;",
}
_FLOATS = {
    "fmin": "return b < a || a != a ? b : a;",
    "fmax": "return b > a || a != a ? b : a;",
    "rem": "return fmod(a, b);",
    "mod": "T r = fmod(a, b); return r == 0 ? copysign((T)0, b) : (r < 0) != (b < 0) ? r + b : r;",
    "floordiv": (
        "if (b == 0) return a / b; T r = fmod(a, b), q = (a - r) / b;"
        " if (r != 0 && (r < 0) != (b < 0)) q -= 1; if (q == 0) return copysign((T)0, a / b);"
        " T f = floor(q); return q - f > (T)0.5f ? f + 1 : f;"
    ),
}
_POWER = "U r = 1, x = a; for (; b > 0; b >>= 1) { if (b & 1) r *= x; x *= x; } return r;"
_UNSIGNED = {
    "abs": "return a;",
    **dict.fromkeys(("div", "floordiv"), "return b ? a / b : 0;"),
    **dict.fromkeys(("rem", "mod"), "return b ? a % b : 0;"),
    "ipow": _POWER,
    "dot4": "for (int k = 0; k < 32; k += 8) c += (U)(uchar)((ulong)a >> k) * (U)(char)((ulong)b >> k); return c;",
}
_DOT4_IN_PTX = 'asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b)); return c;'
# It saturates, and gives 0 for NaN, as the IR's cast does. With a 64-bit type on either side, it does not.
_TO_INT_IN_PTX = 'int n; asm("cvt.rzi.s32.f32 %0, %1;" : "=r"(n) : "f"(a)); return n;'
_WIDENED_BY_HALVES = "return as_long((int2)(a, a >> 31));"
# The least integer divided by -1 traps on x86, as division by zero does.
_SIGNED = {
    "abs": "return a < 0 ? (T)-(U)a : a;",
    "div": "return b == 0 ? 0 : b == -1 ? (T)-(U)a : a / b;",
    "rem": "return b == 0 || b == -1 ? 0 : a % b;",
    "floordiv": "return b == 0 ? 0 : b == -1 ? (T)-(U)a : a / b - (a % b != 0 && (a ^ b) < 0);",
    "mod": "T r = b == 0 || b == -1 ? 0 : a % b; return r != 0 && (r ^ b) < 0 ? r + b : r;",
    "ipow": _POWER,
    "from_end": "return a < 0 ? (T)((U)a + (U)b) : a;",
    "reflect": (
        "if (a < 0) a = ~a; if (a < b) return a; if (b <= 0) return 0;"
        " if (a >= 2 * b) a %= 2 * b; return a < b ? a : 2 * b - 1 - a;"
    ),
    "mirror": (
        "if (b <= 1) return 0; U m = a < 0 ? -(U)a : (U)a, period = 2 * b - 2;"
        " if (m >= period) m %= period; return m < (U)b ? m : period - m;"
    ),
}
_HELPERS = {"f": _FLOATS, "u": _UNSIGNED, "i": _SIGNED, "b": {}}
# An index's check opens with the same test, and the compiler makes the two into one comparison.
_IF_COUNTS_FROM_START = "if (__builtin_expect((U)a < (U)(b > 0 ? b : 0), 1)) return a; "


def literal(value: bool | int | float, type: Type) -> str:
    if type == BOOL:
        return "true" if value else "false"
    if type.kind == "f":
        if not math.isfinite(value):
            return (
                f"(({C_TYPES[type]}){'NAN' if value != value else 'INFINITY' if value > 0 else '-INFINITY'})"
            )
        text = f"{np.float32(value)!s}f" if type == F32 else repr(float(value))
    elif type.itemsize < 4:
        return f"(({C_TYPES[type]}){value})"
    else:
        suffix = ("u" if type.kind == "u" else "") + ("l" if type.itemsize == 8 else "")
        # C has no negative literals, and the least integer's magnitude does not fit its type.
        text = f"{value + 1}{suffix} - 1" if value == LIMITS[type][0] < 0 else f"{value}{suffix}"
    return f"({text})" if math.copysign(1, value) < 0 else text


# OpenCL lets these miss by a few units in the last place, and NVIDIA's log2(8) is 2.9999999999999996.
_WITH_WHOLE_ANSWERS = ("log2", "log10", "pow", "cbrt")


@dataclass(frozen=True, slots=True)
class Library:
    """Where the code's mathematical functions come from, if not from the driver."""

    compiler_builtins: bool  # Clang's, for a CPU
    own_functions: bool
    vector_bytes: int  # of a CPU's registers
    fp64: bool
    whole_answers: bool = False  # whether a float64 answer that is a whole number must be exact, as in Python
    ptx: bool = False  # whether NVIDIA's assembly may stand in the code
    wide_atomics: tuple[str, ...] = (WIDE_ATOMICS, EXTENDED_ATOMICS)  # those that the device has
    most_lanes: int = 256
    hides_widening: bool = False  # as in `Dialect`

    def expansion(self, op: Op) -> Expansion | None:
        is_exact = self.whole_answers and op.name in _WITH_WHOLE_ANSWERS and op.type == F64
        return expansion_for(op.name, op.args[0].type) if self.own_functions or is_exact else None


def expansion_lines(
    expansion: Expansion,
    type: Callable[[Type], str],
    spelled: Callable[[Expr], str],
    unless: Callable[[str], str],
) -> list[str]:
    """A function's body. `unless` gives the statement that returns the general answer if a condition is false."""
    lines = [
        f"const {type(var.type)} {var.name} = {spelled(value)};" for var, value in expansion.steps.items()
    ]
    lines += [] if expansion.ordinary == build.TRUE else [unless(spelled(expansion.ordinary))]
    return [*lines, f"return {spelled(expansion.result)};"]


class Expressions:
    def __init__(self, leaf: Callable[[Var | Grid | Extent], str], library: Library) -> None:
        self.helpers: dict[str, str] = {}  # each one's definition, by the name that it declares
        self.needs: set[str] = set()  # the extensions that the code written so far uses
        # Set where an item carries on after a failed check, so that what the check proved may be false.
        self.guard_divisions = False
        self.sampler_call: Callable[[Op], str] | None = None
        # The arrays to whose 64-bit elements an atomic addition may go as two of 32 bits.
        self.added_in_halves: set[str] = set()
        self.library, self.vector_bytes = library, library.vector_bytes
        self._leaf, self._compiler_builtins = leaf, library.compiler_builtins
        self._wraps = False

    def type(self, type: Type) -> str:
        """Its name in C, for code that holds or converts a value of it."""
        if type == F64:
            self.needs.add(FP64)
        return C_TYPES[type]

    def expansion(self, op: Op) -> Expansion | None:
        return self.library.expansion(op)

    @contextmanager
    def wrapping(self) -> Iterator[None]:
        """Within it, sums and products wrap, even those that were proven not to overflow."""
        outer, self._wraps = self._wraps, True
        yield
        self._wraps = outer

    def __call__(self, expr: Expr) -> str:
        """Text that can stand as an operand of anything, and has the expression's type."""
        # A variable is declared with its type, and `literal` casts what is not finite.
        if isinstance(expr, Var) or (isinstance(expr, Const) and not math.isfinite(expr.value)):
            self.type(expr.type)
        if isinstance(expr, Const):
            return literal(expr.value, expr.type)
        if isinstance(expr, Op) and expr.name == "sampled" and self.sampler_call:
            return self.sampler_call(expr)
        if isinstance(expr, Op):
            return self.operation(expr, [self(arg) for arg in expr.args])
        return self._leaf(expr)

    def failure(self, condition: Expr) -> str:
        """Whether a check fails. An index mostly counts from the start, and then one comparison passes it."""
        match condition:
            case Op("and", (Op("ge", (index, low)), Op("lt", (same, length)))) if (
                self._compiler_builtins
                and index == same
                and index.type.kind == "i"
                and low == build.op("neg", length)
            ):
                body = "return __builtin_expect((U)a >= (U)(b > 0 ? b : 0), 0);"
                is_unusual = self._helper("is_unusual", BOOL, index.type, body, [self(index), self(length)])
                return f"{is_unusual} && !{self(condition)}"
        return f"!{self(condition)}"

    def operation(self, op: Op, args: list[str]) -> str:
        expansion = self.expansion(op)
        if expansion is None:
            return self._general(op, args)

        def unless(ordinary: str) -> str:
            return f"if (!{ordinary}) return {self._general(op, [var.name for var in expansion.parameters])};"

        lines = expansion_lines(expansion, self.type, self.spelled, unless)
        return self._helper(f"own_{op.name}", op.type, op.type, "\n    ".join(["", *lines]), args)

    def spelled(self, expr: Expr) -> str:
        """Inside a helper, whose variables have their own names in C."""
        if isinstance(expr, Op):
            return self.operation(expr, [self.spelled(arg) for arg in expr.args])
        return expr.name if isinstance(expr, Var) else self(expr)

    def _general(self, op: Op, args: list[str]) -> str:
        name, operand = op.name, op.args[0].type
        if self.guard_divisions if name in ("div_exact", "rem_exact") else self._wraps:
            name = name.removesuffix("_exact")
        if name == "abs" and not self._compiler_builtins and operand.kind != "u":
            return self._helper(name, op.type, operand, _disguised_abs(operand), args)
        if name == "from_end" and self._compiler_builtins:
            return self._helper(name, op.type, operand, _IF_COUNTS_FROM_START + _SIGNED[name], args)
        if name == "dot4" and operand == U32 and self.library.ptx:
            return self._helper(name, op.type, operand, _DOT4_IN_PTX, args)
        if body := _HELPERS[operand.kind].get(name) or _ANY_TYPE.get(name):
            return self._helper(name, op.type, operand, body, args)
        match name:
            case "select":
                return _typed(f"{args[0]} ? {args[1]} : {args[2]}", op.type)
            case "cast":
                return self._cast(args[0], operand, op.type)
            case "bitcast":
                return f"as_{self.type(op.type)}({args[0]})"
            case "isnan":
                return self._helper(name, BOOL, operand, "return a != a;", args)
            case "isinf" | "isfinite":
                return f"({self._library('fabs', operand, args)} {'==' if name == 'isinf' else '<'} INFINITY)"
            case "abs":
                return self._library("fabs", operand, args)
            case "mul_hi" if operand.itemsize <= 4:
                wide = "long" if operand.kind == "i" else "ulong"
                product = f"({wide}){args[0]} * ({wide}){args[1]}"
                return f"(({C_TYPES[operand]})({product} >> {8 * operand.itemsize}))"
        if function := BUILTINS[name].c:
            return self._library(function, operand, args)
        return _operator(name, op.type, operand, args)

    def _library(self, function: str, type: Type, args: Sequence[str]) -> str:
        if self._compiler_builtins and function in _COMPILER_BUILTINS:
            function = f"__builtin_{function}{'f' if type == F32 else ''}"
        elif self._compiler_builtins and function == "popcount":
            return f"(({C_TYPES[type]})__builtin_popcountl((u{C_TYPES[type].removeprefix('u')}){args[0]}))"
        return f"{function}({', '.join(args)})"

    def _helper(self, name: str, result: Type, operand: Type, body: str, args: Sequence[str]) -> str:
        c_type = self.type(operand)
        function = f"az_{name}_{c_type}"
        if function not in self.helpers:
            types = f"typedef {c_type} T; " if "T" in body else ""
            types += f"typedef {_wrapping_type(operand)} U; " if "U" in body else ""
            parameters = ", ".join(f"{c_type} {letter}" for letter in "abc"[: len(args)])
            # As `const`, equal calls are merged before they are inlined. After that, their branches keep them apart.
            head = f"static inline __attribute__((const)) {C_TYPES[result]} {function}({parameters})"
            self.helpers[function] = f"{head} {{ {types}{body} }}"
        return f"{function}({', '.join(args)})"

    def _cast(self, value: str, source: Type, type: Type) -> str:
        if type == BOOL:
            return f"({value} != 0)"
        if self.library.hides_widening and source == I32 and type.kind != "f" and type.itemsize == 8:
            return self._helper(f"to_{C_TYPES[type]}_from", type, source, _WIDENED_BY_HALVES, [value])
        if source.kind != "f" or type.kind == "f":
            return f"(({self.type(type)}){value})"
        if self.library.ptx and (source, type) == (F32, I32):
            return self._helper("to_int_from", type, source, _TO_INT_IN_PTX, [value])
        low, high = LIMITS[type]
        least = literal(float(low), source)
        if high < 2**24 or (source == F64 and high < 2**53):
            most = literal(float(high), source)
            clamped = f"a > {least} ? (a < {most} ? a : {most}) : {least}"
        else:  # the float cannot hold the greatest integer, so the clamp is made after converting
            clamped = (
                f"a >= {literal(float(high + 1), source)} ? {literal(high, type)}"
                f" : a > {least} ? ({C_TYPES[type]})a : {literal(low, type)}"
            )
        # NaN comes first, since NVIDIA's compiler may answer a later comparison without regard for it.
        body = f"return {'a != a ? 0 : ' if low else ''}{clamped};"
        return self._helper(f"to_{C_TYPES[type]}_from", type, source, body, [value])


def _disguised_abs(type: Type) -> str:
    """NVIDIA's compiler takes any abs that it recognises to be at least 0: of the least integer and of NaN too."""
    if type.kind == "i":
        return "return (U)a - 2 * (U)(a < 0 ? a : 0);"
    return f"return as_{C_TYPES[type]}(as_{C_TYPES[unsigned(type)]}(a) << 1 >> 1);"


def _wrapping_type(type: Type) -> str:
    """Signed overflow is undefined in C, and anything narrower than int is promoted to a signed type."""
    return C_TYPES[unsigned(type) if type.itemsize == 8 else U32]


def _typed(text: str, type: Type) -> str:
    return f"({text})" if type.itemsize >= 4 or type == BOOL else f"(({C_TYPES[type]})({text}))"


def _operator(name: str, type: Type, operand: Type, args: list[str]) -> str:
    if name == "not":
        return _typed(f"{'!' if type == BOOL else '~'}{args[0]}", type)
    if name in ("shl", "shr") and operand.itemsize < 4:
        args[1] = f"({args[1]} & {8 * operand.itemsize - 1})"
    wraps = name in ("add", "sub", "mul", "neg", "shl") and (operand.kind == "i" or operand.itemsize < 4)
    if wraps:
        args = [f"({_wrapping_type(operand)}){arg}" for arg in args]
    text = f"-{args[0]}" if name == "neg" else f" {OPERATORS[name.removesuffix('_exact')]} ".join(args)
    return f"(({C_TYPES[type]})({text}))" if wraps else _typed(text, type)
