"""Writing JPEG and PNG through libvips."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyvips

from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.array.copying import row_bands
from anysize.array.metadata import Colours, Metadata, picture_metadata
from anysize.files.atomic import Staging
from anysize.files.errors import Unsuitable
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.handle import Handle
from anysize.io.layout import Layout
from anysize.io.units import converted
from anysize.io.vips import giving_detail, open_image

KEEP_ICC, KEEP_EXIF = pyvips.ForeignKeep.ICC, pyvips.ForeignKeep.EXIF

# libvips gives every PNG a resolution. Viewers assume this one where a file has none.
_USUAL_PER_MILLIMETRE = 72 / 25.4


@dataclass(frozen=True, slots=True)
class Limits:
    name: str
    longest_side: int
    dtypes: tuple[str, ...]
    colours: tuple[Colours, ...]
    has_alpha: bool

    def passed_by(self, layout: Layout) -> str | None:
        if layout.pages > 1:
            return "holds one page"
        if max(layout.rows, layout.columns) > self.longest_side:
            return f"holds at most {self.longest_side} pixels on a side"
        if layout.dtype.name not in self.dtypes:
            depths = " or ".join(f"{name.removeprefix('uint')}-bit" for name in self.dtypes)
            return f"holds only unsigned {depths} samples"
        if layout.other_channels:
            return "holds no channels beyond those of a colour"
        if layout.colours not in self.colours:
            return f"cannot hold {layout.colours}"
        return "cannot hold alpha" if layout.alpha is not None and not self.has_alpha else None


def per_millimetre(metadata: Metadata) -> tuple[float, float] | None:
    """Pixels across and down, unless it is a map, whose spacing is no size for printing."""
    axes = [metadata.axes[k] for k in map(metadata.find, (Role.X, Role.Y)) if k is not None]
    across, down = (converted(axis.spacing, axis.unit, "mm") for axis in axes)
    return (1 / across, 1 / down) if across and down and not metadata.place else None


def is_metric(metadata: Metadata) -> bool:
    return not any(axis.unit == "in" for axis in metadata.axes)


def create(
    staging: Staging, blueprint: Blueprint, limits: Limits, *, saver: str, start: int = 0, **options: Any
) -> Unfinished:
    """The encoder wants rows in order, and tiles come in any, so they are gathered in a plain TIFF first.

    It begins `start` bytes into the file.
    """
    metadata = blueprint.metadata
    layout = Layout.of(blueprint.shape, blueprint.dtype, metadata)
    if limit := limits.passed_by(layout):
        raise Unsuitable(f"{limits.name} {limit}, and the result is {layout}. Write TIFF (.tif) instead")
    shape = layout.rows, layout.columns, layout.channels
    pixels = _spool(staging.folder / "pixels", staging.name, shape, layout)
    plane = (metadata.find(Role.Y) or 0, metadata.find(Role.X) or 0)
    is_map = any(
        place and place.spans(plane) for place in (metadata.place, metadata.sensor and metadata.sensor.pixels)
    )
    has_sidecar = is_map or any(band.is_packed for band in metadata.bands)
    gdal = import_module("anysize.io.gdal.write") if has_sidecar else None

    def finish(arrays: Sequence[Array]) -> None:
        with ExitStack() as files, staging.path.open("wb") as file, giving_detail():
            image = _loaded(staging.folder / "pixels", staging.name, files)
            if (mask := arrays[0]._mask_band) is not None and _spool_alpha(
                staging, mask.reshape(shape), layout
            ):
                if not limits.has_alpha:
                    raise Unsuitable(f"{limits.name} cannot mark missing pixels. Write PNG or TIFF instead")
                image = _with_alpha(image, _loaded(staging.folder / "alpha", staging.name, files), layout)
            image = _described(image, metadata)
            file.seek(start)
            target = pyvips.Target.new_to_descriptor(file.fileno())
            _interruptibly(image, lambda: pyvips.Operation.call(saver, image, target, **options))
        if gdal:
            gdal.write_sidecar(staging.path, metadata, plane)

    note = f"{limits.name} cannot hold a place or a scale, so they are in {staging.name}.aux.xml, where GDAL looks"
    return Unfinished([pixels.reshape(blueprint.shape)], finish, (note,) * has_sidecar)


def _spool(path: Path, name: Path, shape: tuple[int, int, int], layout: Layout) -> Array:
    """Bare pixels would do, but libvips maps those whole, and they would count as resident memory."""
    from anysize.io.tiff.write import plain_tiff  # reading a JPEG needs no tifffile

    metadata = picture_metadata(layout.channels, layout.colours, layout.alpha)
    return plain_tiff(path, name, Blueprint(shape[: len(metadata.axes)], layout.dtype, metadata)).reshape(
        shape
    )


def _loaded(path: Path, name: Path, files: ExitStack) -> pyvips.Image:
    files.callback(_empty_cache)
    return open_image(files.enter_context(closing(Handle(path, name))), "tiffload_source")


def _empty_cache() -> None:
    """That of libvips' operations would keep the file open, and Windows could not remove it."""
    most = pyvips.cache_get_max()
    pyvips.cache_set_max(0)
    pyvips.cache_set_max(most)


def _spool_alpha(staging: Staging, mask: Array, layout: Layout) -> bool:
    """A pixel that has no valid channel becomes transparent. Returns whether there is one."""
    grey = replace(layout, channels=1, colours=Colours.GREY, alpha=None)
    has_missing, opaque = False, layout.dtype.type(np.iinfo(layout.dtype).max)
    with _spool(staging.folder / "alpha", staging.name, (layout.rows, layout.columns, 1), grey) as alpha:
        for rows in row_bands(mask.shape, mask.itemsize):
            valid = np.logical_or.reduce(np.moveaxis(np.asarray(mask[rows]), -1, 0))
            alpha[rows, :, 0] = valid * opaque
            has_missing |= not valid.all()
    return has_missing


def _with_alpha(image: pyvips.Image, alpha: pyvips.Image, layout: Layout) -> pyvips.Image:
    if layout.alpha is None:
        return image.bandjoin(alpha)
    return image[: layout.alpha].bandjoin(image[layout.alpha] & alpha)


def _described(image: pyvips.Image, metadata: Metadata) -> pyvips.Image:
    resolution = per_millimetre(metadata)
    across, down = resolution or (_USUAL_PER_MILLIMETRE,) * 2
    image = image.copy(xres=across, yres=down)
    unit = "cm" if resolution and is_metric(metadata) else "in"
    image.set_type(pyvips.GValue.gstr_type, "resolution-unit", unit)
    if metadata.display.icc:
        image.set_type(pyvips.GValue.blob_type, "icc-profile-data", metadata.display.icc)
    return image


def _interruptibly(image: pyvips.Image, work: Callable[[], object]) -> None:
    """Work on another thread: Python sees Ctrl-C only between C calls, and this one can take a minute."""
    with ThreadPoolExecutor(1) as pool:
        try:
            pool.submit(work).result()
        except KeyboardInterrupt:
            image.set_kill(True)
            raise
