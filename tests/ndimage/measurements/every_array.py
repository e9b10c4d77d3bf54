import numpy as np

from anysize import ndimage

random = np.random.default_rng(0)
SMALL, LARGE = random.random((4, 5)) < 0.55, random.random((150, 200)) < 0.55

CASES = {
    "label": (lambda a: ndimage.label(a)[0], SMALL),
    "binary_fill_holes": (ndimage.binary_fill_holes, SMALL),
    "binary_propagation": (lambda a, b: ndimage.binary_propagation(a, mask=b), np.eye(4, 5) > 0, SMALL),
}
TILED = {"label": (lambda a: ndimage.label(a)[0], LARGE)}
NOT_LAZY = set()
