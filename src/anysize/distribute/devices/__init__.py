"""One launch on several devices."""

from anysize.distribute.devices.entry import first_able_job, launch_on_team

__all__ = ["first_able_job", "launch_on_team"]
