"""Files that must be refused, each with its name and the cause."""

import io
import logging
import os
import sys

import numpy as np
import pytest
import tifffile
from pictures import read_pictures
from PIL import Image

from anysize.io import FileError

NOISE = np.random.default_rng(0).integers(0, 256, (40, 48, 3), np.uint8)


def refusal(path):
    with pytest.raises(FileError) as caught:
        read_pictures(path)
    assert str(caught.value).startswith(f"cannot read {path}: ")
    assert "\n" not in str(caught.value)
    return str(caught.value)


def encoded(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


ENCODERS = {
    "jpeg": lambda file: Image.fromarray(NOISE).save(file, "JPEG"),
    "progressive": lambda file: Image.fromarray(NOISE).save(file, "JPEG", progressive=True),
    "png": lambda file: Image.fromarray(NOISE).save(file, "PNG"),
    "tiff": lambda file: tifffile.imwrite(file, NOISE),
    "lzw": lambda file: tifffile.imwrite(file, NOISE, compression="lzw", tile=(16, 16)),
    "pages": lambda file: tifffile.imwrite(file, NOISE[..., 0].reshape(5, 8, 48), metadata=None),
    "imagej": lambda file: tifffile.imwrite(file, NOISE.reshape(5, 24, 48), imagej=True, truncate=True),
    "hyperstack": lambda file: tifffile.imwrite(file, NOISE.reshape(5, 24, 48), imagej=True),
    "ome": lambda file: tifffile.imwrite(file, NOISE.reshape(5, 24, 48), ome=True),
    "webp": lambda file: Image.fromarray(NOISE).save(file, "WEBP"),
    "bmp": lambda file: Image.fromarray(NOISE).save(file, "BMP"),
    "jp2": lambda file: Image.fromarray(NOISE).save(file, "JPEG2000"),
    "npy": lambda file: np.save(file, NOISE),
}


@pytest.fixture(autouse=True)
def _no_log():
    """Damage must be found without it."""
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("kind", ENCODERS)
def test_file_cut_anywhere(tmp_path, kind):
    content = encoded(ENCODERS[kind])
    for length in np.linspace(16, len(content) - 20, 25, dtype=int):
        (tmp_path / "cut").write_bytes(content[:length])
        assert "truncated" in refusal(tmp_path / "cut")


@pytest.mark.parametrize("kind", ["jpeg", "progressive"])
def test_cut_jpeg_that_was_given_an_end_marker(tmp_path, kind):
    content = encoded(ENCODERS[kind])
    (tmp_path / "a.jpg").write_bytes(content[:-200] + b"\xff\xd9")
    assert "premature end" in refusal(tmp_path / "a.jpg")


def test_jpeg_with_harmless_padding_is_read(read, tmp_path):
    content = encoded(ENCODERS["jpeg"])
    (tmp_path / "plain.jpg").write_bytes(content)
    (tmp_path / "padded.jpg").write_bytes(content.replace(b"\xff\xda", bytes(5) + b"\xff\xda", 1))
    np.testing.assert_array_equal(read(tmp_path / "padded.jpg")[1], read(tmp_path / "plain.jpg")[1])


def test_png_with_a_changed_byte(tmp_path):
    content = bytearray(encoded(ENCODERS["png"]))
    content[len(content) // 2] ^= 1
    (tmp_path / "a.png").write_bytes(content)
    assert "damaged" in refusal(tmp_path / "a.png")


def test_what_is_not_a_picture_file(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "page.jpg").write_text("<html>404</html>")
    assert "no such file" in refusal(tmp_path / "absent.png")
    assert "is a folder" in refusal(tmp_path)
    assert "is empty" in refusal(tmp_path / "empty.png")
    unknown = refusal(tmp_path / "page.jpg")
    assert all(name in unknown for name in ("JPEG 2000", "TIFF", "Zarr", "shape, dtype and slicing"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs named pipes")
def test_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "a.png")
    assert "not an ordinary file" in refusal(tmp_path / "a.png")


def test_animation_is_not_cut_to_its_first_frame(tmp_path):
    Image.fromarray(NOISE).save(tmp_path / "a.png", save_all=True, append_images=[Image.fromarray(~NOISE)])
    assert "2 frames" in refusal(tmp_path / "a.png")


def test_colour_space_that_would_be_misread(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", NOISE, photometric="cielab")
    assert "CIELAB" in refusal(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[{}, []]], object), "real numbers"),
        (np.zeros((2, 2), complex), "real numbers"),
        (np.zeros((2, 2), "u1,f4"), "real numbers"),
        (np.zeros((2, 2), "M8[s]"), "real numbers"),
        (np.zeros(5), "rows and columns"),
        (np.zeros(()), "rows and columns"),
        (np.zeros((0, 5)), "rows and columns"),
    ],
)
def test_array_that_is_no_picture(tmp_path, array, cause):
    np.save(tmp_path / "a.npy", array)
    assert cause in refusal(tmp_path / "a.npy")


def test_missing_library_is_named(tmp_path, monkeypatch):
    (tmp_path / "a.tif").write_bytes(encoded(ENCODERS["tiff"]))
    monkeypatch.delitem(sys.modules, "anysize.io.tiff.read", raising=False)
    monkeypatch.setitem(sys.modules, "tifffile", None)
    assert "tifffile" in refusal(tmp_path / "a.tif").split(": ", 1)[1]
