import pytest
from pictures import read_pictures


@pytest.fixture
def read():
    """Reads a file of one picture, and gives its layout and its pixels with the channels last."""

    def read(path):
        (picture,) = read_pictures(path)
        return picture.layout, picture.pixels

    return read
