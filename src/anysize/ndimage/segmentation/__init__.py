"""Watersheds, reconstruction and peaks."""

__all__: list[str] = []
