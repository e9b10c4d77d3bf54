"""A whole job beyond memory: blur, Otsu, opening, fill holes, distance, peaks, watershed and table, from a Zarr.

At its full size the volume is 1024×2048×2048 uint16, with 1 GiB of `host_memory`, and the temporary folder needs about
150 GB. ANYSIZE_BENCH_SCALE divides the volume and `host_memory` alike. It is 32 unless set, and 1 is the full size.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from child_process import Figures, run_python
from harness import Scoreboard, show_time, sized

import anysize as az
from anysize import ndimage
from anysize.cli.demo.cells import segment
from anysize.cli.demo.specimen import SPACING, Specimen
from anysize.sizes import format_size

SCALE = int(os.environ.get("ANYSIZE_BENCH_SCALE", sized(32, 512)))
FULL, HOST_MEMORY = (1024, 2048, 2048), 2**30 // SCALE
PROPERTIES = "label", "area", "centroid", "intensity_mean"
# The volume in memory takes about this many bytes for each element, with all its working arrays.
_BYTES_IN_MEMORY, _MOST_IN_MEMORY = 48, 8 * 2**30


def job(source: Path, target: Path) -> None:
    with az.open(source) as volume:
        _, labels = segment(volume)
        table = ndimage.regionprops_table(labels, volume, PROPERTIES, spacing=volume.spacing)
        np.savez(target.with_suffix(".npz"), **table)
        az.save(target, labels)


def cpu_rows(board: Scoreboard) -> None:
    shapes = [_shape(share / SCALE) for share in (0, 0.1, 1)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, shape in enumerate(shapes):
            with az.create(
                folder / f"{number}.zarr", shape, np.uint16, axes="zyx", spacing=SPACING
            ) as volume:
                Specimen.of(shape).draw(volume)
        for number in (0, 1):  # so that the programs are built
            _run(folder, number)
        least, tenth, whole = (_run(folder, number) for number in range(3))
        fitting = 2 if np.prod(shapes[2]) * _BYTES_IN_MEMORY <= _MOST_IN_MEMORY else 1
        is_same = _is_as_in_memory(folder, fitting)
    names = ["×".join(map(str, shape)) for shape in shapes]
    work = f"segment and measure {names[2]} uint16 Zarr, host_memory={format_size(HOST_MEMORY)}"
    # Python, the libraries and the driver take as much at any size. At the full size, they count too.
    fixed = least.peak if SCALE > 1 else 0
    peaks = format_size(int(whole.peak)), names[0], format_size(int(least.peak))
    share = (whole.peak - fixed) / HOST_MEMORY
    board.row(
        f"{work}: memory", *peaks, f"{share:.2f}× host_memory{' more' * (SCALE > 1)}", "< 1.5×", share < 1.5
    )
    times, growth = (
        (show_time(whole.seconds), names[1], show_time(tenth.seconds)),
        whole.seconds / tenth.seconds,
    )
    board.row(f"{work}: time", *times, f"{growth:.1f}×", "≤ 12×", growth <= 12)
    board.row(
        f"the labels of {names[fitting]}",
        "",
        "in memory",
        "",
        "the same" if is_same else "others",
        "the same",
        is_same,
    )


def _shape(share: float) -> tuple[int, ...]:
    return tuple(max(round(length * share ** (1 / 3)), 32) for length in FULL)


def _run(folder: Path, number: int) -> Figures:
    files = folder / f"{number}.zarr", folder / f"labels{number}.zarr"
    return run_python([__file__, az.device().id, str(HOST_MEMORY), *map(str, files)])


def _is_as_in_memory(folder: Path, number: int) -> bool:
    _, labels = segment(np.asarray(az.open(folder / f"{number}.zarr")))
    return np.array_equal(labels, az.open(folder / f"labels{number}.zarr").numpy())


if __name__ == "__main__":
    device, memory, source, target = sys.argv[1:]
    with az.using(device, host_memory=int(memory)):
        job(Path(source), Path(target))
