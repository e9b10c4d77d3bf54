"""What each format holds, and that no half-written file is ever left."""

import os
import stat
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from open_files import files_are_closed_first  # noqa: F401
from pictures import read_pictures
from PIL import Image

from anysize.array.axes import Axis
from anysize.array.metadata import Colours, Metadata, picture_metadata
from anysize.io import FileError
from anysize.io.blueprint import Blueprint
from anysize.io.files import saving_picture
from anysize.io.formats import format_of_name
from anysize.io.layout import Layout
from anysize.io.output import Output

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files")


def layout(channels=1, dtype="u1", colour=Colours.GREY, rows=5, columns=7, alpha=None, stack=()):
    plane = picture_metadata(channels, colour, alpha)
    shape = *stack, rows, columns, *[channels] * (channels > 1)
    return Blueprint(shape, np.dtype(dtype), Metadata((Axis(),) * len(stack) + plane.axes))


def layout_of(blueprint):
    return Layout.of(blueprint.shape, blueprint.dtype, blueprint.metadata)


def create(path, *blueprints):
    return Output(path, format_of_name(path), blueprints, is_filled=True)


def write_noise(path, *blueprints):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 60000, each.shape).astype(each.dtype) for each in blueprints]
    with create(path, *blueprints) as output:
        for target, array in zip(output.arrays, arrays, strict=True):
            target[...] = array
    return arrays


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("colour", [Colours.GREY, Colours.RGB])
@pytest.mark.parametrize("has_alpha", [False, True])
def test_png(tmp_path, dtype, colour, has_alpha):
    path = tmp_path / "é [Q=1].PNG"
    alpha = len(colour.value) if has_alpha else None
    (expected,) = write_noise(path, layout(len(colour.value) + has_alpha, dtype, colour, alpha=alpha))
    assert_array_equal(imagecodecs.png_decode(path.read_bytes()), expected, strict=True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("colour", "mode"), [(Colours.GREY, "L"), (Colours.RGB, "RGB"), (Colours.CMYK, "CMYK")]
)
def test_jpeg(tmp_path, colour, mode):
    (expected,) = write_noise(tmp_path / "a.jpeg", layout(len(colour.value), colour=colour))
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
        layout(7, "f4", Colours.RGB),
        layout(5, "f8", Colours.CMYK, alpha=4),
        layout(3, "i8", Colours.RGB, stack=(2, 3)),
    ],
    ids=lambda each: str(layout_of(each)),
)
def test_tiff(read, tmp_path, written):
    (expected,) = write_noise(tmp_path / "a.tif", written)
    assert_array_equal(tifffile.imread(tmp_path / "a.tif"), expected, strict=True)
    assert read(tmp_path / "a.tif")[0] == layout_of(written)


def test_tiff_of_unlike_pages(tmp_path):
    layouts = [
        layout(rows=8, columns=8),
        layout(rows=4, columns=4),
        layout(3, "u2", Colours.RGB),
    ]
    arrays = write_noise(tmp_path / "a.tif", *layouts)
    pictures = read_pictures(tmp_path / "a.tif")
    assert [picture.layout for picture in pictures] == list(map(layout_of, layouts))
    for picture, expected in zip(pictures, arrays, strict=True):
        assert_array_equal(picture.pixels, expected)


def test_npy_has_its_exact_name(tmp_path):
    path = tmp_path / "a.NPY"
    (expected,) = write_noise(path, layout(3, "f4", Colours.RGB))
    assert_array_equal(np.load(path), expected, strict=True)


@pytest.mark.parametrize(
    ("name", "layouts", "cause"),
    [
        ("a.jpg", [layout(rows=3, columns=70000)], "at most 65500 pixels.*TIFF"),
        ("a.jpg", [layout(dtype="u2")], "8-bit.*uint16.*TIFF"),
        ("a.jpg", [layout(4, colour=Colours.RGB, alpha=3)], "alpha"),
        ("a.png", [layout(dtype="i2")], "unsigned.*int16"),
        ("a.png", [layout(dtype="f4")], "float32"),
        ("a.png", [layout(4, colour=Colours.CMYK)], "CMYK"),
        ("a.png", [layout(2)], "2 channels"),
        ("a.png", [layout(stack=(3,))], "3 pages.*TIFF"),
        ("a.tif", [layout(70000)], "65535 channels.*npy"),
        ("absent/a.png", [layout()], "no folder"),
        ("a" * 300 + ".png", [layout()], "too long"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_refused_before_any_work(tmp_path, name, layouts, cause):
    with pytest.raises(FileError, match=f"cannot write .*: .*{cause}"):
        create(tmp_path / name, *layouts)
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
    with pytest.raises(failure), saving_picture(tmp_path / "a.png") as write:
        write(np.zeros((5, 7), np.uint8))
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
