"""Rank filters by selection networks: as straight code where they are small, and otherwise from a table.

For a median, missing elements become the greatest and the least value by turns. That leaves the median of the others
at one of the two middle ranks, and the parity of the gaps tells which.
"""

import math
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arguments import MAX_RANK
from anysize.opkit.missing import PLAIN, marking_of, values_of
from anysize.ops.filters.access import Access, beside, is_valid, operands, store
from anysize.ops.filters.copying import apart
from anysize.ops.filters.line_plan import Step, Window, choose_axes, plan_lines, suits_lines
from anysize.ops.filters.lines import element_type, give, run_lines, tap, within
from anysize.ops.filters.network import Layer, Network, selection_network
from anysize.ops.filters.passes import loaded, moved, neutral
from anysize.ops.filters.windows import Footprint, shifted

# The size of a private array is compiled in. With so few, most windows share a program.
WIRES = (2**8, 2**10, 2**11, 2**12, 2**13)
# A GPU sets private memory aside for every thread that it can hold, which is gigabytes at this size.
_MOST_GPU_BYTES = 2**13
# Straight code runs 4 times as fast as a table on a CPU, and 8 times on a GPU. But each exchange adds about 8 ms to
# its build, so only larger arrays get larger networks.
_ELEMENTS_PER_UNROLLED = 2**13
_MOST_UNROLLED, _MOST_UNROLLED_ON_GPU = 500, 900
_MOST_STACKED, _MOST_STACKED_UNROLLED = 16, 4
# Each exchange of a table moves this much, to share the cost of its addresses.
_WIRE_BYTES = 128


