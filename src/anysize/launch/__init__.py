"""`f[grid](...)`: the steps from a front end's program to a finished launch."""

from anysize.launch.kernel import Kernel, Launch
from anysize.launch.report import Plan, Report
from anysize.launch.start import recording

__all__ = ["Kernel", "Launch", "Plan", "Report", "recording"]
