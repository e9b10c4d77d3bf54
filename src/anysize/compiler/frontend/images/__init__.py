"""Images as arrays of words, and OpenCL's rules for reading and writing them, which both languages share."""
