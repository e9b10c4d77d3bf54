"""Choosing the runs of a block's launches that become one kernel by inlining, and the arrays that each must store."""

from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from anysize.compiler.ir import walk
from anysize.compiler.ir.call import Shape
from anysize.compiler.passes.inlining import Inlined, Part, inline

_MOST_STATEMENTS = 400  # for the build's sake
# How many times the launches' own work a kernel may do, before a patch shares it. This admits two steps of a stencil of
# nine points. On an H200, two steps of five points take 1.08 times as long as one, but three take 1.9 times.
_MOST_REPETITION = 5.5
_PATCH_AXES = 2  # work that is repeated along more axes is not shared
_MOST_PARTS = 8
_ALL = "all"


class Step(NamedTuple):
    """One launch, with its arrays by the numbers of their roots."""

    part: Part | None  # None if it cannot be inlined
    read: frozenset[int]
    # With each, something that is equal for launches that are certain to write the same elements; or None.
    written: tuple[tuple[int, Hashable], ...]


class Group(NamedTuple):
    start: int
    stop: int
    kernel: Inlined
    roots: tuple[int, ...]  # by the kernel's numbers for its arrays
    moved: frozenset[int]  # the roots whose new contents it writes to a second array
    saved: tuple[int, ...]  # a root for each pass through one that it saves


def step_of(part: Part, read: frozenset[int]) -> Step:
    numbers = dict(zip(part.producer.program.arrays, part.arrays, strict=True))
    written = tuple(
        (k, _ALL if function.is_total else function if function.has_fixed_domain else None)
        for array, function in part.producer.functions.items()
        if (k := numbers[array]) is not None
    )
    return Step(part, read, written)


@lru_cache(maxsize=64)
def find_groups(steps: tuple[Step, ...], shapes: tuple[Shape, ...], dead: frozenset[int]) -> list[Group]:
    """Nothing reads the `dead` roots after the last step."""
    unread, groups, start = _unread_parts(steps, dead), list[Group](), 0
    while start < len(steps):
        best = None
        for group in _growing(steps, start, shapes, unread):
            best = group if len(group.saved) > (len(best.saved) if best else 0) else best
        groups += [best] if best else []
        start = best.stop if best else start + 1
    return groups


def _unread_parts(steps: Sequence[Step], dead: frozenset[int]) -> list[dict[int, Hashable]]:
    """After each step: the part of each root that will be written again before it is read."""
    state: dict[int, Hashable] = dict.fromkeys(dead, _ALL)
    after = []
    for step in reversed(steps):
        after.append(state)
        state = state | {k: part for k, part in step.written if part and state.get(k) != _ALL}
        state = {k: part for k, part in state.items() if k not in step.read}
    return after[::-1]


def _growing(
    steps: Sequence[Step], start: int, shapes: Sequence[Shape], unread: Sequence[dict[int, Hashable]]
) -> Iterator[Group]:
    numbers: dict[int, int] = {}  # in order of use, so that like runs on other arrays find the same kernel
    parts, written, inputs, passes = list[Part](), list[tuple[int, Hashable]](), list[int](), list[int]()
    for stop, step in enumerate(steps[start : start + _MOST_PARTS], start + 1):
        if not step.part:
            return
        own = tuple(None if k is None else numbers.setdefault(k, len(numbers)) for k in step.part.arrays)
        parts.append(Part(step.part.producer, own))
        inputs += step.read - {*inputs, *dict(written)}
        written += step.written
        passes += [*step.read, *dict(step.written)]
        later = unread[stop - 1]
        outputs = tuple(dict.fromkeys(k for k, part in written if later.get(k, "") not in (_ALL, part)))
        if len(parts) > 1 and outputs:
            kernel = _inlined(
                tuple(parts), tuple(shapes[k] for k in numbers), tuple(map(numbers.get, outputs))
            )
            if not kernel:
                return
            saved = list(passes)
            for k in (*inputs, *outputs):
                saved.remove(k)
            roots = tuple(numbers)
            moved = frozenset(roots[k] for k, is_new in kernel.arrays if is_new)
            yield Group(start, stop, kernel, roots, moved, tuple(saved))


@lru_cache(maxsize=256)
def _inlined(parts: tuple[Part, ...], shapes: tuple[Shape, ...], outputs: tuple[int, ...]) -> Inlined | None:
    bodies = [function.body for part in parts for function in part.producer.functions.values()]
    own = sum(1 for body in bodies for _ in walk.statements(body))
    kernel = inline(parts, shapes, outputs, min(int(own * _MOST_REPETITION), _MOST_STATEMENTS))
    return kernel if kernel and len(kernel.repeated_axes) <= _PATCH_AXES else None
