"""What may be passed for each kind of parameter."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from pyopencl import cltypes

import anysize as az

SOURCE = """
typedef struct { char tag; double weight; int2 at; } Item;
__kernel void scale(__global float *a, float by, uchar offset) {
    a[get_global_id(0)] = a[get_global_id(0)] * by + offset;
}
__kernel void number(__global uint *a) { a[get_global_id(0)] = get_global_id(0) - 1; }
__kernel void shift(__global float4 *a, float3 by) { a[get_global_id(0)].xyz += by; }
__kernel void fill(__global Item *items, Item item) { items[get_global_id(0)] = item; }
__kernel void optional(__global int *a, __global int *extra) { a[0] = extra ? extra[0] : -1; }
__kernel void needed(__global int *a, __global int *extra) { a[0] = extra[0]; }
__kernel void staged(__global int *a, __local int *stage) { stage[3] = 5; a[0] = stage[3]; }
"""
ITEM = np.dtype({"names": ["tag", "weight", "at"], "formats": ["i1", "f8", "2i4"], "offsets": [0, 8, 16]})


@pytest.fixture(autouse=True)
def interpreter():
    with az.using("python"):
        yield


def kernel(name):
    return az.opencl_kernel(SOURCE, name)


def test_scalars_take_the_parameters_type_and_may_be_named():
    a = np.ones(3, np.float32)
    kernel("scale")[3](a, offset=np.int64(200), by=0.1)
    assert a.tolist() == [np.float32(0.1) + np.float32(200)] * 3


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ((np.ones(3), 1, 1), r"'a' is a float\*, but was given an array of float64"),
        ((np.ones(3, np.int32), 1, 1), "array of int32"),
        ((np.ones(6, np.float32)[::2], 1, 1), "not contiguous"),
        (([1.0, 2.0, 3.0], 1, 1), "'a' is a pointer, but was given a list"),
        ((np.ones(3, np.float32), 1e39, 1), r"'by' is of type float, which cannot hold 1e\+39"),
        ((np.ones(3, np.float32), 1, 256), "cannot hold 256"),
        ((np.ones(3, np.float32), 1, -1), "cannot hold -1"),
        ((np.ones(3, np.float32), 1, 1.0), "was given the float 1.0"),
        ((np.ones(3, np.float32), None, 1), "was given None"),
        ((np.ones(3, np.float32), 1), "takes 3 arguments, but was given 2"),
    ],
)
def test_a_wrong_argument_is_refused_with_the_array_untouched(args, message):
    before = np.array(args[0])
    with pytest.raises(az.KernelError, match=message) as caught:
        kernel("scale")[3](*args)
    assert isinstance(caught.value, TypeError)
    assert "<scale>:3" in str(pickle.loads(pickle.dumps(caught.value)))
    assert np.array_equal(args[0], before)


def test_a_pointer_sees_memory_order():
    a = np.zeros((2, 3), np.int32, order="F")
    kernel("number")[6](a)
    assert a.tolist() == [[-1, 1, 3], [0, 2, 4]]


def test_bytes_of_pixels_fill_a_word():
    image = np.zeros((1, 2, 4), np.uint8)
    kernel("number")[2](image)
    assert image.tolist() == [[[255] * 4, [0] * 4]]


def test_a_byte_swapped_array_keeps_its_values():
    a = np.array([1, 2], ">f4")
    kernel("scale")[2](a, 2, 1)
    assert a.tolist() == [3, 5]


@pytest.mark.parametrize("by", [(1, 2, 3), np.array([1.0, 2, 3]), cltypes.make_float3(1, 2, 3)])
@pytest.mark.parametrize("a", [np.zeros((2, 4), np.float32), np.zeros(2, cltypes.float4), np.zeros(4, "c8")])
def test_vectors(a, by):
    a = a.copy()
    kernel("shift")[2](a, by)
    assert a.view(np.float32).ravel().tolist() == [1, 2, 3, 0] * 2


@pytest.mark.parametrize(
    "item",
    [
        np.array((7, 0.1, (3, 4)), ITEM)[()],
        np.array(((3, 4), 7, 0.1), [("at", "2i4"), ("tag", "i1"), ("weight", "f8")])[()],
        (7, 0.1, (3, 4)),
    ],
)
def test_structs(item):
    items = np.zeros(2, ITEM)
    kernel("fill")[2](items, item)
    assert np.array_equal(items, np.array([(7, 0.1, (3, 4))] * 2, ITEM))


def test_a_record_array_without_cs_padding_is_refused():
    with pytest.raises(az.KernelError, match="24 bytes an element, with char tag at 0, double weight at 8"):
        kernel("fill")[2](np.zeros(2, "i1,f8,2i4"), (7, 0.1, (3, 4)))


def test_none_is_a_null_pointer():
    a, optional = np.zeros(1, np.int32), kernel("optional")
    optional[1](a, None)
    assert a[0] == -1
    optional[1](a, np.array([4], np.int32))
    assert a[0] == 4
    with pytest.raises(IndexError, match="null"):
        kernel("needed")[1](a, None)


def test_local_memory_has_the_size_that_was_asked_for():
    a, launch = np.zeros(1, np.int32), kernel("staged")[1].with_group(1)
    launch(a, cl.LocalMemory(16))
    assert a[0] == 5
    with pytest.raises(IndexError, match="index 3 is out of range for 'stage', of length 3"):
        launch(a, az.LocalMemory(12))
    with pytest.raises(az.KernelError, match=r"az\.LocalMemory"):
        launch(a, a)


def test_threads_share_a_kernel_and_a_copy_of_it_works():
    scale = pickle.loads(pickle.dumps(kernel("scale")))

    def run(by):
        a = np.ones(4, np.float32)
        with az.using("python"):
            scale[4](a, by, 0)
        return a[3]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(8))) == list(range(8))
