"""Faults that the properties, or reading the analysis, have found."""

import subprocess
import sys

import numpy as np
import pytest

import anysize as az
from anysize.compiler.analysis.footprint import Footprint
from anysize.job.specialise import specialise


def test_a_footprint_does_not_depend_on_the_boxes_asked_about_before():
    @az.kernel
    def pick(a, out):
        y, x = az.index()
        out[y, x] = a[x + 100 if y == 0 else x]

    call = pick[32, 64]._call((np.zeros(200), np.zeros((32, 64))), {}, az.device("python"))
    binding, findings = specialise(call, [], None)
    footprint = Footprint("a", findings, binding.setting)
    footprint.touch(((3, 4), (0, 8)))
    (pieces,) = footprint.touch(((0, 1), (0, 8))).region
    assert any(low <= 100 and high >= 108 for low, high in pieces)


def test_overlapping_views_leave_an_output_between_their_rows_alone(device):
    @az.kernel
    def three(beside, a, shifted):
        y, x = az.index()
        beside[y, x] = 7
        a[y, x] = 1
        if shifted[y, x] < 0:
            a[y, x] = 2

    table = np.zeros((6, 10), np.int32)
    three[6, 4](table[:, 6:], table[:, :4], table[:, 1:5])
    assert table.tolist() == [[1, 1, 1, 1, 0, 0, 7, 7, 7, 7]] * 6


def test_an_array_passed_twice_may_be_segmented_for_one_parameter_alone(hardware):
    @az.kernel
    def prefix(near, far, out):
        i = az.index()
        total = near[i]
        for k in range(i + 1):
            total += far[k]
        out[i] = total

    a, out = np.arange(400, dtype=np.int32), np.zeros(400, np.int32)
    with az.using(hardware.limited(max_alloc=1000)):
        assert prefix[400](a, a, out).strategy == "segmented"
    assert (out == a + a.cumsum()).all()


@pytest.mark.parametrize("operation", ["min", "max"])
def test_a_reduction_keeps_the_first_of_two_zeros(device, operation):
    @az.kernel
    def read(a):
        return a[az.index()]

    assert not np.signbit(read[2].reduce(operation, np.array([0.0, -0.0])))
    assert np.signbit(read[2].reduce(operation, np.array([-0.0, 0.0])))


_FAILS_BEFORE_BARRIERS = """
import os
import numpy as np
import anysize as az

@az.kernel(group=8)
def exchange(a, keys, out, m):
    i = az.index()
    shared = az.local_array(8, az.int64)
    left, acc = m, 0
    for k in range(m):
        acc += a[keys[i]]
        left = left * left % 3 - (k == m - 1) * (left * left % 3)
    for _ in range(left * 10**14):
        shared[az.local_index()] = acc
        az.barrier()
        acc += shared[7 - az.local_index()]
        az.barrier()
    out[i] = acc

with az.using(os.environ.get("ANYSIZE_DEVICE", "cpu")):
    exchange[16](np.zeros(4, np.int32), np.repeat([99, 0], 8), np.zeros(16, np.int32), 4)
"""


def test_a_failed_check_that_cuts_a_loop_short_cannot_strand_a_group_at_barriers():
    # `left` is 0 only once the first loop has run to its end. A kernel that hangs can be stopped only with its process.
    command = [sys.executable, "-c", _FAILS_BEFORE_BARRIERS]
    assert "IndexError" in subprocess.run(command, capture_output=True, text=True, timeout=90).stderr


@az.kernel(group=4)
def write_and_read_in_one_trip(a, out, m):
    i = az.index()
    for t in range(m):
        a[i] = t + 10
        out[i] += a[az.group_index() * 4 + 3 - az.local_index()]
        az.barrier()


@az.kernel(group=4)
def barrier_in_odd_groups(a, out, m):
    i = az.index()
    a[i] = m
    if az.group_index() % 2:
        az.barrier()
    out[i] = a[az.group_index() * 4 + 3 - az.local_index()]


@pytest.mark.parametrize("kernel", [write_and_read_in_one_trip, barrier_in_odd_groups])
def test_a_barrier_orders_only_the_accesses_that_it_always_lies_between(device, kernel):
    with pytest.raises(az.KernelError, match="barrier"):
        kernel[8](np.zeros(8, np.int32), np.zeros(8, np.int32), 2)


@pytest.mark.parametrize(("real", "whole"), [(np.float32, np.int32), (np.float64, np.int64)])
def test_abs_of_nan_and_of_the_least_integer_is_not_taken_for_positive(device, real, whole):
    @az.kernel
    def extremes(x, k, out):
        size, wrapped = abs(x[0]), abs(k[0]) if k.dtype == np.int64 else az.int32(abs(k[0]))
        out[0], out[1], out[2], out[3] = int(size), az.int16(size), size > -1, wrapped < 0

    out = np.full(4, 7)
    extremes[1](np.array([np.nan], real), np.array([np.iinfo(whole).min], whole), out)
    assert out.tolist() == [0, 0, 0, 1]
