"""One launch on several devices."""

from anysize.distribute.devices.placement import placement_on

__all__ = ["placement_on"]
