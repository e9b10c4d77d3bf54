"""`f[grid](...)`: the steps from a front end's program to a finished launch."""

from anysize.launch.arguments import is_read_only, may_overlap, without_tensor
from anysize.launch.fusion import is_fusing, lock_views, run_recorded, run_writers_of
from anysize.launch.kernel import Kernel, Launch
from anysize.launch.report import Plan, Report
from anysize.launch.resident_array import ResidentArray
from anysize.launch.start import recording
from anysize.runtime.foreign import NETCDF_LOCK

__all__ = [
    "NETCDF_LOCK",
    "Kernel",
    "Launch",
    "Plan",
    "Report",
    "ResidentArray",
    "is_fusing",
    "is_read_only",
    "lock_views",
    "may_overlap",
    "recording",
    "run_recorded",
    "run_writers_of",
    "without_tensor",
]
