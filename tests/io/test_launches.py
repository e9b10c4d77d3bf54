"""Kernels on files: the same answer as in memory, with each chunk decoded and encoded about once."""

import tracemalloc
from collections import Counter

import h5py
import numpy as np
import pytest
import pyvips
import tifffile
from numpy.testing import assert_array_equal

import anysize as az
from anysize.array.metadata import Metadata
from anysize.io import chunks, rows
from anysize.io.blueprint import Blueprint
from anysize.io.files import open_arrays
from anysize.io.formats import NPY
from anysize.io.journal import Fingerprint
from anysize.io.output import Output

VALUES = np.random.default_rng(0).integers(0, 256, (600, 700), np.uint8)


@az.kernel
def diagonal(src, dst, mode):
    y, x = az.index()
    dst[y, x] = az.at(src, (y - 1, x - 1), mode) ^ az.at(src, (y + 1, x + 1), mode)


def expected(values, mode="wrap"):
    padded = np.pad(values, 1, {"nearest": "edge"}.get(mode, mode))
    return padded[:-2, :-2] ^ padded[2:, 2:]


@pytest.fixture
def codings(monkeypatch):
    """How often each chunk is decoded and encoded."""
    counts = {"_load": Counter(), "_save": Counter()}

    def count(method):
        real = getattr(chunks.ChunkedStore, method)

        def counted(store, chunk, *args, **kwargs):
            counts[method][store.name, chunk] += 1
            return real(store, chunk, *args, **kwargs)

        monkeypatch.setattr(chunks.ChunkedStore, method, counted)
        return counts[method]

    return count("_load"), count("_save")


