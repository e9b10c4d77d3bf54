"""Dask's graphs for the ops whose own launches cannot make them, or would make poor ones."""
