"""A whole job beyond memory: blur, Otsu, opening, fill holes, distance, peaks, watershed and table, from a Zarr.

At its full size the volume is 1024×2048×2048 uint16, with 1 GiB of `host_memory`, and the temporary folder needs about
150 GB. ANYSIZE_BENCH_SCALE divides the volume and `host_memory` alike. It is 128 unless set, and 1 is the full size.
"""

import math
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from child_process import Figures, run_python
from harness import Scoreboard, medians, once, show_time, sized

import anysize as az
from anysize import ndimage
from anysize.cli.demo.cells import segment
from anysize.cli.demo.specimen import SPACING, Specimen
from anysize.sizes import format_size

SCALE = int(os.environ.get("ANYSIZE_BENCH_SCALE", sized(128, 2048)))
FULL, HOST_MEMORY = (1024, 2048, 2048), max(2**30 // SCALE, 2**22)
PROPERTIES = "label", "area", "centroid", "intensity_mean"
# The volume in memory takes about this many bytes for each element, with all its working arrays.
_BYTES_IN_MEMORY, _MOST_IN_MEMORY = 48, 2 * 2**30
# The target is 1.5 GiB with 1 GiB of `host_memory`. The rest is Python, the driver and the programs at any scale.
_MOST_FIXED = 512 * 2**20


def job(source: Path, target: Path) -> None:
    with az.open(source) as volume:
        _, labels = segment(volume)
        table = ndimage.regionprops_table(labels, volume, PROPERTIES, spacing=volume.spacing)
        np.savez(target.with_suffix(".npz"), **table)
        az.save(target, labels)


def _table(volume: np.ndarray) -> dict[str, np.ndarray]:
    return ndimage.regionprops_table(segment(volume)[1], volume, PROPERTIES)


def _table_by_peers(volume: np.ndarray) -> dict[str, np.ndarray]:
    """The steps of `segment`."""
    import scipy.ndimage
    from skimage import feature, filters, measure, segmentation

    smooth = scipy.ndimage.gaussian_filter(volume, 1.5)
    mask = scipy.ndimage.binary_opening(smooth > filters.threshold_otsu(smooth))
    mask = scipy.ndimage.binary_fill_holes(mask)
    depth = scipy.ndimage.distance_transform_edt(mask)
    peaks = feature.peak_local_max(depth, min_distance=6, exclude_border=False)
    markers = np.zeros(volume.shape, np.int32)
    markers[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return measure.regionprops_table(segmentation.watershed(-depth, markers, mask=mask), volume, PROPERTIES)


def _in_memory(board: Scoreboard) -> None:
    shape = sized((128, 512, 512), (32, 128, 128))
    volume, tables = np.asarray(Specimen.of(shape).draw(az.empty(shape, np.uint16))), []
    seconds = once(lambda: tables.append(_table_by_peers(volume)))
    # SciPy truncates the blurred integers, so an element on a cell's edge may fall on the other side.
    np.testing.assert_allclose(*(np.sort(table["area"]) for table in (_table(volume), *tables)), rtol=0.02)
    work = f"segment and measure {'×'.join(map(str, shape))} uint16, in memory"
    board.faster(
        work, medians({"ours": lambda: _table(volume)}, 3)["ours"], "SciPy and scikit-image", seconds
    )


def cpu_rows(board: Scoreboard) -> None:
    _in_memory(board)
    shapes = [_shape(share / SCALE) for share in (0.1, 1)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, shape in enumerate(shapes):
            path = folder / f"{number}.zarr"
            with az.create(path, shape, np.uint16, axes="zyx", spacing=SPACING) as volume:
                Specimen.of(shape).draw(volume)
        _run(folder, 0)  # so that most of the programs are built
        tenth, whole = _run(folder, 0), _run(folder, 1)
        fitting = int(math.prod(shapes[1]) * _BYTES_IN_MEMORY <= _MOST_IN_MEMORY)
        is_same = _is_as_in_memory(folder, fitting)
    small, large = ("×".join(map(str, shape)) for shape in shapes)
    work = f"segment and measure {large} uint16 Zarr, host_memory={format_size(HOST_MEMORY)}"
    fixed = whole.peak - HOST_MEMORY
    peaks = format_size(int(whole.peak)), small, format_size(int(tenth.peak))
    beyond = f"{format_size(int(fixed))} beyond host_memory"
    board.row(f"{work}: memory", *peaks, beyond, f"< {format_size(_MOST_FIXED)}", fixed < _MOST_FIXED)
    times, growth = (show_time(whole.seconds), small, show_time(tenth.seconds)), whole.seconds / tenth.seconds
    board.row(f"{work}: time", *times, f"{growth:.1f}×", "≤ 12×", growth <= 12)
    result = "the same" if is_same else "others"
    board.row(f"the labels of {(small, large)[fitting]}", "", "in memory", "", result, "the same", is_same)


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
