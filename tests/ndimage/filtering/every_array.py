"""The cases of ../test_every_array.py."""

import numpy as np

from anysize import ops

CASES = {"sobel": (ops.sobel, np.random.default_rng(0).random((4, 5), np.float32))}
TILED = {}
NOT_LAZY = ()
