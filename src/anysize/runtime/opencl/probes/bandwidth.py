"""How fast kernels read, write and copy the device's global memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from anysize.errors import TooLargeError
from anysize.runtime.host import available_memory
from anysize.runtime.opencl.probes.bench import (
    Bench,
    WrongResult,
    lanes_in_memory,
    median_seconds,
    power_of_two_within,
    vector_type,
)
from anysize.sizes import format_size

LEAST_BYTES = 2**20
_MOST_BYTES = 2**32  # the kernels count floats in an int
_USUAL_BYTES = {"shared": 2**29, "own": 2**31}  # by whose memory it is
_READS, _WRITES = 16, 4  # by each work item
_STRIDE_BYTES = 256  # past any cache line, and the neighbour that a CPU fetches with it
_CACHED_BYTES = 2**14
_SECONDS_EACH = 0.25
_WINDOWS, _WINDOW = 5, 2**10  # the stretches of an output that are checked


@dataclass(frozen=True, slots=True)
class _Sizes:
    """Counts of vectors, which a program has under the same names."""

    count: int
    stride: int
    cached: int


@dataclass(frozen=True, slots=True)
class Pattern:
    """Where read number `at` goes: in OpenCL C, and again in NumPy to work out what an item must have summed.

    Neighbouring items make reads with neighbouring numbers.
    """

    index: str
    on_host: Callable[[np.ndarray, _Sizes], np.ndarray]
    # Whether an item's own reads are the whole grid apart. Otherwise they are a group apart.
    is_spread: bool = False
    # Scattered reads each cost a cache line, so they make one read for each stride and not for each element.
    is_scattered: bool = False


READS = {
    "read_single": Pattern("at & zero", lambda at, _: np.zeros_like(at)),
    "read_cached": Pattern("at & (cached - 1)", lambda at, sizes: at % sizes.cached),
    "read_linear": Pattern("at", lambda at, _: at),
    "read_uncached": Pattern("at", lambda at, _: at, is_spread=True),
    "read_strided": Pattern("at * stride", lambda at, sizes: at * sizes.stride, is_scattered=True),
    "read_random": Pattern(
        "mixed((uint)at) & (count - 1)", lambda at, sizes: _mixed(at) % sizes.count, is_scattered=True
    ),
}
# The bytes that are counted for each byte of the buffer.
WRITES = {"write_linear": 1, "copy": 2}
PATTERNS = (*READS, *WRITES)

_COMMON = """
#define MIX(x) (((x) ^ ((x) >> 15)) * 0x2C1B3C6Du)
#define mixed(x) (MIX(MIX(x)) ^ (MIX(MIX(x)) >> 16))
#define PLACE(each) (get_group_id(0) * get_local_size(0) * each + get_local_id(0))
"""
# Whole numbers below 1024, so that any sum of an item's reads is exact.
_FILL = "__kernel void fill(__global float *out) { uint i = get_global_id(0); out[i] = mixed(i) & 1023; }"


@dataclass(frozen=True, slots=True)
class Rate:
    pattern: str
    width: int
    nbytes: int  # that the kernel asked for, not what the hardware moved to serve it
    seconds: float


def buffer_bytes(bench: Bench, wanted: int | None) -> int:
    """The size of each of the two buffers: a power of two, and far beyond the caches where the device allows."""
    device = bench.device
    room = min(device.max_alloc, device.memory // 2, _MOST_BYTES)
    if bench.shares_host_memory:
        room = min(room, available_memory() // 4)
    if (needed := wanted or LEAST_BYTES) > room:
        raise TooLargeError(
            f"the benchmark needs two buffers of {format_size(needed)}, "
            f"and on {device.name} there is room for two of {format_size(room)}"
        )
    usual = _USUAL_BYTES["shared" if bench.shares_host_memory else "own"]
    usual = max(usual, 4 * bench.driver.device.global_mem_cache_size)
    return power_of_two_within(wanted or max(min(usual, room, device.memory // 4), LEAST_BYTES))


def global_rates(bench: Bench, nbytes: int, patterns: Sequence[str], widths: Sequence[int]) -> Iterator[Rate]:
    source, target = bench.buffer(nbytes), bench.buffer(nbytes)
    bench.launch(bench.kernels(_COMMON + _FILL)["fill"], nbytes // 4, source)
    for width in widths:
        vectors = _Vectors(bench, source, target, width)
        for name in patterns:
            yield vectors.read(name) if name in READS else vectors.write(name)


class _Vectors:
    """The buffers, seen as vectors of one width."""

    def __init__(self, bench: Bench, source: cl.Buffer, target: cl.Buffer, width: int) -> None:
        self._bench, self._source, self._target = bench, source, target
        self._width, self._lanes = width, lanes_in_memory(width)
        self._sizes = _Sizes(
            *(nbytes // (4 * self._lanes) for nbytes in (source.size, _STRIDE_BYTES, _CACHED_BYTES))
        )
        self._count = self._sizes.count
        self._kernels = bench.kernels(self._program())

    def read(self, name: str) -> Rate:
        bench, pattern, kernel = self._bench, READS[name], self._kernels[name]
        items = self._count // (self._sizes.stride if pattern.is_scattered else 1) // _READS
        seconds = self._time(kernel, items, 4 * items, np.int32(0))
        for start, length in _windows(items):
            sums = self._sums(pattern, np.arange(start, start + length), items, bench.group_for(kernel))
            self._verify(name, bench.read(self._target, np.float32, start, length), sums)
        return Rate(name, self._width, items * _READS * 4 * self._width, seconds)

    def write(self, name: str) -> Rate:
        seconds = self._time(self._kernels[name], self._count // _WRITES, self._target.size)
        for start, length in _windows(self._count):
            found = self._bench.read(self._target, np.float32, start * self._lanes, length * self._lanes)
            places = np.arange(start, start + length)
            wanted = self._contents(places) if name == "copy" else places[:, None] & 1023
            self._verify(name, found.reshape(length, -1)[:, : self._width], wanted)
        return Rate(name, self._width, WRITES[name] * self._count * 4 * self._width, seconds)

    def _time(self, kernel: cl.Kernel, items: int, written: int, *scalars: Any) -> float:
        self._bench.fill(
            self._target, written, 0xFFFFFFFF
        )  # NaNs, so that no earlier result can pass for this one
        launch = partial(self._bench.launch, kernel, items, self._source, self._target, *scalars)
        return median_seconds(launch, _SECONDS_EACH)

    def _verify(self, name: str, found: np.ndarray, wanted: np.ndarray) -> None:
        if not (found == wanted).all():
            raise WrongResult(self._bench.device, f"{name} of {vector_type('float', self._width)}")

    def _contents(self, places: np.ndarray) -> np.ndarray:
        return np.asarray(_mixed(places[..., None] * self._lanes + np.arange(self._width)) & 1023)

    def _sums(self, pattern: Pattern, some: np.ndarray, items: int, group: int) -> np.ndarray:
        i, k = np.meshgrid(some, np.arange(_READS), indexing="ij")
        at = i + k * items if pattern.is_spread else i // group * group * _READS + i % group + k * group
        places = pattern.on_host(at, self._sizes)
        return np.asarray(self._contents(places).sum(axis=(1, 2)))

    def _program(self) -> str:
        vector = vector_type("float", self._width)
        total = " + ".join(f"sum.s{lane:x}" for lane in range(self._width)) if self._width > 1 else "sum"
        parts = [_COMMON, *(f"#define {name} {size}" for name, size in asdict(self._sizes).items())]
        parts += [_reading(name, vector, pattern, total) for name, pattern in READS.items()]
        parts += [
            _writing("write_linear", vector, f"({vector})(linear & 1023)"),
            _writing("copy", vector, "in[linear]"),
        ]
        return "\n".join(parts)


def _reading(name: str, vector: str, pattern: Pattern, total: str) -> str:
    """Four reads in each trip of a loop, as in clpeak. On PoCL the shape of the loop decides narrow reads' speed."""
    first, step = ("get_global_id(0)", "global") if pattern.is_spread else (f"PLACE({_READS})", "local")
    read = f"sum += in[{pattern.index}]; at += get_{step}_size(0); "
    return f"""
        __kernel void {name}(__global const {vector} *in, __global float *out, int zero) {{
            int at = {first};
            {vector} sum = 0;
            for (int trip = 0; trip < {_READS // 4}; trip++) {{ {read * 4}}}
            out[get_global_id(0)] = {total};
        }}"""


def _writing(name: str, vector: str, value: str) -> str:
    writes = "\n".join([f"out[linear] = {value}; linear += get_local_size(0);"] * _WRITES)
    return f"""
        __kernel void {name}(__global const {vector} *restrict in, __global {vector} *restrict out) {{
            size_t linear = PLACE({_WRITES});
            {writes}
        }}"""


def _mixed(numbers: np.ndarray) -> np.ndarray:
    x = numbers.astype(np.uint32)
    for _ in range(2):
        x = (x ^ (x >> 15)) * np.uint32(0x2C1B3C6D)
    return (x ^ (x >> 16)).astype(np.int64)


def _windows(count: int) -> list[tuple[int, int]]:
    """Stretches from the very first element to the very last."""
    length = min(_WINDOW, count)
    return [(int(start), length) for start in np.linspace(0, count - length, _WINDOWS)]
