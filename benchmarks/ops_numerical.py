"""The benchmark table's rows for eigenvalues, options and the fluid."""

import time

import numpy as np
from harness import Scoreboard, medians, show_time

from anysize import ops
from anysize.ops.d2q9 import DIRECTIONS, WEIGHTS

ROWS = 8192
PUTS, STEPS, RATE, VOLATILITY = 4096, 1024, 0.05, 0.3
SIDE, VISCOSITY, LID, FLUID_STEPS = 2048, 0.05, 0.1, 10
OMEGA = 1 / (3 * VISCOSITY + 0.5)

EIGENVALUES = f"eigvalsh_tridiagonal, n = {ROWS}"
OPTIONS = f"{PUTS} American puts × {STEPS} steps"
FLUID = f"fluid {SIDE}², float64, {FLUID_STEPS} steps"


def cpu_rows(board: Scoreboard) -> None:
    _eigenvalues_beside_scipy(board)
    _options_beside_numba(board)
    _fluid_beside_numba_and_taichi(board)


def gpu_rows(board: Scoreboard) -> None:
    """CuPy has none of the three ready-made, so each is written as its users would write it."""
    _eigenvalues_beside_cupy(board)
    _options_beside_cupy(board)
    _fluid_beside_cupy(board)


def _matrix() -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.normal(size=ROWS), rng.normal(size=ROWS - 1)


def _puts() -> tuple[np.ndarray, ...]:
    """Spots, strikes and years."""
    rng = np.random.default_rng(0)
    return rng.uniform(70, 130, PUTS), rng.uniform(90, 110, PUTS), rng.uniform(0.25, 2, PUTS)


def _our_prices(puts: tuple[np.ndarray, ...]) -> np.ndarray:
    return ops.binomial_option(*puts, RATE, VOLATILITY, STEPS, kind="put", american=True)


def _cavity() -> tuple[ops.LatticeBoltzmann, np.ndarray]:
    """Our fluid, and the peers' mask, which has one more row for the lid."""
    solid = np.pad(np.zeros((SIDE - 1, SIDE - 2), bool), 1, constant_values=True)
    return ops.LatticeBoltzmann(solid[:-1], VISCOSITY, lid_velocity=LID), solid


def _at_rest(solid: np.ndarray) -> np.ndarray:
    return np.multiply.outer(WEIGHTS, np.ones(solid.shape))


def _check_flow(fluid: ops.LatticeBoltzmann, populations: np.ndarray) -> None:
    velocity = np.einsum("qc,qyx->cyx", DIRECTIONS, populations) / populations.sum(axis=0)
    np.testing.assert_allclose(fluid.velocity, velocity[:, :-1], atol=1e-12)


def _eigenvalues_beside_scipy(board: Scoreboard) -> None:
    from scipy import linalg

    d, e = _matrix()
    started = time.perf_counter()
    expected = linalg.eigvalsh_tridiagonal(d, e, lapack_driver="stebz")  # once: it takes half a minute
    bisecting = time.perf_counter() - started
    np.testing.assert_allclose(ops.eigvalsh_tridiagonal(d, e), expected, atol=1e-13)
    times = medians(
        {"ours": lambda: ops.eigvalsh_tridiagonal(d, e), "scipy": lambda: linalg.eigvalsh_tridiagonal(d, e)},
        3,
    )
    ours, default = times["ours"], times["scipy"]
    board.faster(EIGENVALUES, ours, "SciPy, stebz", bisecting, 8)
    board.row(
        EIGENVALUES, show_time(ours), "SciPy", show_time(default), f"{default / ours:.2f}× faster", "", True
    )


def _options_beside_numba(board: Scoreboard) -> None:
    from numerical_peers_numba import american_puts

    puts = _puts()
    runs = {"ours": lambda: _our_prices(puts), "numba": lambda: american_puts(*puts, RATE, VOLATILITY, STEPS)}
    np.testing.assert_allclose(runs["ours"](), runs["numba"](), rtol=1e-9)
    times = medians(runs, 7)
    board.faster(OPTIONS, times["ours"], "Numba, parallel", times["numba"], 1.2)


def _fluid_beside_numba_and_taichi(board: Scoreboard) -> None:
    for peer, race in (("Numba, parallel", _race_numba), ("Taichi", _race_taichi)):
        times = race(*_cavity())
        board.faster(FLUID, times["ours"], peer, times["peer"], 1.2)


def _race_numba(fluid: ops.LatticeBoltzmann, solid: np.ndarray) -> dict[str, float]:
    from numerical_peers_numba import cavity_step

    lattices = [_at_rest(solid), _at_rest(solid)]

    def run() -> None:
        for _ in range(FLUID_STEPS):
            cavity_step(solid, *lattices, OMEGA, LID)
            lattices.reverse()

    times = medians({"ours": lambda: fluid.step(FLUID_STEPS), "peer": run}, 5)
    _check_flow(fluid, lattices[0])
    return times


def _race_taichi(fluid: ops.LatticeBoltzmann, solid: np.ndarray) -> dict[str, float]:
    from numerical_peers_taichi import Cavity

    cavity = Cavity(solid, OMEGA, LID)
    times = medians({"ours": lambda: fluid.step(FLUID_STEPS), "peer": lambda: cavity.step(FLUID_STEPS)}, 5)
    _check_flow(fluid, cavity.populations())
    return times


def _eigenvalues_beside_cupy(board: Scoreboard) -> None:
    import numerical_peers_cupy as peers

    d, e = _matrix()
    runs = {"ours": lambda: ops.eigvalsh_tridiagonal(d, e), "cupy": lambda: peers.eigenvalues(d, e)}
    np.testing.assert_allclose(runs["ours"](), runs["cupy"](), atol=1e-11)
    times = medians(runs, 3)
    board.faster(EIGENVALUES, times["ours"], "CuPy, dense eigvalsh", times["cupy"], 1)


def _options_beside_cupy(board: Scoreboard) -> None:
    import numerical_peers_cupy as peers

    puts = _puts()
    runs = {
        "ours": lambda: _our_prices(puts),
        "cupy": lambda: peers.american_puts(*puts, RATE, VOLATILITY, STEPS),
    }
    np.testing.assert_allclose(runs["ours"](), runs["cupy"](), rtol=1e-9)
    times = medians(runs, 5)
    board.faster(OPTIONS, times["ours"], "CuPy, a fused kernel a level", times["cupy"], 1)


def _fluid_beside_cupy(board: Scoreboard) -> None:
    import numerical_peers_cupy as peers

    fluid, solid = _cavity()
    lattice = _at_rest(solid)
    runs = {
        "ours": lambda: fluid.step(FLUID_STEPS),
        "cupy": lambda: peers.cavity_steps(solid, lattice, OMEGA, LID, FLUID_STEPS),
    }
    times = medians(runs, 3)
    _check_flow(fluid, lattice)
    board.faster(FLUID, times["ours"], "CuPy, array expressions", times["cupy"], 1)
