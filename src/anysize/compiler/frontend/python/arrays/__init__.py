"""Arrays as values: rows, slices and small matrices, which all come down to loads, stores and scalars."""
