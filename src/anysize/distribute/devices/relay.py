"""Work that one device does by itself, passed on to the next if that one cannot do it or fails."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from anysize.compiler.ir.call import Call
from anysize.compiler.ir.types import Number
from anysize.compiler.passes.binding import View
from anysize.distribute.devices.hazards import updated_array
from anysize.errors import DeviceError, Error, TooLargeError
from anysize.job.execute import run_job
from anysize.job.groups import GroupRefused
from anysize.job.job import Job, Unsupported, make_job
from anysize.report.reports import Report
from anysize.runtime.choice import Progress
from anysize.runtime.devices import Device


@dataclass(slots=True)
class Errand:
    """One launch on a team, with what it gathers on the way."""

    call: Call
    scalars: list[Number]
    progress: Progress | None
    started: float
    # Taken once, before any result lands, whichever devices come to read them.
    snapshots: dict[View, Any] = field(default_factory=dict)
    # Why a device dropped out.
    errors: dict[Device, Error] = field(default_factory=dict)

    def keep_group_of(self, job: Job) -> None:
        """Where a kernel's meaning depends on its group, every device must run the same one."""
        if job.compiled.arrangement.binding.group and job.fixed:
            self.call = replace(self.call, groups=(job.fixed,))


def run_alone(errand: Errand, job: Job) -> Report | None:
    """None if the device dropped out, and another may start afresh."""
    try:
        return run_job(
            job, errand.call, errand.scalars, errand.progress, errand.started, None, errand.snapshots
        )
    except DeviceError as error:
        if name := updated_array(job):
            raise cannot_go_on(error, name) from error
        errand.errors[job.device] = error
    except TooLargeError as error:
        errand.errors[job.device] = error
    errand.keep_group_of(job)
    return None


def relay(errand: Errand, devices: Sequence[Device]) -> tuple[Device, Report]:
    """Run the call on the first of the devices that gets through it. If none does, the first error stands."""
    for device in devices:
        if device not in errand.errors:
            try:
                job = make_job(errand.call, errand.scalars, device, device._budget.limits)
            except (DeviceError, TooLargeError) as error:
                errand.errors[device] = error
                continue
            if report := run_alone(errand, job):
                return device, report
    errors = list(errand.errors.values())
    raise next(filter(is_failure, errors), errors[0])


def is_failure(error: BaseException) -> bool:
    """Whether the device is at fault, rather than short of what the kernel needs."""
    return isinstance(error, DeviceError) and not isinstance(error, Unsupported | GroupRefused)


def reason_of(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".:")


def cannot_go_on(error: DeviceError, name: str) -> DeviceError:
    return DeviceError(
        f"{error}\nThe other devices cannot take over, since it may have updated a part of '{name}' already. "
        f"Restore '{name}', and launch again without this device."
    )
