"""Labelling and measuring objects."""

__all__: list[str] = []
