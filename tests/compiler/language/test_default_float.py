"""Where no operand decides, a kernel computes as Python does."""

import cmath
import math
import pickle
import warnings

import numpy as np
import pytest

import anysize as az

LARGE = [2**53 + 1, 1_700_000_123_456_789_013, 1_700_000_123_456_789_011, 2**63 - 2, -(2**62) - 1, 123456789]


@az.kernel
def thousandth(a, out):
    i = az.index()
    out[i] = a[i] / 1000


def applied(function, a, dtype, *scalars, **options):
    @az.kernel(**options)
    def apply(a, out, s=0.0):
        i = az.index()
        out[i] = function(a, i, s)

    out = np.zeros((len(a), *np.shape(function(a.tolist(), 0, 1.0))), dtype)
    apply[len(a)](a, out, *scalars)
    return out


def assert_is_pythons(function, a, dtype=np.int64, s=0.1):
    expected = np.array([function(a.tolist(), i, s) for i in range(len(a))], dtype)
    np.testing.assert_array_equal(applied(function, a, dtype, s), expected)


def least(a, i, s):
    best = math.inf
    for k in range(i, min(i + 3, len(a))):
        best = min(best, a[k])
    return best


def test_integers_keep_their_digits(device):
    def rounded(a, i, s):
        return round(a[i] / 1000), int(math.sqrt(a[i])), math.floor(a[i] * s), int(float(a[i]) + 0.5)

    a = np.resize([1700000123456, 24999999, 123456789, 2**24 + 1], 700)
    assert applied(rounded, a, np.int64)[:2, :2].tolist() == [[1700000123, 1303840], [25000, 4999]]
    assert_is_pythons(rounded, a)
    assert_is_pythons(least, np.arange(700) + 123456789)


def test_quotients_and_decimal_places_round_once(device):
    def quotients(a, i, s):
        return a[i] / 1000, a[i] / -3, a[i] / a[i - 1]

    def decimals(a, i, s):
        return round(a[i] / 1000, 2), round(a[i] * s, 0), round(a[i] * 5.0, -1), round(a[i] / 7, 15)

    assert_is_pythons(quotients, np.random.default_rng(0).integers(-(2**63), 2**63, 600), np.float64)
    assert_is_pythons(decimals, np.arange(-1495, 1500, 5), np.float64)


def test_functions_are_exact_where_the_answer_is_a_small_integer(device):
    def powers(a, i, s):
        k = a[i]
        return (
            math.log10(10**k),
            math.log2(8**k),
            10.0**k,
            math.pow(k, 5),
            math.cbrt(k**3),
            math.exp2(k),
            math.hypot(3 * k, 4 * k),
        )

    k = np.arange(19)
    expected = np.array([k, 3 * k, 10**k, k**5, k, 2**k, 5 * k], np.float64).T
    np.testing.assert_array_equal(applied(powers, k, np.float64), expected)


def escape_time(row, column, step):
    cx, cy = column * step - 0.743643, row * step + 0.131825
    x = y = 0.0
    count = 0
    while count < 300 and x * x + y * y <= 4.0:
        x, y = x * x - y * y + cx, 2.0 * x * y + cy
        count += 1
    return count


def test_a_deep_mandelbrot_has_pythons_counts(device):
    @az.kernel
    def mandelbrot(out, step):
        row, column = az.index()
        out[row, column] = escape_time(row * 8, column * 8, step)

    out = np.zeros((30, 40), np.int32)
    mandelbrot[out.shape](out, 1e-6)
    assert out.tolist() == [[escape_time(y * 8, x * 8, 1e-6) for x in range(40)] for y in range(30)]
    assert len(np.unique(out)) > 20


def test_an_integer_that_shares_a_variable_with_a_float_stays_exact(device):
    def extremes(a, i, s):
        low, high = math.inf, -math.inf
        for k in range(1, 3):
            if a[k] < low:
                low = a[k]
            high = a[k] if a[k] >= high else high
        either = a[i] if i % 2 else s
        return (
            least(a, i, s),
            low,
            round(high),
            high - low,
            int(either),
            max(a[i], s) == a[1],
            int(float(low)),
        )

    assert_is_pythons(extremes, np.array(LARGE))
    assert_is_pythons(least, np.array([2**64 - 3, 2**64 - 2, 2**63 + 1, 2**64 - 5], np.uint64), np.uint64)


