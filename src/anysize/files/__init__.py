"""Writing a file so that a failure loses nothing, and saying why a file could not be used."""
