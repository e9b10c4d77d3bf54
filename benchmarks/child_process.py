"""The time and the peak resident memory of a Python program, in a process of its own."""

import os
import subprocess
import sys
import time
from typing import NamedTuple

# A child's peak starts from its parent's, so a small process stands between this one and each command.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class Figures(NamedTuple):
    seconds: float
    peak: float


def run_python(arguments: list) -> Figures:
    os.sync()  # or this run would wait for the last one's output to reach the disk
    started = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", MEASURE, sys.executable, *arguments])
    return Figures(time.perf_counter() - started, int(peak))
