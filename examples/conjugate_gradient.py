"""Solving a sparse system. The matrix is scaled in place, and the solver's scalars never come to the host.

python examples/conjugate_gradient.py [unknowns along an edge]
"""

import sys

import numpy as np
import scipy.sparse
from checking import whole_and_tiled

import anysize as az


@az.kernel(disjoint=["values"])
def scale_matrix(starts, columns, values, scale):
    i = az.index()
    first, stop = starts[i], starts[i + 1]
    values[first:stop] *= scale[i] * scale[columns[first:stop]]


@az.kernel
def begin(b, scale, r, p):
    i = az.index()
    r[i] = p[i] = b[i] * scale[i]
    return r[i] ** 2


@az.kernel
def multiply(starts, columns, values, p, q):
    i = az.index()
    first, stop = starts[i], starts[i + 1]
    q[i] = np.dot(values[first:stop], p[columns[first:stop]])
    return p[i] * q[i]


@az.kernel
def descend(x, r, p, q, residual, curvature):
    i = az.index()
    length = residual[0] / curvature[0]
    x[i] += length * p[i]
    r[i] -= length * q[i]
    return r[i] ** 2


@az.kernel
def turn(p, r, residual, earlier):
    i = az.index()
    p[i] = r[i] + residual[0] / earlier[0] * p[i]


def diffusion(edge):
    """The matrix of an implicit step of the heat equation in a cube whose capacity varies, and a right side."""
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(edge, edge))
    capacity, b = np.random.default_rng(0).uniform(1, 10, (2, edge**3))
    matrix = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line) + scipy.sparse.diags_array(capacity)
    return matrix.tocsr(), b


def solve(starts, columns, values, scale, b, steps):
    """It leaves the matrix scaled to a diagonal of ones, and gives the solution divided by `scale`."""
    n = len(b)
    x, r, p, q = az.zeros(n), az.empty(n), az.empty(n), az.empty(n)
    residual, earlier, curvature = az.empty(1), az.empty(1), az.empty(1)
    scale_matrix[n](starts, columns, values, scale)
    begin[n].reduce("sum", b, scale, r, p, out=residual)
    for _ in range(steps):
        residual, earlier = earlier, residual
        multiply[n].reduce("sum", starts, columns, values, p, q, out=curvature)
        descend[n].reduce("sum", x, r, p, q, earlier, curvature, out=residual)
        turn[n](p, r, residual, earlier)
    return x


if __name__ == "__main__":
    a, right = diffusion(int(sys.argv[1]) if len(sys.argv) > 1 else 64)
    jacobi = a.diagonal() ** -0.5

    def check():
        x = jacobi * np.asarray(solve(a.indptr, a.indices, a.data.copy(), jacobi, right, 25))
        error = np.linalg.norm(a @ x - right) / np.linalg.norm(right)
        assert error < 1e-9
        return f"{len(x):,} unknowns, with a relative residual of {error:.1e}"

    whole_and_tiled(check, a.data.nbytes + a.indices.nbytes + 6 * right.nbytes)
