"""Tiles, buffers and work-groups for one launch: pure functions of footprints and limits."""
