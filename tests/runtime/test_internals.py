"""Launches with PyOpenCL's private parts, and with its public calls alone."""

import os
import subprocess
import sys

import pytest

PROGRAM = """
import sys
import numpy as np, pyopencl as cl

if sys.argv[1] == "unknown version":
    cl.VERSION = 3000, 1
import anysize as az
from anysize.runtime.opencl import internals

@az.kernel
def add(a, out, step):
    i = az.index()
    out[i] += a[i] + step

@az.kernel
def between(image, out):
    i = az.index()
    out[i] = az.sample(image, i + 0.5, hardware=True).x

a, out = np.arange(40_000, dtype=np.float32), np.zeros(40_000, np.float32)
with az.using(az.device().limited(max_alloc=2**14, staged=True)):
    assert "stream" in str(add[a.size](a, out, 2.0))
assert np.array_equal(out, a + 2)

resident, total = az.asarray(a), az.zeros(a.size, np.float32)
for _ in range(6):
    add[a.size](resident, total, 1.0)
assert np.array_equal(total.numpy(), 6 * (a + 1))

report = between[8](az.Image(np.repeat(a[:9, None], 4, 1), kind="1d", type="float"), out)
assert np.allclose(out[:8], a[:8] + 0.5, atol=0.01)
assert ("the device's sampler" in str(report)) == az.device().images

try:
    az.opencl_kernel("__kernel void k(__global int *a) { a[0] = mistyped; }", "k")
except az.KernelError as error:
    assert "mistyped" in str(error).partition("The driver's log")[2], error
    print("public" if internals.set_bytes is cl.Kernel.set_arg else "private")
"""


@pytest.mark.parametrize("case", ["as installed", "switched off", "unknown version"])
def test_launches_give_the_same_either_way(case, tmp_path):
    (script := tmp_path / "program.py").write_text(PROGRAM)
    setting = {"ANYSIZE_PYOPENCL_INTERNALS": "0" if case == "switched off" else "1"}
    env = {"ANYSIZE_DEVICE": "cpu", **os.environ, **setting}
    done = subprocess.run([sys.executable, script, case], capture_output=True, text=True, env=env)
    assert done.stdout.strip() == ("private" if case == "as installed" else "public"), done.stderr
