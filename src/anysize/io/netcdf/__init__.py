"""NetCDF 3 and 4, through netCDF4."""

import netCDF4  # noqa: F401 - before h5py, so that without either the message names the extra that has both
