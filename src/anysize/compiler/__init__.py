"""From a kernel's source to OpenCL C. Nothing here needs a device."""
