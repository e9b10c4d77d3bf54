"""Devices, their memory and programs, and the executor. The only package that imports PyOpenCL."""
