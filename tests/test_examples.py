import runpy
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from folders import PROJECT

EXAMPLES = PROJECT / "examples"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["blur.py"], "tiled on"),
        (["monte_carlo.py", "10000000"], "about 3.14"),
        (["opencl_c_sobel.py", "500"], "tile"),
        (["conjugate_gradient.py", "12"], "bytes: 1,728 unknowns"),
        (["k_means.py", "5000"], "bytes: 20 clusters"),
        (["option_price.py", "100000"], "exactly 4.4096"),
        (["ray_marcher.py", "64"], "bytes: 64×64 pixels"),
    ],
)
def test_example(command, expected):
    script, *arguments = command
    assert expected in subprocess.check_output(
        [sys.executable, EXAMPLES / script, *arguments], encoding="utf-8"
    )


@pytest.fixture
def interpreted(interpreter, monkeypatch):
    """Loads an example for the interpreter, where its kernels take too long to build for a test."""
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda script: SimpleNamespace(**runpy.run_path(str(EXAMPLES / script)))


def test_molecular_dynamics(interpreted):
    example = interpreted("molecular_dynamics.py")
    pos, box = example.lattice(7)
    pos = pos[::9].copy()
    vel, expected = np.zeros_like(pos), 0.002 * example.forces_by_scipy(pos.astype(float), box)
    example.step(pos, vel, box)
    np.testing.assert_allclose(vel, expected, atol=1e-3 * abs(expected).max())


def test_material_point(interpreted):
    example = interpreted("material_point.py")
    particles = example.block(20)
    expected = example.velocities_by_numpy(particles)
    example.step(particles)
    np.testing.assert_allclose(particles["v"], expected, atol=1e-4)
