"""What goes through GDAL, by way of rasterio: the place on a map, masks, overviews and JPEG 2000."""
