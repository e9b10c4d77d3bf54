"""One launch on several devices, or on a cluster."""
