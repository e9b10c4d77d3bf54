"""The cases of ../test_every_array.py."""

from functools import partial

import numpy as np

from anysize import ndimage

rng = np.random.default_rng(0)
TINY, LARGE = rng.random((2, 3), np.float32), rng.random((60, 71), np.float32)


def slope(line, results):
    results[:] = line[1:] - line[:-1]


ARGUMENTS = {
    "convolve": ([[1, 2]],),
    "convolve1d": ([1, 2],),
    "correlate": ([[1], [2]],),
    "correlate1d": ([1, 2, 1], 0),
    "fourier_ellipsoid": (2,),
    "fourier_gaussian": (1, 4),
    "fourier_shift": (0.5,),
    "fourier_uniform": (2,),
    "gaussian_filter": (0.3,),
    "gaussian_filter1d": (0.3,),
    "gaussian_gradient_magnitude": (0.3,),
    "gaussian_laplace": ((0.3, 0.2),),
    "generic_filter": (np.std, (1, 2)),
    "generic_filter1d": (slope, 2, 0),
    "generic_gradient_magnitude": (ndimage.prewitt,),
    "generic_laplace": (ndimage.sobel,),
    "laplace": (),
    "maximum_filter": (2,),
    "maximum_filter1d": (2,),
    "median_filter": ((1, 3),),
    "minimum_filter": (2,),
    "minimum_filter1d": (2, 0),
    "percentile_filter": (40, (1, 3)),
    "prewitt": (),
    "rank_filter": (0, 2),
    "richardson_lucy": ([[0.5, 0.25]], 2),
    "sobel": (),
    "uniform_filter": (2,),
    "uniform_filter1d": (2,),
}


def call(name, array):
    return getattr(ndimage, name)(array, *ARGUMENTS[name])


CASES = {name: (partial(call, name), TINY) for name in ARGUMENTS}
CASES["vectorized_filter"] = (
    partial(ndimage.vectorized_filter, function=np.max, size=2, axes=(1, 0), mode="valid"),
    TINY,
)
TILED = {
    name: (partial(call, name), LARGE)
    for name in ("laplace", "fourier_shift", "fourier_ellipsoid", "generic_filter", "generic_filter1d")
}
TILED["gaussian_gradient_magnitude"] = (lambda a: ndimage.gaussian_gradient_magnitude(a, (0, 1)), LARGE)
NOT_LAZY = ()
