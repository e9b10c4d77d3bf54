import numpy as np

from anysize import ndimage

RANDOM = np.random.default_rng(0)
SMALL, LARGE = (RANDOM.integers(0, 6, shape, np.uint8) for shape in [(4, 5), (45, 70)])


def markers_for(image):
    return RANDOM.integers(1, 5, image.shape, np.int32) * (RANDOM.random(image.shape) < 8 / image.size)


def watershed(image, markers, mask):
    return ndimage.watershed(image, markers, mask=mask)


def peaks(image):
    return ndimage.peak_local_max(image, 2, exclude_border=False)


CASES = {
    "peak_local_max": (peaks, SMALL),
    "reconstruction": (ndimage.reconstruction, SMALL // 2, SMALL),
    "threshold_otsu": (ndimage.threshold_otsu, SMALL / 7),
    "watershed": (watershed, SMALL, markers_for(SMALL), SMALL < 5),
    "watershed_ift": (ndimage.watershed_ift, SMALL, markers_for(SMALL)),
}
TILED = {"watershed": (watershed, LARGE, markers_for(LARGE), LARGE < 5)}
NOT_LAZY = {"threshold_otsu", "peak_local_max"}
