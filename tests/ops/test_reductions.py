import math

import numpy as np
import pytest
from array_limits import assert_same, under_limits, whole_numbers

import anysize as az


@pytest.fixture(params=["sum", "min", "max"])
def pair(request):
    """Our function on the interpreter, and NumPy's."""
    with az.using("python"):
        yield getattr(az.ops, request.param), getattr(np, request.param)


def check(pair, *args, **options):
    ours, theirs = pair
    try:
        with np.errstate(invalid="ignore"):
            expected = theirs(*args, **options)
    except (TypeError, ValueError, OverflowError) as error:
        with pytest.raises(type(error)):
            ours(*args, **options)
    else:
        assert_same(ours(*args, **options), expected)


@pytest.mark.parametrize("dtype", [*"?BeD", ">i4"])
def test_dtypes(pair, dtype):
    check(pair, whole_numbers((3, 19), dtype, high=3), axis=1)


@pytest.mark.parametrize("axis", [None, 0, 1, -1, (), (0, 2), (2, 1, 0), 3, (0, 0), 1.0, [0], True])
@pytest.mark.parametrize("keepdims", [False, True])
def test_axes(pair, axis, keepdims):
    check(pair, whole_numbers((3, 4, 5), int), axis, keepdims=keepdims)


@pytest.mark.parametrize("axis", [None, 2, (0, 3, 6)])
def test_any_rank_and_strides(pair, axis):
    check(
        pair, whole_numbers((3,) * 7, int)[(slice(None, None, -2),) * 7].transpose(3, 0, 6, 1, 5, 2, 4), axis
    )


@pytest.mark.parametrize("a", [7, [], [[], []], np.zeros((0, 3), int), np.broadcast_to(2, (300, 2))])
@pytest.mark.parametrize("axis", [None, 0, -1])
def test_odd_inputs(pair, a, axis):
    check(pair, a, axis)
    check(pair, a, axis, initial=5)


@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, complex(1, np.nan)])
@pytest.mark.parametrize("place", [0, 9, 255, 299])
def test_special_values(pair, special, place):
    a = whole_numbers(300, type(special))
    a[place] = special
    check(pair, a)


@pytest.mark.parametrize("where", [False, [True, False, True], np.eye(3, dtype=bool), np.ones(3), [True] * 2])
@pytest.mark.parametrize("options", [{}, {"initial": 50}, {"initial": None}, {"initial": 2**70}])
def test_where_and_initial(pair, where, options):
    check(pair, whole_numbers((3, 3), int), axis=1, where=where, **options)


@pytest.mark.parametrize("dtype", "lb")
def test_out(pair, dtype):
    ours, theirs = pair
    a, out = whole_numbers((4, 3), int), np.empty(3, dtype)
    assert ours(a, 0, out=out) is out
    assert_same(out, theirs(a, 0, out=np.empty(3, dtype)))
    for bad in (np.empty(4), [0, 0, 0], np.broadcast_to(0, 3)):
        check(pair, a, 0, out=bad)


@pytest.mark.parametrize("dtype", "?bf")
def test_sum_casts_each_element(dtype):
    with az.using("python"):
        check((az.ops.sum, np.sum), np.array([0.5, 1.5, 100.75, 100, 100]), dtype=dtype)


@pytest.mark.parametrize("a", [np.array([1], object), np.array(["a"])])
def test_unsupported_arrays(pair, a):
    with pytest.raises(TypeError):
        pair[0](a)


def test_a_float32_sum_does_not_drift():
    a = np.full((100, 100, 100), 100, np.float32)
    assert under_limits(lambda: az.ops.sum(a)) == pytest.approx(1e8, rel=1e-6)


@pytest.mark.parametrize("length", [0, 1, 255, 2**16 + 1, 100_003])
def test_sums_of_any_length(length):
    a = np.random.default_rng(length).random(length, np.float32)
    assert under_limits(lambda: az.ops.sum(a), gpu=length == 100_003) == pytest.approx(math.fsum(a), rel=3e-7)


def test_a_nan_wins_its_own_column():
    a = np.random.default_rng(0).normal(size=(512, 67))
    a[300, 5] = a[511, 66] = a[0, 0] = np.nan
    assert_same(under_limits(lambda: az.ops.max(a, 0)), a.max(0))


@pytest.mark.parametrize("shape", [(2**16 + 2**11 + 7,), (267, 1031)])
def test_columns_side_by_side_have_the_bits_of_one_at_a_time(shape):
    a = np.random.default_rng(0).random(shape, np.float32)
    np.testing.assert_allclose(under_limits(lambda: az.ops.sum(a, 0)), a.sum(0, float), rtol=1e-6)
