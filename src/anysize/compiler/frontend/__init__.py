"""From the user's source, in Python or OpenCL C, to the IR."""
