"""NetCDF 3 and 4, through netCDF4."""
