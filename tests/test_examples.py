import subprocess
import sys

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
