import numpy as np
import pytest
from kernels import double, numbers

import anysize as az


def block_sums(a, out):
    i, k = az.index(), az.local_index()
    part = az.local_array(az.group_shape(), az.int64)
    part[k] = a[i] if i < len(a) else 0
    step = az.group_shape() // 2
    while step > 0:
        az.barrier()
        if k < step:
            part[k] += part[k + step]
        step //= 2
    if k == 0:
        out[az.group_index()] = part[0]


@pytest.mark.parametrize("grid", [1000, 1024])
def test_block_sums_do_not_depend_on_the_tiling(device, grid):
    a, out = np.arange(1000), np.zeros(8, np.int64)
    assert az.kernel(group=128)(block_sums)[grid](a, out).group == (128,)
    np.testing.assert_array_equal(out, np.add.reduceat(a, range(0, 1000, 128)))


def test_a_fixed_group_that_is_illegal_gives_the_limit_and_its_source(hardware):
    with (
        az.using(hardware.limited(max_group=16)),
        pytest.raises(az.DeviceError, match=r"limit is 16 \(.*max_group"),
    ):
        az.kernel(group=128)(block_sums)[1000](np.arange(1000), np.zeros(8, np.int64))


def test_the_first_legal_candidate_wins(hardware):
    a, out = np.arange(1000), np.zeros(125, np.int64)
    with az.using(hardware.limited(max_group=16)):
        assert az.kernel(group=[128, 8, 4])(block_sums)[1000](a, out).group == (8,)
    np.testing.assert_array_equal(out, a.reshape(-1, 8).sum(1))


def test_a_kernel_that_needs_a_group_must_be_given_one(device):
    with pytest.raises(az.KernelError, match="with_group"):
        az.kernel(block_sums)[1000](np.arange(1000), np.zeros(8, np.int64))


def test_a_fixed_group_pads_the_grid_of_an_ordinary_kernel(device):
    src, dst = numbers((5, 13, 17)), np.zeros((5, 13, 17), np.int32)
    assert double[src.shape].with_group((2, 4, 8))(src, dst).group == (2, 4, 8)
    np.testing.assert_array_equal(dst, 2 * src)


def test_a_barrier_after_an_early_return_is_refused(device):
    @az.kernel(group=4)
    def leaves(a):
        if az.index() >= len(a):
            return
        az.barrier()

    with pytest.raises(az.KernelError, match="only some work items"):
        leaves[8](np.zeros(8))


def test_a_failed_check_does_not_hang_the_group(hardware):
    @az.kernel(group=8)
    def search(a, out):
        j = 0
        while a[j] == 0:
            az.barrier()
            j += 1
        out[az.index()] = j

    with az.using(hardware), pytest.raises(IndexError, match="index 20 "):
        search[16](np.zeros(20, np.int32), np.zeros(16, np.int32))


def test_local_and_private_memory_limit_the_group():
    @az.kernel
    def hoard(out, private, local):
        own, shared = az.private_array(private, az.int32), az.local_array(local, az.int32)
        own[out[az.index()]] = shared[0] = 1
        az.barrier()
        out[az.index()] = own[1] + shared[0]

    out = np.zeros(256, np.int32)
    with az.using("cpu"):
        with pytest.raises(az.DeviceError, match="64 KiB of private arrays"):
            hoard[256].with_group(256)(out, 16384, 1)
        with pytest.raises(az.DeviceError, match="local arrays take 1 GiB"):
            hoard[256].with_group(4)(out, 2, 2**28)


@pytest.mark.parametrize("grid", [-1, 2.5, (1,) * 6, (), "3", True, (2**40, 2**40)])
def test_a_nonsense_grid_is_refused(grid):
    with pytest.raises(az.KernelError, match="is not a grid"):
        double[grid]


def test_large_private_arrays_do_not_shrink_a_group_that_one_item_runs(hardware):
    @az.kernel(group=8)
    def remember(a, out):
        own = az.private_array(2048, az.int32)
        own[a[az.index()]] = az.index()
        az.barrier()
        out[az.index()] = own[a[az.index()]]

    with az.using(hardware):
        remember[16](np.arange(16) * 100, out := np.zeros(16, np.int32))
    assert out.tolist() == list(range(16))
