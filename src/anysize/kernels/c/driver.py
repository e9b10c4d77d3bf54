"""An OpenCL C program in the driver's hands: built as it is written, saved as a binary, and loaded again."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from anysize.compiler.frontend.c.ctype import PointerTo
from anysize.compiler.frontend.c.driver_arguments import may_write, plain_arguments, takes_plain_arguments
from anysize.compiler.frontend.c.saved import Saved, Target
from anysize.compiler.frontend.c.source import Declaration, Source
from anysize.errors import DeviceError, KernelError
from anysize.kernels.c.untranslated import Untranslated
from anysize.runtime.devices import Device, driver_of
from anysize.runtime.opencl import programs
from anysize.runtime.opencl.drivers import Driver


def save(source: Source, device: Device) -> Saved:
    from anysize.compiler.frontend.c.parse import self_contained

    driver = driver_of(device)
    with _explaining(f"{device.name} cannot build {source.file}"):
        program = _build(source, driver)
    if not (kernels := programs.kernel_names(program)):
        raise KernelError(f"{source.file} has no __kernel function")
    whole = self_contained(source, device._macros)
    return Saved(whole, tuple(kernels), _target(driver), programs.binary_of(program))


def check_target(saved: Saved, device: Device) -> None:
    here = "the interpreter" if device.kind == "python" else _target(driver_of(device))
    if here == saved.target:
        return
    raise DeviceError(
        f"the binary of {saved.source.file} was compiled for {saved.target}, and this launch is on {here}.\n"
        "Choose that device with az.using(...), or run `anysize compile` on the source again for this one."
    )


def untranslated(
    program: Source | Saved, name: str, device: Device, refusal: str
) -> tuple[Declaration, Untranslated]:
    """The driver's own build of a kernel that the front end refused. If there can be none, the refusal stands."""
    from anysize.compiler.frontend.c.parse import declare_kernel

    if isinstance(program, Saved):
        check_target(program, device)
    source = program.source if isinstance(program, Saved) else program
    # A driver cannot be told to lack float64, so it would build another program than the one that was read.
    if device.kind == "python" or (
        "cl_khr_fp64" in (driver := driver_of(device)).extensions and not device.fp64
    ):
        raise KernelError(refusal)
    with _explaining(refusal):
        built = _build(program, driver)
    declaration = declare_kernel(source, name, device._macros)
    if not (declaration and takes_plain_arguments(declaration) and name in programs.kernel_names(built)):
        raise KernelError(refusal)
    parameters = declaration.function.parameters
    return declaration, Untranslated(
        name,
        device,
        programs.Built(driver, built, name, ""),
        refusal.partition("\n")[0],
        "the saved binary" if isinstance(program, Saved) else "the source",
        [each.name for each in parameters],
        [position for position, each in enumerate(parameters) if isinstance(each.type, PointerTo)],
        {position for position in range(len(parameters)) if may_write(declaration, position)},
        partial(plain_arguments, declaration),
    )


def _build(program: Source | Saved, driver: Driver) -> Any:
    from anysize.compiler.frontend.c.libclang import on_large_stack

    if isinstance(program, Saved):
        return programs.from_binary(driver, program.machine_code, " ".join(program.source.driver_flags))
    with TemporaryDirectory() as links:
        folders = (_as_option(folder, Path(links, str(k))) for k, folder in enumerate(program.header_folders))
        options = " ".join([*program.driver_flags, *folders])
        # Most drivers' compilers are clang too, and recurse as deep as the source nests.
        return on_large_stack(partial(programs.from_source, driver, program.driver_text, options))


def _as_option(folder: str, link: Path) -> str:
    if " " not in folder:
        return f"-I {folder}"
    if os.name == "nt":  # where making a link takes a privilege
        return f'-I "{folder}"'
    link.symlink_to(folder)  # PoCL 3 splits its options at every space, even within quotes
    return f"-I {link}"


@contextmanager
def _explaining(problem: str) -> Iterator[None]:
    try:
        yield
    except programs.BuildFailed as log:
        raise KernelError(f"{problem}\nThe driver's log:\n{log}") from None


def _target(driver: Driver) -> Target:
    return Target(driver.name, driver.platform, driver.driver)
