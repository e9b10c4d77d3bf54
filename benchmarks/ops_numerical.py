"""The benchmark table's rows for eigenvalues, options and the fluid."""

from collections.abc import Callable
from functools import partial

import numpy as np
from harness import Scoreboard, medians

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
    _eigenvalues(board, {})
    _options_beside_numba(board)
    _fluid_beside_numba_and_taichi(board)


def gpu_rows(board: Scoreboard) -> None:
    """CuPy has none of the three ready-made, so each is written as its users would write it."""
    import numerical_peers_cupy as peers

    _eigenvalues(board, {"CuPy, dense eigvalsh": peers.eigenvalues})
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


def _eigenvalues(board: Scoreboard, others: dict[str, Callable[..., np.ndarray]]) -> None:
    """SciPy runs on the host, whatever our device, and takes a time that grows only as the square of the size."""
    from scipy import linalg

    d, e = _matrix()
    solvers = {"ours": ops.eigvalsh_tridiagonal, "SciPy": linalg.eigvalsh_tridiagonal, **others}
    found = {}
    times = medians(
        {name: lambda name=name: found.update({name: solvers[name](d, e)}) for name in solvers}, 3
    )
    for peer in list(solvers)[1:]:
        np.testing.assert_allclose(found["ours"], found[peer], atol=1e-11)
        board.faster(EIGENVALUES, times["ours"], peer, times[peer], 1)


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
    """Every contender keeps its lattice on the GPU."""
    import numerical_peers_cupy as peers

    fluid, solid = _cavity()
    cavities = {
        "CuPy, array expressions": peers.CavityByArrays(solid, _at_rest(solid), OMEGA, LID),
        "CuPy, one hand-written kernel": peers.CavityByKernel(solid, _at_rest(solid), OMEGA, LID),
    }
    runs = {name: partial(each.step, FLUID_STEPS) for name, each in {"ours": fluid, **cavities}.items()}
    times = medians(runs, 3)
    for (name, cavity), least in zip(cavities.items(), (1, None), strict=True):
        _check_flow(fluid, cavity.lattice.get())
        board.faster(FLUID, times["ours"], name, times[name], least)
