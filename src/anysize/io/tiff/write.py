"""Writing TIFF files, whose tiles come in any order.

tifffile lays an uncompressed file out empty, and it is then filled in place. Compressed segments wait in a spool.
GDAL then adds what a map has.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tifffile
from tifffile import COMPRESSION

from anysize.array.array import Array
from anysize.files.atomic import Staging
from anysize.io.blueprint import Blueprint, Unfinished
from anysize.io.origin import Origin
from anysize.io.tiff import geotiff, ome
from anysize.io.tiff.options import description_options, is_unchanged, kind_for, page_options, reductions_of
from anysize.io.tiff.pages import Pages, native_of, pages_for
from anysize.io.tiff.spool import Spool

_TAG_BYTES = 4096  # a generous allowance for each page's header


@dataclass(frozen=True, slots=True, eq=False)
class _Level:
    """One series, or a lower level of one."""

    series: int
    factor: int
    pages: Pages
    options: dict[str, Any]


def create(staging: Staging, blueprints: Sequence[Blueprint]) -> Unfinished:
    kind = kind_for(staging.name, blueprints)
    # ImageJ reads no tiles.
    layouts = [pages_for(each, in_strips=kind == "imagej") for each in blueprints]
    georeferencing = geotiff.Georeferencing(staging.path, blueprints, layouts, kind)
    levels = _levels(kind, blueprints, georeferencing)
    if all(level.pages.compression == COMPRESSION.NONE for level in levels):
        _write(staging.path, kind, levels, [None] * len(levels))
        spools, targets = None, _opened(staging.path, staging.name)
    else:
        spools = [
            Spool(staging.folder / f"spool{k}", staging.name, each.pages) for k, each in enumerate(levels)
        ]
        targets = list(map(Array, spools))
    targets = [target.reshape(level.pages.shape) for target, level in zip(targets, levels, strict=True)]

    def finish(arrays: Sequence[Array]) -> None:
        _fill_lower_levels(levels, targets)
        if spools:
            _write(staging.path, kind, levels, spools)
        for target in targets:
            target._store.close()
        if kind == "ome":
            _keep_ome_description(staging.path, blueprints)
        georeferencing.write(arrays[0])

    full = [target for target, level in zip(targets, levels, strict=True) if level.factor == 1]
    return Unfinished(full, finish, georeferencing.notes, takes_masks=georeferencing.has_one_page)


def plain_tiff(path: Path, name: Path, blueprint: Blueprint) -> Array:
    """An empty picture in strips, for an encoder to read."""
    pages = Pages(blueprint.shape, blueprint.dtype, samples_axis=2 if len(blueprint.shape) > 2 else None)
    _write(path, "shaped", [_Level(0, 1, pages, page_options(pages, blueprint.metadata))], [None])
    return _opened(path, name)[0].reshape(blueprint.shape)


def _levels(
    kind: str, blueprints: Sequence[Blueprint], georeferencing: geotiff.Georeferencing
) -> list[_Level]:
    levels = []
    for number, (blueprint, pages) in enumerate(zip(blueprints, georeferencing.layouts, strict=True)):
        metadata = blueprint.metadata
        factors = [] if georeferencing.is_one_picture or kind == "imagej" else reductions_of(pages, metadata)
        options = page_options(pages, metadata) | description_options(kind, pages, blueprint)
        options["extratags"] += georeferencing.tags_of(metadata, pages)
        if georeferencing.is_one_picture:
            del options["description"]  # tifffile would expect one on each page that GDAL adds
        if kind == "ome":
            options["subifds"] = len(factors)
        options["subfiletype"] = int(native_of(metadata).is_thumbnail and len(blueprints) > 1)
        levels.append(_Level(number, 1, pages, options))
        for factor in factors:
            lower = pages.reduced(factor)
            own = {"description": f'{{"shape": {list(lower.shape)}}}'} if kind == "shaped" else {}
            levels.append(
                _Level(number, factor, lower, page_options(lower, metadata) | own | {"subfiletype": 1})
            )
    return levels


def _write(path: Path, kind: str, levels: Sequence[_Level], spools: Sequence[Spool | None]) -> None:
    nbytes = sum(
        (spool.most_bytes() if spool else level.pages.padded_bytes)
        + math.prod(level.pages.stack) * (_TAG_BYTES + len(level.options["iccprofile"] or b""))
        for level, spool in zip(levels, spools, strict=True)
    )
    # GDAL's overviews and mask may add a half. ImageJ has its own way past 4 GiB, for uncompressed pages.
    is_big = nbytes * 3 // 2 >= 2**32 and (kind != "imagej" or any(spools))
    with tifffile.TiffWriter(path, bigtiff=is_big, imagej=kind == "imagej", ome=kind == "ome") as tiff:
        for level, spool in zip(levels, spools, strict=True):
            tiff.write(spool and spool.encoded(), **level.options)


def _opened(path: Path, name: Path) -> list[Array]:
    with Origin(path, name, None).members() as members:
        return [member.open() for member in members]


def _fill_lower_levels(levels: Sequence[_Level], targets: Sequence[Array]) -> None:
    """With every so many elements, which keeps labels and no-data as they are. Each comes from the least level
    above it that has those elements."""
    for k, (level, target) in enumerate(zip(levels, targets, strict=True)):
        if level.factor > 1:
            above = max(
                j
                for j in range(k)
                if levels[j].series == level.series and not level.factor % levels[j].factor
            )
            step = level.factor // levels[above].factor
            index = [
                slice(None, None, step if axis in level.pages.plane else 1) for axis in range(target.ndim)
            ]
            target[...] = targets[above][tuple(index)]
            target._store.flush()


def _keep_ome_description(path: Path, blueprints: Sequence[Blueprint]) -> None:
    sources = [native_of(each.metadata).description for each in blueprints]
    is_same = all(isinstance(each, ome.Description) for each in sources) and all(
        map(is_unchanged, blueprints)
    )
    if is_same and (xml := ome.merged(sources[0].xml, tifffile.tiffcomment(path), sources)):
        tifffile.tiffcomment(path, xml)
