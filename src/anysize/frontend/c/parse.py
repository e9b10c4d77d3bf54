"""From the text of a file to the syntax tree of one of its kernels."""

import os
import re
import shlex
from importlib.util import find_spec

from anysize.errors import KernelError, Location
from anysize.frontend.c import libclang
from anysize.frontend.c.libclang import Unit
from anysize.frontend.c.limits import too_deep
from anysize.frontend.c.prelude import Macros
from anysize.frontend.c.reader import read_kernel
from anysize.frontend.c.source import BuildLog, ParsedKernel, Source
from anysize.frontend.c.spelling import is_kernel, required_group


def parse_kernel(source: Source, name: str, macros: Macros, build_log: BuildLog | None) -> ParsedKernel:
    try:
        return libclang.on_large_stack(lambda: _read(source, name, macros))
    except _Rejected as rejected:
        lines = list(rejected.args)
    if build_log and (log := build_log(_numbered(source), _driver_options(source))):
        lines += ["The driver's log:", log.strip()]
    raise KernelError("\n".join(lines))


class _Rejected(Exception):
    """clang found errors, which are the arguments."""


def _read(source: Source, name: str, macros: Macros) -> ParsedKernel:
    unit = _parse(source, macros)
    cursor = unit.functions().get(name)
    printed = "" if cursor is None else libclang.printed(cursor)
    if not is_kernel(printed):
        names = [name for name, each in unit.functions().items() if is_kernel(libclang.printed(each))]
        listing = f"Its kernels are: {', '.join(names)}." if names else "It has no __kernel function."
        raise KernelError(f"{source.file} has no kernel named {name!r}\n{listing}")
    helpers = [text for text in map(libclang.printed, unit.functions().values()) if not is_kernel(text)]
    volatile = any(re.search(r"\bvolatile\b", text) for text in (printed, *helpers))
    try:
        return ParsedKernel(
            read_kernel(unit, cursor), required_group(printed), source.options.fastmath, volatile
        )
    except RecursionError:
        raise too_deep(Location(source.file, cursor.location.line)) from None  # type: ignore[union-attr]


def _parse(source: Source, macros: Macros) -> Unit:
    flags = [*source.options.parser_flags, *(f"-I{each}" for each in _header_directories(source))]
    # The standard makes 1.2 the default, but drivers such as PoCL accept later features without -cl-std.
    standards = [source.options.standard] if source.options.standard else ["CL1.2", "CL2.0"]
    failures = []
    for standard in standards:
        unit = Unit(source.file, source.text, [f"-cl-std={standard}", *flags], macros)
        if not (errors := unit.errors()):
            return unit
        failures.append(errors)
    raise _Rejected(*min(failures, key=len))


def _header_directories(source: Source) -> list[str]:
    # Kernels written for PyOpenCL include its headers, such as pyopencl-complex.h, without any -I.
    pyopencl = find_spec("pyopencl")
    packages = pyopencl.submodule_search_locations if pyopencl else None
    return [source.directory, *(os.path.join(package, "cl") for package in packages or ())]


def _numbered(source: Source) -> str:
    """The text, such that the driver names the user's file and not its own temporary one."""
    name = source.file.replace("\\", "/").replace('"', "'")
    return f'#line 1 "{name}"\n{source.text}'


def _driver_options(source: Source) -> str:
    beside = os.path.dirname(source.file)
    directories = [each for each in (beside, *_header_directories(source)) if each]
    return shlex.join([*source.options.words, *(f"-I{each}" for each in directories)]).replace("'", '"')
