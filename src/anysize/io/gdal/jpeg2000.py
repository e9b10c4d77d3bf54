"""JPEG 2000 files, which GDAL decodes a block at a time."""

import numpy as np

from anysize.array.array import Array
from anysize.array.metadata import Colours, Display, picture_metadata
from anysize.io.gdal.dataset import Bands, opened
from anysize.io.gdal.read import with_gdal_metadata
from anysize.io.origin import Origin

_DRIVER = "JP2OpenJPEG"


def open_array(origin: Origin) -> Array:
    pixels = Array(Bands(origin.path, _DRIVER, origin.name)).transpose(1, 2, 0)
    with opened(origin.path, _DRIVER) as dataset:
        kinds = [each.name for each in dataset.colorinterp]
        palette = _palette(dataset.colormap(1)) if kinds[0] == "palette" else None
        bits = int(dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0)) or None
    # A bare codestream does not say what its components are.
    is_rgb = tuple(kinds[:3]) == Colours.RGB.value or kinds == ["undefined"] * 3
    colours = Colours.RGB if is_rgb else Colours.GREY
    alpha = kinds.index("alpha") if "alpha" in kinds else None
    metadata = picture_metadata(len(kinds), colours, alpha, Display(palette=palette, bits=bits))
    array = (pixels if len(kinds) > 1 else pixels[..., 0])._described(metadata)
    array = with_gdal_metadata(array, origin.path, _DRIVER)
    # Every JPEG 2000 file has lower resolutions, whether or not its maker wanted a pyramid.
    metadata = array._metadata.with_axis(0, reductions=()).with_axis(1, reductions=())
    return array._described(metadata, array._description.mask)


def _palette(colours: dict[int, tuple[int, ...]]) -> np.ndarray:
    return np.array([colours[k][:3] for k in sorted(colours)], np.uint16).T * np.uint16(257)
