"""Whole files, as the command reads and writes them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.metadata import Colours, picture_metadata
from anysize.compiler.ir.call import Shape
from anysize.files.atomic import Staging
from anysize.files.errors import failing_to
from anysize.io.blueprint import Blueprint
from anysize.io.formats import ZARR, Format, format_of_name
from anysize.io.members import chosen
from anysize.io.origin import Origin
from anysize.io.output import Output


@contextmanager
def open_arrays(path: Path, name: str | None = None) -> Iterator[list[Array]]:
    """The file's main arrays in order, or the one of this name, for a caller that will read all of each."""
    with ExitStack() as arrays:
        with Origin.of_finished(path, reads_all=True).members() as members:
            wanted = [each for each in members if each.is_main and name is None] or [chosen(members, name)]
            opened = [arrays.enter_context(each.open()) for each in wanted]
        yield opened


def in_order_of(format: Format, blueprint: Blueprint) -> tuple[Blueprint, Shape]:
    """With its axes as the format's users expect them, and the transposition that undoes that."""
    metadata = blueprint.metadata
    if format.is_picture and metadata.find(Role.SAMPLE) is None:
        metadata = metadata.with_role(Role.CHANNEL, role=Role.SAMPLE)
    letters = [axis.role.value if axis.role else "*" for axis in metadata.axes]
    ranks = [format.order.index(letter if letter in format.order else "*") for letter in letters]
    order = tuple(np.argsort(ranks, kind="stable").tolist())
    return replace(blueprint, metadata=metadata).transposed(order), tuple(np.argsort(order).tolist())


@contextmanager
def saving_picture(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that writes a grey or RGB picture from memory.

    A place that cannot be written is refused on entry. The encoder is not needed until the function is called.
    """
    with failing_to("write", path):
        format = format_of_name(path)
    trial = Staging(path, is_zarr=format is ZARR)
    trial.begin()
    trial.discard()

    def write(pixels: np.ndarray) -> None:
        metadata = picture_metadata(1) if pixels.ndim == 2 else picture_metadata(3, Colours.RGB)
        blueprint, back = in_order_of(format, Blueprint(pixels.shape, pixels.dtype, metadata))
        (array,) = unfinished.enter_context(Output(path, format, [blueprint])).arrays
        array.transpose(back)[...] = pixels

    with ExitStack() as unfinished:
        yield write
