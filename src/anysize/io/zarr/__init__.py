"""Zarr 2 and 3: plain arrays, groups as xarray writes them, and OME-Zarr."""
