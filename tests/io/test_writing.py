"""What each format holds, and that no half-written file is ever left."""

import os
import stat
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from anysize.io import Colour, FileError, Layout, create_output, open_pictures, written_layouts

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def layout(channels=1, dtype="u1", colour=Colour.GREY, rows=5, columns=7, **more):
    return Layout(rows, columns, channels, np.dtype(dtype), colour, **more)


def write_noise(path, *layouts):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 60000, each.shape).astype(each.dtype) for each in layouts]
    with create_output(path, layouts) as write:
        write(arrays)
    return [array.reshape(each.stored_shape) for array, each in zip(arrays, layouts, strict=True)]


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("colour", [Colour.GREY, Colour.RGB])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_png(tmp_path, dtype, colour, has_alpha):
    path = tmp_path / "é [Q=1].PNG"
    alpha = colour.channels if has_alpha else None
    (expected,) = write_noise(path, layout(colour.channels + has_alpha, dtype, colour, alpha=alpha))
    assert_array_equal(imagecodecs.png_decode(path.read_bytes()), expected, strict=True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(("colour", "mode"), [(Colour.GREY, "L"), (Colour.RGB, "RGB"), (Colour.CMYK, "CMYK")])
def test_jpeg(tmp_path, colour, mode):
    (expected,) = write_noise(tmp_path / "a.jpeg", layout(colour.channels, colour=colour))
    with Image.open(tmp_path / "a.jpeg") as image:
        assert image.mode == mode
        assert_allclose(np.asarray(image, int), expected, atol=20)


@pytest.mark.parametrize(
    "written",
    [
        layout(dtype="i2"),
        layout(columns=3, stack=(3,)),
        layout(columns=1, stack=(3,)),
        layout(rows=1, columns=1),
        layout(2, "u2", alpha=1),
        layout(7, "f4", Colour.RGB),
        layout(5, "f8", Colour.CMYK, alpha=4),
        layout(3, "i8", Colour.RGB, stack=(2, 3)),
    ],
    ids=str,
)
def test_tiff(read, tmp_path, written):
    (expected,) = write_noise(tmp_path / "a.tif", written)
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), expected, strict=True)
    assert read(tmp_path / "a.tif")[0] == written


def test_tiff_of_unlike_pages(tmp_path):
    layouts = [
        layout(rows=8, columns=8),
        layout(rows=4, columns=4, reduced=True),
        layout(3, "u2", Colour.RGB),
    ]
    arrays = write_noise(tmp_path / "a.tif", *layouts)
    with open_pictures(tmp_path / "a.tif") as pictures:
        assert [picture.layout for picture in pictures] == layouts
        for picture, expected in zip(pictures, arrays, strict=True):
            assert_array_equal(picture.read().squeeze(), expected)


def test_npy_is_float32_under_its_exact_name(tmp_path):
    path = tmp_path / "a.NPY"
    (expected,) = write_noise(path, *written_layouts(path, [layout(3, "u2", Colour.RGB)]))
    assert expected.dtype == np.float32
    assert_array_equal(np.load(path), expected, strict=True)


@pytest.mark.parametrize(
    ("name", "layouts", "cause"),
    [
        ("a.jpg", [layout(rows=3, columns=70000)], "at most 65500 pixels.*TIFF"),
        ("a.jpg", [layout(dtype="u2")], "8-bit.*uint16.*TIFF"),
        ("a.jpg", [layout(4, colour=Colour.RGB, alpha=3)], "alpha"),
        ("a.png", [layout(dtype="i2")], "unsigned.*int16"),
        ("a.png", [layout(dtype="f4")], "float32"),
        ("a.png", [layout(4, colour=Colour.CMYK)], "CMYK"),
        ("a.png", [layout(2)], "2 channels"),
        ("a.png", [layout(stack=(3,))], "3 pages.*TIFF"),
        ("a.npy", [layout(), layout(rows=9)], "2 pages that differ.*TIFF"),
        ("a.tif", [layout(70000)], "65535 channels.*npy"),
        ("a.gif", [layout()], "must end in"),
        ("absent/a.png", [layout()], "no folder"),
        ("a" * 300 + ".png", [layout()], "too long"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_refused_before_any_work(tmp_path, name, layouts, cause):
    with pytest.raises(FileError, match=f"cannot write .*: .*{cause}"):
        create_output(tmp_path / name, layouts).__enter__()
    assert not list(tmp_path.iterdir())


def test_folder_is_not_replaced(tmp_path):
    (tmp_path / "a.png").mkdir()
    with pytest.raises(FileError, match="is a folder"):
        write_noise(tmp_path / "a.png", layout())


def test_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "a.png").write_text("old")
    monkeypatch.setattr(os, "access", lambda path, mode: False)  # a mode would not stop root
    with pytest.raises(FileError, match="read-only"):
        write_noise(tmp_path / "a.png", layout())
    assert (tmp_path / "a.png").read_text() == "old"


@pytest.mark.parametrize("failure", [KeyboardInterrupt, RuntimeError])
def test_failure_leaves_the_old_file_alone(tmp_path, failure):
    (tmp_path / "a.png").write_text("old")
    with pytest.raises(failure), create_output(tmp_path / "a.png", [layout()]) as write:
        write([np.zeros(layout().shape, np.uint8)])
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@posix
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".npy"])
@pytest.mark.parametrize("side", [20, 300])
def test_running_out_of_space(tmp_path, suffix, side):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (300, before[1]))
    try:
        with pytest.raises(FileError, match="cannot write"):
            write_noise(tmp_path / f"a{suffix}", layout(rows=side, columns=side))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert not list(tmp_path.iterdir())


@posix
def test_link_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real.npy", tmp_path / "link.npy"
    real.touch(0o600)
    link.symlink_to(real)
    (expected,) = write_noise(link, layout())
    assert link.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    assert_array_equal(np.load(real), expected)
