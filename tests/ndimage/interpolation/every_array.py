"""The cases of ../test_every_array.py."""

import numpy as np

from anysize import ndimage

random = np.random.default_rng(0)
SMALL, LARGE = random.random((3, 4), np.float32), random.random((70, 90), np.float32)


def swirl(p, turn):
    return p[0] + turn * p[1], p[1] - turn * p[0]


def nudged(shape):
    return np.indices(shape) + random.uniform(-1, 1, (len(shape), *shape))


CASES = {
    "spline_filter1d": (lambda a: ndimage.spline_filter1d(a, 2, 0, np.float32), SMALL),
    "spline_filter": (lambda a: ndimage.spline_filter(a, 2, np.float32), SMALL),
    "map_coordinates": (lambda a, at: ndimage.map_coordinates(a, at, order=1), SMALL, nudged((2, 3))),
    "geometric_transform": (
        lambda a: ndimage.geometric_transform(a, swirl, (2, 3), order=1, extra_arguments=(0.1,)),
        SMALL,
    ),
    "affine_transform": (lambda a: ndimage.affine_transform(a, [[0.5], [1]], 0.2, (3,), order=1), SMALL),
    "shift": (lambda a: ndimage.shift(a, (0, 0.4), order=2, mode="nearest"), SMALL),
    "zoom": (lambda a: ndimage.zoom(a, 1.4, order=0), SMALL),
    "rotate": (lambda a: ndimage.rotate(a, 30, order=1), SMALL),
}
TILED = {
    "rotate": (lambda a: ndimage.rotate(a, 30), LARGE),
    "map_coordinates": (lambda a, at: ndimage.map_coordinates(a, at, order=1), LARGE, nudged(LARGE.shape)),
}
NOT_LAZY = ()
