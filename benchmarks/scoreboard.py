"""Run every workload beside its peers, check that the answers agree, and write docs/scoreboard.md.

Each family of rows is a module here with `cpu_rows(board)`, `gpu_rows(board)` or both. It runs in a process of its
own, so that one which fails or hangs costs no other its results. Its rows replace those in results/ for that kind of
device, and the page is written from all that is there.
"""

import argparse
import importlib
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import floors
import page
import results
from harness import SMALL, Row, Scoreboard, installed

import anysize as az

FAMILIES = {
    "user_kernels": "Kernels as users write them",
    "user_loops": "Scatters, inner loops, reductions and functions in users' kernels",
    "simulations": "Simulations with vectors, matrices and records",
    "gpu_schedules": "Reductions, histograms, long loops and narrow types on a GPU",
    "main_job": "The main job",
    "pipelines": "Resident arrays and fused pipelines",
    "fused_loops": "Loops in a fused block",
    "expressions": "NumPy programs as they are",
    "ocean_models": "The NumPy routines of pyhpc-benchmarks",
    "expression_files": "An expression from one Zarr array to another",
    "ops_filters": "Filters",
    "picture_filters": "Filters of pictures and volumes, in every type",
    "large_windows": "Large windows, and deconvolution",
    "ndimage_filters": "`ndimage`: filters",
    "missing_elements": "Filters with missing elements",
    "ndimage_morphology": "Morphology and distance transforms",
    "ndimage_interpolation": "`ndimage`: interpolation",
    "ndimage_segmentation": "`ndimage`: watersheds, reconstruction and peaks",
    "segmentation_job": "From a raw volume to a table of objects",
    "ndimage_measurements": "`ndimage`: labels and measurements",
    "ops_arrays": "Array operations",
    "ops_numerical": "Numerical operations",
    "runtimes": "Intel's runtime for CPUs, beside PoCL",
    "several_devices": "Several devices",
    "large_files": "Files larger than memory",
    "cluster": "Dask, on two worker processes",
    "launch_cost": "The cost of a launch",
    "waiting": "Waiting: new sizes and first calls",
    "ladder": "Segments, work-groups and planning",
    "indirect": "Indices that come from data, beyond the device's memory",
    "bandwidth_clpeak": "`anysize bench bandwidth` beside clpeak",
}
_CPU_PEERS = "cv2", "halide", "numba", "taichi"
_MISSED = 3  # the exit status of a family that ran to its end, and missed a target


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "families", nargs="*", metavar="FAMILY", help=f"of {', '.join(FAMILIES)}; all by default"
    )
    parser.add_argument("--skip", nargs="+", default=[], metavar="FAMILY", help="leave these out")
    parser.add_argument("--device", default="cpu", help="a selector, such as gpu")
    parser.add_argument("--small", action="store_true", help="run at small sizes, and keep nothing")
    parser.add_argument("--timeout", type=float, default=900, help="the most seconds for one family")
    parser.add_argument("--results", type=Path, help="keep the results in this folder, and write no page")
    parser.add_argument("--page", action="store_true", help="only write the page, from the results kept")
    parser.add_argument(
        "--here", action="store_true", help="run one family in this process, as for a profiler"
    )
    arguments = parser.parse_args()
    if unknown := {*arguments.families, *arguments.skip} - set(FAMILIES):
        parser.error(f"no such family: {', '.join(sorted(unknown))}")
    if arguments.here and len(arguments.families) != 1:
        parser.error("--here takes exactly one family")
    return arguments


def run_here(family: str, selector: str, folder: Path | None) -> int:
    """Gives the exit status. Each row is kept as it comes, since a later one may fail."""
    with az.using(selector) as device:
        kind = "gpu" if device.kind == "gpu" else "cpu"
        if not (add_rows := getattr(importlib.import_module(family), f"{kind}_rows", None)):
            return 0
        if folder and kind == "cpu" and (absent := [name for name in _CPU_PEERS if not installed(name)]):
            sys.exit(f"The results would leave out {', '.join(absent)}. Run: pip install '.[bench]'")
        result = results.Result(device.name, device.driver, floors.copy_bandwidth(device))

        def keep(rows: list[Row]) -> None:
            result.rows = rows
            if folder and rows:
                result.save(folder, kind, family)

        add_rows(board := Scoreboard(keep))
        result.is_complete = True
        keep(board.rows)
    return 0 if all(row.met for row in board.rows) else _MISSED


def run_apart(family: str, arguments: argparse.Namespace) -> str:
    """Gives what went wrong, if anything did."""
    command = [sys.executable, __file__, family, "--here", "--device", arguments.device]
    command += ["--results", str(arguments.results)] if arguments.results else []
    # In a group of its own, so that the processes which it has started end with it.
    child = subprocess.Popen(command, start_new_session=True)
    try:
        status = child.wait(arguments.timeout)
    except subprocess.TimeoutExpired:
        return "was stopped"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()
    return {0: "", _MISSED: "missed a target"}.get(status, "FAILED")


def main() -> int:
    arguments = parse_arguments()
    if arguments.small:
        os.environ[SMALL] = "1"
    folder = None if os.environ.get(SMALL) else arguments.results or results.FOLDER
    if arguments.here:
        return run_here(arguments.families[0], arguments.device, folder)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))  # so that the family ends too
    outcomes = []
    for family in () if arguments.page else arguments.families or FAMILIES:
        if family not in arguments.skip:
            started, problem = time.perf_counter(), run_apart(family, arguments)
            outcomes.append((f"{family}: {time.perf_counter() - started:.0f} s {problem}", problem))
            print(outcomes[-1][0], end="\n\n", file=sys.stderr)
    if folder is results.FOLDER:
        page.write(FAMILIES)
    print(*(line for line, _ in outcomes), sep="\n")
    return int(any(problem for _, problem in outcomes))


if __name__ == "__main__":
    sys.exit(main())
