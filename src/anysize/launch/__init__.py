"""`f[grid](...)`: the steps from a front end's program to a finished launch."""

from anysize.launch.kernel import Kernel, Launch, recording
from anysize.launch.report import Plan, Report

__all__ = ["Kernel", "Launch", "Plan", "Report", "recording"]
