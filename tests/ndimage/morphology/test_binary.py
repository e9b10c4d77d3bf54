import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import ndimage as scipy_ndimage

import anysize as az
from anysize import ndimage

NAMES = ["binary_erosion", "binary_dilation", "binary_opening", "binary_closing"]


def check(name, *args, **kwargs):
    expected = getattr(scipy_ndimage, name)(*args, **kwargs)
    assert_array_equal(getattr(ndimage, name)(*args, **kwargs), expected, strict=True)


def bits(shape, share=0.8, seed=0):
    return np.random.default_rng(seed).random(shape) < share


@pytest.mark.parametrize("seed", range(12))
def test_any_arguments(interpreter, seed):
    rng = np.random.default_rng(seed)
    shape = [(19,), (10, 7), (3, 9, 3)][seed % 3]
    structure = rng.random(rng.integers(1, 4, len(shape))) < 0.6
    given = {
        "origin": [rng.integers(-(size // 2), (size + 1) // 2) for size in structure.shape],
        "iterations": rng.integers(1, 4),
        "mask": bits(shape, seed=seed) if seed % 5 < 3 else None,
        "border_value": rng.integers(2),
    }
    image = bits(shape, [0.9, 0.1][seed % 2], seed + 1)
    check(NAMES[seed % 4], image, structure, brute_force=True, **given)
    check("binary_hit_or_miss", image, structure, origin1=given["origin"])


def test_rows_of_vectors_whole_and_in_tiles(opencl):
    check("binary_closing", bits((43, 300), 0.02), bits((11, 4), 0.5), mask=bits((43, 300)), origin=(2, -1))


def test_wide_words(as_gpu):
    with az.using(as_gpu):
        check("binary_opening", bits((70, 40), 0.99), np.ones((6, 5)), border_value=1)


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (1, 1)])
def test_the_smallest_arrays(interpreter, shape):
    check("binary_erosion", np.ones(shape), border_value=1)
    check("binary_dilation", np.zeros(shape), iterations=-1)


def test_any_value_but_zero_is_true_and_a_structure_may_be_empty_or_huge(interpreter):
    values = np.array([np.nan, -0.0, 0.25, -np.inf, 0, 256])
    for structure in ([1], [0, 0], np.ones(41)):
        check("binary_erosion", values, structure, border_value=1)
    assert not ndimage.binary_erosion(values, iterations=10**12).any()


def test_views_axes_and_outputs(interpreter):
    image = bits((3, 9, 4)).T[:, ::-1]
    check("binary_dilation", ~image, [[1, 0, 0], [0, 0, 1]], axes=(0, 2), origin=(-1, 0), output=np.uint8)
    expected, out = scipy_ndimage.binary_erosion(image[0]), image[0].astype(np.float32)
    assert ndimage.binary_erosion(out, output=out) is out
    assert_array_equal(out, expected)


@pytest.mark.parametrize("structure", [None, [[0, 1, 0], [0, 1, 1], [0, 0, 0]]], ids=["labelled", "stepped"])
@pytest.mark.parametrize(
    ("name", "border"), [("binary_dilation", 0), ("binary_erosion", 1), ("binary_opening", 0)]
)
def test_until_nothing_changes(interpreter, name, border, structure):
    image = bits((9, 8), 0.05 if name == "binary_dilation" else 0.95)
    check(name, image, structure, 0, mask=bits((9, 8), 0.6, 1), border_value=border)


def test_a_structure_without_its_centre_settles_or_is_refused(interpreter):
    check("binary_dilation", np.arange(9) == 0, [0, 0, 1], -1)
    for cycling in ([1, 0, 1], [0, 1, 0, 0, 1]):
        with pytest.raises(ValueError, match="never stops changing"):
            ndimage.binary_dilation(np.arange(9) == 4, cycling, -1)


def test_a_long_path_takes_no_launch_for_each_step(interpreter, monkeypatch):
    monkeypatch.delattr("anysize.ndimage.morphology.packed_steps.Steps.take")
    assert ndimage.binary_dilation(np.arange(200) == 0, iterations=-1).all()


def test_missing_elements_are_passed_over(interpreter):
    image = np.ma.masked_array([1, 1, 0, 1, 0, 1, 0, 0], [0, 0, 1, 0, 0, 1, 0, 0])
    assert ndimage.binary_erosion(image, border_value=1).tolist() == [1, 1, None, 0, 0, None, 0, 0]
    assert ndimage.binary_dilation(image, iterations=-1).tolist() == [1, 1, None, 1, 1, None, 0, 0]


def test_a_no_data_value_needs_a_wider_type(interpreter):
    image = xr.DataArray(np.uint8([1, 255, 0, 0]), attrs={"_FillValue": 255})
    with pytest.raises(TypeError, match="uint8"):
        ndimage.binary_dilation(image)
    assert ndimage.binary_dilation(image, output=np.uint8).data.tolist() == [1, 255, 0, 0]


def test_a_structure_follows_the_names_of_its_axes(interpreter):
    image = xr.DataArray(bits((4, 5), 0.2), dims=("y", "x"))
    result = ndimage.binary_dilation(image, [[1], [1], [0]], axes=("x", "y"))
    assert result.dims == image.dims
    assert_array_equal(result, scipy_ndimage.binary_dilation(image.data, [[1, 1, 0]]))


@pytest.mark.parametrize(
    "bad",
    [
        {"iterations": 1.5},
        {"structure": [1, 1]},
        {"structure": np.ones((0, 3))},
        {"mask": np.ones(3)},
        {"origin": 2},
        {"origin": (0, 0, 0)},
        {"output": np.ones((3, 3), complex)},
        {"output": np.ones(3)},
        {"axes": (0, 0)},
    ],
    ids=",".join,
)
def test_bad_arguments_raise_what_scipy_raises(bad):
    with pytest.raises(Exception) as theirs:
        scipy_ndimage.binary_erosion(np.ones((3, 3)), **bad)
    with pytest.raises(theirs.type):
        ndimage.binary_erosion(np.ones((3, 3)), **bad)
