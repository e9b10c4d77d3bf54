"""Generated kernels without a device: footprints hold every access, and specialising changes no result.

ANYSIZE_FUZZ_SCALE multiplies the count of kernels in all of this folder, and ANYSIZE_FUZZ_SEED picks others.
With `-s`, each property prints how many it checked. For more than 10,000 kernels:

    ANYSIZE_FUZZ_SCALE=100 ANYSIZE_FUZZ_SEED=1 pytest -s tests/properties/test_analysis.py
"""

from functools import partial

from properties.c_kernels import draw_c_kernel
from properties.plain_python import check_plain
from properties.python_kernels import draw_python_kernel
from properties.row_kernels import draw_row_kernel
from properties.search import search
from properties.specialised import check_analysis


def test_analysis_of_python_kernels_is_sound():
    share = search("analysis of Python", draw_python_kernel, check_analysis, kernels=90)
    assert share["refused"] < 0.2 and share["tiled"] > 0.5
    assert share["interior"] > 0.3 and share["overwritten"] > 0.3


def test_analysis_of_c_kernels_is_sound():
    share = search("analysis of C", draw_c_kernel, check_analysis, kernels=15)
    assert share["refused"] < 0.2 and share["tiled"] > 0.3


def test_analysis_of_slices_and_vectors_is_sound():
    share = search("analysis of rows", draw_row_kernel, check_analysis, kernels=15)
    assert share["refused"] < 0.3 and share["tiled"] > 0.3


def test_the_interpreter_agrees_with_plain_python():
    share = search("plain Python", partial(draw_python_kernel, plain=True), check_plain, kernels=25)
    assert share["finished"] > 0.6
