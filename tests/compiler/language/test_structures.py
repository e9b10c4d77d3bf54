"""Tuples, named tuples, dataclasses and functions, as arguments and as values; and grids with an origin."""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np
import pytest

import anysize as az


class Point(NamedTuple):
    x: float
    y: float = 1.0

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Point(factor * self.x, factor * self.y)

    def __neg__(self):
        return -1 * self

    @property
    def length(self):
        return math.hypot(self.x, self.y)


@dataclasses.dataclass(frozen=True)
class Disc:
    centre: Point
    radius: float = 2.0

    def holds(self, point):
        return (point + -self.centre).length < self.radius


@dataclasses.dataclass(frozen=True)
class Scene:
    discs: tuple
    weights: np.ndarray
    mode: str = "sum"


NOWHERE = Disc(Point(0, 0), 0.0)


def shade(i, scene):
    point, last, total = Point(i)._replace(y=i / 2), NOWHERE, 0.0
    for k in range(len(scene.weights)):
        disc = scene.discs[k]
        if disc.holds(point):
            last = dataclasses.replace(disc, radius=disc.radius + k)
            total += scene.weights[k] if scene.mode == "sum" else 1
    return total + last.radius + (2 * last.centre).y


@az.kernel
def render(scene, outputs, shift=(0, (1,))):
    i = az.index()
    outputs[0][i] = shade(i + shift[1][0], scene)


def test_structures_of_numbers_and_arrays_are_arguments(device):
    for radius, mode in ((1.5, "sum"), (4.0, "sum")):
        scene = Scene((Disc(Point(1.0)), Disc(Point(4.0, 2.0), radius)), np.array([0.5, 4]), mode)
        out = np.zeros(700)
        render[700](scene, outputs=(out,))
        np.testing.assert_allclose(out, [shade(i + 1, scene) for i in range(700)])


def test_resident_arrays_inside_structures(hardware):
    with az.using(hardware):
        weights, out = az.asarray(np.array([0.5, 4])), az.zeros(8)
        for radius in (1.0, 2.0, 3.0):
            discs = (Disc(Point(1.0)), Disc(Point(4.0, 2.0), radius))
            before = out * 1  # an expression that waits to read what the launch writes
            old = np.asarray(out).copy()
            render[8](Scene(discs, weights), (out,))
            np.testing.assert_array_equal(before, old)
            np.testing.assert_allclose(
                out, [shade(i + 1, Scene(discs, np.array([0.5, 4]))) for i in range(8)]
            )


@az.kernel
def apply(function, a, out, *, extra=()):
    i = az.index()
    out[i] = function(a[i], *extra)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize(
    ("function", "extra"),
    [
        (np.mean, ()),
        (max, ()),
        (sum, (10,)),
        (len, ()),
        (lambda w: w.max() - w.min(), ()),
        (functools.partial(np.std, ddof=1), ()),
        (np.percentile, (75,)),
        (functools.partial(lambda w, **kw: np.astype(np.var(w, **kw), w[0].dtype) * kw["ddof"], ddof=2), ()),
        (functools.partial(lambda w, **kw: kw.get("low", 7) + kw.get("high") * ("high" in kw), high=2), ()),
        (lambda w, inner, type: inner(type(w[0])), (math.cos, np.float32)),
    ],
)
def test_a_function_is_an_argument(function, extra):
    a, out = np.random.default_rng(0).random((3, 9)), np.zeros(3)
    apply[3](function, a, out, extra=extra)
    np.testing.assert_allclose(out, [function(row, *extra) for row in a], 1e-6)


@pytest.mark.usefixtures("interpreter")
def test_a_captured_dict_gives_keywords_and_may_change():
    options = {}

    def spread(w):
        return np.var(w, **options)

    a, out = np.array([[1.0, 2, 6]]), np.zeros(1)
    for change in ({}, {"ddof": 1}, {"ddof": 2}):
        options.update(change)
        apply[1](spread, a, out)
        assert out[0] == pytest.approx(spread(a[0]))


@pytest.mark.usefixtures("interpreter")
def test_helpers_under_numbas_decorators_are_called_through_their_python_functions():
    numba = pytest.importorskip("numba")

    @numba.vectorize
    def half(x):
        return x / 2

    @numba.njit(fastmath=True)
    def first_half(w):
        return half(w[0])

    out = np.zeros(2)
    apply[2](first_half, np.array([[3.0], [5.0]]), out)
    assert out.tolist() == [1.5, 2.5]


@az.kernel
def number(out):
    p = az.index()
    out[p] = sum(10**k * i for k, i in enumerate(p))


def test_a_grid_with_an_origin(device):
    for grid in (np.s_[1:39, 2:30], np.s_[3:40:2, :31], np.s_[39:4:-3, 31], np.s_[5:5, 1:3]):
        out, expected = np.zeros((2, 40, 31), int)
        number[grid](out)
        where = tuple(axis if isinstance(axis, slice) else slice(axis) for axis in grid)
        expected[where] = (np.arange(40)[:, None] + 10 * np.arange(31))[where]
        np.testing.assert_array_equal(out, expected)
    line = np.zeros(6, int)
    number[range(2, 5)](line)
    assert line.tolist() == [0, 0, 2, 3, 4, 0]


@pytest.mark.parametrize("grid", [np.s_[1:-1], np.s_[1:], np.s_[0:4:0], np.s_[0.5:4], np.s_[1:3, -2]])
def test_a_grid_has_no_end_to_count_from(grid):
    with pytest.raises(az.KernelError, match="grid"):
        number[grid]


def test_a_message_shows_the_values_of_its_f_string(device):
    @az.kernel
    def check(a, limit):
        p = az.index()
        assert a[p] < limit, f"{{a}}{p} is {a[p]}, past {limit:.2f} in {a.ndim}-D"

    a = np.zeros((5, 4), np.float32)
    check[a.shape](a, 0.05)
    a[3, 1] = 0.1
    with pytest.raises(AssertionError, match=r"\{a\}\(3, 1\) is 0.1, past 0.05 in 2-D"):
        check[a.shape](a, 0.05)
