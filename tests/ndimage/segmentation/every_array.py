import numpy as np

from anysize import ndimage

RANDOM = np.random.default_rng(0)
SMALL, LARGE = RANDOM.random((6, 7)), RANDOM.random((45, 50))

CASES = {"threshold_otsu": (ndimage.threshold_otsu, SMALL)}
TILED = {}
NOT_LAZY = {"threshold_otsu"}
