import numpy as np
import pyopencl as cl
import pytest
from kernels import double, numbers

import anysize as az
from anysize.runtime.choice import current_team
from anysize.runtime.devices import _describe
from anysize.runtime.opencl.drivers import Driver


@pytest.fixture
def cpu():
    cpu = az.device("cpu")
    if cpu.compute_units < 2:
        pytest.skip("one core cannot be split")
    return cpu


def test_a_split_gives_the_units_asked_for(cpu):
    parts = cpu.split(equally=1)
    assert [part.compute_units for part in parts] == [1] * cpu.compute_units
    assert len({part.name for part in parts}) == len(parts) and parts == cpu.split(equally=np.int64(1))
    one, rest = cpu.split(counts=(1, cpu.compute_units - 1))
    assert (one.compute_units, rest.compute_units) == (1, cpu.compute_units - 1)
    assert az.device(rest.id) == rest
    if not cpu._hardware.is_intel_cpu:  # which refuses a part that has all the units
        assert cpu.split(equally=2)[0].split(equally=1) == parts[:2]


def test_a_launch_runs_on_the_sub_device_and_not_its_parent(cpu):
    part = cpu.split(equally=1)[1]
    src, dst = numbers(9001), np.zeros(9001, np.int32)
    with az.using(part):
        assert double[9001](src, dst).device == f"{cpu.name} (unit 1)"
    np.testing.assert_array_equal(dst, 2 * src)
    assert part._hardware.channel.queue.device.max_compute_units == 1


def test_limits_carry_over_and_the_budget_is_shared(cpu):
    limits = {"max_alloc": 4096, "memory": "1MiB", "fp64": False, "staged": True}
    small = cpu.limited(**limits)
    a, b, *_ = small.split(equally=1)
    assert (a.max_alloc, a.memory, a.fp64, a.staged) == (4096, 2**20, False, True)
    assert a._budget is b._budget is small._budget is not cpu._budget
    assert cpu.split(equally=1)[0].limited(**limits) == a


@pytest.mark.parametrize(
    ("how", "error", "message"),
    [
        ({}, TypeError, "exactly one"),
        ({"equally": 1, "by": "numa"}, TypeError, "exactly one"),
        ({"equally": 0}, ValueError, "from 1 up"),
        ({"equally": 1.5}, ValueError, "from 1 up"),
        ({"counts": []}, ValueError, "such as"),
        ({"counts": 2}, ValueError, "such as"),
        ({"counts": [1, 0]}, ValueError, "such as"),
        ({"by": "socket"}, ValueError, "numa"),
        ({"equally": 2**70}, az.DeviceError, "compute units, and this split needs"),
        ({"counts": [1, 10**4]}, az.DeviceError, "needs 10001"),
    ],
)
def test_bad_splits(cpu, how, error, message):
    with pytest.raises(error, match=message):
        cpu.split(**how)


def test_what_a_driver_cannot_split(cpu):
    if not cpu._hardware.is_pocl_cpu:
        pytest.skip("another driver may split by NUMA node")
    with pytest.raises(az.DeviceError, match=r'by="numa".*\nUse equally= or counts='):
        cpu.split(by="numa")
    with pytest.raises(az.DeviceError, match="no way to split"):
        cpu.split(equally=1)[0].split(equally=1)
    with pytest.raises(az.DeviceError, match="interpreter"):
        az.device("python").split(equally=1)


def members(wanted):
    with az.using(wanted) as first:
        assert first == az.device()
        return list(team.devices) if (team := current_team()) else [first]


def test_hardware_is_used_once_and_views_listed_on_purpose_are_kept(cpu):
    again = _describe(Driver(cl.Device.from_int_ptr(cpu._hardware.device.int_ptr), "9:0"))
    assert members([cpu, "cpu", again]) == [cpu]
    assert [device.kind for device in members("all")].count("cpu") == 1
    distinct = [cpu, cpu.limited(staged=True), *cpu.split(equally=1)]
    assert members(tuple(distinct)) == distinct


def test_a_team_nests_like_a_device(cpu, monkeypatch):
    with az.using(cpu.split(equally=1)):
        with az.using(progress=print):
            assert current_team()
        with az.using(cpu):
            assert not current_team()
    monkeypatch.setenv("ANYSIZE_DEVICE", "ALL")
    assert az.device() == az.devices()[0]


@pytest.mark.parametrize(
    ("wanted", "error", "message"),
    [
        ([], ValueError, "empty"),
        (["cpu", None], TypeError, "not None"),
        (["cpu", "python"], az.DeviceError, "interpreter"),
        (["cpu", "7:7"], az.DeviceError, "7:7"),
    ],
)
def test_bad_teams(wanted, error, message):
    with pytest.raises(error, match=message):
        members(wanted)
