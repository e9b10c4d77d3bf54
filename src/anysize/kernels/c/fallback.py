"""The launch of an OpenCL C kernel, which falls back on the driver's own build if it cannot be translated."""

import contextlib
import math
import time
from collections.abc import Callable
from typing import Any

from anysize.compiler.frontend.c.signature import in_order
from anysize.compiler.frontend.c.source import Declaration, groups_of
from anysize.errors import Error, KernelError, TooLargeError
from anysize.kernels.base import Launch
from anysize.kernels.c.untranslated import Untranslated, WholeLaunch
from anysize.launch.deferral import is_fusing
from anysize.launch.dispatch import record
from anysize.report.reports import Plan, Report
from anysize.runtime.choice import CHOICE, current
from anysize.runtime.devices import Device, devices
from anysize.warning import warn


class Untranslatable(KernelError):
    """The front end's refusal of something that a driver may well build."""


class OpenCLLaunch(Launch):
    __slots__ = ()
    _kernel: Any

    def __call__(self, /, *args: Any, **kwargs: Any) -> Report:
        started = time.perf_counter()
        try:
            return super().__call__(*args, **kwargs)
        except Untranslatable as error:
            refusal = str(error)
        if is_fusing():
            raise KernelError(f"{refusal}\nOr launch it outside az.fuse(), where it can run whole.")
        report = self._whole(refusal, args, kwargs).run(started)
        if progress := CHOICE.get().progress:
            progress(math.prod(self._grid), math.prod(self._grid))
        return record(report)

    def plan(self, /, *args: Any, **kwargs: Any) -> Plan:
        return self._planned(super().plan, args, kwargs)

    def tune(self, /, *args: Any, **kwargs: Any) -> Plan:
        # Without a translation there is nothing to try: another group might change what the kernel means.
        return self._planned(super().tune, args, kwargs)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        try:
            return super().source(*args, **kwargs)
        except Untranslatable as error:
            refusal = str(error)
        self._whole(refusal, args, kwargs)
        return str(self._kernel._source.driver_text)

    def _planned(self, usual: Callable[..., Plan], args: tuple, kwargs: dict[str, Any]) -> Plan:
        try:
            return usual(*args, **kwargs)
        except Untranslatable as error:
            refusal = str(error)
        return self._whole(refusal, args, kwargs).plan

    def _whole(self, refusal: str, args: tuple, kwargs: dict[str, Any]) -> WholeLaunch:
        """On the current device; or, if it is too small and the user did not choose it, on the next that will do."""
        device, chosen = current()
        try:
            return self._whole_on(device, refusal, args, kwargs)
        except TooLargeError as error:
            for other in () if chosen else devices():
                with contextlib.suppress(Error):
                    whole = self._whole_on(other, refusal, args, kwargs)
                    reason = str(error).splitlines()[0]
                    warn(f"{reason} It runs on {other.name} instead.", RuntimeWarning)
                    return whole
            raise

    def _whole_on(self, device: Device, refusal: str, args: tuple, kwargs: dict[str, Any]) -> WholeLaunch:
        built: tuple[Declaration, Untranslated] = self._kernel._untranslated(device, refusal)
        declaration, kernel = built
        required = groups_of(declaration.function, declaration.group, len(self._grid))
        if self._group and required and self._group not in required:
            raise KernelError(
                f"'{kernel.name}' has reqd_work_group_size{declaration.group}, "
                f"so it cannot run in groups of {self._group[::-1]}"
            )
        group = self._group or next(iter(required), None)
        return WholeLaunch(
            kernel, self._grid[::-1], group and group[::-1], in_order(declaration.function, args, kwargs)
        )
