"""Parsing with libclang, and the calls that its Python bindings lack."""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeAlias, TypeVar

from clang import cindex

from anysize.compiler.frontend.c.prelude import PROBE, PROBED_KINDS, Macros, prelude
from anysize.compiler.frontend.c.source import Headers, Inclusion
from anysize.compiler.ir.types import Number
from anysize.errors import KernelError, Location

Cursor: TypeAlias = Any
T = TypeVar("T")

_PRELUDE_FILE = "/anysize/prelude.h"
_FLAGS = (
    *("-x", "cl", "-target", "spir64", "-cl-no-stdinc", "-nostdinc", "-include", _PRELUDE_FILE),
    *("-Xclang", "-fdeclare-opencl-builtins", "-ferror-limit=5"),
    # This also lets through what only recent versions of clang reject, such as an implicit int.
    "-Wno-everything",
)
RECORD_INCLUSIONS = ("-Xclang", "-detailed-preprocessing-record")
_STACK_BYTES = 255 << 20  # the most that Windows allows; only the pages that are used cost anything
_setting_stack_size = threading.Lock()
_EVALUATED_INT, _EVALUATED_FLOAT = 1, 2


def on_large_stack(work: Callable[[], T]) -> T:
    """clang recurses as deep as the source nests. On its own 8 MiB, some thousand levels kill the process."""
    os.environ["LIBCLANG_NOTHREADS"] = "1"  # so that it parses on the caller's stack
    with ThreadPoolExecutor(1, "anysize parser") as pool:
        with _setting_stack_size:
            usual = threading.stack_size(_STACK_BYTES)
            try:
                pending = pool.submit(work)
            finally:
                threading.stack_size(usual)
        return pending.result()


@cache
def _call(name: str, result: Any, *parameters: Any) -> Any:
    # Indexing gives a function object of our own, whose types no other user of the bindings can change.
    function = cindex.conf.lib[f"clang_{name}"]
    function.restype, function.argtypes = result, parameters
    return function


def _string(name: str, parameters: tuple[Any, ...], *args: Any) -> str:
    return str(cindex._CXString.from_result(_call(name, cindex._CXString, *parameters)(*args)))


def kind(cursor: Cursor) -> str:
    try:
        return str(cursor.kind.name)
    except ValueError:  # the bindings' list of kinds is shorter than the library's
        return "UNKNOWN"


def is_expression(cursor: Cursor) -> bool:
    return bool(_call("isExpression", ctypes.c_uint, ctypes.c_int)(cursor._kind_id))


def identity(declaration: Cursor) -> int:
    return int(declaration.canonical.data[0])


def binary_operator(cursor: Cursor) -> str:
    code = _call("getCursorBinaryOperatorKind", ctypes.c_int, cindex.Cursor)(cursor)
    return _string("getBinaryOperatorKindSpelling", (ctypes.c_int,), code)


def unary_operator(cursor: Cursor) -> tuple[str, bool]:
    """The operator, and whether it follows its operand."""
    code = _call("getCursorUnaryOperatorKind", ctypes.c_int, cindex.Cursor)(cursor)
    return _string("getUnaryOperatorKindSpelling", (ctypes.c_int,), code), code in (1, 2)


def printed(declaration: Cursor) -> str:
    """The declaration as clang would write it, with every macro expanded."""
    return _string("getCursorPrettyPrinted", (cindex.Cursor, ctypes.c_void_p), declaration, None)


def initialiser(variable: Cursor) -> Cursor | None:
    found = _call("Cursor_getVarDeclInitializer", cindex.Cursor, cindex.Cursor)(variable)
    found._tu = variable._tu
    return found if is_expression(found) else None


def has_static_storage(variable: Cursor) -> bool:
    return bool(_call("Cursor_hasVarDeclGlobalStorage", ctypes.c_int, cindex.Cursor)(variable) == 1)


def is_anonymous_member(record: Cursor) -> bool:
    return bool(_call("Cursor_isAnonymousRecordDecl", ctypes.c_uint, cindex.Cursor)(record))


def is_invalid(declaration: Cursor) -> bool:
    return bool(_call("isInvalidDeclaration", ctypes.c_uint, cindex.Cursor)(declaration))


def atomic_value_type(type: Any) -> Any:
    found = _call("Type_getValueType", cindex.Type, cindex.Type)(type)
    found._tu = type._tu
    return found


