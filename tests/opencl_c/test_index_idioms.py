"""Ways of indexing that real kernels use, each of which must tile without a hint."""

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
