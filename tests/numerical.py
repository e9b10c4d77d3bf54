"""What the tests of eigenvalues, options and the fluid share."""

import csv

import numpy as np
import pytest
from folders import DATA

import anysize as az


def published(name):
    path = DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in ../shared/data")
    return list(csv.DictReader(path.read_text().splitlines()))


def same_under_limits(hardware, compute, max_alloc="64KiB", memory="256KiB"):
    """What `compute` gives, once it has given the same bits on a small device, with and without copies."""
    with az.using(hardware):
        expected = compute()
    for staged in (False, True):
        with az.using(hardware.limited(max_alloc=max_alloc, memory=memory, max_group=16, staged=staged)):
            np.testing.assert_array_equal(compute(), expected, strict=True)
    return expected
