"""Filters."""

__all__: list[str] = []
