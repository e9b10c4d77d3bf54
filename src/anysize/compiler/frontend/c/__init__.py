"""The OpenCL C front end: `parse` reads a kernel, `translate` lowers it, and `signature` binds arguments.

Only `parse`, and the modules that it imports, load libclang.
"""
