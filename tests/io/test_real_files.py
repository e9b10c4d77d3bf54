"""Files that other programs wrote, against a reader other than the one that anysize uses for them."""

import imagecodecs
import numpy as np
import pytest
import pyvips
from folders import IMAGES
from numpy.testing import assert_allclose, assert_array_equal
from pictures import read_pictures
from PIL import Image, ImageOps, ImageSequence

from anysize.array.metadata import Colours
from anysize.io import FileError

pytestmark = pytest.mark.skipif(not IMAGES.is_dir(), reason="needs the images in ../shared/data")

SIXTEEN_BIT_COLOUR = ["tiff_16bit_RGB.tiff", "tiff_tiled_planar_16bit_RGB.tiff"]  # Pillow cuts these to 8
BEYOND_PILLOW = {"shapes_lzw_12bps.tif": 4095, "shapes_lzw_predictor3.tif": 1, "shapes_hyper.tif": 1}


def each(pattern, without=()):
    paths = [path for path in sorted(IMAGES.glob(pattern)) if path.name not in without]
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@each("*/*.jpg")
def test_jpeg(read, path):
    with Image.open(path) as image:
        layout, pixels = read(path)
        assert layout.colours == {"L": Colours.GREY, "RGB": Colours.RGB, "CMYK": Colours.CMYK}[image.mode]
        assert layout.alpha is None
        # JPEG lets decoders round differently.
        assert_allclose(pixels.astype(int), np.asarray(ImageOps.exif_transpose(image)), atol=2)


@each("*/*.png")
def test_png(read, path):
    layout, pixels = read(path)
    assert_array_equal(pixels, imagecodecs.png_decode(path.read_bytes()), strict=True)
    assert layout.alpha == {2: 1, 4: 3}.get(layout.channels)


@each("tiff/*", without=[*SIXTEEN_BIT_COLOUR, *BEYOND_PILLOW])
def test_tiff(path):
    with Image.open(path) as image:
        pages = [page for picture in read_pictures(path) for page in picture.pages]
        for page, frame in zip(pages, ImageSequence.Iterator(image), strict=True):
            expected = np.asarray(frame.convert({"1": "L", "P": "RGB"}.get(frame.mode, frame.mode)))
            assert_array_equal(page, np.atleast_3d(expected).astype(page.dtype))


@pytest.mark.parametrize("name", SIXTEEN_BIT_COLOUR)
def test_sixteen_bit_colour_tiff(read, name):
    # Both hold one picture, and libvips cannot read tiled planes.
    expected = pyvips.Image.tiffload(str(IMAGES / "tiff" / "tiff_16bit_RGB.tiff")).numpy()
    assert_array_equal(read(IMAGES / "tiff" / name)[1], expected, strict=True)


@pytest.mark.parametrize(("name", "white"), BEYOND_PILLOW.items())
def test_deep_tiff_shows_the_same_picture_as_its_8_bit_twin(read, name, white):
    layout, pixels = read(IMAGES / "tiff" / name)
    with Image.open(IMAGES / "tiff" / "shapes_uncompressed.tif") as twin:
        assert_allclose(pixels[..., :3] / white, np.asarray(twin) / 255, atol=0.01)
    assert layout.alpha is None


def test_ome_series_keeps_its_arrangement(read):
    assert read(IMAGES / "tiff" / "4D-series.ome.tif")[1].shape == (7, 5, 167, 439)


@each("*/*")
def test_cut_file_is_refused(path, tmp_path):
    cut = tmp_path / path.name
    for share in (0.1, 0.5, 0.9):
        cut.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
        with pytest.raises(FileError, match="truncated"):
            read_pictures(cut)
