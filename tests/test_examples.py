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
    ],
)
def test_example(command, expected):
    script, *arguments = command
    assert expected in subprocess.check_output(
        [sys.executable, EXAMPLES / script, *arguments], encoding="utf-8"
    )
