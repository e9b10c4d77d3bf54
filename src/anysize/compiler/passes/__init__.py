"""Rewrites of a program together with the views of its arrays."""
