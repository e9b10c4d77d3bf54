"""What goes into the parser, and what comes out."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import NamedTuple, TypeAlias

from anysize.compiler.frontend.c import syntax
from anysize.compiler.frontend.c.limits import Unrunnable
from anysize.compiler.frontend.c.options import Options
from anysize.compiler.ir.call import Shape
from anysize.errors import refusal

# Files by their names, which stand in for whatever is on the disk.
Headers: TypeAlias = tuple[tuple[str, bytes], ...]


class Inclusion(NamedTuple):
    file: str
    offset: int  # of the directive, in bytes
    header: str
    contents: bytes


@dataclass(frozen=True, slots=True)
class Source:
    file: str
    text: str
    options: Options
    directories: tuple[str, ...]  # searched for headers, after those of the options
    headers: Headers = ()

    @property
    def driver_text(self) -> str:
        """With the options' macros in it, since drivers disagree on how to quote a value that has spaces."""
        macros = [_directive(word) for word in self.options.words if word.startswith(("-D", "-U"))]
        # So that the driver names the user's file, and not its own temporary one.
        name = self.file.replace("\\", "/").replace('"', "'")
        return "\n".join([*macros, f'#line 1 "{name}"', self.text])

    @property
    def driver_flags(self) -> list[str]:
        """The options other than macros and folders."""
        return [*(word for word in self.options.words if word.startswith(("-cl-", "-nv-"))), "-w"]

    @property
    def header_folders(self) -> list[str]:
        given = [word[2:] for word in self.options.words if word.startswith("-I")]
        return list(filter(os.path.isdir, (os.path.dirname(self.file), *given, *self.directories)))


def usual_directories() -> tuple[str, ...]:
    """The current one, as drivers search it; and PyOpenCL's, whose headers its users include without any -I."""
    pyopencl = find_spec("pyopencl")
    packages = pyopencl.submodule_search_locations if pyopencl else None
    return os.getcwd(), *(os.path.join(package, "cl") for package in packages or ())


def no_such_kernel(file: str, name: str, kernels: Sequence[str]) -> Unrunnable:
    listing = f"Its kernels are: {', '.join(kernels)}." if kernels else "It has no __kernel function."
    return Unrunnable(f"{file} has no kernel named {name!r}\n{listing}")


def groups_of(kernel: syntax.Function, required: Shape | None, rank: int) -> tuple[Shape, ...]:
    """The group that reqd_work_group_size fixes for a grid of this rank, if it does, in the IR's order."""
    if rank > 3:
        raise refusal(kernel.at, f"the grid has {rank} dimensions, but OpenCL C has 3", "Merge some of them.")
    if required is None:
        return ()
    if any(size != 1 for size in required[rank:]):
        raise refusal(
            kernel.at,
            f"reqd_work_group_size{required} does not suit a grid of {rank} dimension{'s' * (rank > 1)}",
            "Give the grid a number for each dimension of the group.",
        )
    return (required[:rank][::-1],)


def _directive(option: str) -> str:
    name, has_value, value = option[2:].partition("=")
    return f"#undef {name}" if option[1] == "U" else f"#define {name} {value if has_value else 1}"


@dataclass(frozen=True, slots=True)
class Declaration:
    function: syntax.Function  # with no body
    group: tuple[int, ...] | None  # reqd_work_group_size, in C's order
    constant: frozenset[int]  # the positions of the pointers to const


@dataclass(frozen=True, slots=True)
class ParsedKernel:
    function: syntax.Function
    group: tuple[int, ...] | None  # reqd_work_group_size, in C's order
    fastmath: bool
    volatile: bool
