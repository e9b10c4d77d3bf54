"""The wheel's PoCL on a CPU that its compiler does not know, which any CPU can be made to seem."""

import subprocess
import sys

import pytest

import anysize as az

PROGRAM = """
import ctypes, sys
import numpy as np, pyopencl as cl
import anysize as az
from anysize.runtime.opencl import internals

raw = next(d for p in cl.get_platforms() for d in p.get_devices() if d.driver_version == "3.0-rc2")
unknown = ctypes.create_string_buffer(b"generic")
ctypes.c_void_p.from_address(raw.int_ptr + internals._NAME_OFFSET).value = ctypes.addressof(unknown)
internals._KNOWN_POCL = raw.driver_version, raw.version
internals._NAME_OFFSET += int(sys.argv[1])

@az.kernel
def squares(out):
    out[az.index()] = az.index() ** 2

whole = next(d for d in az.devices() if d.driver.startswith("3.0-rc2"))
for device in (whole, whole.split(equally=1)[0]):
    with az.using(device):
        squares[5](out := np.zeros(5, np.int32))
    print(out, device.driver)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    if not any(device.driver.startswith("3.0-rc2") for device in az.devices()):
        pytest.skip("the PoCL wheel is not installed")
    for cache in ("ANYSIZE_CACHE", "POCL_CACHE_DIR"):
        monkeypatch.setenv(cache, str(tmp_path / cache))
    (script := tmp_path / "program.py").write_text(PROGRAM)
    return lambda shift: subprocess.run([sys.executable, script, str(shift)], capture_output=True, text=True)


def test_it_builds_for_an_older_cpu_and_says_so(run):
    done = run(0)
    assert done.stdout.count("[ 0  1  4  9 16] 3.0-rc2 as ") == 2, done.stderr


@pytest.mark.parametrize("shift", [-0x270, 8])
def test_a_driver_with_another_layout_is_left_alone_and_the_error_names_the_cure(run, shift):
    done = run(shift)
    assert (done.returncode, done.stdout) == (1, "")
    assert "this CPU is newer than the compiler" in done.stderr and "conda install" in done.stderr


def test_the_workaround_can_be_switched_off(run, monkeypatch):
    monkeypatch.setenv("ANYSIZE_POCL_WORKAROUND", "0")
    done = run(0)
    assert done.returncode == 1 and "this CPU is newer than the compiler" in done.stderr
