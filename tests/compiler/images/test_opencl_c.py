"""OpenCL C kernels with images, against the driver's own images through plain PyOpenCL."""

from functools import cache
from pathlib import Path

import numpy as np
import pyopencl as cl
import pytest
from compiler.images.oracle import colours_of, random_pixels, sampled
from drivers import plain_context

import anysize as az

SOURCE = Path(__file__).with_name("kernels.cl")


@cache
def kernel(name):
    return az.opencl_kernel(SOURCE, name)


@cache
def driver(device):
    if not device.images:
        pytest.skip("the device has no images to compare with")
    queue = cl.CommandQueue(plain_context(device))
    return queue, cl.Program(queue.context, SOURCE.read_text()).build("-DPLAIN")


def run_plain(device, name, grid, *args):
    """The contents of each array and 2-D image afterwards."""
    queue, program = driver(device)
    contents = [arg.numpy() if isinstance(arg, az.Image) else np.copy(arg) for arg in args]
    passed = [_for_driver(queue.context, arg, content) for arg, content in zip(args, contents, strict=True)]
    cl.Kernel(program, name)(queue, grid, None, *passed)
    for content, memory in zip(contents, passed, strict=True):
        if isinstance(memory, cl.Image):
            cl.enqueue_copy(queue, content, memory, origin=(0, 0), region=memory.shape)
        elif isinstance(memory, cl.Buffer):
            cl.enqueue_copy(queue, content, memory)
    return contents


def _for_driver(context, arg, content):
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
    if not isinstance(arg, az.Image):
        return cl.Buffer(context, flags, hostbuf=content) if isinstance(arg, np.ndarray) else arg
    order, type = getattr(cl.channel_order, arg.info.order), getattr(cl.channel_type, arg.info.type.upper())
    return cl.create_image(context, flags, cl.ImageFormat(order, type), arg.shape[::-1], hostbuf=content)


def test_a_stencil_through_helpers_matches_the_driver(hardware, opencl):
    source = az.Image(random_pixels((37, 61), "BGRA", "unorm_int8"), order="BGRA")
    target = az.Image(np.zeros((37, 61, 4), np.float32), type="float", row_pitch=1024)
    _, expected = run_plain(hardware, "sharpen", (64, 40), source, target)
    report = kernel("sharpen")[64, 40](source, target)
    np.testing.assert_allclose(target.numpy(), expected, atol=2e-6)
    assert report.strategy == ("tiled" if opencl.max_alloc == 4096 else "whole")


@pytest.mark.parametrize("filter", ["NEAREST", "LINEAR"])
@pytest.mark.parametrize(
    ("normalised", "address"),
    [
        (False, "CLAMP"),
        (False, "CLAMP_TO_EDGE"),
        (True, "CLAMP"),
        (True, "REPEAT"),
        (True, "MIRRORED_REPEAT"),
    ],
)
def test_samplers_match_the_driver(hardware, interpreter, normalised, address, filter):
    context = driver(hardware)[0].context
    sampler = cl.Sampler(
        context, normalised, getattr(cl.addressing_mode, address), getattr(cl.filter_mode, filter)
    )
    image = az.Image(random_pixels((4, 8), "RGBA", "unorm_int16"), type="unorm_int16")
    # Sixteenths of a pixel, which even a GPU's filter holds exactly; odd, so that none is a tie.
    points = (2 * np.random.default_rng(0).integers(-40, 90, (60, 2)) + 1).astype(np.float32) / 16
    points /= np.float32((8, 4) if normalised else 1)
    out = np.zeros((60, 4), np.float32)
    expected = run_plain(hardware, "look_up", (60,), image, sampler, points, out)[-1]
    kernel("look_up")[60](image, sampler, points, out)
    np.testing.assert_allclose(out, expected, atol=1 / 256)


