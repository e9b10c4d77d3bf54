"""Write a kernel once; run it on arrays of any size, on any OpenCL device."""
