"""The only package that imports PyOpenCL."""

from anysize.runtime.opencl.runtimes import keep_loops_whole, register_installed

register_installed()
keep_loops_whole()
