"""Writes the small files that the manual's examples read into the current folder. It needs the extra `formats`."""

from pathlib import Path

import netCDF4
import numpy as np
import rasterio
import tifffile
from PIL import Image

rng = np.random.default_rng(0)


def write_dem(path):
    """Heights in metres, on a map, with a hole."""
    y, x = np.ogrid[:24, :32]
    heights = (800 + 100 * np.sin(y / 5) * np.cos(x / 7)).astype(np.int16)
    heights[10:13, 20:24] = -9999
    place = {"crs": "EPSG:32611", "transform": rasterio.Affine(30, 0, 440720, 0, -30, 3751320)}
    with rasterio.open(path, "w", height=24, width=32, count=1, dtype="int16", nodata=-9999, **place) as file:
        file.write(heights, 1)


def write_ocean(path):
    """Sea temperatures in four seasons, packed into int16, and missing over land."""
    axes = {
        "time": ("days since 2020-01-01", 91.0 * np.arange(4)),
        "lat": ("degrees_north", np.arange(30.0, 46)),
        "lon": ("degrees_east", np.arange(-40.0, -20)),
    }
    with netCDF4.Dataset(path, "w") as file:
        for name, (units, values) in axes.items():
            file.createDimension(name, len(values))
            coordinate = file.createVariable(name, "f8", name)
            coordinate.units, coordinate[:] = units, values
        sst = file.createVariable("sst", "i2", tuple(axes), fill_value=-32768)
        sst.units, sst.scale_factor = "degC", np.float32(0.01)
        sst[:] = rng.normal(15, 2, sst.shape)
        sst[:, :4, :5] = np.ma.masked


def write_cells(path):
    """A stack of planes from a microscope."""
    sizes = {"axes": "ZYX", "PhysicalSizeZ": 2, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.5}
    tifffile.imwrite(path, rng.poisson(100, (3, 10, 12)).astype(np.uint16), metadata=sizes)


def main():
    writers = {
        "dem.tif": write_dem,
        "ocean.nc": write_ocean,
        "cells.ome.tif": write_cells,
        "photo.jpg": Image.fromarray(rng.integers(0, 256, (8, 12, 3), np.uint8)).save,
        "frames.npy": lambda path: np.save(path, rng.random((3, 8, 10), np.float32)),
    }
    for name, write in writers.items():
        if Path(name).exists():
            print(f"{name} exists already, and was left as it is")
        else:
            write(name)


if __name__ == "__main__":
    main()
