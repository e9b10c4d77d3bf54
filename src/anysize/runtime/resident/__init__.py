"""Arrays that stay on a device: their memory, and the launches on them that nobody waits for.

One lock, `pending.LOCK`, guards all of it.
"""
