"""Chains of launches, fused or not, equal the same steps in NumPy."""

import pytest
from properties import chains
from properties.search import SCALE, SEED


@pytest.mark.parametrize("number", range(12 * SCALE))
def test_a_chain_equals_numpy(hardware, number):
    chains.check(SEED * 10**6 + number, hardware)
