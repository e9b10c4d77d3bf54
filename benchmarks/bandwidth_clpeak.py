"""`anysize bench bandwidth` beside clpeak, on the same runtime. It needs clpeak 1.1 on the PATH, or in CLPEAK.

clpeak reads a buffer in the two orders that are called read_linear and read_uncached here, and gives the better.
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import psutil
from harness import Scoreboard, sized

import anysize as az

TOLERANCE = 0.15


def ours(device: str) -> dict[int, float]:
    command = [sys.executable, "-m", "anysize", "bench", "bandwidth", "--device", device, "--json"]
    command += [
        "--pattern",
        "read_linear,read_uncached",
        "--width",
        "1,2,4,8,16",
        *sized([], ["--size", "16MiB"]),
    ]
    best: dict[int, float] = defaultdict(float)
    for each in json.loads(subprocess.check_output(command))["global"]:
        best[each["width"]] = max(best[each["width"]], each["gb_per_second"])
    return best


def theirs(clpeak: str, device: str) -> dict[int, float]:
    """Through the OpenCL loader that this process uses: that of PyOpenCL's wheel alone finds the wheel's PoCL."""
    loaded = (Path(each.path) for each in psutil.Process().memory_maps())
    loader = next(path for path in loaded if path.name.startswith("libOpenCL"))
    platform, index = device.split(":")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "libOpenCL.so.1").symlink_to(loader)
        text = subprocess.check_output(
            [clpeak, "-p", platform, "-d", index, "--global-bandwidth", "--use-event-timer"],
            env=os.environ | {"LD_LIBRARY_PATH": f"{folder}:{loader.parent}", "POCL_CACHE_DIR": folder},
            text=True,
        )
    if az.device(device).name not in text:
        raise RuntimeError(f"clpeak ran on another device:\n{text}")
    return {int(width or 1): float(rate) for width, rate in re.findall(r"float(\d*)\s*: ([\d.]+)", text)}


def cpu_rows(board: Scoreboard) -> None:
    if not (clpeak := shutil.which(os.environ.get("CLPEAK", "clpeak"))):
        print("clpeak is not installed", file=sys.stderr)
        return
    device = az.device().id
    # They take turns, so that a busy spell of the machine hits both alike.
    rounds = [(ours(device), theirs(clpeak, device)) for _ in range(sized(3, 1))]
    for width in rounds[0][0]:
        mine, peer = (statistics.median(each[side][width] for each in rounds) for side in (0, 1))
        work, difference = f"reading float{width if width > 1 else ''}", mine / peer - 1
        figures = f"{mine:.1f} GB/s", "clpeak", f"{peer:.1f} GB/s", f"{difference:+.0%}"
        board.row(work, *figures, f"within {TOLERANCE:.0%}", abs(difference) <= TOLERANCE)


gpu_rows = cpu_rows

if __name__ == "__main__":
    scores = Scoreboard()
    cpu_rows(scores)
    sys.exit(not all(row.met for row in scores.rows))
