from functools import partial

import numpy as np

from anysize import ndimage

random = np.random.default_rng(0)
SMALL, LARGE = random.random((2, 5)) < 0.55, random.random((150, 200)) < 0.55
VALUES, LABELS = random.random((2, 5), np.float32), np.array([[1, 1, 0, 2, 2], [1, 3, 3, 3, 2]], np.int32)
MANY = np.arange(120, dtype=np.int32).reshape(10, 12).repeat(4, axis=0).repeat(7, axis=1)


def measured(name):
    return partial(getattr(ndimage, name), index=[3, 1]), VALUES, LABELS


def table(labels, values):
    names = "label", "bbox", "centroid_weighted"
    return ndimage.regionprops_table(labels, values, names)


ARRAYS = "sum", "sum_labels", "mean", "variance", "standard_deviation", "minimum", "maximum", "median"
OF_THE_HOST = {
    **{
        name: measured(name) for name in ("minimum_position", "maximum_position", "extrema", "center_of_mass")
    },
    "histogram": (lambda a, b: ndimage.histogram(a, 0, 1, 3, b), VALUES, LABELS),
    "labeled_comprehension": (
        lambda a, b: ndimage.labeled_comprehension(a, b, [3, 1], np.ptp, float, 0),
        VALUES,
        LABELS,
    ),
    "find_objects": (ndimage.find_objects, LABELS),
    "value_indices": (ndimage.value_indices, LABELS),
    "regionprops_table": (table, LABELS, VALUES),
}
CASES = {
    "label": (lambda a: ndimage.label(a)[0], SMALL),
    "binary_fill_holes": (ndimage.binary_fill_holes, SMALL),
    "binary_propagation": (lambda a, b: ndimage.binary_propagation(a, mask=b), np.eye(2, 5) > 0, SMALL),
    "remove_small_objects": (lambda a: ndimage.remove_small_objects(a, max_size=2), LABELS),
    **{name: measured(name) for name in ARRAYS},
    **OF_THE_HOST,
}
TILED = {
    "label": (lambda a: ndimage.label(a)[0], LARGE),
    "regionprops_table": (table, MANY, random.random(MANY.shape, np.float32)),
}
NOT_LAZY = set(OF_THE_HOST)
