"""The demo of a whole job: from a raw volume of touching cells to a table of them."""

import colorsys
from pathlib import Path
from typing import Any

import numpy as np

import anysize as az
from anysize import ndimage
from anysize.cli.demo.report import confirm, say, timed
from anysize.cli.demo.specimen import SPACING, Specimen
from anysize.io.files import saving_picture

_LEAST_SIZE, _PANEL, _GAP = 32, 512, 8
# Blurring moves a cell's edge, and a neighbour takes a part of it.
_VOLUME_TOLERANCE = 0.35


def segment(volume: Any) -> tuple[Any, Any]:
    """The mask of the cells, and their labels. Each cell grows from the point that lies deepest inside it."""
    smooth = ndimage.gaussian_filter(volume, 1.5)
    mask = ndimage.binary_opening(smooth > ndimage.threshold_otsu(smooth))
    del smooth
    mask = ndimage.binary_fill_holes(mask)
    depth = ndimage.distance_transform_edt(mask)
    peaks = np.asarray(ndimage.peak_local_max(depth, min_distance=6, exclude_border=False))
    markers = az.zeros(volume.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1, dtype=np.int32)
    return mask, ndimage.watershed(-depth, markers, mask=mask)


def run(size: int = 384, output: Path = Path("anysize-cells.png")) -> None:
    if size < _LEAST_SIZE:
        raise az.Error(f"a cell needs a --size of at least {_LEAST_SIZE}")
    specimen = Specimen.of((max(size // 4, _LEAST_SIZE), size, size))
    with saving_picture(output) as write:
        say("Input", f"{'×'.join(map(str, specimen.shape))} uint16, with {len(specimen.cells):,} cells")
        volume = specimen.draw(az.empty(specimen.shape, np.uint16))
        with timed("Segment"):
            mask, labels = segment(volume)
        with timed("Measure"):
            table = ndimage.regionprops_table(
                labels, volume, ("label", "area", "intensity_mean"), spacing=SPACING
            )
        areas, brightness = table["area"], table["intensity_mean"]
        say(
            "Found",
            f"{len(areas):,} cells, of {areas.mean():.0f} µm³ and a brightness of {brightness.mean():.0f} on average",
        )
        confirm(_are_found(specimen, labels, areas), "cells", "those that were drawn, in place and in volume")
        plane = min(specimen.shape[0] // 2, 16)
        write(_panels(*(np.asarray(each[plane, :_PANEL, :_PANEL]) for each in (volume, mask, labels))))
    say("Wrote", f"{output}: one plane of the volume, of its mask and of its labels")


def _are_found(specimen: Specimen, labels: Any, areas: np.ndarray) -> np.ndarray:
    """For each cell: whether a label of its own lies at its centre, with about its volume, and there are no others."""
    *centres, radii, _ = specimen.cells.T
    found = np.asarray(labels[tuple(np.rint(centres).astype(int))])
    volumes = 4 / 3 * np.pi * radii**3 * np.prod(SPACING)
    is_alone = (found > 0) & (np.bincount(found)[found] == 1) & (len(areas) == len(found))
    return np.asarray(is_alone & (abs(np.r_[0, areas][found] / volumes - 1) < _VOLUME_TOLERANCE))


def _panels(plane: np.ndarray, mask: np.ndarray, labels: np.ndarray) -> np.ndarray:
    # Steps of the golden ratio keep the hues of neighbouring numbers apart.
    hues = [colorsys.hsv_to_rgb(k * 0.618 % 1, 0.65, 1) for k in range(256)]
    coloured = np.take(hues, labels % len(hues), axis=0) * (labels > 0)[..., None]
    greys = [each[..., None].repeat(3, axis=-1) for each in (plane / plane.max(), mask)]
    gap = np.ones((len(plane), _GAP, 3))
    shades: np.ndarray = np.rint(255 * np.hstack([greys[0], gap, greys[1], gap, coloured])).astype(np.uint8)
    return shades
