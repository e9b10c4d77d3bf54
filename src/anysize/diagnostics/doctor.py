"""The doctor's checks: each device, the default one, the drivers' files and the imaging libraries."""

import json
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

from anysize.diagnostics.findings import ChildFailed, Finding, run_python
from anysize.diagnostics.icd import check_icd_files
from anysize.runtime.opencl import internals
from anysize.runtime.setup import missing_runtime_advice

_IMAGING = {
    "pyvips": ("JPEG and PNG files", "'pyvips[binary]'"),
    "tifffile": ("TIFF files", "tifffile"),
    "imagecodecs": ("most compressed TIFF files", "imagecodecs"),
}


def examine() -> Iterator[Finding]:
    devices: list[dict[str, str]] = []
    try:
        devices = _ask("list")
    except ChildFailed as failure:
        yield Finding("failed", f"the OpenCL devices cannot be listed: {failure}")
    else:
        yield from map(_check_device, devices)
        yield _check_default() if devices else Finding("failed", "no OpenCL device", missing_runtime_advice())
    if sys.platform == "linux":
        yield from check_icd_files([device["platform"] for device in devices])
    if not internals.KNOWS_PYOPENCL:
        text = "anysize does not know this version of PyOpenCL, so each launch takes some 20 µs longer"
        yield Finding(
            "note", text, "Update anysize, or install the PyOpenCL that its requirements.lock names."
        )
    yield from _check_imaging_libraries()


def _ask(*question: str) -> Any:
    return json.loads(run_python("-m", "anysize.diagnostics.doctor_child", *question))


def _check_device(device: dict[str, str]) -> Finding:
    title = f"{device['id']} {device['name']} ({device['platform']}, driver {device['driver']})"
    try:
        _ask("run", device["id"])
    except ChildFailed as failure:
        cure = "Until that is cured, choose another device with --device or ANYSIZE_DEVICE."
        return Finding("failed", f"{title} cannot run a kernel:\n{failure}", cure)
    from anysize.diagnostics.trials import TRIALS  # whose ops would slow the start of every command

    problems = _problems(device["id"], list(TRIALS))
    working = ", ".join(name for name, problem in problems.items() if not problem)
    text = f"{title} runs a kernel" + f"\nThese give the interpreter's answers: {working}." * bool(working)
    if failures := [f"{name} fails: {problem}" for name, problem in problems.items() if problem]:
        cure = "Update its driver, or choose another device with --device or ANYSIZE_DEVICE."
        return Finding("failed", "\n".join([text, *failures]), cure)
    return Finding("ok", text)


def _problems(device: str, trials: list[str]) -> dict[str, str]:
    """One process runs them all. If that crashes or hangs, each gets its own, to tell which is to blame."""
    try:
        return dict(_ask("try", device, *trials))
    except ChildFailed as failure:
        if len(trials) == 1:
            return {trials[0]: str(failure)}
        return {name: _problems(device, [name])[name] for name in trials}


def _check_default() -> Finding:
    try:
        return Finding("ok", f"the default device is {_ask('default')['name']}")
    except ChildFailed as failure:
        cure = "Correct or unset ANYSIZE_DEVICE and ANYSIZE_LIMITS."
        return Finding("failed", f"there is no default device: {failure}", cure)


def _check_imaging_libraries() -> Iterator[Finding]:
    for module, (files, requirement) in _IMAGING.items():
        if find_spec(module) is None:
            yield Finding(
                "warning", f"{module} is missing, and {files} need it", f"pip install {requirement}"
            )
