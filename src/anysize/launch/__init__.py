"""`f[grid](...)`: the steps from a front end's program to a finished launch."""

from anysize.launch.arguments import is_read_only, may_overlap, without_tensor
from anysize.launch.deferral import is_fusing, lock_views, run_recorded, run_writers_of
from anysize.launch.dispatch import recording
from anysize.launch.kernel import Kernel, Launch
from anysize.report.reports import Plan, Report
from anysize.runtime.foreign import NETCDF_LOCK

__all__ = [
    "NETCDF_LOCK",
    "Kernel",
    "Launch",
    "Plan",
    "Report",
    "is_fusing",
    "is_read_only",
    "lock_views",
    "may_overlap",
    "recording",
    "run_recorded",
    "run_writers_of",
    "without_tensor",
]
