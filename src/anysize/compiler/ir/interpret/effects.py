"""What an interpreted item does besides computing: failing, printing and stopping in the debugger."""

import ast
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from anysize.compiler.ir.faults import error_of
from anysize.compiler.ir.interpret.memory import Memory
from anysize.compiler.ir.nodes import Breakpoint, Check, Print
from anysize.compiler.ir.types import F32, Number, Type

_CONVERSION = re.compile(r"(%[-+ #0]*\d*(?:\.\d*)?)[hl]*([a-zA-Z])")


class Effects:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def fail(self, check: Check, values: Sequence[Number]) -> NoReturn:
        raise error_of(check, values)

    def write(self, stmt: Print, values: Sequence[Number]) -> None:
        numbers = iter(zip(values, stmt.formats or [""] * len(values), strict=True))
        texts = [
            part if isinstance(part, str) else _spelled(part.type, *next(numbers)) for part in stmt.parts
        ]
        sys.stdout.write("".join(texts))

    def pause(self, stmt: Breakpoint, variables: Mapping[str, Number]) -> None:
        """Call the hook from a frame that has the kernel's file, line and variables."""
        tree = ast.increment_lineno(ast.parse("breakpoint()"), max(stmt.at.line - 1, 0))
        names = self._memory.visible_arrays() | _regrouped(variables)
        exec(compile(tree, stmt.at.file, "exec"), {}, {k: v for k, v in names.items() if k.isidentifier()})


def _spelled(type: Type, value: Number, conversion: str) -> str:
    match = _CONVERSION.fullmatch(conversion)
    if match is None:
        return str(np.float32(value) if type == F32 else value)
    options, letter = match.groups()
    if letter in "aA":
        return float(value).hex()
    if letter in "uxXoc":
        value = int(value) % (256 if letter == "c" else 1 << 8 * max(type.itemsize, 4))
    return (options + letter) % value


def _regrouped(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Put tuples and complex numbers together again from their parts, such as "p:0" and "z:real"."""
    whole = {name: value for name, value in variables.items() if ":" not in name}
    groups: dict[str, dict[str, Any]] = {}
    for name, value in variables.items():
        head, _, rest = name.partition(":")
        if rest:
            groups.setdefault(head, {})[rest] = value
    for name, group in groups.items():
        parts = _regrouped(group)
        if "real" in parts:
            whole[name] = complex(parts["real"], parts["imag"])
        else:
            whole[name] = tuple(parts[position] for position in sorted(parts, key=int))
    return whole
