"""HDF5, through h5py. NetCDF-4 keeps its values in the same way."""
