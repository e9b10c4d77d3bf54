"""From the text of a file to the syntax tree of one of its kernels."""

import re

from anysize.compiler.frontend.c import libclang
from anysize.compiler.frontend.c.headers import with_headers
from anysize.compiler.frontend.c.libclang import Cursor, Unit
from anysize.compiler.frontend.c.limits import too_deep
from anysize.compiler.frontend.c.prelude import Macros
from anysize.compiler.frontend.c.reader import read_kernel, read_parameters
from anysize.compiler.frontend.c.source import Declaration, ParsedKernel, Source, no_such_kernel
from anysize.compiler.frontend.c.spelling import is_kernel, required_group
from anysize.errors import KernelError, Location

# What clang rejects in a body, such as a vendor's built-in, must not stop it before the end of the file.
_TO_THE_END = "-ferror-limit=0"


def parse_kernel(source: Source, name: str, macros: Macros) -> ParsedKernel:
    return libclang.on_large_stack(lambda: _read(source, name, macros))


def declare_kernel(source: Source, name: str, macros: Macros) -> Declaration | None:
    """What the kernel takes, whatever its body holds; or None if not even that can be told."""
    return libclang.on_large_stack(lambda: _declare(source, name, macros))


def self_contained(source: Source, macros: Macros) -> Source:
    """The source with its headers, so that it parses the same when they are gone or have changed."""
    flags = _TO_THE_END, *libclang.RECORD_INCLUSIONS
    return with_headers(source, libclang.on_large_stack(lambda: _parse(source, macros, *flags).inclusions()))


def _read(source: Source, name: str, macros: Macros) -> ParsedKernel:
    unit = _parse(source, macros)
    if errors := unit.errors():
        raise KernelError("\n".join(errors))
    cursor = unit.functions().get(name)
    printed = "" if cursor is None else libclang.printed(cursor)
    if not is_kernel(printed):
        names = [name for name, each in unit.functions().items() if is_kernel(libclang.printed(each))]
        raise no_such_kernel(source.file, name, names)
    helpers = [text for text in map(libclang.printed, unit.functions().values()) if not is_kernel(text)]
    volatile = any(re.search(r"\bvolatile\b", text) for text in (printed, *helpers))
    try:
        return ParsedKernel(
            read_kernel(unit, cursor), required_group(printed), source.options.fastmath, volatile
        )
    except RecursionError:
        raise too_deep(Location(source.file, cursor.location.line)) from None  # type: ignore[union-attr]


def _declare(source: Source, name: str, macros: Macros) -> Declaration | None:
    # Some drivers take a parameter of type half without listing the extension.
    for assumed in (macros, (*macros, ("cl_khr_fp16", 1))):
        unit = _parse(source, assumed, _TO_THE_END)
        cursor = unit.functions().get(name)
        if cursor is not None and not any(map(libclang.is_invalid, cursor.get_arguments())):
            constant = frozenset(i for i, each in enumerate(cursor.get_arguments()) if _points_at_const(each))
            group = required_group(libclang.printed(cursor))
            return Declaration(read_parameters(unit, cursor), group, constant)
    return None


def _points_at_const(parameter: Cursor) -> bool:
    return bool(parameter.type.get_canonical().get_pointee().is_const_qualified())


def _parse(source: Source, macros: Macros, *more_flags: str) -> Unit:
    """Under the first standard that accepts the source, or else the one that finds the fewest errors."""
    flags = [*source.options.parser_flags, *(f"-I{each}" for each in source.directories), *more_flags]
    # The standard makes 1.2 the default, but drivers such as PoCL accept later features without -cl-std.
    standards = [source.options.standard] if source.options.standard else ["CL1.2", "CL2.0"]
    units = []
    for standard in standards:
        units.append(Unit(source.file, source.text, [f"-cl-std={standard}", *flags], macros, source.headers))
        if not units[-1].errors():
            break
    return min(units, key=lambda unit: len(unit.errors()))
