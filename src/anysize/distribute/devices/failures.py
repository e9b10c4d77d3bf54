"""Why a device took no part in a launch, or dropped out of it."""

from anysize.errors import DeviceError
from anysize.job.groups import GroupRefused
from anysize.job.prepare import Unsupported


def is_failure(error: BaseException) -> bool:
    """Whether the device is at fault, rather than short of what the kernel needs."""
    return isinstance(error, DeviceError) and not isinstance(error, Unsupported | GroupRefused)


def reason_of(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".:")
