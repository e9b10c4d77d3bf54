"""GeoTIFFs for tests, which GDAL writes."""

import numpy as np
import rasterio
from affine import Affine

TRANSFORM = Affine(30, 0, 440720, 0, -20, 3751320)
CRS = "EPSG:32611"


def heights(shape=(60, 80), dtype=np.int16):
    """From 300 to 700, with a hole of -9999."""
    values = np.random.default_rng(0).integers(300, 701, shape).astype(dtype)
    values[..., 20:31, 30:45] = -9999
    return values


def write_map(path, values, *, mask=None, overviews=(), change=lambda dataset: None, **options):
    bands = values if values.ndim == 3 else values[None]
    count, height, width = bands.shape
    options = {"driver": "GTiff", "crs": CRS, "transform": TRANSFORM} | options
    with rasterio.open(
        path, "w", count=count, height=height, width=width, dtype=bands.dtype, **options
    ) as file:
        file.write(bands)
        if mask is not None:
            file.write_mask(mask)
        change(file)
        if overviews:
            file.build_overviews(overviews)
    return path
