import numpy as np

from anysize import ndimage

rng = np.random.default_rng(0)
BITS, GREY = rng.random((9, 5)) < 0.8, rng.integers(0, 99, (4, 5), np.int16)
PICTURE, VOLUME = rng.random((140, 101)) < 0.97, rng.random((19, 37, 21)) < 0.99
LOPSIDED = np.array([[0, 0, 1], [1, 1, 0], [0, 0, 0]], bool)

CASES = {
    "binary_closing": (ndimage.binary_closing, BITS),
    "binary_dilation": (lambda a, mask: ndimage.binary_dilation(a, LOPSIDED, -1, mask), ~BITS, BITS[::-1]),
    "binary_erosion": (lambda a: ndimage.binary_erosion(a, border_value=1), BITS.ravel()),
    "binary_hit_or_miss": (lambda a: ndimage.binary_hit_or_miss(a, [[1, 1, 0]]), BITS),
    "binary_opening": (lambda a: ndimage.binary_opening(a, axes=0), BITS),
    "black_tophat": (lambda a: ndimage.black_tophat(a, 2), GREY),
    "distance_transform_bf": (
        lambda a: ndimage.distance_transform_bf(a, "chessboard", None, True, True),
        BITS,
    ),
    "distance_transform_cdt": (lambda a: ndimage.distance_transform_cdt(a, LOPSIDED, True, True), BITS),
    "distance_transform_edt": (lambda a: ndimage.distance_transform_edt(a, (1, 0.3), True, True), BITS),
    "distance_transform_edt of a line": (ndimage.distance_transform_edt, BITS.ravel()),
    "grey_closing": (lambda a: ndimage.grey_closing(a, footprint=LOPSIDED), GREY),
    "grey_dilation": (lambda a: ndimage.grey_dilation(a, structure=[[1, 2]]), GREY),
    "grey_erosion": (lambda a: ndimage.grey_erosion(a, (1, 3)), GREY),
    "grey_opening": (lambda a: ndimage.grey_opening(a, structure=[[1], [2]]), GREY),
    "morphological_gradient": (lambda a: ndimage.morphological_gradient(a, (3, 1)), GREY),
    "morphological_laplace": (lambda a: ndimage.morphological_laplace(a, (1, 2)), GREY),
    "white_tophat": (lambda a: ndimage.white_tophat(a, (2, 1)), GREY),
}
TILED = {
    "binary_opening": (ndimage.binary_opening, np.tile(PICTURE, (8, 1))),
    "distance_transform_edt": (ndimage.distance_transform_edt, VOLUME),
}
NOT_LAZY = ()
