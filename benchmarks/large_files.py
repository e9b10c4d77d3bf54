"""The command from one large file to another, in a process of its own: time and peak resident memory.

The files go in the temporary folder, which needs 11 GB. Set TMPDIR to choose the disk.
"""

import math
import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import h5py
import mrcfile
import netCDF4
import nibabel
import numpy as np
import tifffile
import zarr
from child_process import Figures, run_python
from harness import Scoreboard, show_time, sized
from scipy import ndimage

import anysize as az

TILE, SAMPLE, SAMPLES = 256, 700, 24
PLANE = (2048, 2048)  # of float32: 16 MiB
# How many planes each file has. Compressing takes far longer than filtering, so those files are smaller.
VOLUMES = {
    ".npy": 256,
    ".nc": 256,
    ".cdf": 256,
    ".h5": 256,
    ".nii": 256,
    ".mrc": 256,
    ".nc4": 64,
    ".nii.gz": 64,
}
KINDS = {
    ".nc": "NetCDF-4",
    ".cdf": "NetCDF-3",
    ".h5": "HDF5",
    ".nii": "NIfTI",
    ".mrc": "MRC",
    ".nc4": "NetCDF-4 with zlib",
    ".nii.gz": "gzipped NIfTI",
}
# What `vips sobel IN OUT[tile,bigtiff]` does. The wheel of libvips has no command.
VIPS = """
import sys, pyvips
image = pyvips.Image.new_from_file(sys.argv[1]).sobel()
image.tiffsave(sys.argv[2], tile=True, tile_width=256, tile_height=256, bigtiff=True)
"""

# What each op is asked, and the same of NumPy on the file's memory map. `out` is a file of the input's size.
OPS = {
    "sum": ("ops.sum(a)", lambda a: a.sum(dtype=np.float64)),
    "max": ("ops.max(a)", np.max),
    "histogram": ("ops.histogram(a, 256)[0]", lambda a: np.histogram(a, 256)[0]),
    "cumsum": ("ops.cumsum(a, 0, out=out)[-1, -1]", lambda a: a[:, -1].sum(0)),
    "transpose": ("ops.transpose(a, (0, 2, 1), out=out)[-1, -1]", lambda a: a[-1, :, -1]),
}
RUN_OP = """
import sys, numpy as np, anysize as az
from anysize import ops
device, call, source, target, result = sys.argv[1:]
with az.using(device, host_memory="256MiB"), az.open(source) as a, az.create(target, like=a) as out:
    np.save(result, np.asarray(eval(call)))
"""


def cpu_rows(board: Scoreboard) -> None:
    _tiff_rows(board)
    _volume_rows(board)
    op_rows(board)


def _tiff_rows(board: Scoreboard) -> None:
    side = sized(60000, 6000)
    tenth = round(side / math.sqrt(10))
    with tempfile.TemporaryDirectory() as folder:
        least, small, large = (_compare(Path(folder), n) for n in (2 * TILE, tenth, side))
    work = f"Sobel, {side}² uint8 tiled TIFF, file to file"
    ours, theirs = large
    board.faster(work, ours.seconds, "libvips", theirs.seconds, 1.0, nbytes=2 * side**2)
    board.row(f"{work}: memory", _mib(ours), "libvips", _mib(theirs), "", "< 1 GiB", ours.peak < 2**30)
    # Starting the process and the driver takes as long at any size.
    start, before = least[0].seconds, small[0]
    growth = (ours.seconds - start) / (before.seconds - start)
    times = show_time(ours.seconds), f"{tenth}²", show_time(before.seconds)
    board.row("ten times the pixels: time", *times, f"{growth:.1f}× after the start", "≤ 12×", growth <= 12)
    swelling = ours.peak / before.peak
    peaks = _mib(ours), f"{tenth}²", _mib(before)
    board.row("ten times the pixels: memory", *peaks, f"{swelling:.2f}×", "≤ 1.2×", swelling <= 1.2)


def _mib(figures: Figures) -> str:
    return f"{figures.peak / 2**20:.0f} MiB"


def _compare(folder: Path, side: int) -> tuple[Figures, Figures]:
    """Ours, then libvips's. They take turns, after a round that fills the caches."""
    source, target = folder / "in.tif", folder / "out.tif"
    tifffile.imwrite(
        source, _tiles(side), shape=(side, side), dtype=np.uint8, tile=(TILE, TILE), bigtiff=True
    )
    ours = ["-m", "anysize", "filter", "--device", az.device().id, "sobel"]
    rounds = [
        [_run([*command, source, target], target) for command in (["-c", VIPS], ours)]
        for _ in range(1 + sized(3, 1))
    ]
    _check(source, target, side)
    theirs, own = (
        Figures(statistics.median(run.seconds for run in runs), max(run.peak for run in runs))
        for runs in zip(*rounds[1:], strict=True)
    )
    return own, theirs


def _tiles(side: int) -> Iterator[np.ndarray]:
    """Faint noise, so that few results saturate, and no two neighbours alike."""
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 48, (4 * TILE, 4 * TILE), np.uint8)
    for y, x in rng.integers(0, 3 * TILE, (math.ceil(side / TILE) ** 2, 2)):
        yield noise[y : y + TILE, x : x + TILE]


