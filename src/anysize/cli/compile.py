"""`anysize compile`: build OpenCL C for a device, and save the result."""

import json
from pathlib import Path
from typing import Annotated

import typer

from anysize.cli.measured import JsonOption, real_device
from anysize.cli.options import DeviceOption
from anysize.compiler.frontend.c.loading import load
from anysize.compiler.frontend.c.options import read_options
from anysize.compiler.frontend.c.saved import Saved
from anysize.diagnostics.identity import identity, title
from anysize.files.atomic import replacing
from anysize.files.errors import Unsuitable, failing_to
from anysize.kernels.c.driver import save
from anysize.kernels.c.kernel import OpenCLKernel
from anysize.sizes import format_size


def run(
    source: Annotated[Path, typer.Argument(metavar="FILE", readable=False, help="A program in OpenCL C.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", readable=False, help="Else the source's name, with .bin."
        ),
    ] = None,
    options: Annotated[
        str, typer.Option(metavar="TEXT", help='Build options, such as "-DR=1 -I inc".', show_default=False)
    ] = "",
    options_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", readable=False, help="Build options, which come before those."),
    ] = None,
    device: DeviceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Build OpenCL C for a device, and save the binary with its source, headers and options."""
    with failing_to("read", options_file or source):
        given = read_options([options_file, options] if options_file else options)
    with failing_to("read", source):
        if isinstance(program := load(source, given), Saved):
            raise Unsuitable("it is already a binary; give the .cl file")
    target = output or source.with_suffix(".bin")
    chosen, _ = real_device(device, None, None)
    with replacing(target) as temporary:
        saved = save(program, chosen)
        inputs: list[Path | str] = [
            source,
            *filter(None, [options_file]),
            *(name for name, _ in saved.source.headers),
        ]
        reasons = {name: OpenCLKernel(saved, name, {})._why_untranslatable(chosen) for name in saved.kernels}
        with failing_to("write", target):
            if target.exists() and any(map(target.samefile, inputs)):
                raise Unsuitable("the program is built from that file")
            size = temporary.write_bytes(saved.to_bytes())
    if as_json:
        kernels = {name: {"tiles": reason is None, "reason": reason} for name, reason in reasons.items()}
        print(
            json.dumps({"output": str(target), "bytes": size, "device": identity(chosen), "kernels": kernels})
        )
        return
    print(f"Wrote {target} ({format_size(size)}) for {title(chosen)}")
    for name, reason in reasons.items():
        print(f"  {name}: {f'cannot be cut into tiles: {reason}' if reason else 'runs at any size'}")
