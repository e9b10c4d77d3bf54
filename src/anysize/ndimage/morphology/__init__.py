"""Morphology and distance transforms."""

__all__: list[str] = []
