"""Files as the command sees them."""

import numpy as np

from anysize.io.files import open_arrays
from anysize.io.layout import Layout
from anysize.io.picture import as_picture, channels_last


class Picture:
    def __init__(self, array):
        picture = as_picture(array)
        self.layout = Layout.of(picture.shape, picture.dtype, picture._metadata)
        self.notes = picture._description.notes
        samples = np.asarray(channels_last(picture))
        # As (pages, rows, columns, channels), and without the axes that the file does not have.
        self.pages = samples.reshape(-1, *samples.shape[-3:])
        self.pixels = samples if samples.ndim == picture.ndim else samples[..., 0]


def read_pictures(path):
    with open_arrays(path) as arrays:
        return [Picture(array) for array in arrays]
