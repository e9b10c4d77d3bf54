"""Generated kernels on the real device: whole, tiled, staged and segmented runs equal the interpreter's.

Each kernel costs a few builds, so there are few by default. `test_analysis` says how to run more.
"""

from functools import partial

import pytest
from properties.c_kernels import draw_c_kernel
from properties.on_devices import check_devices
from properties.python_kernels import draw_python_kernel
from properties.row_kernels import draw_row_kernel
from properties.search import search


@pytest.fixture
def check(hardware, monkeypatch, eager_compiler):
    # These small arrays then take the paths of large ones.
    monkeypatch.setattr("anysize.launch.reduce._LEAST_FOLDED_ITEMS", 100)
    monkeypatch.setattr("anysize.runtime.opencl.streams._PAGEABLE_BYTES", 256)
    monkeypatch.setattr("anysize.runtime.residence.PORTION_BYTES", 256)
    # So that a device without float64 runs these kernels too.
    monkeypatch.setattr("anysize.compiler.codegen.generate.may_emulate", lambda program: True)
    return partial(check_devices, hardware=hardware)


def test_python_kernels_give_one_answer(check):
    share = search("Python on devices", partial(draw_python_kernel, pieces=5), check, kernels=7)
    assert share["refused"] < 0.3 and share["tiled"] > 0.4


@pytest.mark.parametrize(("reducing", "kernels"), [(False, 3), (True, 2)])
def test_kernels_with_slices_and_vectors_give_one_answer(check, reducing, kernels):
    share = search("rows on devices", partial(draw_row_kernel, reducing=reducing), check, kernels=kernels)
    assert share["finished"] > 0.3


def test_c_kernels_give_one_answer(check):
    share = search("C on devices", draw_c_kernel, check, kernels=2)
    assert share["tiled"] + share["segmented"] > 0.4


def test_reductions_give_one_answer(check):
    share = search("reductions on devices", partial(draw_python_kernel, reducing=True), check, kernels=1)
    assert share["reduced"] > 0.5
