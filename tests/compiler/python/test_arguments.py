"""Matching a launch's arguments to a kernel's parameters."""

import array

import numpy as np
import pytest
from compiler.python.harness import bind, run
from numpy.typing import NDArray

from anysize import language as az
from anysize.compiler.ir.types import BOOL, F32, F64, I64, U8, U64
from anysize.errors import KernelError


def scale(src, dst, factor=2, *, offset=0):
    i = az.index()
    dst[i] = src[i] * factor + offset


class Dataset:
    """Like an HDF5 dataset: converting it would load all of it."""

    def __init__(self, data):
        self._data, self.shape, self.dtype = data, data.shape, data.dtype

    def __getitem__(self, index):
        return self._data[index].copy()

    def __array__(self, dtype=None, copy=None):
        raise AssertionError("loaded whole")


class Wrapper:
    def __init__(self, data, copies):
        self._data, self._copies = data, copies

    def __array__(self, dtype=None, copy=None):
        return self._data.copy() if self._copies else self._data


SRC = np.arange(3.0)


def test_position_keyword_and_default():
    dst = np.zeros(3)
    run(scale, 3, SRC, dst)
    assert dst.tolist() == [0, 2, 4]
    run(scale, 3, offset=1, dst=dst, factor=0.5, src=SRC)
    assert dst.tolist() == [1, 1.5, 2]


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "words"),
    [
        ((SRC,), {}, TypeError, "missing a required argument: 'dst'"),
        ((SRC, SRC, 1, 2), {}, TypeError, "too many positional"),
        ((SRC, SRC), {"src": SRC}, TypeError, "multiple values"),
        ((SRC, SRC), {"gain": 1}, TypeError, "unexpected keyword argument 'gain'"),
        (([1, 2], SRC), {}, TypeError, r"'src' of scale\(\) is a list.*np.asarray"),
        ((SRC.astype("m8[s]"), SRC), {}, TypeError, "'src'.*timedelta64"),
        ((SRC.astype(object), SRC), {}, TypeError, "dtype object"),
        ((np.array(["a"], np.dtypes.StringDType()), SRC), {}, TypeError, "StringDType"),
        ((np.zeros((1,) * 6), SRC), {}, ValueError, "6 dimensions"),
        ((SRC, SRC, 2**64), {}, ValueError, "'factor'.*64 bits"),
        ((SRC, Dataset(SRC)), {}, TypeError, "'dst'.*Dataset can only be an input"),
        ((SRC, Wrapper(SRC, copies=True)), {}, TypeError, "can only be an input"),
    ],
)
def test_a_bad_argument_is_a_kernel_error_and_the_natural_one(args, kwargs, error, words):
    with pytest.raises(error, match=words) as caught:
        bind(scale, 3, *args, **kwargs)
    assert isinstance(caught.value, KernelError)


@pytest.mark.parametrize(
    ("value", "type"),
    [(1, I64), (2**63, U64), (True, BOOL), (0.5, F64), (np.float32(0.5), F32), (np.uint8(3), U8)],
)
def test_the_type_of_a_scalar(value, type):
    call = bind(scale, 3, SRC, SRC, value)
    assert (call.program.scalars[0].type, call.scalars[0]) == (type, value)


def test_arrays_pass_through_untouched(tmp_path):
    mapped = np.memmap(tmp_path / "data", np.int16, "w+", shape=3)
    for given in (mapped, SRC[::-1], SRC.astype(">f4"), SRC.astype(np.longlong), Dataset(SRC)):
        assert bind(scale, 3, given, SRC).arrays[0] is given


def test_inputs_and_outputs_that_are_not_numpy_arrays():
    buffer, held = array.array("i", [0, 0, 0]), np.zeros(3)
    run(scale, 3, bytes([1, 2, 3]), buffer)
    run(scale, 3, Wrapper(SRC, copies=True), Wrapper(held, copies=False))
    assert (buffer.tolist(), held.tolist()) == ([2, 4, 6], [0, 2, 4])


@pytest.mark.parametrize("wrap", [lambda z: z, Dataset])
def test_a_complex_array_of_any_layout_is_seen_as_pairs(wrap):
    src, dst = (np.arange(6) * (1 + 2j)).astype(">c8")[::-2], np.zeros(3, complex)
    run(scale, 3, wrap(src), dst, np.complex64(1j))
    np.testing.assert_array_equal(dst, src * 1j)


def test_annotations_convert_scalars_and_check_arrays():
    def annotated(a: NDArray[np.float32], x: az.float32, y: "float", n: int, small: az.uint8 = 1):
        a[0] = x + y + n + small

    a = np.zeros(1, np.float32)
    assert [var.type for var in bind(annotated, 1, a, 1, 2, np.int8(3)).program.scalars] == [
        F32,
        F64,
        I64,
        U8,
    ]
    for args in [(SRC, 1, 2, 3), (0, 1, 2, 3), (a, 1, a, 3), (a, 1, 2, 3.5), (a, 1, 2, 3, 256)]:
        with pytest.raises(KernelError, match="is annotated as"):
            bind(annotated, 1, *args)


def test_none_and_strings_choose_a_branch_during_translation():
    def fetch(a, out, mode="wrap", extra=None):
        out[0] = az.at(a, -1, mode) + (0 if extra is None else extra[0])

    out = np.zeros(1)
    run(fetch, 1, SRC, out)
    assert out[0] == 2
    run(fetch, 1, SRC, out, "mirror", np.array([10]))
    assert out[0] == 11
