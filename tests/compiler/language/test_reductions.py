"""`.reduce` of several values, of complex values and of positions; `out=`; and the promise of `disjoint=`."""

import re
from typing import NamedTuple

import numpy as np
import pytest

import anysize as az


class Summary(NamedTuple):
    total: float
    lowest: int
    highest: int
    turned: complex
    centre: np.ndarray


OPERATIONS = "sum", "argmin", "argmax", "prod", "max"


@az.kernel
def summarise(a, ties):
    p = az.index()
    return Summary(a[p], ties[p], a[p], complex(1, a[p] / 64), np.array((a[p], -a[p])))


def inputs(shape):
    random = np.random.default_rng(1)
    return random.normal(size=shape), random.integers(0, 50, shape, np.int32)


def assert_summary(found, a, ties):
    assert type(found) is Summary
    assert (found.lowest, found.highest) == (ties.argmin(), a.argmax())
    np.testing.assert_allclose([found.total, found.turned], [a.sum(), np.prod(1 + 1j * a / 64)], 1e-9)
    np.testing.assert_array_equal(found.centre, [a.max(), (-a).max()])


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize("shape", [(1,), (77,), (70, 3), (2, 3, 65)])
def test_each_value_has_its_own_operation(shape):
    a, ties = inputs(shape)
    assert_summary(summarise[shape].reduce(OPERATIONS, a, ties), a, ties)
    a.flat[[a.size // 2, -1]] = np.nan
    assert summarise[shape].reduce(OPERATIONS, a, ties).highest == a.size // 2


@pytest.mark.parametrize("limits", [{}, {"max_alloc": 4096, "staged": True}], ids=["plain", "tiled"])
def test_the_device_gives_the_interpreters_bits(hardware, limits, monkeypatch):
    monkeypatch.setattr("anysize.launch.reduce._LEAST_FOLDED_ITEMS", 100)
    a, ties = inputs((333, 5))
    with az.using("python"):
        expected = summarise[a.shape].reduce(OPERATIONS, a, ties)
    with az.using(hardware.limited(**limits)):
        np.testing.assert_equal(tuple(summarise[a.shape].reduce(OPERATIONS, a, ties)), tuple(expected))


@az.kernel
def moments(a):
    x = a[az.index()]
    return x, x * x


def test_out_takes_the_result_and_nothing_is_read(hardware, monkeypatch):
    with az.using(hardware):
        a, history = az.asarray(np.arange(5000.0)), az.zeros((3, 2))
        stale = history + 1
        with monkeypatch.context() as patched:
            patched.setattr("anysize.runtime.resident.allocation.Allocation.read", None)
            for k in range(3):
                row = history[k]
                assert moments[1000 * (k + 1)].reduce("sum", a, out=row) is row
        expected = [[np.arange(n).sum(), (np.arange(n) ** 2).sum()] for n in (1000, 2000, 3000)]
        np.testing.assert_array_equal(history, expected)
        np.testing.assert_array_equal(stale, 1)


@pytest.mark.usefixtures("interpreter")
def test_out_may_be_a_tuple_of_numpy_arrays_and_the_grid_may_be_empty():
    a, ties = inputs(9)
    out = np.zeros((), np.float64), np.zeros(1, np.int32), np.zeros(1), np.zeros((), complex), np.zeros(2)
    summarise[9].reduce(OPERATIONS, a, ties, out=out)
    assert_summary(Summary(*(each.squeeze()[()] for each in out)), a, ties)
    assert moments[0].reduce(("sum", "prod"), a, out=np.full(2, 7.0)).tolist() == [0, 1]


@pytest.mark.usefixtures("interpreter")
def test_a_parameter_named_out_keeps_its_keyword():
    @az.kernel
    def doubled(a, out):
        out[az.index()] = 2 * a[az.index()]
        return a[az.index()]

    a, out, total = np.arange(3.0), np.zeros(3), np.zeros(1)
    assert doubled[3].reduce("sum", a, out=out) == 3
    doubled[3].reduce("sum", out, a, out=total)
    assert (a.tolist(), total[0]) == ([0, 4, 8], 6)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize(
    ("operation", "out", "words"),
    [
        (("sum",), None, "given 1 operations"),
        (("sum", "mean"), None, "takes one of"),
        ("sum", np.zeros(3), "has 2 numbers"),
        ("sum", np.zeros(2, int), "cannot take a result of float64"),
        ("sum", 0.0, "must be an array"),
        ("sum", (np.zeros(1),), "has 1 arrays"),
    ],
)
def test_a_bad_reduction_is_refused(operation, out, words):
    with pytest.raises(az.KernelError, match=words):
        moments[3].reduce(operation, np.ones(3), out=out)


@az.kernel(disjoint=["values"])
def normalise_rows(starts, values):
    i = az.index()
    row = values[starts[i] : starts[i + 1]]
    row.sort()
    row /= row.sum()


def test_disjoint_rows_are_changed_in_place(device):
    random = np.random.default_rng(0)
    starts = np.cumsum([0, *random.integers(0, 12, 300)])
    values = random.random(starts[-1])
    expected = np.concatenate([np.sort(row) / row.sum() for row in np.split(values, starts[1:-1])])
    assert "one after another" not in str(normalise_rows[300].plan(starts, values))
    normalise_rows[300](starts, values)
    np.testing.assert_allclose(values, expected, 1e-14)


@pytest.mark.usefixtures("interpreter")
def test_the_interpreter_checks_the_promise():
    with pytest.raises(az.KernelError, match="disjoint= promises"):
        normalise_rows[3](np.array([0, 3, 2, 5]), np.ones(5))
    with pytest.raises(az.KernelError, match=re.escape('@az.kernel(disjoint=["values"])')):
        az.kernel(normalise_rows.__wrapped__)[2](np.array([0, 2, 5]), np.ones(5))
    with pytest.raises(ValueError, match="disjoint= names 'value'"):
        az.kernel(disjoint=["value"])(normalise_rows.__wrapped__)
