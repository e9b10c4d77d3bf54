"""Interpolation."""

__all__: list[str] = []
