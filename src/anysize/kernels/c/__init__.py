"""OpenCL C as it is, launched like any other kernel."""

from anysize.compiler.frontend.c.buffers import LocalMemory
from anysize.kernels.c.kernel import opencl_kernel

__all__ = ["LocalMemory", "opencl_kernel"]
