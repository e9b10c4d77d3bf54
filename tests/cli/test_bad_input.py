"""Each mistake gets one message and the right exit status, and leaves no file behind."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from anysize.cli import chain


@pytest.fixture
def no_filtering(monkeypatch):
    monkeypatch.setattr(chain, "filter_channels", lambda *_, **__: pytest.fail("work began"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["filter", "sobel", "a.png"], "OUT"),
        (["filter", "blur", "a.png", "b.png"], "no filter 'blur'"),
        (["filter", "sobel:size=3", "a.png", "b.png"], "sobel has no setting 'size'"),
        (["filter", "box:sigma=3", "a.png", "b.png"], "Write it as box:size=3"),
        (["filter", "box:size=2.5", "a.png", "b.png"], "size must be a whole number"),
        (["filter", "box:size", "a.png", "b.png"], "size must be a whole number"),
        (["filter", "median:size=0", "a.png", "b.png"], "from 1 to"),
        (["filter", "gaussian:sigma=nan", "a.png", "b.png"], "sigma must be a number"),
        (["filter", "gaussian:sigma=-1", "a.png", "b.png"], "sigma must be a number"),
        (["filter", "gaussian:sigma=1,5", "a.png", "b.png"], "write a fraction with a point"),
        (["filter", "sobel,", "a.png", "b.png"], "no filter ''"),
        (["filter", "sobel", "a.png", "b.png", "--device", ""], "it is empty"),
        (["filter", "sobel", "a.png", "b.png", "--memory", "lots"], "'lots' is not a size"),
        (["filter", "sobel", "a.png", "b.png", "--max-alloc", "0"], "'0' is not a size"),
        (["filter", "sobel", "a.png", "b.png", "--layout", "tzz"], "each once, with y and x"),
        (["filter", "sobel", "a.png", "b.png", "--axes", "01"], "--axes takes the letters"),
        (["demo", "--size", "0"], "--size"),
        (["demo", "--size", "large"], "--size"),
        (["paint"], "paint"),
    ],
)
def test_wrong_usage(anysize, arguments, cause):
    outcome = anysize(*arguments)
    assert outcome.status == 2
    assert cause in outcome.err


@pytest.mark.usefixtures("no_filtering")
@pytest.mark.parametrize(
    ("shape", "arguments", "causes"),
    [
        ((3, 70000), ["b.jpg"], ["65500", "TIFF"]),
        ((2, 4, 4, 3), ["b.png"], ["2 pages", "TIFF"]),
        ((4, 4), ["absent/b.png"], ["no folder"]),
        ((4, 4), ["b.doc"], ["must end in"]),
        ((4, 4, 7), ["b.tif", "--gray", "--layout", "yxc"], ["--gray", "7 channels"]),
        ((4, 4, 7), ["b.tif"], ["--layout", "zyx or yxc"]),
        ((4, 4, 7), ["b.tif", "--layout", "tzyx"], ["4 letters", "(4, 4, 7)"]),
        ((4, 4, 3), ["b.tif", "--axes", "zyx"], ["along z", "are yxc"]),
        ((4, 4), ["b.png", "--device", "abacus"], ["abacus"]),
    ],
)
def test_refused_before_filtering(anysize, shape, arguments, causes):
    np.save("a.npy", np.zeros(shape, np.uint8))
    error = anysize("filter", "sobel", "a.npy", *arguments).error
    assert all(cause in error for cause in causes)
    assert os.listdir() == ["a.npy"]


def test_missing_input(anysize):
    error = anysize("filter", "sobel", "[b]a.png", "b.png").error
    assert error == "error: cannot read [b]a.png: no such file or directory\n"


def test_truncated_input_leaves_the_old_output(anysize):
    Image.effect_noise((64, 64), 50).save("a.jpg")
    os.truncate("a.jpg", 1500)
    Path("b.png").write_text("old")
    assert "truncated" in anysize("filter", "sobel", "a.jpg", "b.png", "--overwrite").error
    assert Path("b.png").read_text() == "old"
    assert sorted(os.listdir()) == ["a.jpg", "b.png"]


def test_limits_that_nothing_fits(anysize):
    np.save("a.npy", np.zeros((8, 8), np.uint8))
    assert anysize("filter", "sobel", "a.npy", "b.png", "--memory", "1").error
    assert os.listdir() == ["a.npy"]


def claim_png(side):
    Image.new("L", (1, 1)).save("huge", "PNG")
    content = bytearray(Path("huge").read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    Path("huge").write_bytes(content)


def claim_tiff(side):
    tifffile.imwrite("huge", np.zeros((1, 1), np.uint8), compression="zlib", metadata=None)
    with tifffile.TiffFile("huge", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            tiff.pages[0].tags[tag].overwrite(side)


def claim_npy(side):
    with open("huge", "wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "|u1", "fortran_order": False, "shape": (side, side)}
        )


@pytest.mark.parametrize("claim", [claim_png, claim_tiff, claim_npy])
def test_header_that_claims_more_than_memory(anysize, claim):
    claim(4_000_000)
    error = anysize("filter", "sobel", "huge", "b.tif").error
    assert "4000000×4000000" in error
    assert "TiB" in error


def test_demo_that_is_too_large(anysize):
    assert "4000000×4000000 pixels is too large" in anysize("demo", "--size", 4_000_000).error
    assert not os.listdir()
