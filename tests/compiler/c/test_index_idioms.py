"""Ways of indexing that real kernels use, each of which must tile without a hint."""

import math

import numpy as np
import pytest

import anysize as az

N = 10_007
A = np.random.default_rng(0).integers(0, 100, N).astype(np.int32)


def planes():
    """Rows of 1000, in planes of 4000; the last of each is short."""
    padded = np.zeros(12_000, np.int32)
    padded[:N] = A
    return padded.reshape(3, 4, 1000).sum((0, 1))


IDIOMS = {
    "grid stride": ("for (int k = i; k < n; k += get_global_size(0)) b[k] = 2 * a[k];", 300, 2 * A),
    "short planes": (
        "b[i] = 0; for (int z = 0; z < n / 3000; z++) for (int y = 0; y < n / 2500; y++)"
        " { int k = z * 4000 + y * 1000 + i; if (k < n) b[i] += a[k]; }",
        1000,
        planes(),
    ),
    "or": ("b[i] = a[i / 64 << 6 | 63 - i % 64];", 9984, A[:9984].reshape(-1, 64)[:, ::-1].ravel()),
    "xor": ("b[i] = a[i ^ n / 100];", 9984, A[np.arange(9984) ^ 100]),
    "a power": (
        "int c = pow(2.0f, (float)(n / 3000)); b[i] = i >= c ? a[i - c] : 0;",
        N,
        np.r_[[0] * 8, A[:-8]],
    ),
    "a stride by a root": (
        "float side = sqrt((float)get_global_size(0)); int w = ceil(side); b[i] = a[i / w * w + w - 1 - i % w];",
        10_000,
        A[:10_000].reshape(100, 100)[:, ::-1].ravel(),
    ),
    "a quick logarithm": ("b[i] = a[i + (int)native_log2((float)n)];", 9000, A[13:9013]),
    "a power after a branch": (
        "if (n > 3) n = 3; b[i] = a[i + (int)(exp2((float)n) + 0.5f)];",
        9000,
        A[8:9008],
    ),
    "powers of a counter": (
        "b[i] = 0; for (int k = 0; k < n / 3000; k++) b[i] += a[i + (int)rint(pow(2.0f, (float)k))];",
        9000,
        A[1:9001] + A[2:9002] + A[4:9004],
    ),
    "a scale by a function": ("b[i] = a[(int)((i + 0.25f) * tanh(n * 1.0f))];", 9000, A[:9000]),
    "do while": (
        "int k = i * 100, left = n / 100, sum = 0; do sum += a[k++]; while (--left); b[i] = sum;",
        100,
        A[:10_000].reshape(100, 100).sum(1),
    ),
    "while n--": (
        "int k = i * 100, left = n / 100, sum = 0; while (left--) sum += a[k++]; b[i] = sum;",
        100,
        A[:10_000].reshape(100, 100).sum(1),
    ),
}


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_it_tiles(hardware, idiom, staged):
    body, grid, expected = IDIOMS[idiom]
    source = f"__kernel void f(__global const int *a, __global int *b, int n) {{ int i = get_global_id(0); {body} }}"
    memory = np.full(len(expected) + 500, -1, np.int32)
    with az.using(hardware.limited(max_alloc=4096, memory=16384, staged=staged)):
        assert az.opencl_kernel(source, "f")[grid](A, memory[:-500], N).strategy == "tiled"
    np.testing.assert_array_equal(memory[:-500], expected)
    assert (memory[-500:] == -1).all()


def test_a_shift_by_a_power_takes_any_exponent(opencl):
    source = """__kernel void f(__global const int *x, __global int *y, int p) {
        int i = get_global_id(0); int c = pow(2.0f, (float)p); if (i >= c) y[i] = x[i - c]; }"""
    shift, y = az.opencl_kernel(source, "f"), np.zeros_like(A)
    for p in (3, 0, 7):
        shift[N](A, y, p)
        np.testing.assert_array_equal(y[2**p :], A[: -(2**p)])
    assert shift[N].source(A, y, 3) == shift[N].source(A, y, 7)


def test_an_index_from_an_unbounded_function_is_not_taken_to_overflow(opencl):
    source = """__kernel void f(__global const int *x, __global int *y) {
        int i = get_global_id(0); y[i] = x[i + (int)tan(i * 1e-5f)]; }"""
    y = np.zeros(900, np.int32)
    az.opencl_kernel(source, "f")[900](A[:900], y)
    np.testing.assert_array_equal(y, A[:900])


def test_a_python_kernel_tiles_by_functions_of_scalars_and_shapes(hardware):
    @az.kernel
    def shift(a, b, p):
        i = az.index()
        step = az.float32(2) ** p
        b[i] = a[i + int(step) + round(math.log10(az.float32(len(a))))]

    b = np.zeros(9000, np.int32)
    with az.using(hardware.limited(max_alloc=4096, memory=16384)):
        assert shift[9000](A, b, np.float32(3)).strategy == "tiled"
    np.testing.assert_array_equal(b, A[12:9012])
