import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from kernels import double, numbers

import anysize as az
from anysize.runtime import devices
from anysize.runtime.budget import AllocationRefused
from anysize.runtime.opencl.drivers import rank
from anysize.runtime.opencl.memory import Ledger
from anysize.sizes import parse_size


def test_selectors():
    cpu = az.device("cpu")
    assert cpu in az.devices() and cpu.kind == "cpu"
    assert az.device(cpu.id) == az.device(cpu.name[1:-1].upper()) == az.device("no such GPU, CPU") == cpu


def test_an_absent_device_lists_what_there_is():
    with pytest.raises(az.DeviceError, match="'7:7'") as error:
        az.device("7:7")
    assert az.device("cpu").name in str(error.value)


def test_no_runtime_says_what_to_install(monkeypatch):
    monkeypatch.setattr(devices, "drivers", tuple)
    with pytest.raises(az.DeviceError, match=r"no OpenCL runtime was found.\n.*[Ii]nstall"):
        devices.select("")


def test_using_nests_and_restores():
    before = az.device()
    with az.using("python"):
        with az.using(progress=print):
            assert az.device().kind == "python"
        with az.using("cpu"):
            assert az.device().kind == "cpu"
    assert az.device() == before


def test_the_environment_chooses_and_limits(monkeypatch):
    monkeypatch.setenv("ANYSIZE_DEVICE", "cpu")
    monkeypatch.setenv("ANYSIZE_LIMITS", "max_alloc=4KiB, Memory=1MiB, staged=yes")
    report = double[9001](numbers(9001), np.zeros(9001, np.int32))
    assert report.largest_alloc <= 4096 and report.bytes_in == 4 * 9001


@pytest.mark.parametrize("limits", ["max_alloc=lots", "speed=1", "max_group=0", "fp64=maybe", "memory"])
def test_nonsense_limits_in_the_environment(monkeypatch, limits):
    monkeypatch.setenv("ANYSIZE_LIMITS", limits)
    with pytest.raises(az.DeviceError, match=f"ANYSIZE_LIMITS has '{limits}'"):
        az.device()


@pytest.mark.parametrize(
    ("text", "size"), [("256MiB", 2**28), ("1.5 kib", 1536), ("2MB", 2_000_000), ("1G", 2**30), (64, 64)]
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("size", ["", "-1MiB", "MiB", "1 parsec", 0, 1.5, True, "9" * 400])
def test_nonsense_sizes(size):
    with pytest.raises(ValueError, match="is not a size"):
        az.device("cpu").limited(memory=size)


def test_limits_only_go_down_and_are_enforced():
    small = az.device("cpu").limited(max_alloc=100, memory=150).limited(max_alloc="1GiB")
    ledger, channel = Ledger(small, small._hardware), small._hardware.channel
    with pytest.raises(AllocationRefused, match="invalid buffer size"):
        ledger.allocate(101, channel)
    ledger.allocate(100, channel)
    with pytest.raises(AllocationRefused, match="out of device memory"):
        ledger.allocate(51, channel)


def _run(script, **settings):
    return subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )


def test_a_missing_folder_of_drivers_hides_no_other(tmp_path):
    script = "import anysize as az; print(az.devices())"
    assert (
        _run(script, OCL_ICD_VENDORS=f"{tmp_path}/gone").stdout
        == _run(script, OCL_ICD_VENDORS=str(tmp_path)).stdout
        != ""
    )


def test_no_room_for_the_compilers_files_is_an_error_not_a_crash(tmp_path):
    if not az.device("cpu")._hardware.is_pocl_cpu:
        pytest.skip("only PoCL is known to compile through files")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))"
    script = f"import anysize as az; {limit}; az.ops.transpose([[1, 2], [3, 4]])"
    result = _run(script, ANYSIZE_DEVICE="cpu", ANYSIZE_CACHE=str(tmp_path), POCL_CACHE_DIR=str(tmp_path))
    assert result.returncode == 1 and "DeviceError: PoCL cannot write" in result.stderr


def test_a_kernel_that_the_driver_aborts_is_an_error(hardware):
    """Its event is all that says so."""
    aborted = cl.UserEvent(hardware._hardware.context)
    aborted.set_status(cl.status_code.OUT_OF_RESOURCES)
    hardware._hardware.channel.launches.append(aborted)
    with az.using(hardware), pytest.raises(az.DeviceError, match="aborted a kernel, with the status -5"):
        double[9](numbers(9), np.zeros(9, np.int32))


def test_runtimes_rank_by_what_is_known_of_them_and_not_by_their_units():
    def driver(platform, kind, units):
        known = {"is_pocl_cpu": platform == "PoCL", "is_intel_cpu": (platform, kind) == ("Intel", "cpu")}
        device = SimpleNamespace(host_unified_memory=True)
        return SimpleNamespace(platform=platform, kind=kind, compute_units=units, device=device, **known)

    gpus = [driver("Intel", "gpu", 24), driver("rusticl", "gpu", 96)]
    ranked = [*gpus, driver("PoCL", "cpu", 2), driver("Intel", "cpu", 4), driver("rusticl", "cpu", 8)]
    assert sorted(ranked[3:] + ranked[1:3] + ranked[:1], key=rank) == ranked


def test_a_missing_linker_is_an_error_not_a_crash(tmp_path):
    if not az.device("cpu").driver.startswith("3."):
        pytest.skip("only PoCL 3 runs the system's linker")
    script = "import anysize as az, numpy as np; az.ops.sobel_magnitude(np.ones(3))"
    env = os.environ | {"PATH": str(tmp_path), "ANYSIZE_DEVICE": "cpu"}
    result = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    assert result.returncode == 1 and "DeviceError" in result.stderr and "binutils" in result.stderr
