"""The arrays that variables hold.

A variable that is given a new array keeps it in a *buffer* of its own, which is a private array. Its other names,
its slices and the helpers that it is passed to are views of that buffer, so a change through one shows in all.

A variable cannot point at one array or another at run time. Where its paths disagree, as `p` does after
`p = pos[i]` and `if bounced: p = -p`, it holds a copy on each. That differs from Python only if the copy or its
original then changes, and the one that would be out of date is refused.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from anysize.compiler.frontend.python.arrays import assignment, elements
from anysize.compiler.frontend.python.arrays.elements import shape_of
from anysize.compiler.frontend.python.emitter import Emitter, Restart
from anysize.compiler.frontend.python.values import (
    AnyArray,
    Complex,
    Index,
    LazyArray,
    Scalar,
    SmallArray,
    Tuple,
    Unusable,
    Value,
    View,
)
from anysize.compiler.ir import build

# A variable's name, followed by the positions that lead to a value inside its tuples.
Path = tuple[str | int, ...]
Bindings = dict[str, Value]


@dataclass(frozen=True, slots=True)
class Form:
    """What every array that a variable is given is converted to, so that they all fit one buffer."""

    shape: Index
    dtype: np.dtype
    weak: bool
    takes_numbers: bool  # as after `total = 0.0`, in a loop that adds rows


def arrays_in(value: Value, path: Path = ()) -> Iterator[tuple[Path, AnyArray]]:
    if isinstance(value, AnyArray):
        yield path, value
    elif isinstance(value, Tuple):
        for k, item in enumerate(value.items):
            yield from arrays_in(item, (*path, k))


def map_arrays(value: Value, change: Callable[[AnyArray], Value]) -> Value:
    if isinstance(value, Tuple):
        return replace(value, items=tuple(map_arrays(item, change) for item in value.items))
    return change(value) if isinstance(value, AnyArray) else value


def originals(array: AnyArray) -> frozenset[str]:
    """The names of the arrays whose memory Python would share with this one."""
    return array.copied_from | ({array.array.name} if isinstance(array, View) else set())


def copied(emit: Emitter, value: Value) -> Value:
    """With the elements of each small array, where Python would have the array itself."""

    def copy(array: AnyArray) -> Value:
        result = elements.loaded(emit, array)
        return replace(result, copied_from=originals(array)) if isinstance(result, SmallArray) else array

    return map_arrays(value, copy)


def needs_copies(values: Sequence[Value]) -> bool:
    """Whether their arrays must be read before one of the values can be chosen at run time."""
    return any(
        not all(isinstance(a, View) and isinstance(column[0], View) and a.is_like(column[0]) for a in column)
        and not all(map(_is_whole_argument, column))
        for column in zip(*([array for _, array in arrays_in(value)] for value in values), strict=False)
    )


def _is_whole_argument(array: AnyArray) -> bool:
    return isinstance(array, View) and array.array.space == "global" and not array.prefix


class Buffers:
    """Those of one scope's variables."""

    def __init__(self, emit: Emitter, scope: Hashable) -> None:
        self._emit, self._scope = emit, scope
        self._owners: dict[str, Path] = {}  # by the buffer's name

    def held(self, path: Path, value: Value, bindings: Bindings) -> Value:
        """What a variable holds once it is given this number or array."""
        emit, key = self._emit, (self._scope, path)
        if (form := emit.findings.forms.get(key)) and self._fits(value, form):
            dtype, weak = _common_type(emit, [value], form)
            return self._filled(path, value, Form(form.shape, dtype, weak, False), bindings)
        if isinstance(value, LazyArray):
            is_dear = value.has_loop and elements.is_uniform(emit, value.shape)
            if value.reads and not is_dear and key not in emit.findings.buffered:
                emit.has_copies = True
                return replace(value, variable=value.variable or key)
        elif not isinstance(value, SmallArray):
            return value
        return self._filled(
            path, value, Form(shape_of(emit, value), value.dtype, value.weak, False), bindings
        )

    def released(self, value: Value, names: Collection[str] | None = None) -> Value:
        """`value` in a form that outlasts assignments to these variables, or if none are named, the scope's end."""

        def release(array: AnyArray) -> Value:
            owner = self._owners.get(array.array.name) if isinstance(array, View) else None
            is_exposed = owner is not None and (names is None or owner[0] in names)
            if is_exposed and elements.is_small(array.shape):
                return elements.loaded(self._emit, array)
            is_pending = is_exposed or (isinstance(array, LazyArray) and array.reads and not array.variable)
            can_store = names is not None and (is_exposed or elements.is_uniform(self._emit, array.shape))
            if not (is_pending and can_store):
                return array
            # Nothing else can reach the copy, so it is a value like any new array.
            copy = elements.stored(self._emit, array)
            formula = partial(elements.element, self._emit, copy)
            return LazyArray(formula, copy.shape, copy.dtype, copy.weak, (), copied_from=copy.copied_from)

        return map_arrays(value, release)

    def remedy(self, path: Path, values: Sequence[Value]) -> Callable[[], None] | None:
        """For a variable whose paths disagree: what makes it hold copies, which is done only if it is read."""
        if isinstance(first := values[0], Tuple):
            rows = [
                value.items
                for value in values
                if isinstance(value, Tuple) and len(value.items) == len(first.items)
            ]
            columns = zip(*rows, strict=True) if len(rows) == len(values) else ()
            found = [self.remedy((*path, k), each) for k, each in enumerate(columns) if len(set(each)) > 1]
            return partial(_apply_all, [each for each in found if each]) if any(found) else None
        arrays = [value for value in values if isinstance(value, AnyArray) and value.shape]
        if all(map(_is_whole_argument, arrays)) or not all(
            isinstance(value, AnyArray | Scalar | Complex) for value in values
        ):
            return None
        return partial(self._hold_copies, path, values)

    def _hold_copies(self, path: Path, values: Sequence[Value]) -> None:
        emit, key = self._emit, (self._scope, path)
        shape, old = (
            next(filter(None, (shape_of(emit, value) for value in values))),
            emit.findings.forms.get(key),
        )
        takes_numbers = not all(isinstance(value, AnyArray) for value in values) or bool(
            old and old.takes_numbers
        )
        form = Form(shape, *_common_type(emit, values, old), takes_numbers)
        is_new = old is None or (old.shape == shape and old != form)
        if is_new and elements.is_uniform(emit, shape) and all(self._fits(value, form) for value in values):
            emit.findings.forms[key] = form
            emit.findings.unstable.clear()
            raise Restart

    def _fits(self, value: Value, form: Form) -> bool:
        if not isinstance(value, AnyArray):
            return form.takes_numbers and isinstance(value, Scalar | Complex)
        pairs = zip(shape_of(self._emit, value), form.shape, strict=False)
        is_equal = (a == b or self._emit.assumed.holds(build.op("eq", a, b)) for a, b in pairs)
        return len(value.shape) == len(form.shape) and all(is_equal)

    def _filled(self, path: Path, value: Value, form: Form, bindings: Bindings) -> View:
        emit, names = self._emit, self._emit.findings.buffer_names
        if (
            key := (self._scope, path, elements.room_for(emit, form.shape), form.dtype, form.weak)
        ) not in names:
            names[key] = emit.findings.unique("_".join(map(str, path))) + ".buffer"
        buffer = elements.new_buffer(emit, names[key], form.shape, form.dtype, form.weak)
        if buffer.array.name in self._owners:
            self._vacate(buffer, str(path[0]), bindings)
        self._owners[buffer.array.name] = path
        assignment.assign(emit, buffer, value)
        shared = originals(value) - {buffer.array.name} if isinstance(value, AnyArray) else frozenset()
        emit.has_copies = emit.has_copies or bool(shared)
        return replace(buffer, copied_from=shared)

    def _vacate(self, buffer: View, owner: str, bindings: Bindings) -> None:
        """The buffer is about to hold another array. After `old = v` and `v = v + d`, `old` needs a copy."""

        def unshared(array: AnyArray) -> Value:
            is_shared = buffer.array.name in array.copied_from
            return replace(array, copied_from=array.copied_from - {buffer.array.name}) if is_shared else array

        bindings.pop(owner, None)
        for name, value in list(bindings.items()):
            views = [
                (p, a)
                for p, a in arrays_in(value, (name,))
                if isinstance(a, View) and a.array == buffer.array
            ]
            remedies = [partial(self._hold_copies, path, [view]) for path, view in views]
            problem = f"'{name}' is a part of the array that '{owner}' held before"
            lost = Unusable(
                problem, f"Write .copy() where '{name}' is set.", partial(_apply_all, remedies), True
            )
            bindings[name] = lost if views else map_arrays(value, unshared)


