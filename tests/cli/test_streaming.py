"""`anysize filter` beyond memory: streaming, metadata, chains, batches and resuming."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms, ImageOps
from scipy import ndimage

from anysize.cli import terminal
from anysize.io import origin, rows

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
TIGHT = ("--host-memory", "300KiB")


def noise(*shape):
    return np.random.default_rng(0).integers(0, 64, shape, np.uint8)


def sobel(pixels):
    smooth, differ = [1, 2, 1], [-1, 0, 1]
    slopes = (
        ndimage.correlate1d(ndimage.correlate1d(np.asarray(pixels, float), differ, axis), smooth, 1 - axis)
        for axis in (0, 1)
    )
    return np.hypot(*slopes)


def load(name):
    if name.endswith(".zarr"):
        return zarr.open_array(name)[...]
    return np.load(name) if name.endswith(".npy") else imagecodecs.imread(name)


def report(outcome):
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)


@pytest.mark.parametrize(
    ("source", "target"),
    [("a.png", "b.tif"), ("a.tif", "b.png"), ("a.tif", "b.tif"), ("a.npy", "b.zarr"), ("a.zarr", "b.npy")],
)
def test_streaming_changes_no_pixel(anysize, monkeypatch, source, target):
    monkeypatch.setattr(rows, "_BAND_BYTES", 5000)
    pixels = noise(300, 400, 4)
    Image.fromarray(pixels).save("a.png")
    tifffile.imwrite("a.tif", pixels, tile=(48, 64), compression="zstd")
    np.save("a.npy", pixels)
    zarr.create_array("a.zarr", data=pixels, chunks=(100, 150, 2))
    assert report(anysize("filter", "sobel", source, target, *TIGHT, "--json"))["tiles"] > 4
    assert report(anysize("filter", "sobel", source, f"whole-{target}", "--json"))["tiles"] == 1
    assert_array_equal(load(target), load(f"whole-{target}"), strict=True)
    expected = np.dstack([sobel(pixels[..., :3] * (pixels[..., 3:] / 255)), pixels[..., 3]])
    assert_allclose(
        load(target), expected.clip(0, 255 if load(target).dtype == np.uint8 else None), atol=0.501
    )


@pytest.mark.parametrize("orientation", [2, 3, 6])
def test_a_turned_jpeg_streams(anysize, monkeypatch, orientation):
    monkeypatch.setattr(rows, "_BAND_BYTES", 5000)
    image = Image.fromarray(noise(400, 500))
    image.getexif()[274] = orientation
    image.save("a.jpg", exif=image.getexif(), dpi=(300, 150))
    assert report(anysize("filter", "sobel", "a.jpg", "b.tif", *TIGHT, "--json"))["tiles"] > 1
    with Image.open("a.jpg") as stored, Image.open("b.tif") as result:
        assert_allclose(np.asarray(result), sobel(ImageOps.exif_transpose(stored)).clip(0, 255), atol=9)
        assert result.info["dpi"] == ((150, 300) if orientation == 6 else (300, 150))


@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("target", ["b.jpg", "b.png", "b.tif"])
def test_resolution_and_profile_are_kept(anysize, source, target):
    Image.fromarray(noise(20, 30, 3)).save(source, dpi=(600, 300), icc_profile=PROFILE)
    anysize("filter", "sobel", source, target)
    with Image.open(target) as result:
        assert_allclose(np.array(result.info["dpi"], float), (600, 300), atol=0.02)
        assert result.info["icc_profile"] == PROFILE


def test_a_colour_profile_is_not_put_on_grey(anysize):
    Image.fromarray(noise(20, 30, 3)).save("a.png", icc_profile=PROFILE)
    anysize("filter", "sobel", "a.png", "b.tif", "--gray")
    with tifffile.TiffFile("b.tif") as tiff:
        assert (tiff.pages[0].iccprofile, tiff.pages[0].resolutionunit) == (None, tifffile.RESUNIT.NONE)


@pytest.mark.parametrize("limits", [(), TIGHT])
def test_a_chain_is_rounded_only_at_its_end(anysize, limits):
    pixels = noise(300, 400)
    tifffile.imwrite("a.tif", pixels, tile=(64, 64))
    outcome = report(anysize("filter", "gaussian:sigma=2, sobel", "a.tif", "b.tif", "--json", *limits))
    assert_allclose(load("b.tif"), sobel(ndimage.gaussian_filter(pixels.astype(float), 2)), atol=0.501)
    assert (outcome["launches"], outcome["bytes_out"] < 1.05 * pixels.nbytes) == (1, True)


def test_one_bad_file_does_not_stop_a_batch(anysize):
    Image.fromarray(noise(20, 30)).save("a.png")
    Path("bad.png").write_text("<html>")
    tifffile.imwrite("scan", noise(20, 30))
    outcome = anysize("filter", "sobel", "a.png", "bad.png", "absent.jpg", "scan", "out", "--json")
    assert outcome.status == 1
    assert [("bad.png" in line, "absent.jpg" in line) for line in outcome.err.splitlines()[:2]] == [
        (True, False),
        (False, True),
    ]
    assert "2 of 4 files failed" in outcome.err
    assert ["error" in json.loads(line) for line in outcome.out.splitlines()] == [False, True, True, False]
    assert sorted(os.listdir("out")) == ["a.png", "scan.tif"]
    for name in ("out/a.png", "out/scan.tif"):
        assert_allclose(load(name), sobel(noise(20, 30)).clip(0, 255), atol=0.501)


def test_a_folder_takes_a_batch_of_one(anysize):
    np.save("a.npy", noise(20, 30))
    assert anysize("filter", "sobel", "a.npy", "out/").status == 0
    assert os.listdir("out") == ["a.npy"]


@pytest.mark.parametrize(
    ("paths", "cause"),
    [
        (["a.png", "b.png", "c.png"], "the output is a folder"),
        (["x/a.png", "y/A.png", "out"], "both be written"),
    ],
)
def test_a_batch_that_would_lose_a_file_is_refused(anysize, paths, cause):
    outcome = anysize("filter", "sobel", *paths)
    assert (outcome.status, os.listdir()) == (2, [])
    assert cause in outcome.err


def test_a_zarr_output_may_be_the_input(anysize):
    zarr.create_array(
        "a.zarr", data=noise(2, 300, 400), dimension_names=["z", "y", "x"], attributes={"nm": 4}
    )
    assert anysize("filter", "sobel", "a.zarr", "a.zarr", "--overwrite", *TIGHT).status == 0
    assert_allclose(load("a.zarr"), [sobel(page) for page in noise(2, 300, 400)], rtol=1e-6)
    assert (os.listdir(), dict(zarr.open_array("a.zarr").attrs)) == (["a.zarr"], {"nm": 4})


@pytest.fixture
def interrupted(anysize, monkeypatch):
    """Runs the command, with a Ctrl-C when it is half done."""

    def stop(bar, done, total):
        if total > 1000 and 2 * done > total:  # a chain may first run a few large patches
            raise KeyboardInterrupt

    def run(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(terminal.Bar, "advance", stop)
            outcome = anysize("filter", *arguments)
        assert (outcome.status, "--resume" in outcome.err) == (1, True)

    return run


@pytest.mark.parametrize(
    ("name", "target", "channels"), [("sobel", "b.npy", (4,)), ("gaussian:sigma=2,sobel", "b.zarr", ())]
)
def test_resuming_does_only_what_is_left(anysize, interrupted, name, target, channels):
    # Only whole chunks are kept, so the first half must hold several rows of them, whichever tiles are in flight.
    np.save("a.npy", noise(3400, 1200, *channels))
    limit = ("--host-memory", "12MiB")
    whole = report(anysize("filter", name, "a.npy", f"whole-{target}", "--json", *limit))
    interrupted(name, "a.npy", target, *limit)
    assert not os.path.exists(target)
    with next(Path().glob(".*.part/journal")).open("a") as journal:
        journal.write("[[[0,1100],[0,1")  # as a power cut would leave it
    rest = report(anysize("filter", name, "a.npy", target, "--resume", "--json", "--host-memory", "8MiB"))
    assert 0 < rest["bytes_out"] < 0.8 * whole["bytes_out"]
    assert_array_equal(load(target), load(f"whole-{target}"))
    assert sorted(os.listdir()) == ["a.npy", target, f"whole-{target}"]


def test_resuming_another_job_is_refused(anysize, interrupted):
    np.save("a.npy", noise(300, 400))
    interrupted("sobel", "a.npy", "b.npy", *TIGHT)
    assert "the filter changed" in anysize("filter", "box", "a.npy", "b.npy", "--resume").error
    assert "--gray changed" in anysize("filter", "sobel", "a.npy", "b.npy", "--resume", "--gray").error
    before = os.stat("a.npy")
    np.save("a.npy", noise(300, 400)[::-1])
    os.utime("a.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "the input changed" in anysize("filter", "sobel", "a.npy", "b.npy", "--resume").error
    assert anysize("filter", "sobel", "a.npy", "b.npy").status == 0
    assert_allclose(load("b.npy"), sobel(noise(300, 400)[::-1]), rtol=1e-6)
    assert sorted(os.listdir()) == ["a.npy", "b.npy"]


@pytest.mark.parametrize(("target", "reason"), [("b.npy", "no earlier run"), ("b.png", "only .npy and Zarr")])
def test_with_nothing_to_resume_it_says_so_and_runs(anysize, target, reason):
    np.save("a.npy", noise(20, 30))
    outcome = anysize("filter", "sobel", "a.npy", target, "--resume")
    assert (outcome.status, reason in outcome.err, os.path.exists(target)) == (0, True, True)


# The run is slowed, and stalls before its end, so that on any machine the signal finds it under way.
SLOW_COMMAND = """
import time
from anysize.cli import main, terminal
terminal.Bar.advance = lambda bar, done, total: time.sleep(0.05 if done < 0.9 * total else 5)
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize(("target", "delay"), [("b.npy", 0.13), ("b.zarr", 0.31)])
def test_a_killed_run_resumes_to_the_same_data(anysize, target, delay):
    tifffile.imwrite("a.tif", noise(1600, 2100), tile=(128, 128), compression="zstd")
    arguments = ["filter", "sobel", "a.tif", target, "--host-memory", "4MiB"]
    with subprocess.Popen([sys.executable, "-c", SLOW_COMMAND, *arguments]) as process:
        try:
            while process.poll() is None and not any(
                "[[[" in journal.read_text() for journal in Path().glob(".*.part/journal")
            ):
                time.sleep(0.02)
            time.sleep(delay)
        finally:
            process.kill()
    assert (process.returncode, os.path.exists(target)) == (-signal.SIGKILL, False)
    rest = report(anysize(*arguments, "--resume", "--json"))
    whole = report(anysize("filter", "sobel", "a.tif", "whole.npy", "--json"))
    assert rest["bytes_out"] < whole["bytes_out"]
    assert_array_equal(load(target), load("whole.npy"))
    assert sorted(os.listdir()) == ["a.tif", target, "whole.npy"]


