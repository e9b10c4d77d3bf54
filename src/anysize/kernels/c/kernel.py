"""`opencl_kernel`: a kernel of an OpenCL C program, read and translated as devices and launches need it."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any, TypeVar

from anysize.compiler.frontend.c.limits import Unrunnable
from anysize.compiler.frontend.c.loading import load
from anysize.compiler.frontend.c.options import GivenOptions, read_options
from anysize.compiler.frontend.c.prelude import TYPICAL_DEVICE, Macros
from anysize.compiler.frontend.c.saved import Saved
from anysize.compiler.frontend.c.signature import Signature, Statement, check_stated, in_order, variant_of
from anysize.compiler.frontend.c.source import (
    Declaration,
    ParsedKernel,
    Source,
    groups_of,
    no_such_kernel,
    usual_directories,
)
from anysize.compiler.frontend.c.translate import Variant, translate
from anysize.compiler.ir.call import Call, Shape
from anysize.errors import KernelError, refusal
from anysize.kernels.base import Kernel, Launch, checked_shape
from anysize.kernels.c.driver import check_target, untranslated
from anysize.kernels.c.fallback import OpenCLLaunch, Untranslatable
from anysize.kernels.c.untranslated import Untranslated
from anysize.runtime.choice import current
from anysize.runtime.devices import Device

T = TypeVar("T")


def opencl_kernel(
    source: str | os.PathLike[str],
    name: str,
    options: GivenOptions = "",
    access: Mapping[str, Statement] | None = None,
) -> OpenCLKernel:
    """Make a kernel from OpenCL C, to be launched as `f[grid](*args)` on arrays of any size.

    A tuple grid is in C's order: its first number is `get_global_size(0)`.

    Parameters
    ----------
    source : str or pathlib.Path
        The text of a program, or the path of a source file or of a binary that `anysize compile` saved.
    name : str
        One `__kernel` function of the program.
    options : str, pathlib.Path or a list of those
        Build options as for `clBuildProgram`, such as "-DR=1 -I inc", or the path of a file that holds them.
    access : dict, optional
        The elements that work items touch are inferred, and this states them instead. For a pointer's name it
        holds a function from a box of work items (a tuple of ranges) to a slice of the pointer's elements. An
        access outside the slice raises `IndexError`.

    Returns
    -------
    OpenCLKernel
        The kernel. A syntax error or a wrong name raises `az.KernelError` at once.

    Examples
    --------
    ```python
    source = "__kernel void scale(__global float *a, float by) { a[get_global_id(0)] *= by; }"
    scale = az.opencl_kernel(source, "scale")

    a = np.ones(3, np.float32)
    scale[a.size](a, 2.5)
    assert a.tolist() == [2.5, 2.5, 2.5]
    ```
    """
    if not isinstance(source, str):
        return OpenCLKernel(load(source, read_options(options)), name, dict(access or {}))
    if source.endswith((".cl", ".bin")) and "\n" not in source and "{" not in source:
        raise KernelError(f"a string is the text of a program. For a file, pass pathlib.Path({source!r}).")
    text = source.removeprefix("\ufeff")
    program = Source(f"<{name}>", text, read_options(options), usual_directories())
    return OpenCLKernel(program, name, dict(access or {}))


class OpenCLKernel(Kernel):
    _first_axis_fastest = True

    def __init__(self, program: Source | Saved, name: str, access: Mapping[str, Statement]) -> None:
        self.__name__ = name
        self._program, self._access = program, access
        self._saved = program if isinstance(program, Saved) else None
        self._source = program.source if isinstance(program, Saved) else program
        self._lock = threading.RLock()
        self._parsed: dict[Macros, ParsedKernel] = {}
        self._signatures: dict[tuple[Macros, int, Variant], tuple[Signature, tuple[Shape, ...]]] = {}
        self._refusals: dict[Hashable, str] = {}  # by a key of either of those
        self._drivers_builds: dict[Device, tuple[Declaration, Untranslated]] = {}
        self._report_errors_early()

    def __repr__(self) -> str:
        return f"<OpenCL C kernel {self.__name__} of {self._source.file}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenCLKernel, (self._program, self.__name__, self._access)

    def __getitem__(self, grid: int | tuple[int, ...]) -> Launch:
        return OpenCLLaunch(self, checked_shape(grid, "grid", 0)[::-1], None)

    def _report_errors_early(self) -> None:
        if self._saved:  # it has been built, and the device that it is for may not be the current one yet
            if self.__name__ not in self._saved.kernels:
                raise no_such_kernel(f"the binary of {self._source.file}", self.__name__, self._saved.kernels)
            return
        with contextlib.suppress(KernelError):
            self._parse(TYPICAL_DEVICE)
            return
        # The source may need the real device's macros; and if it does not, that driver may build it, or say why not.
        device, _ = current()
        try:
            self._parse(device._macros)
        except Untranslatable as error:
            self._untranslated(device, str(error))

    def _parse(self, macros: Macros) -> ParsedKernel:
        # libclang takes a while to load, which those who write only Python kernels should not wait for.
        from anysize.compiler.frontend.c.parse import parse_kernel

        with self._lock:
            if macros not in self._parsed:
                parsed = self._attempt(macros, partial(parse_kernel, self._source, self.__name__, macros))
                check_stated(parsed.function, self._access)
                self._parsed[macros] = parsed
            return self._parsed[macros]

    def _attempt(self, key: Hashable, step: Callable[[], T]) -> T:
        """A step of the front end. Its refusal is remembered, since every launch of the driver's build meets it."""
        if key not in self._refusals:
            try:
                return step()
            except Unrunnable:
                raise
            except KernelError as error:
                self._refusals[key] = str(error)
        raise Untranslatable(self._refusals[key])

    def _untranslated(self, device: Device, reason: str) -> tuple[Declaration, Untranslated]:
        with self._lock:
            if device not in self._drivers_builds:
                self._drivers_builds[device] = untranslated(self._program, self.__name__, device, reason)
            return self._drivers_builds[device]

    def _why_untranslatable(self, device: Device) -> str | None:
        """None if it can be translated; or if it takes an image, whose format would have to be known to tell."""
        try:
            parsed = self._parse(device._macros)
            if not any(parameter.handle for parameter in parsed.function.parameters):
                self._translate(parsed, (device._macros, 3, ()))
        except KernelError as error:
            return str(error).partition("\n")[0]
        return None

    def _bind(
        self, grid: Shape, args: tuple[Any, ...], kwargs: dict[str, Any], device: Device, reducing: bool
    ) -> Call:
        if self._saved:
            check_target(self._saved, device)
        macros = device._macros
        parsed = self._parsed.get(macros) or self._parse(macros)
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
        groups = groups_of(parsed.function, parsed.group, rank)
        with self._lock:
            if key not in self._signatures:
                translation = self._attempt(key, partial(translate, parsed, rank, variant))
                self._signatures[key] = Signature(translation, self._access), groups
            return self._signatures[key]
