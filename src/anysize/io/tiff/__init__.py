"""TIFF files and their kin, through tifffile: libvips reads neither every depth nor pages that differ."""
