"""Diagnostics: what a device can really do, whether its driver conforms, and why it does not work."""