@pytest.fixture
def tiled(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", VALUES, tile=(32, 32), compression="zlib")
    return az.open(tmp_path / "a.tif")


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("name", ["b.npy", "b.tif", "b.zarr"])
def test_from_a_view_of_one_file_to_a_view_of_another(tmp_path, tiled, hardware, name, staged):
    with (
        az.using(hardware.limited(staged=staged), host_memory="600KiB"),
        az.create(tmp_path / name, (710, 300), np.uint8) as dst,
    ):
        report = diagonal[695, 300](tiled[::-2, 5:].T, dst[15:], "wrap")
    assert report.tiles > 3
    assert_array_equal(np.asarray(dst), np.pad(expected(VALUES[::-2, 5:].T), ((15, 0), (0, 0))))


def test_chunks_are_decoded_and_encoded_once(tmp_path, tiled, codings, monkeypatch):
    # With no gathering, a chunk is encoded once for each tile that meets it.
    real = chunks.ChunkedStore._keep_drafts
    monkeypatch.setattr(chunks.ChunkedStore, "_keep_drafts", lambda store, _: real(store, 0))
    with (
        az.using(host_memory="1MiB"),
        az.create(tmp_path / "b.tif", (656, 720), np.uint8, chunks=(48, 80)) as dst,
    ):
        report = diagonal[600, 700](tiled, dst[8:-48, 20:], "wrap")
    assert report.tiles > 3
    decoded, encoded = codings
    assert 1 <= sum(count for (path, _), count in decoded.items() if path.name == "a.tif") / (19 * 22) < 1.15
    assert max(encoded.values()) == 1


def test_a_wide_file_is_done_in_panels_that_fit_the_cache(tmp_path, codings):
    wide = np.tile(VALUES[:400], 10)
    tifffile.imwrite(tmp_path / "a.tif", wide, tile=(32, 32), compression="zlib")
    result = np.empty_like(wide)
    with az.using(host_memory="400KiB"):
        diagonal[wide.shape](az.open(tmp_path / "a.tif"), result, "nearest")
    assert_array_equal(result, expected(wide, "nearest"))
    assert codings[0].total() < 1.3 * len(codings[0])


def test_memory_stays_within_the_limit(tmp_path):
    large = np.tile(VALUES, (6, 6))
    tifffile.imwrite(tmp_path / "a.tif", large, tile=(256, 256), compression="zstd")
    peaks = []
    for _ in range(2):  # the first also builds the program
        with az.using(host_memory="4MiB"), az.create(tmp_path / "b.npy", like=large) as dst:
            tracemalloc.start()
            diagonal[large.shape](az.open(tmp_path / "a.tif"), dst, "nearest")
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert peaks[1] < 4.5 * 2**20 < large.nbytes / 3
    assert_array_equal(np.load(tmp_path / "b.npy"), expected(large, "nearest"))


def test_a_chunk_beyond_the_limit_is_refused(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", np.zeros((5000, 5000), np.uint8), compression="zstd", tile=(5008, 5008)
    )
    with az.using(host_memory="8MiB"), pytest.raises(az.TooLargeError, match=r"chunks of 23\.84 MiB"):
        diagonal[5000, 5000](az.open(tmp_path / "a.tif"), np.empty((5000, 5000), np.uint8), "wrap")


@pytest.mark.parametrize(("mode", "spools"), [("nearest", 0), ("wrap", 1)])
def test_png_is_spooled_only_if_it_is_read_out_of_order(tmp_path, monkeypatch, mode, spools):
    tall, made, real = np.tile(VALUES, (6, 1)), [], rows.spool_for
    monkeypatch.setattr(rows, "_BAND_BYTES", 10000)
    monkeypatch.setattr(rows, "spool_for", lambda *args: made.append(args) or real(*args))
    pyvips.Image.new_from_array(tall).pngsave(str(tmp_path / "a.png"), compression=1)
    result = np.empty_like(tall)
    with az.using(host_memory="2MiB"), open_arrays(tmp_path / "a.png") as (picture,):
        diagonal[tall.shape](picture, result, mode)
    assert_array_equal(result, expected(tall, mode))
    assert len(made) == spools


@pytest.mark.parametrize("name", ["a.npy", "a.zarr"])
def test_a_file_that_is_read_and_written_is_read_as_it_was(tmp_path, name):
    with az.using(host_memory="600KiB"), az.create(tmp_path / name, like=VALUES) as both:
        both[...] = VALUES
        # First with two files, so that a job which took them to be apart is there to be misused.
        with az.create(tmp_path / f"other{name}", like=VALUES) as other:
            diagonal[VALUES.shape](both, other, "wrap")
        diagonal[VALUES.shape](both, both[...], "wrap")
        assert_array_equal(np.asarray(both), expected(VALUES))
        diagonal[VALUES.shape](both[::-1], both, "wrap")
        assert_array_equal(np.asarray(both), expected(expected(VALUES)[::-1]))


def test_one_dataset_under_two_names_is_one_array(tmp_path):
    with az.using(host_memory="600KiB"), h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("a", data=VALUES, chunks=(50, 50))
        diagonal[VALUES.shape](file["a"], file["a"], "wrap")
        assert_array_equal(file["a"], expected(VALUES))


@pytest.mark.usefixtures("interpreter")
def test_overlapping_parts_that_cannot_be_untangled_are_refused(tmp_path):
    @az.kernel
    def fill_both(a, b):
        i = az.index()
        a[i], b[i] = 1, 2

    with az.create(tmp_path / "a.npy", 8, np.int32) as array:
        with pytest.raises(az.KernelError, match="overlapping parts of one file"):
            fill_both[4](array[:4], array[2:6])
        fill_both[4](array[::2], array[1::2])
    assert np.load(tmp_path / "a.npy").tolist() == [1, 2] * 4


def test_closing_a_file_runs_the_fused_launches_that_use_it(tmp_path, tiled):
    with az.fuse(), az.create(tmp_path / "b.npy", like=tiled) as dst:
        diagonal[VALUES.shape](tiled, dst, "wrap")
    assert_array_equal(np.load(tmp_path / "b.npy"), expected(VALUES))


def test_an_opened_file_is_no_output(tiled):
    with pytest.raises(az.KernelError, match="'dst', which is open for reading"):
        diagonal[VALUES.shape](VALUES, tiled, "wrap")


@pytest.mark.parametrize(("reach", "is_resumable"), [(0, True), (40, False)])
def test_a_gap_that_was_written_back_does_not_count_as_finished(tmp_path, reach, is_resumable):
    @az.kernel
    def fill(steps, dst, reach):
        y, x = az.index()
        dst[min(y + min(steps[y], reach), len(dst) - 1), x] = 1

    def stop(done, total):
        if 2 * done > total:
            raise KeyboardInterrupt

    blueprint = Blueprint(VALUES.shape, VALUES.dtype, Metadata.blank(2))
    output = Output(tmp_path / "a.npy", NPY, [blueprint], Fingerprint({"the job": "fill"}, {}))
    with pytest.raises(KeyboardInterrupt), output, az.using(host_memory="300KiB", progress=stop):
        fill[VALUES.shape](np.zeros(len(VALUES), np.uint8), output.arrays[0], reach)
    assert output.is_kept == is_resumable
