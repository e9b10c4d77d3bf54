"""What fusing saves, and what it costs the host to analyse, plan and build.

The constants were measured on two cores of an AMD EPYC under PoCL, and on an NVIDIA H200. They need only be right to
within a factor of two or so, since near the point where the choice changes, both ways take about as long.
"""

import math
from collections import Counter
from collections.abc import Hashable

from anysize.runtime.devices import Device

_ANALYSIS_SECONDS = 0.04  # for each different launch, up to its source
_PLANNING_SECONDS = 0.005  # for each launch of a run that is cut into tiles
# To take a tile to a GPU and back, or from a file and back: the bytes in a second, and the time whatever its size.
_LINK_SPEED, _VISIT_SECONDS = 20e9, 3e-4
_BUILD_SECONDS = 0.4  # to analyse, build and time a kernel that joins several launches
# A GPU's own memory: the bytes in a second for each compute unit, and the time of a launch whatever its size.
_UNIT_SPEED, _LAUNCH_SECONDS = 25e9, 7e-6
# Shorter runs are planned in little more time than the launches that they stand for.
_SHORTEST_LIMIT = 16
# A block that has come again is likely to be in a loop. Each return adds so many expected runs, up to a limit.
_RUNS_FOR_A_RETURN, _MOST_GUESSED_RUNS = 300, 1000
_MOST_BLOCKS = 1024

_seen = Counter[Hashable]()


def expected_runs(block: Hashable) -> int:
    """Note that the block has come. Gives the number of its runs over which the host's work is spread."""
    if len(_seen) >= _MOST_BLOCKS:
        _seen.clear()
    _seen[block] += 1
    return _seen[block] + min((_seen[block] - 1) * _RUNS_FOR_A_RETURN, _MOST_GUESSED_RUNS)


def visit_seconds(nbytes: int) -> float:
    """What a launch saves if its arrays are in the device's memory already."""
    return _VISIT_SECONDS + nbytes / _LINK_SPEED


def longest_run(saved: float) -> int:
    """How many launches to plan as one, if all the visits of a block's launches take `saved` seconds.

    Like runs share a plan, so a run of n costs n launches' planning and 1/n of the visits. It is a power of two, so
    that the plan seldom changes.
    """
    return max(_SHORTEST_LIMIT, 1 << math.ceil(math.log2(1 + saved / _PLANNING_SECONDS) / 2))


def tiles_pay(saved: float, launches: int, kinds: int) -> bool:
    """For a block of so many launches, of which `kinds` differ."""
    return saved > kinds * _ANALYSIS_SECONDS + min(launches, longest_run(saved)) * _PLANNING_SECONDS


def pass_seconds(device: Device, nbytes: int, launches: int) -> float:
    """For so many launches on a GPU, which move so many bytes in all through its own memory."""
    return launches * _LAUNCH_SECONDS + nbytes / (device.compute_units * _UNIT_SPEED)


def build_pays(saved: float, kinds: int) -> bool:
    """For a new kernel, once so many different launches have been analysed."""
    return saved > _BUILD_SECONDS + kinds * _ANALYSIS_SECONDS