def run_network(
    source: Any, target: Any, footprint: np.ndarray, starts: tuple[int, ...], rank: int, mode: str, cval: Any
) -> bool:
    """False if no network serves."""
    count, has_gaps = int(footprint.sum()), marking_of(source) is not PLAIN
    itemsize, work = target.dtype.itemsize, target.dtype.type
    sizes = tuple(size for size in WIRES if size * itemsize <= _MOST_GPU_BYTES or not hardware.is_gpu())
    if count > sizes[-1] * 3 // 4 or (has_gaps and (rank != count // 2 or count < 2)):
        return False
    axes = choose_axes(values_of(target), footprint.shape)
    down = axes.down if axes else None
    paid = 1 << (math.prod(target.shape) // _ELEMENTS_PER_UNROLLED).bit_length()
    limit = min(paid, _MOST_UNROLLED_ON_GPU if hardware.is_gpu() else _MOST_UNROLLED)
    ranks = range((count - 1) // 2, (count + 3) // 2) if has_gaps else range(rank, rank + 1)
    plan = _planned(Footprint.of(footprint), down, ranks, limit, sizes)
    if plan is None:
        return False
    stencil = partial(_selecting, plan.straight, mode, work, element_type(work), len(ranks), plan.wires)
    cvals: np.ndarray = np.array([[cval, 1][: len(ranks)]], element_type(work))
    lines = None
    if axes and suits_lines(target.shape, count):
        lines = plan_lines(source, target, axes, plan.window, starts, (cvals.nbytes,) * 2)
    if lines:
        lanes = min(_WIRE_BYTES, hardware.private_bytes() // 4 // plan.wires) // itemsize
        run_lines(source, target, None, stencil(lanes), lines, plan.table, cvals)
    else:
        _run_direct(source, target, stencil(1), plan, starts, down or 0, cvals)
    return True


def _run_direct(
    source: Any, target: Any, stencil: "_Selecting", plan: "_Plan", starts: Any, down: int, cvals: np.ndarray
) -> None:
    offsets, stacked = (plan.window.steps[0].offsets + starts).astype(np.int32), plan.window.stacked
    fixed = tuple(map(tuple, offsets.tolist())) if plan.straight else None
    grid = moved(target.shape, down, -(-target.shape[down] // stacked))
    ends = [np.resize(each, MAX_RANK).tolist() for each in (offsets.min(0), offsets.max(0))]
    with apart(source, target) as source:
        access, arrays = operands(source, target)
        kernel = _direct_kernel(access, stencil, down, fixed)
        kernel[grid](
            *arrays,
            beside(target, offsets),
            beside(target, plan.table),
            cvals[0, 0],
            stacked,
            *ends[0],
            *ends[1],
        )


@dataclass(frozen=True, eq=False, slots=True)
class _Straight:
    layers: tuple[Layer, ...]
    flags: tuple[int, ...]  # of each tap, as in a table
    stacked: int
    is_odd: bool  # whether a window has an odd count of elements


@dataclass(frozen=True, eq=False, slots=True)
class _Plan:
    window: Window
    straight: _Straight | None
    wires: int
    # Whether the count is odd, each tap's flags, each result's wire, and each exchange's four wires of 16 bits.
    # A tap's flags have a bit for each window that holds it, and 16 bits higher for each that starts with it.
    table: np.ndarray


@lru_cache(maxsize=32)
def _planned(
    window: Footprint, axis: int | None, ranks: range, limit: int, sizes: tuple[int, ...]
) -> _Plan | None:
    """Straight code if it has no more exchanges than `limit`. Windows down the axis share one network."""
    footprint, down, most = window.mask, axis or 0, 1 if axis is None else window.shape[axis]
    if len(ranks) > 1 and not (footprint == footprint.take([0], down)).all():
        most = 1  # gaps take turns in the order of the taps, so each window's must follow each other
    stacked, count = min(1 << most.bit_length() - 1, _MOST_STACKED), int(footprint.sum())
    if count <= limit // 2:
        network = selection_network(footprint, down, min(stacked, _MOST_STACKED_UNROLLED), ranks)
        if len(network.exchanges) <= limit:
            stacked = min(stacked, _MOST_STACKED_UNROLLED)
            straight = _Straight(network.layers(), _flags(network), stacked, count % 2 == 1)
            return _Plan(Window([Step(network.offsets)], stacked), straight, 1, np.zeros(1, np.int64))
    while stacked:
        network = selection_network(footprint, down, stacked, ranks)
        exchanges, results, used = network.on_wires()
        if wires := next((size for size in sizes if used <= size), None):
            packed = np.array(exchanges, np.int64).reshape(-1, 4) @ (1 << np.arange(0, 64, 16))
            table = np.array([count % 2, *_flags(network), *results, *packed])
            return _Plan(Window([Step(network.offsets)], stacked), None, wires, table)
        stacked //= 2
    return None


def _flags(network: Network) -> tuple[int, ...]:
    members = np.array(network.members)
    earlier = np.bitwise_or.accumulate(np.r_[0, members[:-1]])
    return tuple((members | (members & ~earlier) << 16).tolist())


@dataclass(frozen=True, eq=False, slots=True)
class _Selecting:
    """Its state is whether the next gap is filled from below, and a bit for each window in each of four numbers.

    Those tell whether it has a NaN, a valid element, an odd count of gaps, and its first gap filled from below.
    """

    straight: _Straight | None
    mode: str
    work: type
    element: type
    planes: int  # 2 if elements may be missing, and then each window has two ranks
    wires: int
    lanes: int

    def sample(self, source: Any, position: Any, mode: str | None, scale: Any) -> Any:
        value = self.element(loaded(source, position, mode, "min", self.work, None))
        return (value,) if self.planes == 1 else (value, self.element(is_valid(source, position, mode)))

    def store(self, target: Any, position: Any, value: Any, divisor: Any) -> None:
        store(target, position, self.work(value[0]), value[0], value[1])

    def last_step(self, taps: Any, count: Any, step: Any, table: Any, results: Any) -> None:
        if self.straight is None:
            self._from_table(taps, count, table, results)
            return
        for x in range(count):
            elements = tuple(tap(taps, k, x) for k in range(len(self.straight.flags)))
            values, state = tuple(element[0] for element in elements), (False, 0, 0, 0, 0)
            if self.planes == 2 or np.issubdtype(self.work, np.floating):
                values, state = self._all_filled(elements, self.straight.flags, state)
            for minima, maxima, kept in self.straight.layers:
                values = (
                    *(min(values[a], values[b]) for a, b in minima),
                    *(max(values[a], values[b]) for a, b in maxima),
                    *(values[a] for a in kept),
                )
            for row in tuple(range(self.straight.stacked)):
                middle = values[row * self.planes], values[(row + 1) * self.planes - 1]
                give(results, row, x, self._result(middle, state, row, self.straight.is_odd))

    def _from_table(self, taps: Any, count: Any, table: Any, results: Any) -> None:
        wires, states = (
            az.private_array((self.wires, self.lanes), self.element),
            az.private_array((5, self.lanes), np.int32),
        )
        inputs, stacked, last = min(taps[1], self.wires, len(table) - 1), results[1], self.wires - 1
        for first in range(0, count, self.lanes):
            lanes = min(count - first, self.lanes)
            for lane in range(1 if self.lanes == 1 else max(lanes, self.lanes)):
                state = False, 0, 0, 0, 0
                for number in range(inputs):
                    wires[number, lane], state = self._filled(
                        tap(taps, number, first + lane), table[1 + number], state
                    )
                for k, part in enumerate(state):
                    states[k, lane] = part
            for exchange in range(1 + max(inputs, 0) + stacked * self.planes, len(table)):
                entry = table[exchange]
                for lane in range(1 if self.lanes == 1 else max(lanes, self.lanes)):
                    a, b = wires[entry & last, lane], wires[entry >> 16 & last, lane]
                    wires[entry >> 32 & last, lane], wires[entry >> 48 & last, lane] = min(a, b), max(a, b)
            for row in range(stacked):
                ends = tuple(
                    table[within(1 + inputs + row * self.planes + k, len(table) - 1)] & last
                    for k in (0, self.planes - 1)
                )
                for lane in range(lanes):
                    state = tuple(states[k, lane] for k in range(5))
                    middle = wires[ends[0], lane], wires[ends[1], lane]
                    give(results, row, first + lane, self._result(middle, state, row & 15, table[0] != 0))

    def _all_filled(self, elements: Any, flags: Any, state: Any) -> Any:
        values: Any = ()
        for number, element in enumerate(elements):
            value, state = self._filled(element, flags[number], state)
            values = (*values, value)
        return values, state

    def _filled(self, element: Any, flags: Any, state: Any) -> Any:
        value, (is_low, spoilt, seen, odd, opened_low) = element[0], state
        members, openers = flags & 0xFFFF, flags >> 16 & 0xFFFF
        if np.issubdtype(self.work, np.floating):
            spoilt |= members if value != value else 0
        if self.planes == 2:
            is_gap = element[1] == 0
            value = neutral("max", self.element) if is_gap & is_low else value
            seen, odd = seen | (0 if is_gap else members), odd ^ (members if is_gap else 0)
            is_low, opened_low = is_low != is_gap, opened_low | (openers if is_low else 0)
        return value, (is_low, spoilt, seen, odd, opened_low)

    def _result(self, middle: Any, state: Any, row: Any, is_odd: Any) -> Any:
        """One window's value, and whether it has any."""
        has_nan, has_any, has_odd_gaps, opened_low = tuple(bits & 1 << row != 0 for bits in state[1:])
        is_upper = has_odd_gaps & opened_low if is_odd else opened_low | (not has_odd_gaps)
        value = middle[1] if self.planes == 2 and is_upper else middle[0]
        if np.issubdtype(self.work, np.floating):
            value = np.nan if has_nan else value
        return value, self.planes == 1 or has_any


_selecting = lru_cache(maxsize=128)(_Selecting)


@lru_cache(maxsize=128)
def _direct_kernel(access: Access, stencil: _Selecting, down: int, fixed: Any) -> Any:
    """Each work item reads the taps of its own windows. Their offsets are `fixed`, or else come from a table."""

    def read(taps: Any, number: Any, x: Any) -> Any:
        _, _, source, corner, offsets, ends, cval = taps
        if fixed is None:
            steps = tuple(min(max(offsets[number, k], ends[k]), ends[5 + k]) for k in range(len(corner)))
        else:
            steps = fixed[number]
        position = shifted(corner, steps)
        if stencil.mode != "constant":
            return stencil.sample(source, position, stencil.mode, None)
        if all(0 <= place < length for place, length in zip(position, source[0].shape)):  # noqa: B905
            return stencil.sample(source, position, None, None)
        return (cval, stencil.element(1))[: stencil.planes]

    def write(results: Any, row: Any, x: Any, value: Any) -> None:
        _, _, target, corner = results
        if corner[down] + row < target[0].shape[down]:
            stencil.store(target, moved(corner, down, corner[down] + row), value, None)

    @az.kernel
    def ranked(
        values: Any,
        mask: Any,
        original: Any,
        results: Any,
        shown: Any,
        offsets: Any,
        table: Any,
        cval: Any,
        stacked: int,
        a: int,
        b: int,
        c: int,
        d: int,
        e: int,
        f: int,
        g: int,
        h: int,
        i: int,
        j: int,
    ) -> None:
        source, target = access.ends(values, mask, original, results, shown)
        item, rows = (*az.index(),), stacked if stencil.straight is None else stencil.straight.stacked
        corner = moved(item, down, item[down] * rows)
        taps = read, len(offsets), source, corner, offsets, (a, b, c, d, e, f, g, h, i, j), cval
        stencil.last_step(taps, 1, 0, table, (write, rows, target, corner))

    return ranked
