import pytest
from open_files import files_are_closed_first  # noqa: F401
from pictures import read_pictures


@pytest.fixture
def read():
    """Reads a file of one picture, and gives its layout and its pixels with the channels last."""

    def read(path):
        (picture,) = read_pictures(path)
        return picture.layout, picture.pixels

    return read
