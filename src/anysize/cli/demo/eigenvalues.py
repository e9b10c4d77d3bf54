"""The eigenvalues of Clement's matrix, which are whole numbers."""

import numpy as np

from anysize import ops
from anysize.cli.demo.report import confirm, say, timed
from anysize.io import require_memory


def run(size: int = 4099) -> None:
    require_memory(128 * size, f"a matrix of {size:,} rows")
    say("Input", f"Clement's tridiagonal matrix of {size}×{size}")
    rows = np.arange(1.0, size)
    with timed("Bisected"):
        values = ops.eigvalsh_tridiagonal(np.zeros(size), np.sqrt(rows * (size - rows)))
    tolerance = 1e-14 * size
    is_right = np.abs(values - np.arange(1 - size, size, 2)) <= tolerance
    confirm(is_right, "eigenvalues", f"the exact {1 - size}, {3 - size}, ..., to {tolerance:.0e}")
