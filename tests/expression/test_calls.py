"""The many ways to call NumPy's functions: each gives NumPy's result, or raises NumPy's class of error."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import anysize as az

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
A, K = rng.normal(size=(4, 5)), rng.integers(-4, 5, (4, 5)).astype(np.int16)
ARRAYS = {
    "a": A,
    "k": K,
    "m": rng.random((4, 5)) > 0.5,  # a mask
    "v": rng.normal(size=5),  # a vector
    "c": rng.normal(size=(4, 4, 5)),  # a cube
    "i": np.array([3, 0, 3]),
    "j": np.array([4, 0, 1, 1]),
    "z": np.array(1.26),  # with no axes
    "e": np.zeros((0, 3)),  # empty
    "w": A + 1j * A[::-1],
    "h": A.astype(np.float16),
    "u": (K * 50).astype(np.uint8),
    "n": np.where(K > 2, np.nan, A),
}
LINES = [
    line for line in Path(__file__).with_name("calls.txt").read_text().splitlines() if line[:1].strip("#")
]
ERRORS = (np.exceptions.AxisError, IndexError, OverflowError, TypeError, ValueError)


def assigned(array, index, values):
    array = array.copy()
    array[index] = values
    return array


def changed(function, array, *args):
    function(array := array.copy(), *args)
    return array


def result_of(call, convert):
    code = compile(call, "<call>", "eval")
    arrays = {name: convert(array.copy()) for name, array in ARRAYS.items() if name in code.co_names}
    return eval(code, {"np": np, "special": special, "assigned": assigned, "changed": changed} | arrays)


def check_same(result, expected, call):
    if isinstance(expected, tuple | list):
        for own, theirs in zip(result, expected, strict=True):
            check_same(own, theirs, call)
    elif isinstance(expected, np.ndarray | np.generic):
        assert isinstance(result, az.Array) or not expected.ndim, call
        tolerance = 30 * np.finfo(expected.dtype).eps if expected.dtype.kind in "fc" else 0
        assert_allclose(np.asarray(result), expected, tolerance, tolerance, err_msg=call, strict=True)
    else:
        assert result == expected, call


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.partition("; ")[0])
def test_each_call(line):
    """It would take several minutes to build all their kernels, so that is left to ANYSIZE_CALLS_ON=cpu."""
    with az.using(os.environ.get("ANYSIZE_CALLS_ON", "python")):
        for call in line.split("; "):
            try:
                expected = result_of(call, np.asarray)
            except ERRORS as error:
                with pytest.raises(next(kind for kind in ERRORS if isinstance(error, kind))):
                    result_of(call, az.asarray)
            else:
                check_same(result_of(call, az.asarray), expected, call)
