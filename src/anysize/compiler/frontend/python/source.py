"""Finding a function's syntax tree, and making sure that it is the code that Python loaded."""

import ast
import dis
import functools
import linecache
import sys
import warnings
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType

from anysize.errors import KernelError, Location

Definition = ast.FunctionDef | ast.Lambda


@dataclass(eq=False)
class Source:
    file: str
    lines: list[str]
    definition: Definition
    _locations: dict[ast.AST, Location] = field(default_factory=dict)

    def locate(self, node: ast.stmt | ast.expr) -> Location:
        if node not in self._locations:
            text = self.lines[node.lineno - 1]
            encoded = text.encode()  # the tree counts columns in bytes
            end = node.end_col_offset if node.end_lineno == node.lineno else len(encoded)
            column = len(encoded[: node.col_offset].decode())
            width = len(encoded[node.col_offset : end].decode())
            self._locations[node] = Location(self.file, node.lineno, text, column, width)
        return self._locations[node]


_text_when_defined: weakref.WeakKeyDictionary[FunctionType, list[str]] = weakref.WeakKeyDictionary()
_last_text_of_file: dict[str, list[str]] = {}
_found: weakref.WeakKeyDictionary[FunctionType, tuple[CodeType, Source]] = weakref.WeakKeyDictionary()


def remember(function: FunctionType) -> None:
    """Keep the text of the function's file now, so that an edit before the first launch does no harm."""
    _text_when_defined[function] = _last_text_of_file[function.__code__.co_filename] = _read(function)


def adopt(function: FunctionType, text: str) -> None:
    """Give a function from another process the text of its file there."""
    _text_when_defined[function] = [text]


def without_compiler(function: object) -> object:
    """The Python function inside what Numba's or Taichi's decorator gave. Numba's `prange` is `range`."""
    if function is getattr(sys.modules.get("numba"), "prange", range):
        return range
    if type(function).__module__.partition(".")[0] == "numba":
        return getattr(getattr(function, "_dispatcher", function), "py_func", function)
    return (
        getattr(function, "__wrapped__", function) if hasattr(function, "_is_taichi_function") else function
    )


def find(function: FunctionType) -> Source:
    code = function.__code__
    if (known := _found.get(function)) and known[0] is code:
        return known[1]
    any_text = False
    for lines in _candidate_texts(function):
        any_text = any_text or bool(lines)
        text = "".join(lines)
        if definition := _definition_in(text, code):
            source = Source(code.co_filename, text.split("\n"), definition)
            _found[function] = code, source
            return source
    place = f"{code.co_filename}:{code.co_firstlineno}"
    if any_text and not code.co_filename.startswith("<"):
        raise KernelError(
            f"{place}: the source of '{code.co_name}' is not the code that Python loaded. "
            "If the file has been edited, reload the module or restart Python."
        )
    raise KernelError(
        f"{place}: the source of '{code.co_name}' cannot be found, and a kernel is compiled from its source. "
        "Define it in a file or a notebook cell, not through exec() or standard input."
    )


def _read(function: FunctionType) -> list[str]:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    return linecache.getlines(file, function.__globals__)


def _candidate_texts(function: FunctionType) -> Iterator[list[str]]:
    file = function.__code__.co_filename
    yield _text_when_defined.get(function, [])
    yield _last_text_of_file.get(file, [])
    yield _read(function)
    if file == "<string>" and sys.argv[:1] == ["-c"]:
        # The text given to `python -c` is the argument just before the program's own.
        yield sys.orig_argv[-len(sys.argv) :][:1]


@functools.lru_cache(maxsize=16)
def _parse(text: str) -> tuple[list[Definition], list[CodeType]]:
    """Every function of a file, as trees and as code."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python gave these when it loaded the file
            tree = ast.parse(text)
            codes = [compile(text, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return [], []
    for code in codes:
        codes.extend(inner for inner in code.co_consts if isinstance(inner, CodeType))
    return [node for node in ast.walk(tree) if isinstance(node, Definition)], codes


def _definition_in(text: str, code: CodeType) -> Definition | None:
    definitions, codes = _parse(text)
    matches = [node for node in definitions if _defines(node, code)]
    if not matches:
        return None
    definition = matches[-1]  # of nested lambdas, the innermost
    if any(isinstance(node, ast.Assert) for node in ast.walk(definition)) and _rewritten_by_pytest(code):
        return definition
    twins = (c for c in codes if (c.co_name, c.co_firstlineno) == (code.co_name, code.co_firstlineno))
    return definition if _essence(code) in map(_essence, twins) else None


def _rewritten_by_pytest(code: CodeType) -> bool:
    inner = (const for const in code.co_consts if isinstance(const, CodeType))
    return "@pytest_ar" in code.co_names or any(map(_rewritten_by_pytest, inner))


def _defines(node: Definition, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef):
        first_line = node.decorator_list[0].lineno if node.decorator_list else node.lineno
        return (node.name, first_line) == (code.co_name, code.co_firstlineno)
    if ("<lambda>", node.lineno) != (code.co_name, code.co_firstlineno):
        return False
    start = node.body.lineno, node.body.col_offset
    end = node.body.end_lineno or 0, node.body.end_col_offset or 0
    return all(
        start <= (line or 0, column or 0) <= end for line, _, column, last in code.co_positions() if last
    )


def _essence(code: CodeType) -> list[object]:
    """The instructions, less what differs between compiling a whole file and a notebook's statement."""
    result: list[object] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for instruction in dis.get_instructions(code):
        name, argument = instruction.opname, instruction.argval
        if isinstance(argument, CodeType):
            result.append(_essence(argument))
        elif instruction.opcode in dis.hasjrel:
            result.append(name)
        elif name not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
            spelled = sorted(map(repr, argument)) if isinstance(argument, frozenset) else repr(argument)
            result.append(("LOAD_ATTR" if name == "LOAD_METHOD" else name, spelled))
    return result
