"""The front end of array expressions: NumPy's functions, with NumPy's types, run on values that write IR."""
