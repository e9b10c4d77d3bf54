"""Alias resolution: arguments that share memory become one array, so that analysis sees which accesses can meet."""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Protocol, Self

import numpy as np

from anysize.compiler.analysis.footprint import whole_region
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Access, Array, Expr, For, Load, Loop
from anysize.compiler.passes.binding import Binding, View
from anysize.errors import KernelError, refusal


class Memory(Protocol):
    """All that the compiler may ask about one argument of a launch."""

    @property
    def view(self) -> View: ...

    def interleaves(self, other: Self) -> bool:
        """Whether the stretches of addresses that the two span overlap, even if no element is in both."""

    def changes(self, other: Self) -> bool:
        """Whether writing to this may change the other."""

    def changes_elsewhere(self, other: Self) -> bool:
        """The same, by way of something that addresses do not show, such as a file."""

    def identity(self) -> Hashable:
        """Equal for two arguments that are the very same view."""

    def location(self) -> tuple[int, np.dtype]:
        """For one that interleaves with another: the address of its first element, and its dtype."""

    def why_unwritable(self) -> tuple[str, str] | None:
        """A clause that says why a kernel may not write to it, and the cure."""


class BadOutput(KernelError, ValueError):
    """Also a ValueError, which is what NumPy raises for a read-only array."""


def resolve_aliases(binding: Binding, arguments: Sequence[Memory]) -> Binding:
    accesses = [stmt for stmt in walk.accesses(binding.program.body) if stmt.array.space == "global"]
    writes: dict[Array, Access] = {stmt.array: stmt for stmt in accesses if not isinstance(stmt, Load)}
    used = list(dict.fromkeys(stmt.array for stmt in accesses))
    data = {array: arguments[binding.view(array).argument] for array in used}
    for array, write in writes.items():
        if why := data[array].why_unwritable():
            raise BadOutput(write.at.describe(f"the kernel writes to '{array.name}', {why[0]}", why[1]))

    def overlap(a: Array, b: Array) -> bool:
        return any(one in writes and data[one].changes(data[other]) for one, other in ((a, b), (b, a)))

    def elsewhere(a: Array, b: Array) -> bool:
        pairs = (a, b), (b, a)
        return any(one in writes and data[one].changes_elsewhere(data[other]) for one, other in pairs)

    for family in _connected(used, lambda a, b: data[a].interleaves(data[b]) or elsewhere(a, b)):
        groups = _connected(family, overlap)
        if all(_can_merge(binding, group, data, writes) for group in groups):
            for group in groups:
                binding = _merge(binding, group, data, writes)
            continue
        if any(itertools.starmap(elsewhere, itertools.combinations(family, 2))):
            raise _overlap_refusal(family, writes)
        # The flat array spans the gaps of its views too, so it must take in whatever is written there.
        group = [array for array in family if array in writes or any(array in group for group in groups)]
        main = next(array for array in group if array in writes)
        binding = _rebase(binding, group, main, data, writes[main])
    return binding


def _overlap_refusal(family: list[Array], writes: dict[Array, Access]) -> KernelError:
    names = " and ".join(f"'{array.name}'" for array in family)
    return refusal(
        next(writes[array] for array in family if array in writes).at,
        f"{names} are overlapping parts of one file or array, and the kernel may use one after writing to the other",
        "Write to another file, or pass the same object for both.",
    )


def _connected(arrays: list[Array], tied: Callable[[Array, Array], bool]) -> list[list[Array]]:
    """The sets, of two or more, that `tied` joins directly or through others."""
    groups: list[list[Array]] = []
    for array in arrays:
        joined = [group for group in groups if any(tied(array, other) for other in group)]
        groups = [group for group in groups if group not in joined]
        groups.append([*(other for group in joined for other in group), array])
    return [group for group in groups if len(group) > 1]


def _twins(group: list[Array], data: dict[Array, Memory], writes: dict[Array, Access]) -> list[Array]:
    """The first array that is written, and those that are the very same view."""
    main = next(array for array in group if array in writes)
    place = data[main].identity()
    return [main, *(array for array in group if array != main and data[array].identity() == place)]


def _can_merge(
    binding: Binding, group: list[Array], data: dict[Array, Memory], writes: dict[Array, Access]
) -> bool:
    others = [array for array in group if array not in _twins(group, data, writes)]
    return not others or (binding.program.isolated and _read_before_any_write(binding, others, group))


def _merge(
    binding: Binding, group: list[Array], data: dict[Array, Memory], writes: dict[Array, Access]
) -> Binding:
    """Twins become one array, and the other views are read from snapshots."""
    twins = _twins(group, data, writes)
    binding = binding.with_accesses(lambda stmt: (twins[0], stmt.index) if stmt.array in twins else None)
    views = [
        replace(view, copied=whole_region(view.shape)) if array in group and array not in twins else view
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
    binding: Binding, group: list[Array], main: Array, data: dict[Array, Memory], write: Access
) -> Binding:
    """Turn the views into index arithmetic on one flat array that spans them all."""
    address = {array: data[array].location()[0] for array in group}
    origin, size = address[main], main.type.itemsize
    steps = [step for a in group for step in (address[a] - origin, *data[a].view.strides)]
    unit = math.gcd(*steps) or size
    if len({data[array].location()[1] for array in group}) > 1 or unit < size:
        names = " and ".join(f"'{array.name}'" for array in group)
        raise refusal(
            write.at,
            f"{names} share memory as different types, and the kernel may read what it has written",
            "Pass a copy of the one that is read.",
        )
    bounds = [_byte_bounds(address[array], data[array].view) for array in group]
    start, end = min(low for low, _ in bounds), max(high for _, high in bounds)
    flat = Array(" and ".join(array.name for array in group), main.type, 1)
    view = View(
        binding.view(main).argument, ((end - size - start) // unit + 1,), (unit,), size, start - origin, True
    )
    binding = binding.with_array(flat, view)
    weights: dict[Array, list[Expr]] = {}
    for array in group:
        for k, step in enumerate((address[array] - start, *data[array].view.strides)):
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


def _byte_bounds(address: int, view: View) -> tuple[int, int]:
    spans = [stride * (n - 1) for stride, n in zip(view.strides, view.shape, strict=True)]
    return address + sum(min(s, 0) for s in spans), address + sum(max(s, 0) for s in spans) + view.itemsize
