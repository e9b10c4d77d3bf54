"""Run every workload beside every installed peer, check that the answers agree, and write docs/scoreboard.md.

Each family of rows is a module here with `cpu_rows(board)`, `gpu_rows(board)` or both. Its rows replace those that
the last run on the same device left in results/, and the page is written from all that is there.
"""

import argparse
import importlib
import os
import sys
import time
from pathlib import Path

import floors
import page
import results
from harness import SMALL, Scoreboard

import anysize as az
from anysize.runtime.devices import Device

FAMILIES = {
    "user_kernels": "Kernels as users write them",
    "user_loops": "Scatters, inner loops, reductions and functions in users' kernels",
    "main_job": "The main job",
    "pipelines": "Resident arrays and fused pipelines",
    "fused_loops": "Loops in a fused block",
    "ops_filters": "Filters",
    "missing_elements": "Filters with missing elements",
    "ops_arrays": "Array operations",
    "ops_numerical": "Numerical operations",
    "several_devices": "Several devices",
    "large_files": "Files larger than memory",
    "cluster": "Dask, on two worker processes",
    "launch_cost": "The cost of a launch",
    "ladder": "Segments, work-groups and planning",
    "indirect": "Indices that come from data, beyond the device's memory",
    "bandwidth_clpeak": "`anysize bench bandwidth` beside clpeak",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "families", nargs="*", metavar="FAMILY", help=f"of {', '.join(FAMILIES)}; all by default"
    )
    parser.add_argument("--device", default="cpu", help="a selector, such as gpu")
    parser.add_argument("--small", action="store_true", help="run at small sizes, and keep nothing")
    parser.add_argument("--results", type=Path, help="keep the results in this folder, and write no page")
    parser.add_argument("--page", action="store_true", help="only write the page, from the results kept")
    arguments = parser.parse_args()
    if unknown := set(arguments.families) - set(FAMILIES):
        parser.error(f"no such family: {', '.join(sorted(unknown))}")
    return arguments


def run(families: list[str], device: Device, folder: Path | None) -> int:
    """Gives the count of targets missed. Each family is kept as it ends, since a later one may fail."""
    missed, bandwidth = 0, floors.copy_bandwidth(device)
    print(f"{device.name}: a copy moves {bandwidth / 1e9:.1f} GB/s", file=sys.stderr)
    for family in families:
        module = importlib.import_module(family)
        if add_rows := getattr(module, "gpu_rows" if device.kind == "gpu" else "cpu_rows", None):
            board, started = Scoreboard(), time.perf_counter()
            add_rows(board)
            print(f"{family} took {time.perf_counter() - started:.0f} s\n", file=sys.stderr)
            missed += sum(not row.met for row in board.rows)
            if folder:
                results.keep(folder, device, family, bandwidth, board.rows)
    return missed


def main() -> int:
    arguments, missed = parse_arguments(), 0
    if arguments.small:
        os.environ[SMALL] = "1"
    if not arguments.page:
        with az.using(arguments.device) as device:
            folder = None if arguments.small else arguments.results or results.FOLDER
            missed = run(arguments.families or list(FAMILIES), device, folder)
    if not (arguments.small or arguments.results):
        page.write(results.read_all(), FAMILIES)
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