def test_a_large_integer_survives_a_float_border(device):
    @az.kernel
    def shifted(a, out):
        i = az.index()
        value = az.at(a, i + 1, "constant", 0.5)
        out[i] = value, -value, az.saturate(value, az.int64)

    a, out = np.array(LARGE[:3]), np.zeros((3, 3), np.int64)
    shifted[3](a, out)
    assert out.tolist() == [[k, -k, k] for k in (*LARGE[1:3], 0)]


def test_integers_compare_exactly_with_floats(device):
    @az.kernel
    def compare(a, b, out):
        i = az.index()
        out[i] = comparisons(a[i], b[i]) + comparisons(float(a[i]), a[i])

    def comparisons(x, y):
        return x < y, x <= y, x == y, x != y, x >= y, x > y

    a = np.array([*LARGE, 2**24 + 1, 2**24 + 3, 7, 7])
    for b in a.astype(np.float32), np.append(a[:-1], math.nan):
        out = np.zeros((len(a), 12), bool)
        compare[len(a)](a, b, out)
        pairs = zip(a.tolist(), b.tolist(), strict=True)
        assert out.tolist() == [[*comparisons(x, y), *comparisons(float(x), x)] for x, y in pairs]


def test_a_variable_has_the_type_of_its_last_assignment(device):
    def reused(a, single, i):
        x = a[i]
        whole = x // 3
        x = x / 7
        if i % 2:
            x = x * 0.1
        double = x * 1e9
        x = single[i]
        for _ in range(i):
            x = x * 0.1
        return whole, double, x

    @az.kernel
    def compute(a, single, whole, out):
        i = az.index()
        whole[i], out[i, 0], out[i, 1] = reused(a, single, i)

    a, single = np.array(LARGE[2:]) // 2**10, np.array([0.1, 0.7, 3.3, 9.1], np.float32)
    whole, out = np.zeros_like(a), np.zeros((4, 2))
    compute[4](a, single, whole, out)
    expected = [reused(a.tolist(), single, i) for i in range(4)]
    assert [(k, *row) for k, row in zip(whole.tolist(), out.tolist(), strict=True)] == expected


def test_the_default_float_is_weak(device):
    def products(single, i, s):
        scratch = az.private_array(1, float)
        scratch[0] = i / 3
        x = single[i]
        return (
            x * (i / 3),
            float(x) * s,
            float(x) * x,
            x * scratch[0],
            (i * 0.1) ** 2 * x,
            abs(1j * i / 7 * x),
        )

    @az.kernel
    def compute(single, out, s: float):
        out[az.index()] = products(single, az.index(), s)

    single, out = np.array([1.1, 7.7, 1e-3], np.float32), np.zeros((3, 6))
    compute[3](single, out, np.float32(0.1))
    for i, x in enumerate(single):
        s, strong = float(np.float32(0.1)), np.float64(i / 3)
        assert out[i].tolist() == [
            x * (i / 3),
            float(x) * s,
            x * x,
            x * strong,
            (i * 0.1) ** 2 * x,
            i / 7 * x,
        ]


def test_complex_numbers_reductions_and_random_numbers_are_double(device):
    @az.kernel
    def third():
        return az.index() / 3

    @az.kernel
    def draw():
        return az.random_uniform(0, az.index())

    def turned(a, i, s):
        return int(1e12 * (cmath.sqrt(a[i] + 1j) * complex(i, s)).real)

    assert third[2].reduce("sum") == 1 / 3
    assert draw[1].reduce("max") == (0x6627E8D5E169C58D >> 11) / 2**53
    a = np.arange(1, 5, dtype=np.uint8)
    np.testing.assert_allclose(
        applied(turned, a, np.int64, 0.1), [turned(a.tolist(), i, 0.1) for i in range(4)], atol=1, rtol=0
    )


