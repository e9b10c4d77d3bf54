"""`(a - a.mean()) / a.std()` from one Zarr array to another, beside Dask. Each runs in a process of its own.

The files go in the temporary folder, which needs 17 GB. Set TMPDIR to choose the disk. ANYSIZE_BENCH_SHRINK=16 divides
the arrays' first axis by 16, and `host_memory` by 4, so that they still fit neither in memory nor in the chunk cache.
"""

import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import zarr
from harness import CORES, Scoreboard, sized

import anysize as az

SHRINK = sized(int(os.environ.get("ANYSIZE_BENCH_SHRINK", "1")), 256)
HOST_MEMORY = 2**29 // math.isqrt(SHRINK)
COMPRESSORS = {
    "zstd": {"name": "zstd", "configuration": {"level": 1}},
    "blosc": {"name": "blosc", "configuration": {"cname": "lz4"}},
    "none": None,
}
# The shape, the chunks and the compressor. The more time the compressor takes, the less is left to gain.
CASES = [
    ((2048, 1024, 1024), (64, 64, 64), "blosc"),
    ((256, 1024, 1024), (64, 64, 64), "zstd"),
    ((16384, 16384), (512, 512), "none"),
]


def cpu_rows(board: Scoreboard) -> None:
    for case in CASES:
        compare(board, *case)


def compare(board: Scoreboard, shape: tuple, chunks: tuple, compression: str) -> None:
    shape = (shape[0] // SHRINK, *shape[1:])
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in.zarr")
        mean, deviation = _fill(source, shape, chunks, compression)
        theirs, ours = (_measured(name, source, compression, mean, deviation) for name in ("dask", "anysize"))
    work = f"standardise {math.prod(shape) / 2**28:g} GiB of Zarr, chunks {chunks}, {compression}"
    board.faster(work, ours["seconds"], "Dask", theirs["seconds"], 2)
    peaks = [f"{each['peak'] / 2**20:.0f} MiB" for each in (ours, theirs)]
    board.row("the same: memory", peaks[0], "Dask", peaks[1], "", "< 1 GiB", ours["peak"] < 2**30)
    reads = [f"{each['reads']:.1f}×" for each in (ours, theirs)]
    board.row("the same: input read", reads[0], "Dask", reads[1], "", "≤ 3×", round(ours["reads"], 1) <= 3)


def _fill(path: Path, shape: tuple, chunks: tuple, compression: str) -> tuple[float, float]:
    """With noise on a slope, by Zarr's own library. Gives the mean and the deviation, summed in float64."""
    array = zarr.create_array(
        path, shape=shape, dtype="f4", chunks=chunks, compressors=COMPRESSORS[compression]
    )

    def fill(block: tuple) -> tuple[float, float]:
        sides = [min(side, n - k * side) for k, side, n in zip(block, chunks, shape, strict=True)]
        array.blocks[block] = values = np.random.default_rng(block).random(sides, np.float32) + sum(block) / 8
        return values.sum(dtype=float), np.square(values, dtype=float).sum()

    with ThreadPoolExecutor(CORES) as pool:
        mean, square = np.sum(list(pool.map(fill, np.ndindex(array.cdata_shape))), 0) / array.size
    return mean, math.sqrt(square - mean**2)


def _measured(name: str, source: Path, compression: str, mean: float, deviation: float) -> dict[str, float]:
    target = source.with_name("out.zarr")
    os.sync()  # or this run would wait for the last one's output to reach the disk
    arguments = [name, az.device().id, source, target, compression]
    figures = json.loads(subprocess.check_output([sys.executable, __file__, *arguments]))
    before, after = zarr.open_array(source), zarr.open_array(target)
    assert (after.shape, after.chunks, after.dtype) == (before.shape, before.chunks, before.dtype)
    for block in np.random.default_rng(0).integers(before.cdata_shape, size=(8, before.ndim)).tolist():
        expected = (before.blocks[tuple(block)] - mean) / deviation
        assert np.allclose(after.blocks[tuple(block)], expected, atol=1e-4)
    shutil.rmtree(target)
    return figures


def _with_anysize(source: str, target: str, compression: str) -> None:
    with az.using(host_memory=HOST_MEMORY), az.open(source) as a:
        az.save(target, (a - a.mean()) / a.std(), compression=compression)


def _with_dask(source: str, target: str, compression: str) -> None:
    """The two numbers come first, in one pass. As one graph, Dask would hold every chunk until it has them."""
    import dask
    import dask.array as da

    stored = zarr.open_array(source)
    out = zarr.create_array(
        target,
        shape=stored.shape,
        dtype=stored.dtype,
        chunks=stored.chunks,
        compressors=COMPRESSORS[compression],
    )
    # Tasks of a few stored chunks are its quickest.
    a = da.from_zarr(stored, chunks=(*stored.chunks[:-1], 8 * stored.chunks[-1]))
    mean, deviation = dask.compute(a.mean(), a.std())
    da.store((a - mean) / deviation, out, lock=False)


def _measure(name: str, device: str, source: str, target: str, compression: str) -> None:
    """After a run on a small array of the same chunks, which imports and builds what it can."""
    import psutil

    run, process, stored = (
        _with_dask if name == "dask" else _with_anysize,
        psutil.Process(),
        zarr.open_array(source),
    )
    with az.using(device), tempfile.TemporaryDirectory() as folder:
        _fill(Path(folder, "in.zarr"), stored.chunks, stored.chunks, compression)
        run(f"{folder}/in.zarr", f"{folder}/out.zarr", compression)
        started, read = time.perf_counter(), process.io_counters().read_chars
        run(source, target, compression)
        seconds, read = time.perf_counter() - started, process.io_counters().read_chars - read
    status = Path("/proc/self/status").read_text()  # the peak that getrusage gives starts from the parent's
    peak = 1024 * int(status.partition("VmHWM:")[2].split()[0])
    print(json.dumps({"seconds": seconds, "peak": peak, "reads": read / stored.nbytes_stored()}))


if __name__ == "__main__":
    _measure(*sys.argv[1:])
