"""A launch's resident arrays, as the planner sees them on a GPU."""

from dataclasses import replace

from anysize.compiler.ir.call import Call
from anysize.compiler.passes.binding import View
from anysize.plan.paging import piece_bytes, without_owners
from anysize.plan.problem import Limits
from anysize.plan.windows import Layout, Pages


def placement(call: Call) -> tuple:
    """What a plan relies on: each resident array's allocation, and its place there."""
    owners: dict[int, int] = {}
    return tuple(
        [
            (
                k,
                owners.setdefault(allocation.serial, k),
                allocation.nbytes,
                call.arrays[k].ctypes.data - allocation.address,
            )
            for k, allocation in call.allocations.items()
        ]
    )


def paged_layouts(call: Call, views: tuple[View, ...], limits: Limits) -> list[Layout | None]:
    """None for an array that is the host's, or that must be spilled with all the other views of its memory."""
    places = {k: rest for k, *rest in placement(call)}
    layouts: list[Layout | None] = []
    spilled = set()
    for view in views:
        if view.argument not in places or not places[view.argument][1]:
            layouts.append(None)
            continue
        owner, nbytes, offset = places[view.argument]
        piece, address = piece_bytes(nbytes, *limits.stated), offset + view.offset
        is_aligned = not any(step % view.itemsize for step in (address, *view.strides))
        if (
            view.snapshot
            or piece > limits.max_alloc
            or not (is_aligned and call.arrays[view.argument].dtype.isnative)
        ):
            spilled.add(owner)
        layouts.append(
            Layout(
                view.shape,
                view.strides,
                view.itemsize,
                True,
                None,
                address,
                pages=Pages(owner, piece, nbytes),
            )
        )
    return [
        layout and _own_pieces(layout, view, number)
        for number, (layout, view) in enumerate(zip(without_owners(layouts, spilled), views, strict=True))
    ]


def _own_pieces(layout: Layout, view: View, number: int) -> Layout:
    """A snapshot is a copy of the pieces, made on the GPU."""
    assert layout.pages
    return (
        layout if view.copied is None else replace(layout, pages=layout.pages._replace(snapshot=1 + number))
    )