@pytest.mark.parametrize("source", ["a.npy", "a.zarr"])
def test_resuming_starts_again_if_the_input_changed_and_its_time_was_put_back(
    anysize, interrupted, monkeypatch, source
):
    # As in a file that is too large for samples of it to show the change.
    monkeypatch.setattr(origin, "_SAMPLE_BYTES", 1)
    pixels = noise(300, 400)
    np.save("a.npy", pixels)
    zarr.create_array("a.zarr", data=pixels, compressors=None)
    interrupted("sobel", source, "b.npy", *TIGHT)
    changed = Path("a.npy" if source == "a.npy" else "a.zarr/c/0/0")
    before = changed.stat()
    with changed.open("r+b") as file:
        file.seek(before.st_size - pixels.size + 10)
        file.write(b"\xff")
    os.utime(changed, ns=(before.st_atime_ns, before.st_mtime_ns))
    pixels[0, 10] = 255
    assert "started again" in anysize("filter", "sobel", source, "b.npy", "--resume").err
    assert_allclose(load("b.npy"), sobel(pixels), rtol=1e-6)


@pytest.mark.parametrize(("channels", "is_same_method"), [((), True), ((3,), True), ((4,), False)])
def test_a_journal_without_the_newer_entries_is_carried_on_if_its_method_still_holds(
    anysize, interrupted, channels, is_same_method
):
    np.save("a.npy", noise(300, 400, *channels))
    interrupted("sobel", "a.npy", "b.npy", *TIGHT)
    journal = next(Path().glob(".*.part/journal"))
    header, *lines = journal.read_text().splitlines()
    first_keys = ("the input", "the filter", "the setting of --gray", "the device")
    fingerprint = {key: json.loads(header)["fingerprint"][key] for key in first_keys}
    journal.write_text("\n".join([json.dumps({"version": 1, "fingerprint": fingerprint}), *lines, ""]))
    outcome = anysize("filter", "sobel", "a.npy", "b.npy", "--resume")
    assert ("carried on" if is_same_method else "the method changed") in outcome.err
    anysize("filter", "sobel", "a.npy", "whole.npy")
    assert_array_equal(load("b.npy"), load("whole.npy"))
