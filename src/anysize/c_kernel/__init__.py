"""OpenCL C as it is, launched like any other kernel."""

from anysize.c_kernel.kernel import opencl_kernel
from anysize.compiler.frontend.c.buffers import LocalMemory

__all__ = ["LocalMemory", "opencl_kernel"]