def evaluate(cursor: Cursor) -> Number | None:
    """The value of a constant expression. A large unsigned one may come out negative."""
    result = _call("Cursor_Evaluate", ctypes.c_void_p, cindex.Cursor)(cursor)
    if not result:
        return None
    found = _call("EvalResult_getKind", ctypes.c_int, ctypes.c_void_p)(result)
    value: Number | None = None
    if found == _EVALUATED_INT:
        value = _call("EvalResult_getAsLongLong", ctypes.c_longlong, ctypes.c_void_p)(result)
    elif found == _EVALUATED_FLOAT:
        value = _call("EvalResult_getAsDouble", ctypes.c_double, ctypes.c_void_p)(result)
    _call("EvalResult_dispose", None, ctypes.c_void_p)(result)
    return value


class Unit:
    """A parsed file."""

    def __init__(self, file: str, text: str, flags: Sequence[str], macros: Macros, headers: Headers) -> None:
        self._file = file
        self._lines: dict[str, list[str]] = {}
        self._hidden_kinds: dict[int, str] = {}
        supported = "".join(f",+{name}" for name, _ in macros if name.startswith("cl_"))
        if "cl_khr_fp64" in dict(macros):
            supported += ",+__opencl_c_fp64"
        supported += ",+__opencl_c_images,+__opencl_c_read_write_images"
        supported += ",+__opencl_c_3d_image_writes,+cl_khr_3d_image_writes"
        arguments = [*_FLAGS, "-Xclang", f"-cl-ext=-all{supported}", *flags]
        files = [(file, text.encode(errors="replace")), (_PRELUDE_FILE, prelude(macros).encode()), *headers]
        try:
            self._unit = cindex.Index.create().parse(file, arguments, files)
        except cindex.TranslationUnitLoadError:
            raise KernelError(f"{file}: clang cannot parse this with the options {' '.join(flags)}") from None
        self._functions = {
            cursor.spelling: cursor
            for cursor in self._unit.cursor.get_children()
            if kind(cursor) == "FUNCTION_DECL" and cursor.is_definition()
        }

    def errors(self) -> list[str]:
        return [
            self._place(found.location).describe(found.spelling)
            for found in self._unit.diagnostics
            if found.severity >= cindex.Diagnostic.Error and not found.spelling.startswith("too many errors")
        ]

    def functions(self) -> dict[str, Cursor]:
        return self._functions

    def inclusions(self) -> list[Inclusion]:
        """Every #include that was met, even if a guard made it empty. It takes the flags `RECORD_INCLUSIONS`."""
        included = _call("getIncludedFile", ctypes.c_void_p, cindex.Cursor)
        found = []
        for cursor in self._unit.cursor.get_children():
            if kind(cursor) == "INCLUSION_DIRECTIVE" and cursor.location.file and included(cursor):
                start, file = cursor.extent.start, cursor.get_included_file()
                found.append(Inclusion(start.file.name, start.offset, file.name, self._contents(file)))
        return found

    def location(self, cursor: Cursor) -> Location:
        extent = cursor.extent
        start, end = extent.start, extent.end
        return self._place(start, max(end.column - start.column, 0) if end.line == start.line else 0)

    def hidden_kind(self, cursor: Cursor) -> str | None:
        """Which of `PROBED_KINDS` an "unexposed" expression is.

        libclang gives the load of `v` and the swizzle `v.wzyx` one kind, one type and, inside a macro, one
        extent. Only the class of clang's own node tells them apart. Its numbering changes from version to
        version, so it is learnt from the probe in the prelude.
        """
        if not self._hidden_kinds:
            *_, body = self._functions[PROBE].get_children()
            for name, example in zip(PROBED_KINDS, body.get_children(), strict=True):
                if name == "swizzle":  # under the cast that loads it
                    (example,) = example.get_children()
                self._hidden_kinds[_node_class(example)] = name
            assert len(self._hidden_kinds) == len(PROBED_KINDS), "this version of libclang is not supported"
        return self._hidden_kinds.get(_node_class(cursor))

    def _place(self, place: Any, width: int = 1) -> Location:
        if place.file is None:
            return Location(self._file, 1)
        name = place.file.name
        if name not in self._lines:
            lines = self._contents(place.file).replace(b"\t", b" ").splitlines()
            self._lines[name] = [line.decode(errors="replace") for line in lines]
        text = "".join(self._lines[name][place.line - 1 : place.line])
        return Location(name, place.line, text, place.column - 1, width)

    def _contents(self, file: Any) -> bytes:
        size = ctypes.c_size_t()
        read = _call("getFileContents", ctypes.c_void_p, cindex.TranslationUnit, cindex.File, ctypes.c_void_p)
        start = read(self._unit, file, ctypes.byref(size))
        return ctypes.string_at(start, size.value) if start else b""


def _node_class(expression: Cursor) -> int:
    # The cursor points at a clang::Stmt, whose first byte is its class.
    return ctypes.c_uint8.from_address(expression.data[1]).value
