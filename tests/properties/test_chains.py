"""Chains of launches, fused or not, equal the same steps in NumPy."""

import numpy as np
import pytest
from properties import chains
from properties.search import SCALE, SEED

import anysize as az


@pytest.mark.parametrize("number", range(12 * SCALE))
def test_a_chain_equals_numpy(hardware, number):
    chains.check(SEED * 10**6 + number, hardware)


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
