"""Vector loads and stores: neighbouring elements of a patch move with one instruction, where they are aligned."""

from collections.abc import Hashable, Iterable, Mapping
from typing import TypeAlias

from anysize.compiler.codegen.addressing import AddressMap
from anysize.compiler.ir.linear import linear_form
from anysize.compiler.ir.nodes import Access, Grid
from anysize.compiler.ir.types import BOOL

Run: TypeAlias = tuple[Access, ...]  # of neighbouring elements, from an aligned one


def aligned_runs(
    accesses: Iterable[Access], axis: int, width: int, maps: Mapping[str, AddressMap]
) -> list[Run]:
    """For a patch whose index along `axis` is a multiple of `width`."""
    found: dict[Hashable, dict[int, Access]] = {}
    for access in accesses:
        length = min(maps[access.array.name].vector, width)
        if length > 1 and access.array.type != BOOL and (place := place_in_row(access, axis, maps)):
            row, shift = place
            found.setdefault((row, shift // length), {})[shift % length] = access
    runs = (tuple(access for _, access in sorted(run.items())) for run in found.values())
    return [run for run in runs if len(run) == min(maps[run[0].array.name].vector, width)]


def place_in_row(access: Access, axis: int, maps: Mapping[str, AddressMap]) -> tuple[Hashable, int] | None:
    """Which of its array's contiguous rows it is in, and how far from the patch's index along `axis`."""
    forms = [linear_form(index) for index in access.index]
    along = forms.pop(maps[access.array.name].strides.index(1))
    shift = along.pop(None, 0)
    row = access.array, *(frozenset(form.items()) for form in forms)
    return (row, shift) if along == {Grid("index", axis): 1} else None
