"""The CF conventions, by which the variables of NetCDF, HDF5 and Zarr say what they mean.

Each of those formats reads a file into a `Tree` of groups and variables, and writes one from it.
"""
