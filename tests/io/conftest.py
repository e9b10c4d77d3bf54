import pytest

from anysize.io import open_pictures


@pytest.fixture
def read():
    """Reads a file of one picture, and gives its layout and its pixels in the stored shape."""

    def read(path):
        with open_pictures(path) as (picture,):
            pixels = picture.read()
        assert (pixels.shape, pixels.dtype) == (picture.layout.shape, picture.layout.dtype)
        return picture.layout, pixels.reshape(picture.layout.stored_shape)

    return read
