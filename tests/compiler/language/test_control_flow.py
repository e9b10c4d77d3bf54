"""Statements, helpers and tuples. Each helper here is also run as plain Python, for the right answer."""

from collections import namedtuple

import numpy as np
import pytest

import anysize as az

pytestmark = pytest.mark.usefixtures("device")

DATA = np.array([3, 0, 7, 12, -5, 27, 1, 8, 0, 4, 19])


def assert_agrees_with_python(function):
    @az.kernel
    def run(a, out):
        i = az.index()
        out[i] = function(a, i)

    expected = np.array([function(DATA, i) for i in range(len(DATA))], np.float64)
    out = np.zeros_like(expected)
    run[len(DATA)](DATA, out)
    np.testing.assert_array_equal(out, expected)


def collatz_steps(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


def position_of(a, wanted):
    for k in range(len(a)):
        if a[k] == wanted:
            return k
    return -1


def loops(a, i):
    total = 0
    for y in range(i):
        if y == 2:
            continue
        for x in range(y, -3, -2):
            if x == a[i]:
                break
            total += x
            x = 100  # the next turn does not see this
        else:
            total += 1000
            if y > 6:
                break
    turns = 0
    while True:
        turns += 1
        if turns * turns > a[i]:
            break
    k = i
    while k < len(a) and a[k]:
        k += 1
        if k == 7:
            break
    else:
        k = -k
    for last in range(3):
        total += last
    bound = 3
    for _ in range(bound):
        bound += 2
    return total, turns, k, last, bound, collatz_steps(a[i]), position_of(a, i), a[-1 - i]


def test_loops():
    assert_agrees_with_python(loops)


def assignments(a, i):
    x, y = 0, 1
    for _ in range(i):
        x, y = y, x + y
    pair = (i, a[i])
    if i & 1:
        pair = (pair[1], pair[0])
    first, *middle, (inner, last) = 1, i, a[i], pair
    u = v = x + 1
    u = x = u + x
    for item in (u, v):
        v = u = u + item
    kind = 0
    if i < 2:
        kind = 1
    elif i < 5:
        kind = 2.5
    safe = i + 3 < len(a) and a[i + 3] > 2
    either = a[i] or (a[i + 1] if i + 1 < len(a) else 0.5)
    return x, y, *pair, first, *middle, inner, last, u, v, kind, safe, either, 0 < i < a[i] < a[i - 1] + 9


def test_assignments_and_conditions():
    assert_agrees_with_python(assignments)


Tap = namedtuple("Tap", "offset weight")
TAPS = (Tap(-1, 0.25), Tap(0, 0.5), Tap(2, 4))
STEPS = [(0, 1), (1, 0), (-1, -1)]
SQUARES = tuple(tuple(row * column for column in range(6)) for row in range(5))
WEIGHTS = np.array([[1.5, 2, 3], [4, 5, 6]], np.float32)
SETTINGS = {"mode": "double", "factor": 2}


@az.func
def scaled(value, factor=SETTINGS["factor"], *more, offset=None):
    if offset is not None:
        value += offset
    return value * factor + sum(more)


def tuples(a, i):
    smooth = 0
    for offset, weight in TAPS:
        if i + offset >= len(a):
            break
        smooth += weight * a[i + offset]
    p = (i, a[i])
    moved = tuple(x + d for x, d in zip(p, STEPS[2], strict=True))
    grown = ()
    for axis in range(2):
        grown += (*p[:axis], 9, *p[axis + 1 :])
    dy, dx = STEPS[i % 3]
    numbered = sum(k * v for k, v in enumerate(reversed(p), 1))
    doubled = scaled(i) if SETTINGS["mode"] == "double" else undefined  # noqa: F821
    return (
        *(
            smooth,
            *moved,
            *grown,
            dy,
            dx,
            numbered,
            doubled,
            scaled(i, 3, 1, 2, offset=a[i]),
            p[i & 1],
            p[-1],
        ),
        *(
            TAPS[i % 3].weight,
            a[TAPS[i % 3].offset],
            SQUARES[i % 5][i % 6],
            WEIGHTS[i & 1, -1],
            WEIGHTS[0][i % 3],
        ),
        *(
            p == (2, 7),
            len(p * 3),
            max(p),
            min(w for _, w in TAPS),
            all(0 <= x < 8 for x in p),
            a.ndim,
            a.size,
        ),
    )


def test_tuples_tables_and_helpers():
    assert_agrees_with_python(tuples)


def reductions(a, i):
    weighted = 0
    for k, value in enumerate(a):
        weighted += k * value
    for x, y in zip(reversed(a), range(i), strict=False):
        weighted -= x * y
    for k in reversed(range(1, i, 3)):
        weighted = weighted * 2 + k
    return (
        *(weighted, sum(a), max(a), sum(a[k] * 0.5 for k in range(i)), min(a[k] for k in range(i + 1))),
        sum(x * y for x in range(i) for y in range(x) if (x + y) % 3),
        any(a[k] == 0 for k in range(i, 100 if i < 9 else 11)),
        all(i + d < len(a) and a[i + d] for d in [0, 1, 2]),
        sum(1 for v in (1, 5, 9) if v > a[i]),
    )


def test_reductions_and_iterators():
    assert_agrees_with_python(reductions)


def test_an_early_return_leaves_the_output_as_it_was():
    @az.kernel
    def interior(out, w, h):
        i = az.index()
        x, y = i % w, i // w
        if x == 0 or y == 0 or x == w - 1 or y == h - 1:
            return
        out[i] = y * 100 + x

    out = np.full((5, 7), -1, np.int32)
    interior[35](out.ravel(), 7, h=5)
    expected = np.full((5, 7), -1)
    expected[1:-1, 1:-1] = np.add.outer(np.arange(1, 4) * 100, np.arange(1, 6))
    np.testing.assert_array_equal(out, expected)


def test_a_changed_constant_is_seen_by_the_next_launch():
    factor = 2

    @az.kernel
    def scale(out):
        out[az.index()] = az.index() * factor

    out = np.zeros(3)
    for factor in (2, 0.5, 2):
        scale[3](out)
        assert out.tolist() == [0, factor, 2 * factor]