def _run(arguments: list, target: Path) -> Figures:
    target.unlink(missing_ok=True)
    return run_python(arguments)


def _check(source: Path, target: Path, side: int) -> None:
    """libvips computes another norm, so SciPy is the judge: at the corners, and at random places."""
    size = min(SAMPLE, side)
    corners = [(y, x) for y in (0, side - size) for x in (0, side - size)]
    places = np.random.default_rng(1).integers(0, side - size + 1, (SAMPLES, 2)).tolist()
    with tifffile.imread(source, aszarr=True) as before, tifffile.imread(target, aszarr=True) as after:
        picture, result = zarr.open(before, mode="r"), zarr.open(after, mode="r")
        for y, x in corners + places:
            top, left = max(y - 1, 0), max(x - 1, 0)
            part = picture[top : y + size + 1, left : x + size + 1].astype(float)
            edges = np.hypot(ndimage.sobel(part, 0), ndimage.sobel(part, 1))[y - top :, x - left :]
            expected = np.rint(edges[:size, :size]).clip(0, 255)
            assert np.array_equal(result[y : y + size, x : x + size], expected)


def _volume_rows(board: Scoreboard) -> None:
    """Beside .npy, which has no library between the disk and the kernel."""
    planes = {suffix: sized(count, 2) for suffix, count in VOLUMES.items()}
    plain = filter_volume(".npy", planes[".npy"])
    for suffix, kind in KINDS.items():
        ours, share = filter_volume(suffix, planes[suffix]), planes[suffix] / planes[".npy"]
        work = f"Gaussian, {planes[suffix] / 64:g} GiB of {kind}, host_memory 256 MiB"
        times = show_time(ours.seconds), ".npy, for each byte", show_time(plain.seconds * share)
        board.row(work, *times, _mib(ours), "< 600 MiB", ours.peak < 600 * 2**20)


def filter_volume(suffix: str, planes: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, f"in{suffix}"), Path(folder, f"out{suffix}")
        _save_volume(source, planes)
        options = ["--device", az.device().id, "--host-memory", "256MiB"]
        options += ["--layout", "zyx"] if suffix in (".npy", ".h5") else []
        figures = _run(["-m", "anysize", "filter", *options, "gaussian:sigma=2", source, target], target)
        for number in {0, planes // 2, planes - 1}:
            expected = ndimage.gaussian_filter(_plane(number), 2)
            assert np.allclose(_read_plane(target, number), expected, rtol=1e-5)
    return figures


def op_rows(board: Scoreboard) -> None:
    """The ops that take views of their input, from a file that is four times `host_memory`."""
    planes = sized(64, 2)
    with tempfile.TemporaryDirectory() as folder:
        source, target, result = (Path(folder, f"{name}.npy") for name in ("in", "out", "result"))
        _save_volume(source, planes)
        for name, (call, expected) in OPS.items():
            ours = _run(["-c", RUN_OP, az.device().id, call, source, target, result], target)
            assert np.allclose(np.load(result), expected(np.load(source, mmap_mode="r")), rtol=1e-6)
            work = f"{name}, {planes / 64:g} GiB of .npy, host_memory 256 MiB"
            board.row(work, show_time(ours.seconds), "", "", _mib(ours), "< 600 MiB", ours.peak < 600 * 2**20)


def _plane(number: int) -> np.ndarray:
    return np.random.default_rng(number).integers(1, 256, PLANE, np.uint8).astype(np.float32)


def _save_volume(path: Path, planes: int) -> None:
    """By each format's own library, a plane at a time."""
    shape = planes, *PLANE
    with ExitStack() as files:
        if ".nii" in path.suffixes:
            header = nibabel.Nifti1Header()
            header.set_data_shape(shape[::-1])
            header.write_to(file := files.enter_context(nibabel.openers.Opener(path, "wb")))
            for number in range(planes):
                file.write(_plane(number).tobytes())
            return
        if path.suffix == ".npy":
            volume = np.lib.format.open_memmap(path, "w+", np.float32, shape)
        elif path.suffix == ".h5":
            volume = files.enter_context(h5py.File(path, "w")).create_dataset("data", shape, np.float32)
        elif path.suffix == ".mrc":
            volume = files.enter_context(mrcfile.new_mmap(path, shape, mrc_mode=2)).data
        else:
            model = "NETCDF3_64BIT_DATA" if path.suffix == ".cdf" else "NETCDF4"
            file = files.enter_context(netCDF4.Dataset(path, "w", format=model))
            dims = list(map(file.createDimension, ("time", "y", "x"), shape))
            packed = (
                {"zlib": True, "complevel": 1, "chunksizes": (1, 512, 512)} if path.suffix == ".nc4" else {}
            )
            volume = file.createVariable("data", np.float32, dims, **packed)
        for number in range(planes):
            volume[number] = _plane(number)


def _read_plane(path: Path, number: int) -> np.ndarray:
    if ".nii" in path.suffixes:
        return nibabel.load(path).dataobj[..., number].T
    if path.suffix == ".npy":
        return np.load(path, mmap_mode="r")[number]
    if path.suffix == ".mrc":
        with mrcfile.mmap(path) as file:
            return np.array(file.data[number])
    with (h5py.File if path.suffix == ".h5" else netCDF4.Dataset)(path) as file:
        return file["data"][number]
