"""Morphology and distance transforms."""

from anysize.ndimage.morphology.structures import generate_binary_structure, iterate_structure

__all__ = ["generate_binary_structure", "iterate_structure"]
