"""Arrays that stay on a device: their memory, and the launches on them that nobody waits for.

A launch or a copy that needs the host *claims* its arrays until it ends, which holds up only the threads that use the
same arrays. Each device's `resident_lock` guards its queue and its pieces. It is held while pieces are copied, but
not while a launch runs, and never while the user's code does.
"""
