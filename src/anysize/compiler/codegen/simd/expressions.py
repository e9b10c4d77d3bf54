"""Expressions on Clang's vectors, with the meaning that `codegen.expressions` gives each lane.

A truth value is a vector of ints that are 0 or -1. Lanes that are not running hold anything, so no operation here
may trap or be undefined.
"""

from collections.abc import Callable, Sequence

import numpy as np

from anysize.compiler.codegen.expressions import (
    C_TYPES,
    OPERATORS,
    Expressions,
    Library,
    expansion_lines,
    literal,
)
from anysize.compiler.codegen.functions.expansions import Expansion
from anysize.compiler.codegen.simd.division import DIVISIONS, division_expansion
from anysize.compiler.codegen.simd.intrinsics import INTRINSICS, SIGN_BITS, intrinsic
from anysize.compiler.codegen.simd.lowering import lowered
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Const, Expr, Op, Var
from anysize.compiler.ir.types import BOOL, I32, Type, is_integer, unsigned

_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
_FUNCTION = {True: "static inline __attribute__((always_inline))", False: "static __attribute__((noinline))"}


class Vectors:
    def __init__(
        self, scalars: Expressions, width: int, varies: Callable[[Expr], bool], leaf: Callable[[Expr], str]
    ) -> None:
        self.width, self._scalars, self._varies, self._leaf = width, scalars, varies, leaf

    def __call__(self, expr: Expr) -> str:
        if not self._varies(expr):
            return self.splat(self._scalars(expr), expr.type)
        if not isinstance(expr, Op):
            return self._leaf(expr)
        divisor = expr.args[-1]
        if (
            expr.name in DIVISIONS
            and is_integer(expr.type)
            and isinstance(divisor, Const)
            and divisor.value > 0
        ):
            return self(_by_positive(expr))
        if expr.name == "select" and not self._varies(expr.args[0]):  # which computes one operand only
            return f"({self._scalars(expr.args[0])} ? {self(expr.args[1])} : {self(expr.args[2])})"
        args = [self(arg) for arg in expr.args]
        if expr.name in ("div_exact", "rem_exact") and isinstance(divisor, Const):
            return f"({args[0]} {OPERATORS[expr.name.removesuffix('_exact')]} {args[1]})"
        return self.operation(expr, args)

    def type(self, type: Type) -> str:
        """Its name. With the suffix `_in_memory`, it is aligned only as its elements are."""
        element = self._scalars.type(I32 if type == BOOL else type)
        name, size = f"{element}_lanes{self.width}", I32.itemsize if type == BOOL else type.itemsize
        self._scalars.helpers |= {
            name: f"typedef {element} {name} __attribute__((ext_vector_type({self.width})));",
            f"{name}_in_memory": f"typedef {name} {name}_in_memory __attribute__((aligned({size}), may_alias));",
        }
        return name

    def splat(self, scalar: str, type: Type) -> str:
        return f"(({self.type(type)})({f'-(int){scalar}' if type == BOOL else scalar}))"

    def numbers(self, type: Type) -> str:
        """Each lane's own."""
        return f"(({self.type(type)})({', '.join(literal(k, type) for k in range(self.width))}))"

    def converted(self, value: str, type: Type) -> str:
        return f"__builtin_convertvector({value}, {self.type(type)})"

    def select(self, mask: str, if_true: str, if_false: str, type: Type) -> str:
        if type != BOOL and type.itemsize != 4:
            mask = self.converted(mask, np.dtype(f"i{type.itemsize}"))
        return f"({mask} ? {if_true} : {if_false})"

    def any(self, mask: str) -> str:
        """By the instruction that collects a register's sign bits. LLVM would take the lanes out one by one."""
        count = min(self._scalars.vector_bytes // I32.itemsize, self.width)
        parts = " | ".join(f"all.parts[{k}]" for k in range(self.width // count))
        lines = [
            "#ifdef __AVX__",
            f"const union {{ {self.type(BOOL)} whole; int{count} parts[{self.width // count}]; }} all = {{mask}};",
            f"return {SIGN_BITS[count].format(parts)} != 0;",
            "#else",
            "int all = 0;",
            *self.over_lanes("all |= mask[k];"),
            "return all < 0;",
            "#endif",
        ]
        return f"{self.define('az_any', 'bool', [f'{self.type(BOOL)} mask'], lines)}({mask})"

    def combined(self, operation: str, value: str, type: Type) -> str:
        """All the lanes as one scalar. Each step combines one half of those that are left with the other."""
        op, lines = Op(operation, (Var("a", type), Var("b", type)), type), []
        for half in (self.width >> k for k in range(1, self.width.bit_length())):
            picks = ", ".join(str(half + k if k < half else -1) for k in range(self.width))
            lines.append(f"a = {self.operation(op, ['a', f'__builtin_shufflevector(a, a, {picks})'])};")
        name, parameter = f"az_{operation}_of_{self.type(type)}", f"{self.type(type)} a"
        return f"{self.define(name, C_TYPES[type], [parameter], [*lines, 'return a[0];'])}({value})"

    def over_lanes(self, statement: str, unrolled: bool = True) -> list[str]:
        return [
            f"#pragma {'unroll' if unrolled else 'nounroll'}",
            f"for (int k = 0; k < {self.width}; k++) {statement}",
        ]

    def define(
        self, name: str, result: str, parameters: Sequence[str], lines: list[str], inline: bool = True
    ) -> str:
        name = f"{name}_of{self.width}"  # the loops of one program may have several widths
        head = f"{_FUNCTION[inline]} {result} {name}({', '.join(parameters)}) {{"
        self._scalars.helpers.setdefault(name, "\n    ".join([head, *lines]) + "\n}")
        return name

    def operation(self, op: Op, args: Sequence[str]) -> str:
        name, operand = op.name, op.args[0].type
        if expansions := self._expansions(op):
            return self._by_expansions(op, expansions, args)
        if name in INTRINSICS:
            return self._intrinsic(op, args)
        if name == "cast":
            return self._cast(args[0], operand, op.type)
        if name == "bitcast":
            return f"__builtin_astype({args[0]}, {self.type(op.type)})"
        if name == "select":
            return self.select(args[0], args[1], args[2], op.type)
        if is_native(op):
            return self._operator(name.removesuffix("_exact"), operand, list(args))
        return self._lane_by_lane(op, args)

    def _operator(self, name: str, type: Type, args: list[str]) -> str:
        if name in _COMPARISONS:
            args = [f"-{arg}" for arg in args] if type == BOOL else args
            return self.converted(f"({args[0]}) {OPERATORS[name]} ({args[1]})", BOOL)
        if name in ("shl", "shr"):
            args[1] = f"({args[1]} & {self.splat(literal(8 * type.itemsize - 1, type), type)})"
        wraps = type.kind == "i" and name in ("add", "sub", "mul", "neg", "shl")
        args = [self.converted(arg, unsigned(type)) for arg in args] if wraps else args
        text = (
            f" {OPERATORS[name]} ".join(args)
            if len(args) == 2
            else f"{'-' if name == 'neg' else '~'}{args[0]}"
        )
        return self.converted(text, type) if wraps else f"({text})"

    def _cast(self, value: str, source: Type, type: Type) -> str:
        """A float that becomes an integer here is in range: its expansion has seen to that."""
        if type == BOOL:
            return self._operator("ne", source, [value, self.splat(literal(0, source), source)])
        return self.converted(f"-{value}" if source == BOOL else value, type)

    def _helper(self, op: Op, kind: str, lines: list[str], inline: bool = True) -> str:
        parameters = [f"{self.type(arg.type)} {name}" for arg, name in zip(op.args, "abc", strict=False)]
        name = f"az_{op.name}_{C_TYPES[op.args[0].type]}_{C_TYPES[op.type]}_{kind}"
        return self.define(name, self.type(op.type), parameters, lines, inline)

    def _expansions(self, op: Op) -> list[Expansion]:
        """Each serves operands that the one before does not."""
        own = self._scalars.expansion(op) or lowered(op.name, op.type, *(arg.type for arg in op.args))
        found = [own] if own else []
        if divides(op, self._scalars.library):
            found.append(division_expansion(op.name.removesuffix("_exact"), op.type))
        return found

    def _by_expansions(self, op: Op, expansions: Sequence[Expansion], args: Sequence[str]) -> str:
        if not expansions:
            return self._lane_by_lane(op, args)
        expansion, *others = expansions

        def spelled(expr: Expr) -> str:
            if isinstance(expr, Const):
                return self.splat(literal(expr.value, expr.type), expr.type)
            if isinstance(expr, Var):
                return expr.name
            assert isinstance(expr, Op)
            operands = [spelled(arg) for arg in expr.args]
            if expr.name == "cast":
                return self._cast(operands[0], expr.args[0].type, expr.type)
            return self.operation(expr, operands)

        def general(ordinary: str) -> str:
            slowly = self._by_expansions(op, others, [var.name for var in expansion.parameters])
            return f"if (__builtin_expect({self.any(f'~{ordinary}')}, 0)) return {slowly};"

        lines = expansion_lines(expansion, self.type, spelled, general)
        return f"{self._helper(op, f'lanes{len(others)}', lines)}({', '.join(args)})"

    def _each_lane(self, op: Op, unrolled: bool) -> list[str]:
        operands = list(zip("abc", (arg.type for arg in op.args), strict=False))
        lanes = [f"({name}s.each[k]{' != 0' * (type == BOOL)})" for name, type in operands]
        guarded = Op(op.name.removesuffix("_exact"), op.args, op.type)
        value = f"{'-(int)' * (op.type == BOOL)}{self._scalars.operation(guarded, lanes)}"
        return [
            *(self._as_array(f"{name}s", type, name) for name, type in operands),
            self._as_array("r", op.type, self.splat("0", op.type)),
            *self.over_lanes(f"r.each[k] = {value};", unrolled),
            "return r.whole;",
        ]

    def _as_array(self, name: str, type: Type, value: str) -> str:
        """A loop that indexed the vector itself would store all of it on every trip."""
        element = C_TYPES[I32 if type == BOOL else type]
        return f"union {{ {self.type(type)} whole; {element} each[{self.width}]; }} {name} = {{{value}}};"

    def _lane_by_lane(self, op: Op, args: Sequence[str]) -> str:
        lines = self._each_lane(op, unrolled=False)
        return f"{self._helper(op, 'in_turn', lines, inline=False)}({', '.join(args)})"

    def _intrinsic(self, op: Op, args: Sequence[str]) -> str:
        """One call for each register of the vector."""
        count, names = min(self._scalars.vector_bytes // op.type.itemsize, self.width), "abc"[: len(args)]
        part = f"{C_TYPES[op.type]}{count}"
        function = f"az_{op.name}_{part}_part"
        self._scalars.helpers[function] = intrinsic(function, op.name, op.type, count, names)
        union = f"union {{ {self.type(op.type)} whole; {part} parts[{self.width // count}]; }}"
        lines = [
            "#if defined(__AVX__) || defined(__SPIR__)",  # Intel's compiler for CPUs has the second as its target
            f"{union} {', '.join(f'{name}s = {{{name}}}' for name in names)};",
            *(
                f"as.parts[{k}] = {function}({', '.join(f'{name}s.parts[{k}]' for name in names)});"
                for k in range(self.width // count)
            ),
            "return as.whole;",
            "#else",
            *self._each_lane(op, unrolled=True),
            "#endif",
        ]
        return f"{self._helper(op, 'lanes', lines)}({', '.join(args)})"


def _by_positive(division: Op) -> Expr:
    """With C's bare operators, which the compiler turns into multiplications."""
    quotient, rest = (build.op(name, *division.args) for name in ("div_exact", "rem_exact"))
    zero = build.const(0, division.type)
    is_negative = build.op("lt", rest, zero)
    return {
        "div": quotient,
        "rem": rest,
        "floordiv": build.op("sub", quotient, build.cast(is_negative, division.type)),
        "mod": build.op("add", rest, build.op("select", is_negative, division.args[1], zero)),
    }[division.name]


def divides(op: Op, library: Library) -> bool:
    """Whether it is a division of integers that a vector can make."""
    return library.fp64 and is_integer(op.type) and op.name.removesuffix("_exact") in DIVISIONS


def is_native(op: Op) -> bool:
    """Whether a few vector instructions do the operation."""
    name = op.name.removesuffix("_exact")
    if name in ("div", "rem"):
        return name == "div" and op.type.kind == "f"
    if name in OPERATORS or name in INTRINSICS or name in ("neg", "not", "cast", "bitcast", "select"):
        return True
    return lowered(name, op.type, *(arg.type for arg in op.args)) is not None
