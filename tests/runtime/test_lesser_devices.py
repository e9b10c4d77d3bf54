"""Devices without float64 or 64-bit atomics, as Apple's and Intel's GPUs are."""

import math
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az
from anysize import ops


@pytest.fixture
def lesser(hardware):
    with az.using(hardware.limited(fp64=False, atomics64=False)) as device:
        yield device


def awkward_triples(count):
    """Any bits at all, numbers of like size, ties, sums that cancel, and every pair of the special values."""
    rng = np.random.default_rng(0)
    special = [0, 5e-324, 2.0**-1022, 2.0**-149, 0.5, 1, 1.5, 2.5, 2.0**31, 2.0**52, 2.0**63, 2.0**64, np.inf]
    special = np.array([*special, np.nan, np.finfo(float).max, 1 - 2.0**-53, 1 + 2.0**-24])
    a, b, c = rng.normal(size=(3, count)) * 2.0 ** rng.integers(-60, 60, (3, count))
    parts = [
        rng.integers(0, 2**64, (3, count), np.uint64).view(float),
        [a, b, c],
        [a, b, -a * b],
        [a * 2.0**-520, b * 2.0**-520, c * 2.0**-1040],
        [a, np.nextafter(-a, 0), c],
        [a, np.spacing(a) / 2, c],
        np.reshape(np.meshgrid(*[np.append(special, -special)] * 2, [-0.0, 1, np.inf]), (3, -1)),
    ]
    return np.concatenate(parts, axis=1)


def arithmetic(a, b, c, integers, out):
    i = az.index()
    x, y, bits = a[i], b[i], integers[i]
    results = (
        x + y, x - y, x * y, x / y, np.sqrt(x), np.fmod(x, y), np.mod(x, y), np.floor_divide(x, y),
        np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.fmin(x, y), np.copysign(x, y), np.nextafter(x, y),
        az.float64(az.float32(x)), az.float64(x < y), az.float64(x >= y), az.float64(x == y), az.float64(bits),
        az.float64(az.uint64(bits)), az.float64(az.int32(x)), az.float64(az.int64(x)), az.float64(az.uint64(x)),
        az.fma(x, y, c[i]),
    )  # fmt: skip
    for k in range(len(results)):
        out[k, i] = results[k]


def test_float64_in_software_has_the_bits_of_the_hardware(hardware, monkeypatch):
    monkeypatch.setattr("anysize.compiler.codegen.generate.may_emulate", lambda program: True)
    triples, results = awkward_triples(20_000), []
    # Intel's compiler makes -0.0 of `float64(int32(-0.5))`.
    exact = hardware if hardware.fp64 and not hardware._hardware.is_intel_cpu else "python"
    for device in hardware.limited(fp64=False), exact:
        with az.using(device):
            launch = az.kernel(arithmetic)[triples.shape[1]]
            launch(*triples, triples[2].view(np.int64), out := np.zeros((25, triples.shape[1])))
        results.append(np.where(np.isnan(out), np.nan, out).view(np.uint64))
    assert_array_equal(*results)


def test_an_expression_computes_float64_in_software(lesser):
    values = np.linspace(0.1, 50, 1000)
    a = az.asarray(values)
    assert_allclose(
        (np.exp(-a) + np.log(a) * np.cos(a)).numpy(), np.exp(-values) + np.log(values) * np.cos(values), 1e-13
    )
    far = np.array([-710.2, 0.3, 709.5, 800])
    with np.errstate(over="ignore"):
        assert_allclose(np.hypot(np.sinh(az.asarray(far)), 2).numpy(), np.hypot(np.sinh(far), 2), 1e-14)
    with pytest.raises(az.DeviceError, match="has no fp64"):
        np.arcsinh(a).numpy()


@az.kernel
def add_up(keys, values, sums):
    sums[keys[az.index()]] += values[az.index()]


@az.kernel
def greatest(values, most):
    az.atomic_max(most, 0, values[az.index()])


@pytest.mark.parametrize("staged", [False, True])
def test_additions_of_64_bits_carry_between_their_halves(lesser, staged):
    rng = np.random.default_rng(0)
    keys, values = rng.integers(0, 7, 100_000), rng.integers(-(2**45), 2**45, 100_000)
    np.add.at(expected := np.arange(7) - 3, keys, values)
    with az.using(lesser.limited(staged=staged)):
        add_up[len(keys)](keys, values, sums := np.arange(7) - 3)
        assert "atom_" not in add_up[len(keys)].source(keys, values, sums)
    assert_array_equal(sums, expected)


def test_other_atomics_of_64_bits_are_refused(lesser):
    with pytest.raises(az.DeviceError, match="updates 64-bit elements atomically"):
        greatest[10**5](np.arange(10**5), np.zeros(1, np.int64))


def test_without_the_extended_atomics_a_loop_swaps(hardware, monkeypatch):
    if not hardware.atomics64:
        pytest.skip("it has no 64-bit atomics")
    device, base = hardware.limited(max_group=63), ("cl_khr_int64_base_atomics",)
    capabilities = replace(
        device._capabilities, dialect=replace(device._capabilities.dialect, wide_atomics=base)
    )
    monkeypatch.setitem(vars(device), "_capabilities", capabilities)
    values, most = np.arange(10**5) << 20, np.zeros(1, np.int64)
    with az.using(device):
        greatest[len(values)](values, most)
        source = greatest[len(values)].source(values, most)
    assert most[0] == values[-1] and "atom_cmpxchg" in source and "extended" not in source


def test_a_long_loop_runs_to_its_end_or_raises(hardware):
    @az.kernel
    def churn(state, trips):
        value = state[0]
        for _ in range(trips):
            value = az.uint32(value * 5 + 2)
        state[0] = value

    with az.using(hardware):
        if hardware.name.startswith("llvmpipe"):
            with pytest.raises(az.DeviceError, match="65,535 trips"):
                churn[1](np.ones(1, np.uint32), 10**5)
        else:
            churn[1](state := np.ones(1, np.uint32), 10**5)
            assert state[0] == (3 * 5**10**5 - 1) // 2 % 2**32


def test_weights_are_still_added_exactly(lesser):
    rng = np.random.default_rng(0)
    keys, weights = rng.integers(0, 5, 9000, np.uint8), rng.normal(size=9000).astype(np.float32)
    exact = [math.fsum(weights[keys == k].tolist()) for k in range(5)]
    assert min(exact) < 0 < max(exact)
    assert ops.bincount(keys, weights).tolist() == exact


def test_a_widened_int_keeps_its_sign(lesser):
    @az.kernel
    def widen(a, out):
        x = az.int64(a[az.index()])
        out[az.index()] = abs(x), x // 2, x % 3, min(x, 0)

    a = np.int32([-1, -5, 2, -(2**31)])
    widen[4](a, out := np.zeros((4, 4), np.int64))
    assert out.tolist() == [[abs(x), x // 2, x % 3, min(x, 0)] for x in a.tolist()]
    assert (az.asarray(a) * 0.1).tolist() == (a * 0.1).tolist()


def test_a_transform_of_float64_keeps_its_digits(lesser):
    values = np.random.default_rng(0).normal(size=6)
    assert_allclose(np.fft.fft(az.asarray(values)).numpy(), np.fft.fft(values), 0, 1e-14)
