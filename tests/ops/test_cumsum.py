import numpy as np
import pytest
from array_limits import assert_same, under_limits, whole_numbers

import anysize as az
from anysize.ops import cumsum


@pytest.mark.usefixtures("interpreter")
class TestArguments:
    @pytest.mark.parametrize("dtype", [*"?bLefD", ">i4"])
    @pytest.mark.parametrize("axis", [None, 0, -1])
    def test_dtypes(self, dtype, axis):
        a = whole_numbers((3, 7), dtype)
        assert_same(cumsum(a, axis), np.cumsum(a, axis))

    @pytest.mark.parametrize("dtype", "?bBlfF")
    def test_elements_are_cast_before_they_are_added(self, dtype):
        a = np.array([0, 0.5, 1.5, -0.0, 100.75, 100, 100])
        assert_same(cumsum(a, dtype=dtype), np.cumsum(a, dtype=dtype))

    @pytest.mark.parametrize("a", [5, [], [[], []], [1, 2], np.zeros((0, 3)), np.full(600, 2**63, np.uint64)])
    @pytest.mark.parametrize("axis", [None, 0, -1])
    def test_odd_inputs(self, a, axis):
        assert_same(cumsum(a, axis), np.cumsum(a, axis))

    @pytest.mark.parametrize("axis", range(7))
    def test_any_rank_and_strides(self, axis):
        a = whole_numbers((3,) * 7, int)[(slice(None, None, -2),) * 7].transpose(3, 0, 6, 1, 5, 2, 4)
        assert_same(cumsum(a, axis), np.cumsum(a, axis))

    @pytest.mark.parametrize("length", [0, 1, 2, 257, 258])
    def test_exclusive(self, length):
        a = whole_numbers((length, 2), int)
        assert_same(cumsum(a, 0, exclusive=True), np.cumsum(a, 0) - a)

    def test_special_values(self):
        a = np.array([-0.0, -0.0, 1, np.inf, 2, -np.inf, 3])
        assert_same(cumsum(a), np.array([0, 0, 1, np.inf, np.inf, np.nan, np.nan]))
        assert np.signbit(cumsum(a)[:2]).all()
        assert_same(cumsum(a, exclusive=True), np.array([0, 0, 0, 1, np.inf, np.inf, np.nan]))

    @pytest.mark.parametrize("exclusive", [False, True])
    @pytest.mark.parametrize("place", [np.s_[:600], np.s_[1:], np.s_[600:0:-1]])
    def test_out_may_overlap_the_input(self, place, exclusive):
        memory = whole_numbers(601, int)
        a, out = memory[:600], memory[place]
        expected = np.cumsum(a) - a * exclusive
        assert cumsum(a, out=out, exclusive=exclusive) is out
        assert_same(out, expected)

    @pytest.mark.parametrize("dtype", ["b", "l", "f", ">f8"])
    def test_out_of_another_type(self, dtype):
        a = np.array([0.5, 1.5, 2.75, 3])
        assert_same(cumsum(a, out=np.empty(4, dtype)), np.cumsum(a, out=np.empty(4, dtype)))

    @pytest.mark.parametrize(
        ("options", "error"),
        [
            ({"axis": 1}, np.exceptions.AxisError),
            ({"axis": 0.0}, TypeError),
            ({"axis": False}, TypeError),
            ({"dtype": "nonsense"}, TypeError),
            ({"out": [0, 0, 0]}, TypeError),
            ({"out": np.zeros(4)}, ValueError),
            ({"out": np.broadcast_to(0.0, 3)}, ValueError),
        ],
    )
    def test_refusals(self, options, error):
        for function in (np.cumsum, cumsum):
            with pytest.raises(error):
                function(np.ones(3), **options)

    @pytest.mark.parametrize("a", [np.array([1], object), np.array([1], "m8[s]")])
    def test_unsupported_arrays(self, a):
        with pytest.raises(TypeError):
            cumsum(a)


@pytest.mark.parametrize("length", [0, 1, 255, 2**16 + 1, 100_003])
def test_float32_is_rounded_once(length):
    a = np.random.default_rng(length).random(length, np.float32)
    sums = under_limits(lambda: cumsum(a), gpu=length == 100_003)
    np.testing.assert_allclose(sums, np.cumsum(a, dtype=float), rtol=6e-8)


def test_integers_wrap_down_columns():
    a = whole_numbers((512, 67), np.int64, -(2**62), 2**62)
    assert_same(under_limits(lambda: cumsum(a, 0)), np.cumsum(a, 0))


def test_a_distribution_never_decreases(hardware):
    rng = np.random.default_rng(0)
    a = rng.random(2**20) * (rng.random(2**20) < 0.5)
    with az.using(hardware):
        sums = cumsum(a)
    np.testing.assert_allclose(sums, np.cumsum(a), rtol=1e-12)
    assert (np.diff(sums) >= 0).all()


def test_float32_without_float64():
    a = np.full(3000, 0.1, np.float32)
    with az.using(az.device("python").limited(fp64=False)):
        error = abs(cumsum(a) - np.cumsum(a, dtype=float)).max()
    assert error < abs(np.cumsum(a) - np.cumsum(a, dtype=float)).max()


def test_a_gpus_groups(as_gpu):
    rng = np.random.default_rng(0)
    a = rng.random((2, 3 * 2048 + 5)) * (rng.random((2, 3 * 2048 + 5)) < 0.5)
    sums = under_limits(lambda: cumsum(a, 1), hardware=as_gpu)
    np.testing.assert_allclose(sums, np.cumsum(a, 1), rtol=1e-12)
    assert (np.diff(sums) >= 0).all()


@pytest.mark.parametrize("dtype", [np.int32, np.float64, np.complex64])
def test_a_gpus_groups_carry_over_many_blocks(as_gpu, dtype):
    a = np.random.default_rng(0).integers(0, 9, 300 * 2048 + 5).astype(dtype)
    with az.using(as_gpu):
        np.testing.assert_array_equal(cumsum(a), np.cumsum(a), strict=True)
