"""Estimating π from many random points, with no array at all.

python examples/monte_carlo.py [points]
"""

import sys

import anysize as az


@az.kernel
def lands_inside(seed):
    i = az.index()
    x, y = az.random_uniform(seed, i, 0), az.random_uniform(seed, i, 1)
    return x * x + y * y < 1


points = int(sys.argv[1]) if len(sys.argv) > 1 else 10**8
print(f"π is about {4 * lands_inside[points].reduce('sum', 2024) / points:.5f}")
