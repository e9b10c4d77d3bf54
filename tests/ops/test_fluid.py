"""`LatticeBoltzmann` against exact flows, plain NumPy, and the cavity of Ghia, Ghia and Shin."""

import numpy as np
import pytest
from numerical import published, same_under_limits
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az
from anysize.cli.demo.fluid_check import plain_velocity
from anysize.ops import LatticeBoltzmann


@pytest.fixture(autouse=True)
def on_hardware(hardware):
    with az.using(hardware):
        yield


def after(steps, *arguments, **options):
    fluid = LatticeBoltzmann(*arguments, **options)
    fluid.step(steps)
    return fluid


def test_a_float32_fluid_needs_no_float64(hardware):
    options = {"viscosity": 0.1, "inflow": 0.05, "force": (1e-5, 0), "dtype": np.float32}
    expected = after(2, np.zeros((6, 8), bool), **options).velocity
    with az.using(hardware.limited(fp64=False)):
        assert_array_equal(after(2, np.zeros((6, 8), bool), **options).velocity, expected)


def gravel(shape):
    return np.random.default_rng(5).random(shape) < 0.15


def cavity(side):
    return np.pad(np.zeros((side, side), bool), ((0, 0), (1, 1)), constant_values=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-5)])
def test_poiseuille(dtype, tolerance):
    viscosity = np.sqrt(3) / 12  # at which BGK's wall is exactly half-way
    solid = np.pad(np.zeros((11, 3), bool), ((1, 1), (0, 0)), constant_values=True)
    velocity = after(2000, solid, viscosity, force=(1e-6, 0), dtype=dtype).velocity
    y = np.arange(11) + 0.5
    assert velocity.dtype == dtype
    assert_allclose(velocity[0, 1:-1, 1], 1e-6 / (2 * viscosity) * y * (11 - y), rtol=tolerance)
    assert_allclose(velocity[1], 0, atol=tolerance * 1e-4)


def test_a_lid_alone_gives_couette_flow():
    velocity = after(1000, np.zeros((7, 3)), 0.2, lid_velocity=-0.05).velocity
    assert_allclose(velocity[0, :, 0], -0.05 * (np.arange(7) + 0.5) / 7, rtol=1e-9)


@pytest.mark.parametrize("steps", [0, 10])
def test_free_fluid_gains_the_force_each_step(steps):
    fluid = after(steps, np.zeros((3, 5)), 0.1, force=(1e-4, -2e-4))
    assert_allclose(fluid.velocity.T, np.broadcast_to([1e-4 * steps, -2e-4 * steps], (5, 3, 2)), atol=1e-16)


def test_cavity_at_re_100():
    rows = [row for row in published("ghia1982_cavity.csv") if row["re"] == "100"]
    side, lid = 41, 0.1
    fluid = after(6000, cavity(side), lid * side / 100, lid_velocity=lid)
    u, v = fluid.velocity[:, :, 1:-1] / lid
    places = [0, *(np.arange(side) + 0.5) / side, 1]
    lines = {"u": [0, *u[:, side // 2], 1], "v": [0, *v[side // 2], 0]}
    found = [np.interp(float(row["position"]), places, lines[row["component"]]) for row in rows]
    assert len(found) == 34
    assert_allclose(found, [float(row["velocity"]) for row in rows], rtol=0, atol=0.02)
    assert fluid.density.mean() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("shape", [(1, 1), (2, 17), (31, 1)])
def test_inflow_on_thin_lattices(shape):
    with az.using("python"):
        velocity = after(5, gravel(shape), 0.05, inflow=0.05).velocity
    assert_allclose(velocity, plain_velocity(gravel(shape), 0.05, 0.05, 5), rtol=0, atol=1e-14)


def test_inflow_on_a_lattice_larger_than_the_device(hardware):
    solid = gravel((63, 129))
    velocity = same_under_limits(hardware, lambda: after(5, solid, 0.05, inflow=0.05).velocity)
    assert_allclose(velocity, plain_velocity(solid, 0.05, 0.05, 5), rtol=0, atol=1e-14)


def test_outflow_settles_to_the_inflow():
    solid = np.pad(np.zeros((7, 31), bool), ((1, 1), (0, 0)), constant_values=True)
    fluid = after(4000, solid, 0.1, inflow=0.02)
    assert_allclose((fluid.density * fluid.velocity[0]).sum(axis=0)[2:-2], 7 * 0.02, rtol=0.01)
    assert_allclose(fluid.density[:, -1], 1, atol=0.01)


def test_periodic_lattice_has_no_seam(hardware):
    solid = gravel((7, 1031))  # one row is more than a buffer holds
    fluid = after(3, np.roll(solid, (2, 9), (0, 1)), 0.1, force=(1e-4, 2e-4))
    density = same_under_limits(hardware, lambda: after(3, solid, 0.1, force=(1e-4, 2e-4)).density)
    assert_array_equal(np.roll(density, (2, 9), (0, 1)), fluid.density)
    assert density.mean() == pytest.approx(1, abs=1e-15)
    assert (density[solid] == 1).all()


def test_all_options_at_once_in_any_steps():
    options = {"lid_velocity": 0.03, "inflow": 0.02, "force": (1e-5, 1e-5)}
    expected = after(3, gravel((4, 5)), 0.1, **options).velocity
    with az.using("python"):
        fluid = after(1, gravel((4, 5)), 0.1, **options)
        fluid.step()
        fluid.step(1)
        assert_array_equal(fluid.velocity, expected)
    assert not expected[:, gravel((4, 5))].any()


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 0)])
def test_empty_lattice(shape):
    fluid = after(2, np.zeros(shape, bool), 0.1)
    assert (fluid.velocity.shape, fluid.density.shape) == ((2, *shape), shape)


def test_instability_is_reported_early_and_again():
    fluid = LatticeBoltzmann(cavity(41), 1e-5, lid_velocity=0.4)
    with pytest.raises(FloatingPointError, match=r"unstable by step \d{2,3}\. Raise the viscosity"):
        fluid.step(10**9)
    with pytest.raises(az.Error, match="unstable"):
        fluid.step()


@pytest.mark.parametrize(
    ("error", "arguments"),
    [
        (ValueError, {"solid": np.zeros(4)}),
        (TypeError, {"solid": [["wall"]]}),
        (ValueError, {"viscosity": 0}),
        (ValueError, {"viscosity": np.nan}),
        (TypeError, {"viscosity": "0.1"}),
        (ValueError, {"lid_velocity": 1}),
        (TypeError, {"inflow": (0.1, 0)}),
        (ValueError, {"inflow": -0.1}),
        (ValueError, {"force": 1e-5}),
        (TypeError, {"dtype": np.float16}),
    ],
)
def test_bad_arguments(error, arguments):
    with pytest.raises(error, match=next(iter(arguments))):
        LatticeBoltzmann(**{"solid": np.zeros((2, 2)), "viscosity": 0.1} | arguments)


@pytest.mark.parametrize(("error", "steps"), [(ValueError, -1), (TypeError, 1.5)])
def test_bad_steps(error, steps):
    with pytest.raises(error):
        after(steps, np.zeros((0, 0)), 0.1)
