"""Every function, on every kind of array, has the bits that it has on NumPy arrays.

Each subpackage's folder has a file, every_array.py, with three names:

- CASES gives a call and its arrays for each function that takes an array. These run in the interpreter, which builds
  no program and takes about a millisecond for each element.
- TILED gives the same for the few that reach all the subpackage's kernels. These run on the real device, whose
  buffers hold 12 KiB, so their arrays should be larger.
- NOT_LAZY names the cases whose results are the host's, whatever the kind of array.
"""

import inspect
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from array_kinds import KINDS, as_kind, assert_same_bits

import anysize as az
from anysize import ndimage
from anysize.compiler.ir import walk
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.nodes import Op, Update
from anysize.job.interpreted import WithoutDevice
from anysize.job.request import Request
from anysize.job.resident import without_resident_arrays

FILES = {
    path.parent.name: runpy.run_path(str(path))
    for path in sorted(Path(__file__).parent.glob("*/every_array.py"))
}


def cases(table):
    return [
        pytest.param(case, name not in file["NOT_LAZY"], id=f"{subpackage}-{name}")
        for subpackage, file in FILES.items()
        for name, case in file[table].items()
    ]


def check(case, is_lazy, kinds, folder, whole, **limits):
    call, *arrays = case
    with az.using(whole):
        expected = call(*map(np.ascontiguousarray, arrays))
    for kind in kinds:
        with az.using(**limits):
            results = call(*(as_kind(kind, each, folder / f"{kind}{k}") for k, each in enumerate(arrays)))
            assert_same_bits(results, expected, kind if is_lazy else None)


@pytest.mark.parametrize("subpackage", FILES)
def test_every_function_has_a_case(subpackage):
    functions = {name: getattr(ndimage, name) for name in getattr(ndimage, subpackage).__all__}
    of_structures = {"generate_binary_structure", "iterate_structure"}
    needed = {name for name, each in functions.items() if inspect.isfunction(each)} - of_structures
    assert needed - FILES[subpackage]["CASES"].keys() == set()


@pytest.mark.parametrize(("case", "is_lazy"), cases("CASES"))
def test_every_kind(tmp_path, case, is_lazy):
    check(case, is_lazy, [*KINDS[1:], "expression"], tmp_path, "python", device="python")


@pytest.mark.parametrize(("case", "is_lazy"), cases("TILED"))
def test_in_tiles(hardware, tmp_path, case, is_lazy):
    limited = hardware.limited(max_alloc="12KiB")
    check(case, is_lazy, KINDS, tmp_path, hardware, device=limited, host_memory="64KiB")


@pytest.mark.parametrize(("case", "is_lazy"), cases("CASES"))
def test_no_kernel_needs_float64_or_its_atomics(hardware, monkeypatch, case, is_lazy):
    """The interpreter runs each launch, once its program has been generated for a device that lacks those."""
    lesser, interpret = hardware.limited(fp64=False, atomics64=False, staged=True), WithoutDevice.run

    def run(placement, request):
        body = request.call.program.body
        has_function = any(isinstance(e, Op) and not BUILTINS[e.name].exact for e in walk.expressions(body))
        has_update = any(isinstance(stmt, Update) for stmt in walk.accesses(body))
        if (has_function or has_update) and 0 not in request.call.grid:  # plain arithmetic runs anywhere
            Request(without_resident_arrays(request.call), lesser, True).prepare(
                lesser, lesser._budget.limits
            )
        return interpret(placement, request)

    monkeypatch.setattr(WithoutDevice, "run", run)
    monkeypatch.setattr(
        "anysize.job.prepare.programs.build", lambda *_: SimpleNamespace(max_group=256, key="")
    )
    call, *arrays = case
    with az.using(az.device("python").limited(fp64=False, atomics64=False)):
        call(*(each.astype(np.float32) if each.dtype == float else each for each in arrays))
