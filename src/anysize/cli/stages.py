"""A chain of filters, divided into stages. Each reads one whole array, and writes the next."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

import anysize as az
from anysize.array.axes import Role
from anysize.array.metadata import Metadata
from anysize.cli.filter_calls import Call
from anysize.compiler.ir.call import Shape
from anysize.opkit import Kind


@dataclass(frozen=True, slots=True)
class Product:
    """What a stage gives."""

    shape: Shape
    depth: np.dtype  # the type that it would be rounded to, were it the last
    metadata: Metadata
    has_missing: bool
    is_derived: bool = False  # whether a filter chose the type, as for a mask, labels or distances
    is_exact: bool = False  # whether no filter has run yet

    @property
    def dtype(self) -> np.dtype:
        """Between stages. Alpha counts in the steps of its own type."""
        is_rounded = (
            self.is_derived or self.is_exact or self.metadata.alpha is not None
        ) and not self.has_missing
        return self.depth if is_rounded else np.promote_types(self.depth, np.float32)


@dataclass(frozen=True, slots=True)
class Stage:
    """Filters with windows, which stream together; or one that needs each page whole. With none, it copies."""

    calls: tuple[Call, ...]
    is_streamed: bool
    product: Product


def plan_stages(
    calls: Sequence[Call], source: Product, roles: Sequence[Role], copies_first: bool
) -> list[Stage]:
    """With `copies_first`, the first stage streams, even if it has nothing to do but copy."""
    stages = [Stage((), True, source)] if copies_first else []
    for call in calls:
        before = stages[-1].product if stages else source
        if not _streams(call):
            stages.append(Stage((call,), False, _of_whole_pages(call, before, roles)))
            continue
        earlier = stages.pop().calls if stages and stages[-1].is_streamed else ()
        stages.append(Stage((*earlier, call), True, _of_windows(call, before)))
    return stages


def _streams(call: Call) -> bool:
    """Whether it fills an output of any type with values like the image's, and can leave pages and channels apart."""
    declaration = call.filter.declaration
    if "output" in call.arguments or call.paired or not declaration or call.filter.shape_of:
        return False
    return bool(
        declaration.command or (declaration.result.prepare and call.filter.takes("axes") and call.keeps_units)
    )


def _of_windows(call: Call, before: Product) -> Product:
    command, metadata = call.filter.command, before.metadata
    call.dtype(before.dtype)
    if command and command.kind is Kind.EDGES:
        metadata = metadata.with_bands(lambda band: replace(band, scale=abs(band.scale)))
    is_fractional = before.is_derived and command and command.kind is not Kind.RANK
    depth = np.promote_types(before.depth, np.float32) if is_fractional else before.depth
    return replace(before, depth=depth, is_exact=False, metadata=_with_offsets(call, metadata))


def _of_whole_pages(call: Call, before: Product, roles: Sequence[Role]) -> Product:
    axes = [k for k in map(before.metadata.find, roles) if k is not None]
    dtype, shape = call.dtype(before.dtype), np.array(before.shape)
    shape[axes] = call.shape(tuple(before.shape[k] for k in axes))
    if not shape.all():
        raise az.Error(
            f"{call.filter.name} would leave nothing: its result has the shape {tuple(shape.tolist())}"
        )
    after = replace(before, shape=tuple(shape.tolist()), is_exact=False)
    if after.shape != before.shape:
        after = replace(after, metadata=_resized(call, before, after.shape))
    if call.keeps_units:
        after = replace(after, metadata=_with_offsets(call, after.metadata))
        return replace(after, depth=dtype, is_derived=True) if "output" in call.arguments else after
    # The levels of a pyramid are means, which labels and masks cannot take.
    bare = after.metadata.for_other_values()
    bare = replace(bare, axes=tuple(replace(axis, reductions=()) for axis in bare.axes))
    return Product(after.shape, dtype, bare, has_missing=False, is_derived=True)


def _with_offsets(call: Call, metadata: Metadata) -> Metadata:
    """A packed value's offset passes through a filter as a flat picture does, so a derivative has none."""
    if not any(band.offset for band in metadata.bands) or call.paired or call.filter.shape_of:
        return metadata
    gain = round(call.gain(), 9)
    return metadata.with_bands(lambda band: replace(band, offset=band.offset * gain + 0.0))


def _resized(call: Call, before: Product, shape: Shape) -> Metadata:
    """Only a zoom, which is what has a `grid_mode`, says where its elements lie."""
    if not call.filter.takes("grid_mode"):
        return before.metadata.fitted(before.shape, shape)
    return before.metadata.resampled(before.shape, shape, keeps_ends=not call.arguments.get("grid_mode"))
