"""The simulations in examples/, beside the same text under Numba, Taichi's vectors, and forms without vectors."""

import linecache
import statistics
import sys
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from harness import Scoreboard, installed, medians, once, sized

import anysize as az

EXAMPLES, SCALAR_FORMS = (
    Path(__file__).parents[1] / "examples",
    Path(__file__).with_name("simulations_scalar.py"),
)
NUMBA, SCALAR_NUMBA = "Numba, the same text", "Numba, written out as scalars"

sys.path.append(str(EXAMPLES))


class Program(NamedTuple):
    name: str  # of its example
    title: str
    prepare: Callable[[Any], tuple]  # the arguments, from the example
    run: Callable[..., Any]  # from the example and those, what is compared
    changed: tuple[int, ...]  # the arguments that a run changes, which are set back before the next
    tolerance: float
    has_vectors: bool = True


def programs(scale: int = 1) -> list[Program]:
    """`scale` multiplies the length along each of three axes."""
    edge, unknowns = sized(32, 12) * scale, sized(64, 16) * scale
    points, paths = sized(2**18, 2**14) * scale**3, sized(2**18, 2**16) * scale**3
    pixels, particles = sized(256, 64) * scale**2, sized(2**16, 2**12) * scale**3

    def particles_at_rest(example: Any) -> tuple:
        pos, box = example.lattice(edge)
        return pos, np.zeros_like(pos), box

    def system(example: Any) -> tuple:
        matrix, b = example.diffusion(unknowns)
        return matrix.indptr, matrix.indices, matrix.data, matrix.diagonal() ** -0.5, b

    return [
        Program(
            "molecular_dynamics",
            f"molecular dynamics, a step of {edge**3:,} particles",
            particles_at_rest,
            lambda example, pos, vel, box: example.step(pos, vel, box) or vel,
            (0, 1),
            1e-3,
        ),
        Program(
            "k_means",
            f"k-means, 3 steps of {points:,}×8 into 20",
            lambda example: example.blobs(points),
            lambda example, data, centres: (example.cluster(data, centres, 3), centres)[1],
            (1,),
            1e-2,
        ),
        Program(
            "conjugate_gradient",
            f"conjugate gradient, 20 steps of {unknowns**3:,} unknowns",
            system,
            lambda example, *arrays: example.solve(*arrays, 20),
            (2,),
            1e-9,
        ),
        Program(
            "option_price",
            f"Monte Carlo, {paths:,} paths of 12 dates",
            lambda example: (),
            lambda example: example.price(paths),
            (),
            8 * 2 / paths**0.5,  # each peer has a generator of its own
            has_vectors=False,
        ),
        Program(
            "ray_marcher",
            f"ray marcher, {pixels}²",
            lambda example: (example.spheres(), np.empty((pixels, pixels, 3), np.float32)),
            lambda example, scene, picture: example.draw(scene, picture) or picture,
            (),
            1e-2,
        ),
        Program(
            "material_point",
            f"material point method, a step of {particles:,} particles",
            lambda example: (example.block(particles),),
            lambda example, records: example.step(records) or records["v"],
            (0,),
            1e-3,
        ),
    ]


def loaded(name: str, library: Any = az, scalar: bool = False) -> Any:
    """A fresh copy of an example, in which `az` is this library. With `scalar`, its kernels have no vectors."""
    scope: dict[str, Any] = {"__name__": name, "az": library}
    for path in [EXAMPLES / f"{name}.py", *[SCALAR_FORMS] * scalar]:
        text = "".join(linecache.getlines(str(path))).replace("import anysize as az", "")
        file = f"<{path.name}>"
        linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
        exec(compile(text, file, "exec"), scope)
    return SimpleNamespace(**scope)


class Runner:
    """One way to run a program, with arrays of its own."""

    def __init__(self, program: Program, example: Any, arguments: tuple, move: Callable) -> None:
        def moved(value: Any) -> Any:
            if isinstance(value, tuple):
                return example.Scene(*map(move, value))
            return move(value) if isinstance(value, np.ndarray) else value

        self._own, self._first = list(map(moved, arguments)), {k: move(arguments[k]) for k in program.changed}
        self._run, self.result = partial(program.run, example), None

    def __call__(self) -> None:
        for k, first in self._first.items():
            self._own[k][...] = first
        self.result = self._run(*self._own)
        az.synchronize()


