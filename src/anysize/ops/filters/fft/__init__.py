"""Correlation with large windows, through the Fourier transforms of overlapping blocks."""