def _apply_all(remedies: Sequence[Callable[[], None]]) -> None:
    for remedy in remedies:
        remedy()


def _common_type(emit: Emitter, values: Sequence[Value], form: Form | None) -> tuple[np.dtype, bool]:
    types = {(each.dtype, each.weak) for each in (*values, form) if isinstance(each, AnyArray | Form)}
    numbers = [value for value in values if isinstance(value, Scalar | Complex)]
    if len(types) == 1 and not numbers:
        return types.pop()
    kind, dtype = elements.common_type(emit, [*numbers, *(elements.sample(*type) for type in types)])
    return dtype, kind.weak


def before_write(emit: Emitter, place: View, scopes: Sequence[Bindings]) -> None:
    """See to the variables whose values would be out of date once `place` has changed."""
    if arguments := sorted(place.copied_from & emit.arguments):
        raise emit.refuse(
            f"'{place.name}' holds a copy of a part of '{arguments[0]}' here, which Python would change with it",
            f"Write .copy() after that part of '{arguments[0]}'. To change the part itself, assign to it.",
        )
    changed = originals(place)
    for bindings in scopes:
        for name, value in list(bindings.items()):
            for _, array in arrays_in(value):
                is_itself = isinstance(array, View) and array.array == place.array
                if isinstance(array, LazyArray) and any(
                    emit.assumed.may_overlap(read.view.array, place.array) for read in array.reads
                ):
                    problem = f"'{name}' is computed from '{place.name}', which has changed since"
                    cure = f"Use '{name}' before the change."
                    bindings[name] = Unusable(
                        problem, cure, partial(assignment.keep_in_buffer, emit, array), True
                    )
                elif (
                    not is_itself and (array.copied_from or place.copied_from) and changed & originals(array)
                ):
                    problem = f"'{name}' may be the same array as '{place.name}', which has changed since"
                    cure = "Write .copy() where the one is assigned from the other."
                    bindings[name] = Unusable(problem, cure, None, True)
