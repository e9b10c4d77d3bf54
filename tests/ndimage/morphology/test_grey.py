import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage as scipy_ndimage

import anysize as az
from anysize import ndimage

NAMES = [
    *(f"grey_{name}" for name in ("erosion", "dilation", "opening", "closing")),
    *("morphological_gradient", "morphological_laplace", "white_tophat", "black_tophat"),
]
MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
WINDOWS = [
    {"size": (2, 3)},
    {"footprint": [[1, 0, 1], [1, 1, 0]]},
    {"footprint": [[1, 0, 1], [1, 1, 0]], "structure": [[1, 9, -2], [0, 3, 9]]},
]


def check(name, *args, **kwargs):
    expected = getattr(scipy_ndimage, name)(*args, **kwargs)
    assert_array_equal(getattr(ndimage, name)(*args, **kwargs), expected, strict=True)


def values(shape, dtype):
    return np.random.default_rng(0).integers(20, 100, shape).astype(dtype)


@pytest.mark.parametrize("window", range(3))
@pytest.mark.parametrize("name", NAMES)
def test_any_window(interpreter, name, window):
    dtype = [np.uint8, np.float32, np.int64][(NAMES.index(name) // 4 + window) % 3]
    check(name, values((4, 5), dtype), mode=MODES[window + 1], cval=50, origin=(-1, 1), **WINDOWS[window])


def test_heights_in_tiles(hardware):
    with az.using(hardware.limited(max_alloc=4096)):
        check("white_tophat", values((50, 70), np.int16), **WINDOWS[2])


def test_axes_bools_and_outputs(interpreter):
    check("grey_dilation", values((3, 2, 4), float), structure=[[0.5, 1.25]], axes=(0, 2))
    check("black_tophat", values(9, int) > 50, 3)
    image = values(9, np.int16)
    expected, out = scipy_ndimage.morphological_laplace(image, 3), np.empty(9, np.float32)
    assert ndimage.morphological_laplace(image, 3, output=out) is out
    assert_array_equal(out, expected)
    assert_array_equal(ndimage.morphological_laplace(image, 3, output=image), expected)


@pytest.mark.parametrize("shape", [(), (1,), (0, 3)])
def test_the_smallest_arrays(interpreter, shape):
    check("white_tophat", values(shape, float), 3)
    check("morphological_gradient", values(shape, float), structure=np.ones((1,) * len(shape)))


def test_heights_round_and_saturate(interpreter):
    image = np.uint8([0, 100, 255])
    assert ndimage.grey_erosion(image, structure=[5]).tolist() == [0, 95, 250]
    assert ndimage.grey_dilation(image, structure=[5.75]).tolist() == [6, 106, 255]


def test_missing_elements_are_passed_over(interpreter):
    image = np.ma.masked_equal(np.int16([1, 4, -99, 9, 2, 2]), -99)
    assert ndimage.morphological_gradient(image, 3).tolist() == [3, 3, None, 7, 7, 0]
    assert ndimage.white_tophat(image, 3).tolist() == [0, 3, None, 7, 0, 0]
    assert ndimage.grey_erosion(image, structure=[1, 0, 1]).tolist() == [0, 0, None, 1, 1, 1]


@pytest.mark.parametrize(
    "bad",
    [
        {},
        {"structure": [1, 2]},
        {"footprint": np.zeros((2, 2))},
        {"size": 3, "origin": 2},
        {"structure": np.eye(3), "mode": ["wrap", "nearest"]},
        {"size": 3, "output": np.ones((3, 3), int)},
    ],
    ids=",".join,
)
def test_bad_arguments_raise_what_scipy_raises(interpreter, bad):
    with pytest.raises(Exception) as theirs:
        scipy_ndimage.white_tophat(np.ones((3, 3)), **bad)
    with pytest.raises(TypeError if issubclass(theirs.type, TypeError) else theirs.type):
        ndimage.white_tophat(np.ones((3, 3)), **bad)