def test_normalised_coordinates_that_repeat_are_tiled(hardware):
    pixels, shape = random_pixels((96, 120), "RGBA", "unorm_int8"), (128, 256)
    target = az.Image(np.zeros((*shape, 4), np.float32), type="float")
    flags = "CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_LINEAR"
    with az.using(hardware.limited(max_alloc="16KiB", images=False)):
        report = kernel("zoom")[shape[::-1]](az.Image(pixels), target, flags)
    assert report.strategy == "tiled"
    axes = zip(np.indices(shape), shape, pixels.shape, strict=False)
    points = [(1.5 * (i + 0.5) / n - 0.25) * length - 0.5 for i, n, length in axes]
    expected = sampled(colours_of(pixels, "RGBA", "unorm_int8"), points, mode="wrap")
    np.testing.assert_allclose(target.numpy(), expected, atol=1e-5)


def test_a_rotation_is_tiled(hardware):
    pixels = random_pixels((96, 120), "RGBA", "unorm_int8")
    target = az.Image(np.zeros(pixels.shape, np.float32), type="float")
    with az.using(hardware.limited(max_alloc="16KiB")):
        assert kernel("turn")[120, 96](az.Image(pixels), target, 30).strategy == "tiled"
    (y, x), c, s = np.indices(target.shape), np.sqrt(0.75), 0.5
    expected = sampled(
        colours_of(pixels, "RGBA", "unorm_int8"), (s * x + c * y, c * x - s * y), mode="constant"
    )
    np.testing.assert_allclose(target.numpy(), expected, atol=1e-4)


def test_every_kind_and_query(device):
    shapes = {"1d": (5,), "1d_buffer": (6,), "1d_array": (2, 5), "2d_array": (2, 3, 5), "3d": (4, 2, 5)}
    arrays = [random_pixels(shape, "RGBA", "signed_int8", k) for k, shape in enumerate(shapes.values())]
    images = [az.Image(array, kind, type="signed_int8") for array, kind in zip(arrays, shapes, strict=True)]
    out, facts = az.Image(arrays[0], "1d", type="signed_int8"), np.zeros(10, np.int32)
    kernel("kinds")[5](*images, out, facts)
    (line, buffer, lines, planes, volume), i = (array.astype(int) for array in arrays), np.arange(5)
    total = line[np.maximum(i - 1, 0)] + buffer[i] + lines[1] + planes[1, 2] + volume[np.minimum(i, 3), 1, i]
    np.testing.assert_array_equal(out.numpy(), np.clip(total, -128, 127))
    assert facts.tolist() == [5, 2, 4, 0, 6, 3, 4, 2, 1, 1]


@pytest.mark.parametrize(("type", "order"), [("image2d_t", "R"), ("image2d_depth_t", "DEPTH")])
def test_images_that_are_read_and_written(interpreter, type, order):
    source = f"""kernel void halve(read_write {type} image) {{
        int2 at = (int2)(get_global_id(0), 0);
        write_imagef(image, at, read_imagef(image, at) / 2);
    }}"""
    image = az.Image(np.array([[2, 6]], np.float32), order=order, type="float")
    az.opencl_kernel(source, "halve", "-cl-std=CL2.0")[2](image)
    assert image.numpy().tolist() == [[1, 3]]


def test_what_opencl_leaves_undefined_is_an_error(interpreter):
    small, large = (az.Image(np.zeros((n, n, 4), np.uint8)) for n in (2, 3))
    with pytest.raises(IndexError, match="coordinate 2 is out of range for 'source', whose width is 2"):
        kernel("sharpen")[3, 3](small, large)
    with pytest.raises(az.KernelError, match=r"Use read_imageui\(\)"):
        kernel("sharpen")[2, 2](az.Image(small.numpy(), type="unsigned_int8"), small)


def test_arguments_are_checked(interpreter):
    image = az.Image(np.zeros((2, 2, 4), np.uint8))
    with pytest.raises(TypeError, match="'source' is an image2d_t, but was given a value of type ndarray"):
        kernel("sharpen")[2, 2](image.numpy(), image)
    with pytest.raises(TypeError, match="was given a 1d_array image"):
        kernel("sharpen")[2, 2](az.Image(image.numpy(), "1d_array"), image)
    for sampler in (None, "linear", "CLK_ADDRESS_CLAMP | CLK_ADDRESS_REPEAT"):
        with pytest.raises(TypeError, match="'sampler' is a sampler_t"):
            kernel("zoom")[2, 2](image, image, sampler)
