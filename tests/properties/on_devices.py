"""The check that a case gives the interpreter's answer on the real device, under each of its limits."""

import warnings

import numpy as np
from properties.cases import Memory
from properties.reference import error_of, expected_of

import anysize as az
from anysize.job.prepare import Unsupported

_PLANNED = ("device", "strategy", "tiles", "group", "bytes_in", "bytes_out")


def check_devices(case, hardware):
    """Gives the labels that describe the case."""
    devices = [hardware, *(hardware.limited(**limits) for limits in case.limits)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*index above 2\\*\\*24")
        try:
            _, _, reduced = _run(case, az.device("python"))
        except az.KernelError as refusal:
            _check_refusals(case, devices, refusal)
            return {"refused"}
        expected = expected_of(case)
        labels = {"raised" if expected.error else "finished"}
        for device in devices:
            labels |= _check_device(case, device, expected, reduced)
        return labels


def _run(case, device, memory=None):
    """The run-time error, the memory, and the report or the reduced value."""
    memory, returned = memory or Memory(case), []
    launch = case.launch
    with az.using(device):
        if case.reduction:
            error = error_of(lambda: returned.append(launch.reduce(case.reduction, **memory.arguments)))
        else:
            error = error_of(lambda: returned.append(launch(**memory.arguments)))
    return error, memory, returned[0] if returned else None


def _check_refusals(case, devices, refusal):
    for device in devices:
        memory = Memory(case)
        try:
            _run(case, device, memory)
        except az.KernelError as error:
            assert str(error) == str(refusal), f"{device} refuses for another reason: {error}"
        else:
            raise AssertionError(f"{device} runs what the interpreter refuses: {refusal}")
        _check_untouched(case, memory)


def _check_untouched(case, memory):
    assert (memory.bytes == Memory(case).bytes).all(), "a launch that was refused has changed memory"


def _check_device(case, device, expected, reduced):
    memory = Memory(case)
    try:
        error, _, returned = _run(case, device, memory)
    except Unsupported:
        assert not (device.fp64 and device.atomics64), "a device that has every feature refuses a kernel"
        return {"unsupported"}
    except az.TooLargeError:
        assert device.max_alloc < 2**20, "a small launch is too large for a device without limits"
        if not case.reduction:
            _check_untouched(case, memory)
        return {"too large"}
    expected.check(error, memory, device)
    if error:
        return set()
    if case.reduction:
        same = returned.dtype == reduced.dtype and np.array_equal(returned, reduced, equal_nan=True)
        assert same, f"{device} reduces to {returned!r}, and the interpreter to {reduced!r}"
        return {"reduced"}
    _check_report(case, device, returned)
    return {returned.strategy}


def _check_report(case, device, report):
    with az.using(device):
        plan = case.launch.plan(**Memory(case).arguments)
    if report.strategy == "passes":  # whose plan has the figures of the first pass
        assert plan.strategy == "passes", f"{device}:\n{plan}\n{report}"
        plan = report
    for name in _PLANNED:
        assert getattr(plan, name) == getattr(report, name), f"{device}: {name} differs in\n{plan}\n{report}"
    assert report.largest_alloc <= plan.largest_alloc <= device.max_alloc, f"{device}:\n{plan}\n{report}"
    assert report.peak_bytes <= plan.peak_bytes <= device.memory, f"{device}:\n{plan}\n{report}"
    assert np.prod(report.group) <= device.max_group, f"{device}:\n{report}"