def test_the_option_survives_pickling_and_has_its_own_program(opencl):
    single = az.kernel(floats=az.float32)(thousandth.__wrapped__)
    a = np.full(3, 1700000123456)
    for kernel, expected in ((thousandth, 1700000123), (single, 1700000128)) * 2:
        out = np.zeros_like(a)
        pickle.loads(pickle.dumps(kernel))[3](a, out)
        assert out.tolist() == [expected] * 3


TAPS = tuple(0.1 * k for k in range(3000))


def test_python_floats_that_meet_only_float32_need_no_float64(hardware):
    def weighted(a, i, s):
        weight, total = 0.1, 0.0
        if i % 2:
            weight = s / 3
        for k in range(i):
            total += a[k] * (-weight if k % 3 else TAPS[k]) + TAPS[i]
            weight = s if k > 2 else weight
        return total + a[i] * (math.tau / len(a)) + a[i] * (i * 0.5) + (0.7 if a[i] > s else s)

    a = np.linspace(0, 1, 9, dtype=np.float32)
    with az.using(hardware.limited(fp64=False)):
        for part in a, a[:5]:
            expected = [np.float32(weighted(part, i, 0.3)) for i in range(len(part))]
            assert applied(weighted, part, np.float32, 0.3).tolist() == expected


def test_what_the_host_can_work_out_needs_no_float64(hardware):
    @az.kernel
    def compute(a, out, s, n, c):
        i, z = az.index(), 0j
        for _ in range(n):
            z = z * z / c + a[i]
        factors = (
            round(s, 1),
            max(n, s),
            n / len(a) * s + 1,
            math.sqrt(n) / a.size,
            az.at(a, i + 1, "constant", s),
        )
        out[i] = (*(a[i] * factor for factor in factors), abs(z))

    a, results = np.linspace(0, 1, 5, dtype=np.float32), []
    for device in hardware.limited(fp64=False), "python":
        with az.using(device):
            compute[5](a, out := np.zeros((5, 6), np.float32), 0.37, 3, 2j)
        results.append(out)
    np.testing.assert_allclose(*results, rtol=1e-6)
    assert results[0][-1, :3].tolist() == np.float32([0.4, 3, 3 / 5 * 0.37 + 1]).tolist()


def test_a_share_of_a_shape_needs_no_float64(hardware):
    def shares(a, i, s):
        return a[int(0.3 * len(a))] if i < len(a) * s else a[i] + (i == len(a) / 2)

    with az.using(hardware.limited(fp64=False, max_alloc=4096)):
        for length in 10, 1001, 1000:
            assert_is_pythons(shares, np.arange(length) * 3)


def test_a_device_without_float64_names_the_option(hardware):
    a, out = np.arange(5), np.zeros(5, np.float32)
    with az.using(hardware.limited(fp64=False)):
        with pytest.raises(az.DeviceError, match=r"floats=az\.float32"):
            thousandth[5](a, out)
        az.kernel(floats=az.float32)(thousandth.__wrapped__)[5](a, out)
    np.testing.assert_array_equal(out, a.astype(np.float32) / 1000)


def test_a_plan_says_its_precision(hardware):
    def line(kernel, dtype, device=hardware):
        with az.using(device):
            plan = kernel[5].plan(np.zeros(5, dtype), np.zeros(5, np.float32))
        return next(text.strip() for text in str(plan).splitlines() if "precision" in text)

    assert line(thousandth, np.int64) == "precision: float32 and float64"
    assert line(thousandth, np.uint8, "python") == "precision: float32 and float64"
    if hardware._capabilities.dialect.exact_division:
        proven = "precision: float32, which is proven to give the results of float64"
        assert line(thousandth, np.uint8) == proven
    assert line(az.kernel(floats=az.float32)(thousandth.__wrapped__), np.int64) == "precision: float32"


def test_a_large_index_is_exact_and_gives_no_warning(hardware):
    @az.kernel
    def last_half(single, out):
        i = az.index()
        if i == az.grid_shape() - 1:
            out[0], single[0] = int(i * 0.5 * 2), single[0] * i

    out = np.zeros(1, np.int32)
    with az.using(hardware), warnings.catch_warnings():
        warnings.simplefilter("error")
        last_half[2**24 + 2](np.ones(1, np.float32), out)
    assert out[0] == 2**24 + 1