def _check(program: Program, runners: dict[str, Runner]) -> None:
    """A ray that grazes a surface may go either way, so a few values may differ."""
    first, *others = (np.asarray(runner.result) for runner in runners.values())
    for other in others:
        assert (abs(other - first) <= program.tolerance * abs(first).max()).mean() > 0.999, program.name


def _with_new_names() -> Any:
    """anysize, but each kernel gets a name that no cache has seen, so that its first call builds it."""

    def kernel(function: Any = None, **options: Any) -> Any:
        if function is None:
            return partial(kernel, **options)
        function.__name__ += uuid.uuid4().hex[:8]
        return az.kernel(function, **options)

    library = ModuleType("az")
    vars(library).update({name: getattr(az, name) for name in az.__all__}, kernel=kernel)
    return library


def cpu_rows(board: Scoreboard) -> None:
    speedups = []
    for program in programs():
        example = loaded(program.name, _with_new_names())
        arguments = program.prepare(example)
        examples = {"ours": example, **_peers(program, example)}
        if program.has_vectors:
            examples["scalars"] = loaded(program.name, scalar=True)
        # A simulation keeps its state in the library's own arrays.
        moves = dict.fromkeys(examples, np.copy) | {"ours": az.asarray, "scalars": az.asarray}
        runners = {name: Runner(program, each, arguments, moves[name]) for name, each in examples.items()}
        first = {name: once(runner) for name, runner in runners.items()}
        times = medians({name: runner for name, runner in runners.items() if name != NUMBA}, 5)
        if NUMBA in runners:
            times[NUMBA] = min(once(runners[NUMBA]) for _ in range(2))
        _check(program, runners)
        if peers := {name: times[name] for name in (NUMBA, "Taichi") if name in times}:
            fastest = min(peers, key=peers.__getitem__)
            board.faster(program.title, times["ours"], fastest, peers[fastest], 0.9)
            speedups.append(peers[fastest] / times["ours"])
        if SCALAR_NUMBA in times:
            board.faster(
                program.title, times["ours"], f"{SCALAR_NUMBA}, not in the mean", times[SCALAR_NUMBA]
            )
        if program.has_vectors:
            board.within(
                program.title, times["ours"], "anysize, written out as scalars", times["scalars"], 1.1
            )
        if NUMBA in first:
            board.within(f"{program.title}: the first call", first["ours"], NUMBA, first[NUMBA], 1)
    if speedups:
        mean = statistics.geometric_mean(speedups)
        board.row(
            "geometric mean", "", "the faster peer of each", "", f"{mean:.2f}× faster", "≥ 1.5×", mean >= 1.5
        )


def _peers(program: Program, example: Any) -> dict[str, Any]:
    peers = {}
    if installed("numba"):
        from simulations_numba import az as under_numba

        peers[NUMBA] = loaded(program.name, under_numba)
        if program.has_vectors:
            peers[SCALAR_NUMBA] = loaded(program.name, under_numba, scalar=True)
    if installed("taichi"):
        import simulations_taichi

        peers["Taichi"] = SimpleNamespace(
            **vars(example) | getattr(simulations_taichi, program.name)(example)
        )
    return peers


def gpu_rows(board: Scoreboard) -> None:
    """Neither peer runs there, so this holds the vectors to their scalars."""
    for program in programs(scale=2):
        if program.has_vectors:
            examples = {"ours": loaded(program.name), "scalars": loaded(program.name, scalar=True)}
            arguments = program.prepare(examples["ours"])
            runners = {name: Runner(program, each, arguments, az.asarray) for name, each in examples.items()}
            times = medians(runners, 5)
            _check(program, runners)
            board.within(
                program.title, times["ours"], "anysize, written out as scalars", times["scalars"], 1.1
            )
