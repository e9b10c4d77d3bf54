"""Arguments that share memory become one array, so that every later step sees which accesses can meet."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Access, Array, Expr, For, Load, Loop
from anysize.compiler.passes.binding import Binding, View
from anysize.errors import KernelError, refusal
from anysize.job.overlap import changes, changes_elsewhere, identity
from anysize.job.views import everything


def resolve_aliases(binding: Binding, arguments: Sequence[Any]) -> Binding:
    accesses = [stmt for stmt in walk.accesses(binding.program.body) if stmt.array.space == "global"]
    writes: dict[Array, Access] = {stmt.array: stmt for stmt in accesses if not isinstance(stmt, Load)}
    used = list(dict.fromkeys(stmt.array for stmt in accesses))
    data = {array: arguments[binding.view(array).argument] for array in used}
    for array, write in writes.items():
        _check_output(write, data[array])

    def through(how: Callable[[Any, Any], bool], a: Array, b: Array) -> bool:
        return (a in writes and how(data[a], data[b])) or (b in writes and how(data[b], data[a]))

    elsewhere = partial(through, changes_elsewhere)
    for family in _connected(used, lambda a, b: _interleave(data[a], data[b]) or elsewhere(a, b)):
        groups = _connected(family, partial(through, changes))
        if all(_can_merge(binding, group, data, writes) for group in groups):
            for group in groups:
                binding = _merge(binding, group, data, writes)
            continue
        if any(itertools.starmap(elsewhere, itertools.combinations(family, 2))):
            raise _entangled_views(family, writes)
        # The flat array spans the gaps of its views too, so it must take in whatever is written there.
        group = [array for array in family if array in writes or any(array in group for group in groups)]
        main = next(array for array in group if array in writes)
        binding = _rebase(binding, group, main, data, writes[main])
    return binding


def _entangled_views(family: list[Array], writes: dict[Array, Access]) -> KernelError:
    names = " and ".join(f"'{array.name}'" for array in family)
    return refusal(
        next(writes[array] for array in family if array in writes).at,
        f"{names} are overlapping parts of one file or array, and the kernel may use one after writing to the other",
        "Write to another file, or pass the same object for both.",
    )


class BadOutput(KernelError, ValueError):
    """Also a ValueError, which is what NumPy raises for a read-only array."""


def bad_output(write: Access, problem: str, cure: str) -> BadOutput:
    return BadOutput(write.at.describe(problem, cure))


def _check_output(write: Access, array: Any) -> None:
    name = write.array.name
    if getattr(array, "writable", True) is False:
        raise bad_output(
            write, f"the kernel writes to '{name}', which is open for reading", "Write to az.create(...)."
        )
    if not isinstance(array, np.ndarray) or not array.size:
        return
    if not array.flags.writeable:
        raise bad_output(
            write, f"the kernel writes to '{name}', which is read-only", "Pass a writable array."
        )
    reach = array.itemsize
    for stride, n in sorted((abs(s), n) for s, n in zip(array.strides, array.shape, strict=True) if n > 1):
        if stride < reach and _repeats_elements(array):
            raise bad_output(
                write,
                f"the kernel writes to '{name}', in which different indices are the same element",
                "Pass a copy of the broadcast or windowed view.",
            )
        reach += stride * (n - 1)


def _repeats_elements(array: np.ndarray) -> bool:
    """Two indices that meet differ first along some axis, and by symmetry one of them is 0 there."""
    rest = array
    while rest.ndim:
        if changes(rest[:1], rest[1:]):
            return True
        rest = rest[0, ...]
    return False


def _interleave(a: Any, b: Any) -> bool:
    return isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and bool(np.may_share_memory(a, b))


def _connected(arrays: list[Array], tied: Callable[[Array, Array], bool]) -> list[list[Array]]:
    """The sets, of two or more, that `tied` joins directly or through others."""
    groups: list[list[Array]] = []
    for array in arrays:
        joined = [group for group in groups if any(tied(array, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(other for group in joined for other in group), array])
    return [group for group in groups if len(group) > 1]


def _twins(group: list[Array], data: dict[Array, Any], writes: dict[Array, Access]) -> list[Array]:
    """The first array that is written, and those that are the very same view."""
    main = next(array for array in group if array in writes)
    place = identity(data[main])
    return [main, *(array for array in group if array != main and identity(data[array]) == place)]


def _can_merge(
    binding: Binding, group: list[Array], data: dict[Array, Any], writes: dict[Array, Access]
) -> bool:
    others = [array for array in group if array not in _twins(group, data, writes)]
    return not others or (binding.program.isolated and _read_before_any_write(binding, others, group))


def _merge(
    binding: Binding, group: list[Array], data: dict[Array, Any], writes: dict[Array, Access]
) -> Binding:
    """Twins become one array, and the other views are read from snapshots."""
    twins = _twins(group, data, writes)
    binding = binding.with_accesses(lambda stmt: (twins[0], stmt.index) if stmt.array in twins else None)
    views = [
        replace(view, copied=everything(view)) if array in group and array not in twins else view
        for array, view in zip(binding.program.arrays, binding.views, strict=True)
    ]
    return replace(binding, views=tuple(views))


def _read_before_any_write(binding: Binding, arrays: list[Array], group: list[Array]) -> bool:
    """Whether `arrays` are only read, and no item can have written to the group by then."""
    has_written = False
    for stmt in walk.statements(binding.program.body):
        # A loop counts as one step: its later writes come before its next trip's reads.
        if not walk.bodies(stmt) or isinstance(stmt, For | Loop):
            accesses = list(walk.accesses((stmt,)))
            has_written |= any(a.array in group and not isinstance(a, Load) for a in accesses)
            if has_written and any(a.array in arrays for a in accesses):
                return False
    return True


def _rebase(
    binding: Binding, group: list[Array], main: Array, data: dict[Array, Any], write: Access
) -> Binding:
    """Turn the views into index arithmetic on one flat array that spans them all."""
    origin, size = data[main].ctypes.data, main.type.itemsize
    steps = [step for a in group for step in (data[a].ctypes.data - origin, *data[a].strides)]
    unit = math.gcd(*steps) or size
    if any(data[array].dtype != data[main].dtype for array in group) or unit < size:
        names = " and ".join(f"'{array.name}'" for array in group)
        raise refusal(
            write.at,
            f"{names} share memory as different types, and the kernel may read what it has written",
            "Pass a copy of the one that is read.",
        )
    bounds = [np.lib.array_utils.byte_bounds(data[array]) for array in group]
    start, end = min(low for low, _ in bounds), max(high for _, high in bounds)
    flat = Array(" and ".join(array.name for array in group), main.type, 1)
    view = View(
        binding.view(main).argument, ((end - size - start) // unit + 1,), (unit,), size, start - origin, True
    )
    binding = binding.with_array(flat, view)
    weights: dict[Array, list[Expr]] = {}
    for array in group:
        for k, step in enumerate((data[array].ctypes.data - start, *data[array].strides)):
            binding, var = binding.with_scalar(f"{array.name} step {k}", step // unit)
            weights.setdefault(array, []).append(var)

    def flatten(stmt: Access) -> tuple[Array, tuple[Expr, ...]] | None:
        if stmt.array not in group:
            return None
        position, *strides = weights[stmt.array]
        for index, stride in zip(stmt.index, strides, strict=True):
            position = build.op("add", position, build.op("mul", index, stride))
        return flat, (position,)

    return binding.with_accesses(flatten)
