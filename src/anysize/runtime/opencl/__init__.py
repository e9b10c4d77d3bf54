"""The only package that imports PyOpenCL."""
