"""The way from a request to its report, and the launches that are deferred, repeated, reduced or tuned."""

from anysize.launch.arguments import is_read_only, may_overlap, without_tensor
from anysize.launch.deferral import is_fusing, lock_views, run_recorded, run_writers_of
from anysize.launch.dispatch import recording
from anysize.report.reports import Plan, Report
from anysize.runtime.foreign import NETCDF_LOCK

__all__ = [
    "NETCDF_LOCK",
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
