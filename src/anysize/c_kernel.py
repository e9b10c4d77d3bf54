"""`opencl_kernel`: OpenCL C as it is, launched like any other kernel."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from anysize.errors import KernelError, refusal
from anysize.frontend.c.buffers import LocalMemory
from anysize.frontend.c.options import read_options
from anysize.frontend.c.prelude import TYPICAL_DEVICE, Macros
from anysize.frontend.c.signature import Signature, Statement, check_stated, in_order, variant_of
from anysize.frontend.c.source import BuildLog, ParsedKernel, Source
from anysize.frontend.c.translate import Variant, translate
from anysize.ir.call import Call, Shape
from anysize.launch import Kernel
from anysize.runtime.choice import current
from anysize.runtime.devices import Device

__all__ = ["LocalMemory", "opencl_kernel"]


def opencl_kernel(
    source: str | os.PathLike[str],
    name: str,
    options: str | Sequence[str] = "",
    access: Mapping[str, Statement] | None = None,
) -> OpenCLKernel:
    """The kernel `name` of an OpenCL C program, given as text or as a path.

    `options` are those of clBuildProgram, such as "-DR=1 -I inc". A tuple grid is in C's order: the first
    number is `get_global_size(0)`.

    Which elements the work items touch is inferred. Where that fails, `access` states it: for a pointer's
    name, a function from a box of work items (a tuple of ranges) to a slice of the pointer's elements.
    """
    if isinstance(source, str):
        file, text = f"<{name}>", source
    else:
        file, text = os.path.abspath(source), Path(source).read_text(encoding="utf-8", errors="replace")
    return OpenCLKernel(Source(file, text, read_options(options), os.getcwd()), name, dict(access or {}))


class OpenCLKernel(Kernel):
    _first_axis_fastest = True

    def __init__(self, source: Source, name: str, access: Mapping[str, Statement]) -> None:
        self.__name__ = name
        self._text, self._access = source, access
        self._lock = threading.RLock()
        self._parsed: dict[Macros, ParsedKernel] = {}
        self._signatures: dict[tuple[Macros, int, Variant], tuple[Signature, tuple[Shape, ...]]] = {}
        self._report_errors_early()

    def __repr__(self) -> str:
        return f"<OpenCL C kernel {self.__name__} of {self._text.file}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenCLKernel, (self._text, self.__name__, self._access)

    def _report_errors_early(self) -> None:
        try:
            self._parse(TYPICAL_DEVICE, None)
            return
        except KernelError:
            pass
        # The source may need the real device's macros; and if it does not, that driver has a log to add.
        device, _ = current()
        self._parse(device._macros, device._build_log)

    def _parse(self, macros: Macros, build_log: BuildLog | None) -> ParsedKernel:
        # libclang takes a while to load, which those who write only Python kernels should not wait for.
        from anysize.frontend.c.parse import parse_kernel

        with self._lock:
            if macros not in self._parsed:
                parsed = parse_kernel(self._text, self.__name__, macros, build_log)
                check_stated(parsed.function, self._access)
                self._parsed[macros] = parsed
            return self._parsed[macros]

    def _bind(
        self, grid: Shape, args: tuple[Any, ...], kwargs: dict[str, Any], device: Device, reducing: bool
    ) -> Call:
        macros = device._macros
        parsed = self._parsed.get(macros) or self._parse(macros, device._build_log)
        kernel = parsed.function
        if reducing:
            raise refusal(kernel.at, "an OpenCL C kernel returns nothing to reduce", "Write to an array.")
        if kwargs or len(args) != len(kernel.parameters):
            args = in_order(kernel, args, kwargs)
        key = macros, len(grid), variant_of(kernel, args)
        signature, groups = self._signatures.get(key) or self._translate(parsed, key)
        arrays, scalars = signature.bind(args)
        return Call(signature.program, grid, arrays, scalars, groups, signature.stated)

    def _translate(
        self, parsed: ParsedKernel, key: tuple[Macros, int, Variant]
    ) -> tuple[Signature, tuple[Shape, ...]]:
        _, rank, variant = key
        kernel = parsed.function
        if rank > 3:
            raise refusal(
                kernel.at, f"the grid has {rank} dimensions, but OpenCL C has 3", "Merge some of them."
            )
        with self._lock:
            if key not in self._signatures:
                translation = translate(parsed, rank, variant)
                self._signatures[key] = Signature(translation, self._access), _required_groups(parsed, rank)
            return self._signatures[key]


def _required_groups(parsed: ParsedKernel, rank: int) -> tuple[Shape, ...]:
    if parsed.group is None:
        return ()
    if any(size != 1 for size in parsed.group[rank:]):
        raise refusal(
            parsed.function.at,
            f"reqd_work_group_size{parsed.group} does not suit a grid of {rank} dimension{'s' * (rank > 1)}",
            "Give the grid a number for each dimension of the group.",
        )
    return (parsed.group[:rank][::-1],)
