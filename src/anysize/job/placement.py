"""Where a request runs: on its device, or on the next one that is able to run it."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from anysize.errors import DeviceError, Error, TooLargeError
from anysize.job.cache import find_job
from anysize.job.execute import execute
from anysize.job.job import Job
from anysize.job.prepare import Unsupported
from anysize.job.request import Request
from anysize.report.reports import Plan, Report
from anysize.runtime.devices import Device, devices
from anysize.warning import warn


class Placement:
    """On one device. One that the user has not chosen is left, with a warning, if it cannot run the request."""

    # What a device may meet that leaves the request to the next.
    excusable: tuple[type[Error], ...] = (TooLargeError, Unsupported)
    # Whether other processes do the work, so that a fused block cannot hold it back.
    is_remote = False
    # How it finds the first partial results of `.reduce`, if not by an ordinary launch.
    partials: Callable[..., Any] | None = None

    def run(self, request: Request) -> Report:
        return self.run_from(self.job_for(request), request)[1]

    def plan(self, request: Request) -> Plan:
        return replace(self.job_for(request).plan)

    def job_for(self, request: Request) -> Job:
        """That of the first device that can prepare one. If none can, the first one's error stands."""
        while device := self.next_device(request):
            try:
                return find_job(request, device)
            except self.excusable as error:
                request.errors[device] = error
        raise self.chief_error(request)

    def run_from(self, job: Job, request: Request) -> tuple[Job, Report]:
        """Run the job, or if its device drops out, the next device's. Also gives the one that got through."""
        while True:
            if job.warnings or request.errors:
                for message in self.warnings(job, request):
                    warn(message, RuntimeWarning)
            try:
                return job, execute(job, request)
            except self.excusable as error:
                if isinstance(error, DeviceError) and (name := updated_array(job)):
                    raise cannot_go_on(error, name) from error
                request.errors[job.device] = error
                keep_group(job, request)
                job = self.job_for(request)

    def next_device(self, request: Request) -> Device | None:
        """The best one that has not dropped out."""
        if not request.errors:
            return request.device
        tried = {device.id for device in request.errors}
        return None if request.is_chosen else next((each for each in devices() if each.id not in tried), None)

    def chief_error(self, request: Request) -> Error:
        return next(iter(request.errors.values()))

    def warnings(self, job: Job, request: Request) -> Iterable[str]:
        yield from job.warnings
        if error := request.errors.get(request.device):
            name, reason = request.call.program.name, str(error).splitlines()[0]
            yield f"'{name}' runs on {job.device.name} instead of {request.device.name}, because {reason}"


def keep_group(job: Job, request: Request) -> None:
    """Where a kernel's meaning depends on its group, every device must run the same one."""
    if job.arrangement.binding.group and job.fixed:
        request.call = replace(request.call, groups=(job.fixed,))


def updated_array(job: Job) -> str | None:
    """The name of an array that the job both reads and writes. With none, work may be run again."""
    return next(
        (each.name for each in job.arrangement.problem.footprints if each.is_read and each.is_written), None
    )


def cannot_go_on(error: DeviceError, name: str) -> DeviceError:
    return DeviceError(
        f"{error}\nThe other devices cannot take over, since it may have updated a part of '{name}' already. "
        f"Restore '{name}', and launch again without this device."
    )
