"""What a program does for one launch: the ranges of its values, its footprints, and its conflicts."""
