"""Random launches of a generated kernel: shapes, scalars, layouts and the limits of devices.

Every generated kernel takes some of the same parameters, so that one rule gives each its argument.
"""

import math
import re
from dataclasses import dataclass

from properties.cases import Case
from properties.layouts import Blocks

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "i4", "u4", "i8"]
INPUTS = ("src", "flat", "keys", "reals")
# What is stored in `marks` depends on the element alone, so stores that collide there still have one result.
OUTPUTS = ("dst", "out", "turned", "hist", "marks", "result")
_MAY_SHARE = (("src", "dst", "turned"), ("flat", "out"), ("flat", "keys"))
_LENGTHS = {
    1: [1, 2, 7, 31, 64, 97, 130, 211],
    2: [1, 2, 3, 5, 8, 11, 13, 16, 17, 24, 37],
    3: [1, 2, 3, 4, 5, 7, 8, 16],
    4: [1, 2, 3, 4, 5, 7],
    5: [1, 2, 2, 3, 5],
}
_MOST_ITEMS = 420
_EDGES = [2**31, 2**32, 2**63, -(2**31), 2**24]


@dataclass(frozen=True)
class Generated:
    source: str
    rank: int  # of the shape (n0, n1, ...)
    dtypes: dict
    is_flat: bool = False  # the grid has one axis, which the kernel takes apart
    group: tuple | None = None
    reduction: str | None = None
    extremes: bool = True
    is_c: bool = False


def used_names(text, rank):
    names = (*INPUTS, *OUTPUTS, *(f"n{axis}" for axis in range(rank)), "count", "step", "few", "big", "ratio")
    return [name for name in names if re.search(rf"\b{name}\b", text)]


def draw_case(rng, kernel):
    shape = _shape(rng, kernel.rank)
    count, names = math.prod(shape), used_names(kernel.source, kernel.rank)
    blocks = Blocks(rng, contiguous=kernel.is_c)
    arrays = _arrays(rng, kernel, blocks, shape, names)
    scalars = {f"n{axis}": length for axis, length in enumerate(shape)} | _scalars(rng, kernel, count)
    return Case(
        kernel.source,
        _grid(rng, kernel, shape),
        arrays,
        {name: value for name, value in scalars.items() if name in names},
        tuple(blocks.sizes),
        rng.randrange(1000),
        kernel.extremes,
        kernel.group,
        kernel.reduction,
        (_limits(rng, count, staged=False), _limits(rng, count, staged=True)),
    )


def _shape(rng, rank):
    while True:
        shape = tuple(rng.choice(_LENGTHS[rank]) for _ in range(rank))
        if math.prod(shape) <= _MOST_ITEMS and (math.prod(shape) > 24 or rng.random() < 0.2):
            return shape


def _grid(rng, kernel, shape):
    if kernel.is_flat:
        return (math.prod(shape) - rng.choice([0, rng.randrange(shape[-1])]),)
    return shape[::-1] if kernel.is_c else shape


def _scalars(rng, kernel, count):
    big = min(rng.choice(_EDGES) - rng.randrange(-3, count + 3), 2**63 - 1)
    return {
        "count": count,
        "step": rng.choice([-3, -2, -1, 1, 2, 3]),
        "few": rng.randrange(5),
        "big": big % 2**32 if kernel.is_c else big,
        "ratio": rng.choice([0.5, 0.3, -0.75, 1.5, 0.0] + [math.inf, 1e10] * kernel.extremes),
    }


def _arrays(rng, kernel, blocks, shape, names):
    count, dtypes = math.prod(shape), kernel.dtypes
    shapes = dict.fromkeys(("src", "dst", "result"), shape) | {"turned": shape[::-1]}
    shapes |= dict.fromkeys(("flat", "keys", "reals", "marks"), (count,))
    shapes |= {"out": (3 * count,), "hist": (rng.choice([1, 5, 16, count]),)}
    arrays = {}
    for family in () if kernel.is_c else _MAY_SHARE:
        dtype = dtypes[family[1]]
        members = [name for name in family if name in names and name not in arrays and dtypes[name] == dtype]
        if len(members) > 1 and rng.random() < 0.5:
            arrays.update(
                zip(members, blocks.place_together(dtype, [shapes[n] for n in members]), strict=True)
            )
    for name in names:
        if name in shapes and name not in arrays:
            arrays[name] = blocks.place(dtypes[name], shapes[name], may_broadcast=name in INPUTS)
    return arrays


def _limits(rng, count, staged):
    max_alloc = max(64, int(count * rng.choice([0.5, 1, 2, 3, 6])))
    memory = rng.choice([max_alloc * 5, max_alloc * 12, 2**20, 2**20])
    return {
        "max_alloc": max_alloc,
        "memory": memory,
        "max_group": rng.choice([16, 24, 256]),
        "staged": staged,
    }
