"""Lloyd's algorithm: each point joins its nearest centre, and each centre moves to the mean of its points.

python examples/k_means.py [points]
"""

import sys

import numpy as np
from checking import whole_and_tiled

import anysize as az


@az.kernel
def find_nearest(points, centres, label):
    i = az.index()
    label[i] = np.argmin(((centres - points[i]) ** 2).sum(axis=1))


@az.kernel
def add_up(points, label, sums, counts):
    i = az.index()
    sums[label[i]] += points[i]
    counts[label[i]] += 1


@az.kernel
def move_centres(sums, counts, centres):
    k = az.index()
    if counts[k] > 0:
        centres[k] = sums[k] / counts[k]


def blobs(count, clusters=20, dimensions=8):
    """The points, and a first guess of their centres."""
    random = np.random.default_rng(0)
    centres = 4 * random.standard_normal((clusters, dimensions), np.float32)
    points = centres[random.integers(0, clusters, count)] + random.standard_normal(
        (count, dimensions), np.float32
    )
    return points, centres + np.float32(0.5)


def cluster(points, centres, steps):
    """It changes the centres, and gives each point's label."""
    label = az.empty(len(points), np.int32)
    for _ in range(steps):
        sums, counts = az.zeros(centres.shape, centres.dtype), az.zeros(len(centres), np.int32)
        find_nearest[len(points)](points, centres, label)
        add_up[len(points)](points, label, sums, counts)
        move_centres[len(centres)](sums, counts, centres)
    return label


if __name__ == "__main__":
    from scipy.cluster.vq import kmeans2

    data, guess = blobs(int(sys.argv[1]) if len(sys.argv) > 1 else 10**6)
    expected, _ = kmeans2(data.astype(float), guess.astype(float), iter=5, minit="matrix")

    def check():
        centres = guess.copy()
        sizes = np.bincount(np.asarray(cluster(data, centres, 5)))
        np.testing.assert_allclose(centres, expected, atol=1e-2)
        return f"{len(sizes)} clusters of {sizes.min():,} to {sizes.max():,} points"

    whole_and_tiled(check, data.nbytes)
