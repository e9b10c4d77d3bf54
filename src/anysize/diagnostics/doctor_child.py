"""The doctor's child process: everything that touches a driver. It prints one line of JSON, or fails.

python -m anysize.diagnostics.doctor_child list | default | run ID | try ID TRIAL...
"""

import json
import sys
from typing import Any

import numpy as np

from anysize import public as az
from anysize.diagnostics.identity import identity
from anysize.diagnostics.trials import problem_with
from anysize.runtime.devices import Device
from anysize.runtime.setup import linker_problem


@az.kernel
def _affine(out: Any) -> None:
    i = az.index()
    out[i] = 3 * i + 1


def _run(device: Device) -> None:
    if problem := linker_problem(device):
        raise az.DeviceError(problem)
    out = np.zeros(1000, np.int32)
    with az.using(device):
        _affine[out.size](out)
    if not np.array_equal(out, 3 * np.arange(out.size) + 1):
        raise az.DeviceError("a test kernel gave the wrong answer")


def _answer(question: list[str]) -> object:
    match question:
        case ["list"]:
            return [identity(device) for device in az.devices()]
        case ["default"]:
            return identity(az.device())
        case ["run", selector]:
            _run(az.device(selector))
            return True
        case ["try", selector, *names]:
            return {name: problem_with(name, az.device(selector)) for name in names}
    raise SystemExit(__doc__)


if __name__ == "__main__":
    try:
        print(json.dumps(_answer(sys.argv[1:])))
    except az.Error as error:
        sys.exit(str(error))
