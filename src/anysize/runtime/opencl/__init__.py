"""The only package that imports PyOpenCL."""

from anysize.runtime.opencl.runtimes import register_installed

register_installed()
