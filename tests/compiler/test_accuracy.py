"""The bounds that the manual states for mathematical functions, over their whole domains."""

import itertools
import math

import numpy as np
import pytest
from drivers import is_vectorised
from properties.search import SCALE, SEED
from scipy import special

import anysize as az
from anysize.compiler.ir.builtins import apply
from anysize.compiler.ir.types import F64

# Each function's most error in ulps, and its oracle.
UNARY = {
    math.cbrt: (2, np.cbrt),
    math.log1p: (2, np.log1p),
    **{
        getattr(math, name): (3, getattr(np, name))
        for name in ("exp", "exp2", "expm1", "log", "log2", "log10")
    },
    **{getattr(math, name): (4, getattr(np, name)) for name in ("sin", "cos", "sinh", "cosh")},
    **{getattr(math, f"a{name}"): (4, getattr(np, f"arc{name}")) for name in ("sin", "cos", "sinh", "cosh")},
    **{getattr(math, name): (5, getattr(np, name)) for name in ("tan", "tanh")},
    **{getattr(math, f"a{name}"): (5, getattr(np, f"arc{name}")) for name in ("tan", "tanh")},
    **{f: (16, lambda x, f=f: np.vectorize(f)(x.astype(float))) for f in (math.erf, math.erfc)},
}
BINARY = {
    math.hypot: (4, np.hypot),
    math.atan2: (6, np.arctan2),
    math.pow: (16, np.power),
}
EXACT = (math.fmod, np.mod, np.floor_divide, math.remainder)
OF_ONE, OF_TWO = tuple(UNARY), (*BINARY, *EXACT)


@az.kernel
def table(x, y, out):
    i = az.index()
    for k, function in enumerate(OF_ONE):
        out[k, i] = function(x[i])
    for k, of_two in enumerate(OF_TWO):
        out[len(OF_ONE) + k, i] = of_two(x[i], y[i])


