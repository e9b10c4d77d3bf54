"""How fast and how accurate a driver's built-in functions are."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyopencl as cl

from anysize.errors import TooLargeError
from anysize.runtime.opencl.probes import functions
from anysize.runtime.opencl.probes.bench import (
    Bench,
    WrongResult,
    lanes_in_memory,
    median_seconds,
    power_of_two_within,
    seconds_of,
    vector_type,
)
from anysize.sizes import format_size

TYPES = {"float32": ("float", "uint"), "float64": ("double", "ulong")}
_SAMPLES = 2**16
_LAUNCH_SECONDS = 0.004  # long beside a launch's own cost
_MOST_ROUNDS = 2**20
# Groups for each compute unit: several times what a GPU holds at once, and enough to even out a CPU's threads.
_GROUPS = {"cpu": 8, "gpu": 32}
_WIDEST_BYTES = 16 * 8
# A compiler may contract the same call differently in two loops.
_SLACK_ULPS = 2


@dataclass(frozen=True, slots=True)
class Score:
    function: str
    type: str
    width: int
    # Results each second, counting every lane. In the second, each call waits for the one before.
    independent: float
    dependent: float
    allowed_ulps: float
    # The worst errors, unless the host has no wider type to measure them in.
    ordinary_ulps: float | None = None  # among the arguments that were timed
    ulps: float | None = None  # over the whole domain
    worst_at: list[float] | None = None


def scores(
    bench: Bench, names: Sequence[str], types: Sequence[str], widths: Sequence[int]
) -> Iterator[Score]:
    rig = _Rig(bench)
    for type in types:
        # A build costs much the same however little is in it.
        kernels = bench.kernels(_program(names, type, widths))
        for name in names:
            function = functions.FUNCTIONS[name]
            arguments = functions.samples(function, np.dtype(type), _SAMPLES)
            true, allowed = functions.true_values(function, arguments), function.allowed[type == "float64"]
            for width in widths:
                trial = _Trial(
                    rig, kernels[f"{name}_{width}"], f"{name} of {type} × {width}", arguments, width
                )
                errors = (None, None, None) if true is None else trial.worst_errors(true)
                yield Score(name, type, width, trial.rate(False), trial.rate(True), allowed, *errors)


class _Rig:
    """The buffers, and the number of work items that keeps the device busy."""

    def __init__(self, bench: Bench) -> None:
        device = bench.device
        room, least = min(device.max_alloc, device.memory // 2), 2 * _SAMPLES * 8
        if room < least:
            raise TooLargeError(
                f"the benchmark needs two buffers of {format_size(least)}, "
                f"and on {device.name} there is room for two of {format_size(room)}"
            )
        groups = device.compute_units * _GROUPS["cpu" if bench.driver.kind == "cpu" else "gpu"]
        self.items = bench.group * min(groups, power_of_two_within(room // _WIDEST_BYTES) // bench.group)
        self.bench = bench
        self.arguments, self.sums = bench.buffer(least), bench.buffer(max(least, self.items * _WIDEST_BYTES))


class _Trial:
    """One function at one type and width. Its kernel sums the bits of its results, so that every call counts."""

    def __init__(self, rig: _Rig, kernel: cl.Kernel, title: str, arguments: np.ndarray, width: int) -> None:
        self._rig, self._bench, self._kernel, self._title = rig, rig.bench, kernel, title
        self._arguments, self._width, self._lanes = arguments, width, lanes_in_memory(width)
        self._bits = np.dtype(f"u{arguments.itemsize}")
        self._vectors = _SAMPLES // self._lanes
        cl.enqueue_copy(self._bench.queue, rig.arguments, arguments)
        self._clear(self._vectors)
        self._launch(self._vectors, self._vectors, 1, False)
        self._once = self._sums(self._vectors)

    def worst_errors(self, true: np.ndarray) -> tuple[float, float, list[float]]:
        errors = functions.ulp_errors(self._once.view(self._arguments.dtype), self._by_vector(true))
        vector, lane = np.unravel_index(errors.argmax(), errors.shape)
        worst_at = self._arguments[:, vector * self._lanes + lane].tolist()
        return float(errors[: self._vectors // 2].max()), float(errors.max()), worst_at

    def rate(self, dependent: bool) -> float:
        items, ordinary = self._rig.items, self._vectors // 2
        launch = partial(self._launch, items, ordinary, dependent=dependent)
        rounds = 3
        while (seconds := seconds_of(launch(rounds))) < _LAUNCH_SECONDS and rounds < _MOST_ROUNDS:
            # Odd, since a multiple of two would shift the results' top bits out of the sum.
            rounds = min(int(rounds * min(1.5 * _LAUNCH_SECONDS / seconds, 64)), _MOST_ROUNDS) | 1
        checked = min(items, ordinary)
        self._clear(checked)
        seconds = median_seconds(partial(launch, rounds), 5 * _LAUNCH_SECONDS)
        drift = (self._sums(checked) - self._once[:checked] * rounds).view(f"i{self._bits.itemsize}")
        if (np.abs(drift.astype(np.float64)) > rounds * _SLACK_ULPS).any():
            raise WrongResult(self._bench.device, f"a loop over {self._title}")
        return items * rounds * self._width / seconds

    def _launch(self, items: int, distinct: int, rounds: int, dependent: bool) -> cl.Event:
        scalars = *map(np.uint32, (distinct - 1, self._vectors, rounds, dependent)), self._bits.type(0)
        return self._bench.launch(self._kernel, items, self._rig.arguments, self._rig.sums, *scalars)

    def _clear(self, items: int) -> None:
        self._bench.fill(self._rig.sums, items * self._lanes * self._bits.itemsize, 0xFFFFFFFF)

    def _sums(self, items: int) -> np.ndarray:
        return self._by_vector(self._bench.read(self._rig.sums, self._bits, 0, items * self._lanes))

    def _by_vector(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(-1, self._lanes)[:, : self._width]


def _program(names: Sequence[str], type: str, widths: Sequence[int]) -> str:
    pragma = "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif\n"
    return pragma * (type == "float64") + "".join(
        _kernel(name, type, width) for name in names for width in widths
    )


def _kernel(name: str, type: str, width: int) -> str:
    """`zero` is an argument, so the compiler cannot know that every round computes the same."""
    real, bits = (vector_type(scalar, width) for scalar in TYPES[type])
    has_two = len(functions.FUNCTIONS[name].arguments) > 1
    call = f"as_{bits}({name}(as_{real}(x){', second' * has_two}))"
    return f"""
        __kernel void {name}_{width}(
            __global const {real} *in, __global {bits} *sums,
            uint mask, uint vectors, uint rounds, uint dependent, {TYPES[type][1]} zero
        ) {{
            size_t i = get_global_id(0);
            {bits} x = as_{bits}(in[i & mask]), sum = 0;
            {f"{real} second = in[vectors + (i & mask)];" * has_two}
            if (dependent)
                for (uint k = 0; k < rounds; k++) {{ {bits} y = {call}; sum += y; x += y & zero; }}
            else
                for (uint k = 0; k < rounds; k++) {{ sum += {call}; x += zero; }}
            sums[i] = sum;
        }}"""
