"""What survives the trip through the IR, and what is refused on the way."""

import numpy as np
import pytest

import anysize as az

LAST_GROUP_ADDS = """
__kernel void total(__global const int *a, volatile __global int *parts, __global int *done, __global int *sum) {
    if (get_local_id(0) != 0) return;
    int part = 0;
    for (int k = 0; k < get_local_size(0); k++) part += a[get_global_id(0) + k];
    parts[get_group_id(0)] = part;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (atomic_inc(done) == get_num_groups(0) - 1)
        for (int g = 0; g < get_num_groups(0); g++) *sum += parts[g];
}"""


def test_volatile_and_fences_reach_the_device(opencl):
    a, parts, done, total = (np.arange(4096, dtype=np.int32), *(np.zeros(n, np.int32) for n in (256, 1, 1)))
    launch = az.opencl_kernel(LAST_GROUP_ADDS, "total")[a.size].with_group(16)
    source = launch.source(a, parts, done, total)
    assert "__global volatile int *parts" in source and "mem_fence(" in source
    launch(a, parts, done, total)
    assert total[0] == a.sum()


@pytest.mark.parametrize(
    ("index", "grid"),
    [
        ("get_global_id(0)", 2**31 + 1),
        ("(int)get_global_id(1) * 50000 + (int)get_global_id(0)", (50_000, 50_000)),
        ("((int)get_global_id(1) * 50000 + (int)get_global_id(0)) / 2", (50_000, 50_000)),
    ],
)
def test_an_int_index_that_would_overflow_is_refused_with_its_line(device, index, grid):
    source = f"__kernel void mark(__global char *a) {{\n int i = {index};\n if (i < 10) a[i] = 1;\n}}"
    a = np.zeros(10, np.int8)
    with pytest.raises(az.KernelError, match=r":2: at this size a signed integer overflows"):
        az.opencl_kernel(source, "mark")[grid](a)
    assert not a.any()


def test_loops_nested_past_the_limit_are_refused(device):
    source = "__kernel void deep(__global int *a) {" + "while (a[0] < 9) {" * 33 + "a[0]++;" + "}" * 34
    with pytest.raises(az.KernelError, match="32 loops"):
        az.opencl_kernel(source, "deep")[1](np.zeros(1, np.int32))
