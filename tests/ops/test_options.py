"""`binomial_option` against a plain tree, Black and Scholes, and Longstaff and Schwartz's table."""

import numpy as np
import pytest
from numerical import published, same_under_limits
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import ndtr

import anysize as az
from anysize.cli.demo.options import plain_tree
from anysize.ops import binomial_option, put_tree

USUAL = {"spot": 36, "strike": 40, "years": 1, "rate": 0.06, "volatility": 0.2}
plain_trees = np.vectorize(plain_tree, otypes=[float])


@pytest.fixture(autouse=True)
def on_hardware(hardware):
    with az.using(hardware):
        yield


def book(size):
    """With negative rates and dividends too, under which a put is exercised only between two spots."""
    rng = np.random.default_rng(size)
    ranges = {"spot": (20, 250), "strike": (90, 110), "years": (0.1, 2), "volatility": (0.25, 0.8)}
    ranges |= {"rate": (-0.05, 0.1), "dividend": (-0.05, 0.1)}
    terms = {name: rng.uniform(low, high, size) for name, (low, high) in ranges.items()}
    return terms | {"kind": rng.choice(["call", "put"], size), "american": rng.random(size) < 0.7}


def black_scholes_put(spot, strike, years, rate, volatility):
    spread = volatility * np.sqrt(years)
    d = (np.log(spot / strike) + rate * years) / spread + spread / 2
    return strike * np.exp(-rate * years) * ndtr(spread - d) - spot * ndtr(-d)


@pytest.mark.parametrize(
    ("size", "steps"), [(0, 5), (1, 1), (61, 2), (61, 63), (61, 64), (61, 65), (61, 1024)]
)
def test_against_a_plain_tree(hardware, size, steps):
    terms = book(size)
    prices = same_under_limits(hardware, lambda: binomial_option(steps=steps, **terms))
    assert_allclose(prices, plain_trees(steps=steps, **terms), rtol=1e-10, strict=True)


@pytest.mark.parametrize("steps", [255, 256, 769, 1025, 1792])
@pytest.mark.parametrize("is_gpu", [False, True])
def test_trees_in_passes(hardware, as_gpu, monkeypatch, steps, is_gpu):
    for name in ("_CPU_TREES", "_GPU_TREES"):
        monkeypatch.setattr(put_tree, name, (64,))
    terms = book(18)
    with az.using(as_gpu if is_gpu else hardware):
        assert_allclose(binomial_option(steps=steps, **terms), plain_trees(steps=steps, **terms), rtol=1e-10)


# One step more than a work item takes alone on a CPU, and twice as many as on a GPU.
@pytest.mark.parametrize(("steps", "staged"), [(2**14 + 1, False), (2**11 + 1, True)])
def test_level_larger_than_a_buffer_nears_black_scholes(hardware, steps, staged):
    with az.using(hardware):
        price = binomial_option(**USUAL, steps=steps, kind="put")
    with az.using(hardware.limited(max_alloc=4 * steps, memory=16 * steps, max_group=16, staged=staged)):
        assert binomial_option(**USUAL, steps=steps, kind="put") == price
    assert price == pytest.approx(black_scholes_put(**USUAL), abs=1.6 / steps)


def test_batch_larger_than_the_device(hardware):
    terms = book(2**13 + 1)
    prices = same_under_limits(hardware, lambda: binomial_option(steps=7, **terms))
    assert prices[-1] == binomial_option(steps=7, **{name: column[-1] for name, column in terms.items()})


def test_the_interpreter_agrees():
    terms = book(5)
    with az.using("python"):
        assert_allclose(binomial_option(steps=9, **terms), plain_trees(steps=9, **terms), rtol=1e-12)


def test_longstaff_and_schwartz():
    rows = published("longstaff_schwartz_2001_table1.csv")
    table = {name: np.array([float(row[name]) for row in rows]) for name in rows[0] if name != "kind"}
    prices = binomial_option(*(table[name] for name in USUAL), 2000, kind="put", american=True)
    # The published puts can be exercised only 50 times a year.
    assert_allclose(prices, table["published_fd"], rtol=0, atol=0.01)
    assert_allclose(prices, table["computed_american_crr2000"], rtol=0, atol=1e-6)


def test_float32_neither_drifts_nor_overflows():
    terms = USUAL | {"volatility": np.array([0.2, 3]), "steps": 10_000}  # the highest spot is e**300
    single = binomial_option(**terms, dtype=np.float32)
    assert single.dtype == np.float32
    assert_allclose(single, binomial_option(**terms), rtol=2e-5)


@pytest.mark.parametrize(
    ("terms", "put"),
    [
        ({"years": 0}, 4),
        ({"volatility": 0, "rate": 0}, 4),
        ({"spot": 0}, 40 * np.exp(-0.06)),
        ({"spot": 0, "american": True}, 40),
        ({"strike": 0}, 0),
        ({"volatility": 500}, 40 * np.exp(-0.06)),
    ],
)
def test_limiting_cases(terms, put):
    assert binomial_option(**USUAL | terms, steps=50, kind="put") == pytest.approx(put, rel=1e-12)


def test_arguments_broadcast():
    prices = binomial_option(
        [[30], [40]], 40, 1, 0.06, 0.2, 9, kind=["call", "put", "put"], american=[0, 0, 1]
    )
    alone = binomial_option(30, 40, 1, 0.06, 0.2, 9, kind="put", american=True)
    assert (prices.shape, type(alone)) == ((2, 3), np.float64)
    assert_array_equal(prices[0, 2], alone)
    assert_allclose(prices[:, 0] - prices[:, 1], np.array([30, 40]) - 40 * np.exp(-0.06))


@pytest.mark.parametrize(
    ("error", "terms", "message"),
    [
        (ValueError, {"volatility": [0.2, 0.007]}, r"outside \[0, 1\].*74 steps or more \(at index 1\)"),
        (ValueError, {"dividend": 2}, r"outside \[0, 1\]"),
        (ValueError, {"volatility": 0}, "volatility is 0"),
        (ValueError, {"spot": -1}, "spot must not be negative"),
        (ValueError, {"years": np.nan}, "years must be a finite"),
        (ValueError, {"strike": 1e50, "dtype": np.float32}, "finite float32"),
        (ValueError, {"rate": -900, "dividend": -900}, "overflows"),
        (ValueError, {"steps": 0}, "at least 1"),
        (ValueError, {"kind": "Put"}, "not 'Put'"),
        (ValueError, {"american": "no"}, "True or False"),
        (ValueError, {"spot": [1, 2], "strike": [1, 2, 3]}, "broadcast"),
        (TypeError, {"steps": 2.5}, "integer"),
        (TypeError, {"rate": "0.05"}, "real numbers"),
        (TypeError, {"dtype": int}, "float32 or float64"),
    ],
)
def test_bad_arguments(error, terms, message):
    with pytest.raises(error, match=message):
        binomial_option(**USUAL | {"steps": 10} | terms)
