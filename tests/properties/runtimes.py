"""Spreads generated kernels, with loops, barriers and atomics, over every CPU runtime that is installed.

    python tests/properties/runtimes.py 100000 --jobs 8

Each is compared with the interpreter. A batch is a process with a seed of its own, so a crash costs only that batch.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anysize as az

HERE = Path(__file__).parent
TESTS = [f"{HERE}/test_devices.py", f"{HERE}/test_barriers.py::test_barriers_in_branches_and_loops"]
KERNELS_AT_SCALE_1, MOST_SCALE = 23, 10


def batch(device, seed, scale):
    """Whether all its kernels gave the interpreter's answers."""
    settings = {"ANYSIZE_DEVICE": device.id, "ANYSIZE_FUZZ_SEED": str(seed), "ANYSIZE_FUZZ_SCALE": str(scale)}
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *TESTS]
        caches = {"POCL_CACHE_DIR": cache, "MESA_SHADER_CACHE_DIR": cache}
        done = subprocess.run(command, env=os.environ | settings | caches, capture_output=True, text=True)
    if done.returncode:
        again = " ".join(f"{name}={value}" for name, value in settings.items())
        print(
            f"{device.platform} {device.driver} fails with {again}:\n{done.stdout}{done.stderr}", flush=True
        )
    return not done.returncode


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", type=int)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1, help="that of the first batch")
    options = parser.parse_args()
    devices = [device for device in az.devices() if device.kind == "cpu"]
    scale = min(-(-options.kernels // (KERNELS_AT_SCALE_1 * len(devices))), MOST_SCALE)
    size = KERNELS_AT_SCALE_1 * scale
    turns = [devices[k % len(devices)] for k in range(-(-options.kernels // size))]
    with ThreadPoolExecutor(options.jobs) as pool:
        passed = list(pool.map(lambda k: batch(turns[k], options.seed + k, scale), range(len(turns))))
    counts = Counter(zip(turns, passed, strict=True))
    for each in devices:
        print(
            f"{each.platform} {each.driver}: {counts[each, True]} batches of {size} pass, {counts[each, False]} fail"
        )
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
