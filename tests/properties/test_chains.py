"""Chains of launches, fused or not, equal the same steps in NumPy."""

import numpy as np
import pytest
from properties import chains
from properties.search import SCALE, SEED

import anysize as az


@pytest.mark.parametrize("number", range(12 * SCALE))
def test_a_chain_equals_numpy(hardware, number):
    chains.check(SEED * 10**6 + number, hardware)


def test_chains_in_cells_equal_numpy(hardware):
    if not hardware._hardware.is_pocl_cpu:
        pytest.skip("only PoCL's CPU device runs cells")
    reports = [chains.check(seed, hardware, chains.CelledTrial) for seed in range(12)]
    assert sum("each core runs" in report for report in reports) >= 3


def test_chains_that_are_joined_into_one_kernel_equal_numpy(hardware):
    reports = [chains.check(SEED * 10**6 + seed, hardware, chains.JoinedTrial) for seed in range(6 * SCALE)]
    assert SEED or sum("are joined" in report for report in reports) >= 2


def test_chains_in_waves_equal_numpy(hardware):
    if not hardware._hardware.is_pocl_cpu:
        pytest.skip("only PoCL's CPU device runs waves")
    reports = [chains.check(SEED * 10**6 + seed, hardware, chains.WaveTrial) for seed in range(8 * SCALE)]
    assert SEED or any("as a wave" in report for report in reports)


def test_two_planes_that_share_a_piece_keep_each_others_results(hardware):
    launch, flipped = chains.FILLING["flip_blocks"]
    planes = np.arange(2 * chains.N**2, dtype=np.int32).reshape(2, *chains.SHAPE)
    with az.using(hardware.limited(memory=2**15, max_alloc=2**15, staged=True)):
        resident = az.asarray(planes)
        with az.fuse():
            between = az.temporary(chains.SHAPE, np.int32)
            launch(resident[1], resident[1])
            launch(resident[1], between)
            launch(between, resident[0])
        np.testing.assert_array_equal(resident, [flipped(planes[1], None)] * 2)


@pytest.mark.parametrize("staged", [False, True])
def test_an_array_is_written_after_a_read_only_view_of_it_was_read(hardware, staged):
    launch, stepped = chains.FILLING["edged"]
    array = np.arange(chains.N**2, dtype=np.int32).reshape(chains.SHAPE)
    view, expected = np.broadcast_to(array, array.shape), array.copy()
    with az.using(hardware.limited(max_alloc=4096, staged=staged)):
        with az.fuse():
            between = az.temporary(chains.SHAPE, np.int32)
            launch(view, between)
            launch(between, array)
        launch(view, array)
        chains.accumulate[chains.SHAPE](view, array)
    for _ in range(3):
        expected = stepped(expected, None)
    np.testing.assert_array_equal(array, 2 * expected)
