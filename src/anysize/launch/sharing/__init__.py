"""One launch on several devices."""

from anysize.launch.sharing.entry import first_able_job, launch_on_team

__all__ = ["first_able_job", "launch_on_team"]
