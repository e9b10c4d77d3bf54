"""Integers, floats and complex numbers mean what the guide says, on every kind of device."""

import cmath
import itertools
import math

import numpy as np
import pytest

import anysize as az

pytestmark = pytest.mark.usefixtures("device")

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def pairs(values, dtype):
    return np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()


def wrapped(value):
    return (int(value) - LOWEST) % 2**64 + LOWEST


def integer_operations(a, b):
    divisor, count = b or 7, b & 127
    return (
        *(a + b, a - b, a * b, -a, ~a, abs(a), a // divisor, a % divisor, a // 8, a % -8, a**2, a ** (b & 7)),
        *(a & b, a | b, a ^ b, a << count, a >> count, min(a, b), max(a, b, 3), *divmod(a, divisor)),
        *(a < b, a == b, -5 < a <= b, a and b, not a, (a > 0) + (b > 0), a in (0, 7), a if b else 5),
    )


def test_integers_compute_as_wrapping_int64():
    @az.kernel
    def compute(a, b, out):
        i = az.index()
        out[i] = integer_operations(a[i], b[i])

    a, b = pairs([LOWEST, -(2**31), -64, -7, -1, 0, 1, 7, 63, 64, 2**32 + 5, HIGHEST], np.int64)
    expected = [
        list(map(wrapped, integer_operations(x, y))) for x, y in zip(a.tolist(), b.tolist(), strict=True)
    ]
    out = np.zeros_like(expected)
    compute[len(a)](a, b, out)
    assert out.tolist() == expected


def test_narrow_integers_widen_and_unsigned_ones_compare_by_value():
    @az.kernel
    def compute(pixels, halves, big, out, small):
        i = az.index()
        p, h, u = pixels[i], halves[i], big[i]
        out[i] = (
            p & 0xFF000000,
            h * h,
            az.uint32(p),
            np.int8(h),
            p < u,
            p == u,
            u >= p,
            min(p, u),
            u >> 60,
            u % 10,
        )
        small[i] = h + 1

    pixels = np.array([-1, -(2**31), 5, 0], np.int32)
    halves = np.array([65535, 200, 255, 0], np.uint16)
    big = np.array([2**64 - 1, 2**63, 5, 1], np.uint64)
    out, small = np.zeros((4, 10), np.int64), np.zeros(4, np.uint8)
    compute[4](pixels, halves, big, out, small)
    assert out.tolist() == [
        [
            p & 0xFF000000,
            h * h,
            p % 2**32,
            (h + 128) % 256 - 128,
            p < u,
            p == u,
            u >= p,
            min(p, u),
            u >> 60,
            u % 10,
        ]
        for p, h, u in zip(pixels.tolist(), halves.tolist(), big.tolist(), strict=True)
    ]
    assert small.tolist() == [0, 201, 0, 1]


def float_operations(a, b):
    return (
        *(a + b, a - b, a * b, a / b, a // b, a % b, -a, abs(a), np.sqrt(a), a * 0.1 + b, a * a, a / 3),
        *(min(a, b), max(a, b), np.minimum(a, b), np.fmax(a, b), np.floor(a), np.rint(a), np.sign(a)),
        *(np.copysign(a, b), np.clip(a, -1, 2.5), a < b, a != b, a > 0.1, np.isnan(a), a or b, np.fmod(a, b)),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_give_numpys_bits(dtype):
    @az.kernel
    def compute(a, b, out):
        i = az.index()
        out[i] = float_operations(a[i], b[i])

    a, b = pairs([-np.inf, -7.5, -0.0, 0.0, 0.1, 2.5, 3.0, 1e30, np.inf, np.nan], dtype)
    with np.errstate(all="ignore"):
        expected = np.array([float_operations(x, y) for x, y in zip(a, b, strict=True)], dtype)
    out = np.zeros_like(expected)
    compute[len(a)](a, b, out)
    np.testing.assert_array_equal(out, expected)


def test_floats_become_integers_by_truncating_and_saturating():
    @az.kernel
    def convert(a, out, stored):
        i = az.index()
        x = a[i]
        out[i] = (
            int(x),
            round(x),
            math.floor(x),
            math.ceil(x),
            az.uint8(x),
            az.saturate(x, az.uint8),
            az.saturate(int(x), az.int8),
        )
        stored[i] = x

    a = np.array([np.nan, np.inf, -1e30, -1.5, 0.5, 2.5, 254.6, 300], np.float32)
    out, stored = np.zeros((8, 7), np.int64), np.zeros(8, np.int16)
    convert[8](a, out, stored)
    assert out.tolist() == [
        [0] * 7,
        [HIGHEST] * 4 + [255, 255, 127],
        [LOWEST] * 4 + [0, 0, -128],
        [-1, -2, -2, -1, 0, 0, -1],
        [0, 0, 0, 1, 0, 0, 0],
        [2, 2, 2, 3, 2, 2, 2],
        [254, 255, 254, 255, 254, 255, 127],
        [300] * 4 + [255, 255, 127],
    ]
    assert stored.tolist() == [0, 32767, -32768, -1, 0, 2, 254, 300]


def library_calls(x, n):
    return (
        *(
            math.exp(x),
            math.log(x),
            math.log(x, 3),
            math.sin(x),
            np.arctan2(x, n),
            math.hypot(x, n, 2),
            math.erf(x),
        ),
        *(math.gamma(x), x**1.5, x**0.5, x**3, n**-1, 2**x, math.degrees(x), round(x, 1), math.ldexp(x, n)),
        *(
            *math.modf(x),
            *math.frexp(x),
            math.dist((x, 1), (n, 2)),
            np.logaddexp(x, n),
            np.sinc(x),
            np.tanh(x),
        ),
        *(
            math.gcd(n, 12),
            math.lcm(n, 4),
            math.isqrt(n * 1000),
            math.comb(n, 3),
            math.factorial(n),
            pow(n, 77, 13),
        ),
        *(
            round(n * 25, -1),
            math.isclose(x, 2.7),
            n.bit_count(),
            math.prod((n, x, 2)),
            np.where(n > 3, x, n),
        ),
    )


def test_math_and_numpy_functions():
    @az.kernel
    def compute(a, out):
        i = az.index()
        out[i] = library_calls(a[i], i + 1)

    a = np.array([0.3, 1.0, 2.7, 4.0, 9.13, 0.999, 31.9])
    expected = np.array([library_calls(x, i + 1) for i, x in enumerate(a.tolist())])
    out = np.zeros_like(expected)
    compute[len(a)](a, out)
    np.testing.assert_allclose(out, expected, rtol=1e-12, atol=1e-15)


def test_python_floats_are_weak_and_combine_at_full_precision():
    @az.kernel
    def compute(single, double, out, dt, n, strong):
        i = az.index()
        h = dt / 3
        total = 0.0
        for _ in range(3):
            total += single[i] * 0.1
        out[i] = (
            single[i] * h,
            double[i] * h,
            total,
            single[i] * math.sqrt(2 * dt + n),
            single[i] * strong,
            i / 3,
            i / 2**64,
        )

    single, double = np.array([1.1, 7.7, 1e-3], np.float32), np.array([1.1, 7.7, 1e-3])
    out = np.zeros((3, 7))
    compute[3](single, double, out, 0.7, 5, np.float64(0.1))
    tenth, i = single * 0.1, np.arange(3)
    columns = single * (0.7 / 3), double * (0.7 / 3), tenth + tenth + tenth, single * math.sqrt(2 * 0.7 + 5)
    np.testing.assert_array_equal(out.T, [*columns, single * np.float64(0.1), i / 3, i / 2.0**64])


def test_the_default_float_can_be_set_and_an_integer_compares_exactly_with_a_python_float():
    @az.kernel(floats=az.float32)
    def compute(a, out, limit):
        i = az.index()
        varying = 0.1 if i else 0.2
        out[i] = i / 3, a[i] < limit, a[i] == limit, a[i] > math.nan, a[i] < math.inf, az.float64(1) * varying

    a, out = np.array([2**24, 2**24 + 1, 2**24 + 2]), np.zeros((3, 6))
    compute[3](a, out, 2.0**24 + 1)
    assert out.tolist() == [
        [0, 1, 0, 0, 1, 0.2],
        [np.float32(1 / 3), 0, 1, 0, 1, 0.1],
        [np.float32(2 / 3), 0, 0, 0, 1, 0.1],
    ]


def complex_operations(z, w, c):
    power = 0
    for _ in range(3):
        power = power * power + z
    return (
        *(
            z + w,
            z - 1,
            z * w,
            z / w,
            2 / w,
            z / 2,
            -z,
            z.conjugate(),
            z**3,
            w**-2,
            z * c + 1j,
            power,
            abs(z),
        ),
        *(
            cmath.exp(z),
            cmath.sqrt(z),
            np.log(w),
            cmath.sin(z),
            cmath.phase(w),
            complex(z.imag, z.real),
            z == w,
        ),
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.complex64, 1e-5), (np.complex128, 1e-13)])
def test_complex_numbers(dtype, tolerance):
    @az.kernel
    def compute(a, b, out, total, c):
        i = az.index()
        out[i] = complex_operations(a[i], b[i], c)
        total[i] += a[i]
        total[i] *= 1j

    a, b = pairs([1 + 2j, -0.5 + 0.25j, -3, 2j, 1.5 - 1j], dtype)
    expected = np.array(
        [complex_operations(z, w, 2 - 1j) for z, w in zip(a.tolist(), b.tolist(), strict=True)]
    )
    out, total = np.zeros(expected.shape, dtype), np.ones(2 * len(a), dtype)[::-2]
    compute[len(a)](a, b, out, total, 2 - 1j)
    np.testing.assert_allclose(out, expected, rtol=tolerance, atol=tolerance)
    np.testing.assert_array_equal(total, (1 + a) * 1j)


def test_run_time_errors_name_the_line():
    @az.kernel
    def fail(a, out, case):
        i = az.index()
        x = a[i]
        if case == 0:
            out[i] = 1 // x
        elif case == 1:
            out[i] = 1 << (x - 1)
        elif case == 2:
            out[i] = 2 ** (x - 1)
        elif case == 3:
            for k in range(0, 5, x):
                out[i] = k
        elif case == 4:
            assert x > 0, "x is {not} positive"
        elif case == 5:
            out[i] = a[x - 4]
        elif x == 0:
            raise OverflowError("it is zero")

    failures = [
        (ZeroDivisionError, r"1 // x"),
        (ValueError, "negative shift count"),
        (ValueError, "negative integer power"),
        (ValueError, "must not be zero"),
        (AssertionError, r"x is \{not\} positive"),
        (IndexError, r"test_numbers.py:\d+: index -4 is out of range for axis 0 of 'a', of length 3"),
        (OverflowError, "it is zero"),
    ]
    for case, (error, message) in enumerate(failures):
        with pytest.raises(error, match=message):
            fail[3](np.array([1, 0, 2]), np.zeros(3, np.int64), case)
