"""How an array that says nothing of its axes is laid out as the pages of a TIFF."""

from dataclasses import replace

from anysize.io.blueprint import Blueprint
from anysize.io.errors import Unsuitable
from anysize.io.formats import TIFF, check_holds
from anysize.io.layout import Colour, Layout
from anysize.io.metadata import Metadata
from anysize.ir.call import Shape

TILE_STEP = 16  # TIFF 6.0 wants the sides of a tile to be multiples of this
_TILE = 256
_LEAST_TILED_SIDE = 2048


def layout_for(blueprint: Blueprint, must_tile: bool) -> Layout:
    shape, dtype = blueprint.shape, blueprint.dtype
    if len(shape) < 2 or 0 in shape:
        raise Unsuitable(f"TIFF needs rows and columns, and the shape is {shape}. Write .npy or Zarr instead")
    if dtype.kind == "b" or dtype.char in "gG":
        raise Unsuitable(
            f"TIFF cannot hold {dtype} here. Choose another dtype, or write .npy or Zarr instead"
        )
    model = blueprint.like._store.page if blueprint.like is not None else None
    layout = _with_channels(blueprint, model)
    layout = replace(layout, tile=_tile(blueprint, layout, must_tile))
    check_holds(TIFF, [layout])
    return replace(layout, metadata=_metadata(blueprint, model, layout)) if model else layout


def _with_channels(blueprint: Blueprint, model: Layout | None) -> Layout:
    """As the model has them, if it can. Otherwise they are a short last axis, or one that the tiles span."""
    shape, dtype = blueprint.shape, blueprint.dtype
    if (
        model
        and model.channels > 1
        and len(shape) > 2
        and shape[-3 if model.planar else -1] == model.channels
    ):
        rows, columns = shape[-2:] if model.planar else shape[-3:-1]
        return Layout(
            rows, columns, model.channels, dtype, model.colour, model.alpha, shape[:-3], planar=model.planar
        )
    chunks = blueprint.chunks or ()
    is_tiled_with_channels = len(chunks) == len(shape) > 2 and chunks[-3] > 1
    if len(shape) > 2 and (shape[-1] <= 4 or is_tiled_with_channels):
        rows, columns, channels = shape[-3:]
        colour, alpha = Colour.RGB if channels in (3, 4) else Colour.GREY, 3 if channels == 4 else None
        return Layout(rows, columns, channels, dtype, colour, alpha, shape[:-3], lone_channel_axis=True)
    return Layout(shape[-2], shape[-1], 1, dtype, Colour.GREY, stack=shape[:-2])


def _tile(blueprint: Blueprint, layout: Layout, must_tile: bool) -> tuple[int, int] | None:
    if blueprint.chunks:
        if not (tile := _tile_in(blueprint.chunks, layout)):
            raise Unsuitable(
                f"TIFF cannot have chunks of {blueprint.chunks}: a tile lies in one page, and its sides are "
                f"multiples of {TILE_STEP}. Give such as {(_TILE, _TILE)}, or write Zarr instead"
            )
        return tile
    if (
        blueprint.like_chunks
        and (tile := _tile_in(blueprint.like_chunks, layout))
        and tile[1] < layout.columns
    ):
        return tile
    if must_tile or min(layout.rows, layout.columns) >= _LEAST_TILED_SIDE:
        rows, columns = (min(_TILE, -(-n // TILE_STEP) * TILE_STEP) for n in (layout.rows, layout.columns))
        return rows, columns
    return None


def _tile_in(chunks: Shape, layout: Layout) -> tuple[int, int] | None:
    """From the rows and columns alone, or from a side for each axis."""
    if len(chunks) > 2 and len(layout.stored_shape) > len(layout.stack) + 2 and not layout.planar:
        if chunks[-1] < layout.channels:
            return None
        chunks = chunks[:-1]
    if len(chunks) < 2 or any(side != 1 for side in chunks[:-2]):
        return None
    return None if chunks[-2] % TILE_STEP or chunks[-1] % TILE_STEP else (chunks[-2], chunks[-1])


def _metadata(blueprint: Blueprint, model: Layout, layout: Layout) -> Metadata:
    """Of the model's, what is still true: its place on the map is not, once it has been cropped."""
    assert blueprint.like is not None
    metadata, selection = model.metadata, blueprint.like._selection
    if layout.colour is not model.colour:
        metadata = metadata.without_profile()
    # Every store of pictures ends in rows, columns and channels.
    plane = [axis for axis in selection.axes if axis in (selection.rank - 3, selection.rank - 2)]
    picks = [selection.picks[axis] for axis in plane]
    is_same_size = [len(pick) for pick in picks] == [layout.rows, layout.columns]
    if not is_same_size or any(abs(pick.step) != 1 for pick in picks):
        metadata = replace(metadata, resolution=None)
    if not is_same_size or plane != sorted(plane) or picks != [range(model.rows), range(model.columns)]:
        metadata = replace(metadata, geotiff=())
    return metadata