def operands(dtype):
    rng, form, n = np.random.default_rng(SEED), np.finfo(dtype), 2000 * SCALE
    edges = [
        0,
        form.smallest_subnormal,
        form.tiny,
        0.5,
        1,
        2,
        3,
        10,
        2.0**form.nmant + 1,
        form.max,
        np.inf,
        np.nan,
    ]
    pairs = np.array(list(itertools.product([*edges, *(-edge for edge in edges)], repeat=2)), dtype).T
    bits = rng.integers(0, 256, (2, n * form.bits // 8), np.uint8).view(dtype)
    near_one = 1 + rng.normal(size=n) * 2.0 ** -rng.integers(1, form.nmant, n)
    base = rng.uniform(0.5, 2, n)
    pieces = [
        pairs,
        bits,
        *(rng.uniform(-reach, reach, (2, n)) for reach in (1, 6, 30, 1.1 * np.log(form.max))),
        [near_one, 1 / (near_one - 1)],
        [base, rng.uniform(-1, 1, n) * np.log(form.max) / np.log(base)],
        [np.pi / 2 * np.rint(2 ** rng.uniform(0, 44, n)), rng.integers(-9, 9, n)],
    ]
    return np.concatenate([np.array(piece, dtype) for piece in pieces], axis=1)


def ulps(found, exact):
    rounded = exact.astype(found.dtype)
    is_same = (np.isnan(found) & np.isnan(exact)) | (
        (found == rounded) & (np.signbit(found) == np.signbit(exact))
    )
    error = abs(found - exact) / np.spacing(np.minimum(abs(rounded), np.finfo(found.dtype).max / 2))
    return np.where(is_same, 0, np.where(np.isnan(error) | (error == 0), np.inf, error))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_functions_are_within_their_stated_ulps(hardware, dtype):
    x, y = operands(dtype)
    out = np.zeros((len(OF_ONE) + len(OF_TWO), x.size), dtype)
    with az.using(hardware):
        table[x.size](x, y, out)
    found, wide = (
        dict(zip((*OF_ONE, *OF_TWO), out, strict=True)),
        (x.astype(np.longdouble), y.astype(np.longdouble)),
    )
    errors = {f: (ulps(found[f], oracle(wide[0])), most) for f, (most, oracle) in UNARY.items()}
    errors |= {f: (ulps(found[f], oracle(*wide)), most) for f, (most, oracle) in BINARY.items()}
    remainders = np.vectorize(lambda a, b: apply("remainder", F64, F64, (float(a), float(b))))
    oracles = (np.fmod, np.mod, np.floor_divide, remainders)
    errors |= {f: (ulps(found[f], oracle(x, y)), 0) for f, oracle in zip(EXACT, oracles, strict=True)}
    worst = {
        f.__name__: (float(e.max()), most, x[e.argmax()], y[e.argmax()]) for f, (e, most) in errors.items()
    }
    assert not {name: case for name, case in worst.items() if case[0] > case[1]}

    # A row too short for a vector gives the same bits.
    for start in range(0, x.size - 7, x.size // 50):
        few, alone = slice(start, start + 7), np.zeros((len(out), 7), dtype)
        with az.using(hardware):
            table[7](x[few], y[few], alone)
        # Huge angles are left to the driver, and Intel's has one sine for vectors and another for scalars.
        is_compared = (abs(x[few]) < 1e4) | (not hardware._hardware.is_intel_cpu)
        np.testing.assert_array_equal(alone[:, is_compared], out[:, few][:, is_compared])


def test_whole_results_are_exact():
    @az.kernel
    def exact(k, out):
        i = az.index()
        out[0, i], out[1, i] = math.pow(10, k[i]), math.log10(math.pow(10, k[i]))
        out[2, i], out[3, i] = math.log2(math.exp2(k[i])), math.cbrt(k[i] * k[i] * k[i])

    for dtype, count in ((np.float32, 11), (np.float64, 23)):
        k, out = np.arange(count, dtype=dtype), np.zeros((4, count), dtype)
        with az.using("cpu"):
            exact[count](k, out)
        assert out.tolist() == [[10**n for n in range(count)], *[k.tolist()] * 3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_gamma_and_its_logarithm_equal_pythons(dtype):
    @az.kernel
    def gammas(x, out):
        i = az.index()
        out[0, i], out[1, i] = math.gamma(x[i]), math.lgamma(x[i])

    x = np.concatenate([np.arange(1, 15 if dtype == np.float32 else 24, dtype=dtype), operands(dtype)[0]])
    out = np.zeros((2, x.size), dtype)
    with az.using("cpu") as device:
        gammas[x.size](x, out)
    exact = np.array([apply("tgamma", F64, F64, (each,)) for each in x.tolist()])
    is_own = is_vectorised(device)
    assert ulps(out[0], exact)[is_own | (x > -30)].max() <= 16
    if not is_own:
        return
    factorials = [math.factorial(n) for n in range(np.argmin(x > 0))]
    assert out[0, : len(factorials)].tolist() == factorials
    logarithms = np.where(abs(x) < 1e-300, -np.log(abs(x)), special.gammaln(x.astype(float)))
    logarithms[np.isinf(x)] = np.inf
    # Between the poles the logarithm passes through zero, and SciPy's own has few digits next to 1 and 2.
    is_near = abs(out[1] - logarithms) < np.where(x < -0.5, 64, 4 * (abs(x - 1.5) < 1)) * np.finfo(dtype).eps
    assert ulps(out[1], logarithms)[~is_near].max() <= 16


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@np.errstate(all="ignore")
def test_an_exponent_may_be_an_argument(hardware, dtype):
    @az.kernel
    def powers(x, p, out):
        i = az.index()
        out[0, i], out[2, i] = x[i] ** p, x[i] ** 3
        out[1, i] **= p

    x = operands(dtype)[0]
    for p in (-1, 0, 0.5, 1, 2, 2.5, 3, 5, 8, 9):
        out = np.stack([x] * 3)
        with az.using(hardware):
            powers[x.size](x, float(p), out)
        exact = np.power(x.astype(np.longdouble), np.full(x.size, p, np.longdouble))
        assert ulps(out[0], exact).max() <= (0.5001 if p in (-1, 1, 2) else 16), p
        np.testing.assert_array_equal(out[0], out[2 if p == 3 else 1])


def test_a_loop_sums_floats_in_order_under_any_compiler(hardware):
    """Intel's compiler for CPUs needs telling. Run this with ANYSIZE_DEVICE naming its device, too."""

    @az.kernel
    def row_sums(a, out):
        total = az.float32(0)
        for value in a[az.index()]:
            total += value
        out[az.index()] = total

    a, out = np.random.default_rng(0).random((4096, 256), np.float32), np.zeros(4096, np.float32)
    with az.using(hardware):
        row_sums[4096](a, out)
        is_told = "interleave(disable)" in row_sums[4096].source(a, out)
    np.testing.assert_array_equal(out, np.cumsum(a, axis=1)[:, -1])
    assert is_told == (hardware.kind != "gpu" and hardware.platform.startswith("Intel"))
