"""A trace as a Python function, from its inputs to a copy of its result with their numbers in it."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping
from functools import partial
from types import FunctionType, MethodType, NoneType
from typing import Any

from anysize.symbolic.numbers import Symbolic, spelt, symbol, symbols_in
from anysize.symbolic.trace import OPEN, Trace

_ATOMS = NoneType, bool, int, float, str, bytes, type


class Tracing:
    """`inputs` are numbers in nested tuples. Those that are as in all the `earlier` inputs are taken not to vary."""

    def __init__(self, inputs: tuple, earlier: list[tuple]) -> None:
        self.trace = Trace()
        self._names = itertools.count()
        self._guards: list[str] = []
        self._used: set[int] = set()
        self._by_history: dict[tuple, Any] = {}
        self._pattern, self.inputs = self._bind(inputs, earlier)

    def __enter__(self) -> "Tracing":
        if OPEN.get():
            raise RuntimeError("a trace cannot be made inside another")
        OPEN.set(self.trace)
        return self

    def __exit__(self, *_: object) -> None:
        OPEN.set(None)

    def _bind(self, value: Any, earlier: list[Any]) -> tuple[str, Any]:
        """The target to unpack it into, and the same with symbols."""
        if type(value) is tuple and any(each != value for each in earlier):
            parts = [self._bind(part, [each[k] for each in earlier]) for k, part in enumerate(value)]
            return f"({''.join(f'{name}, ' for name, _ in parts)})", tuple(part for _, part in parts)
        history = type(value), value, *earlier
        # Numbers that have always been equal, as a grid and an array's shape, share a symbol. That saves guards.
        if (
            history in self._by_history
            or type(value) not in (int, float)
            or all(each == value for each in earlier)
        ):
            value = self._by_history.get(history, value)
            name = f"given{next(self._names)}"
            self._guards.append(f"{name} == {spelt(value, self.trace)}")
            return name, value
        variable = self.trace.input()
        self._guards.append(f"type(v{variable}) is {type(value).__name__}")
        self._by_history[history] = symbol(self.trace, variable, value)
        return f"v{variable}", self._by_history[history]

    def function(
        self, result: object, shared: tuple[type, ...] = (), stand_ins: Mapping[int, object] | None = None
    ) -> Callable[[tuple], Any]:
        """It gives None for inputs that fail a guard. It may only be given those that the earlier functions passed.

        Objects of the `shared` types hold no symbol. `stand_ins` take the place of some others, by their `id`.
        """
        copier = _Copier(self.trace, (*_ATOMS, *shared), stand_ins or {})
        name = copier.name_of(result)
        self._used = {variable for variable, _, _ in self.trace.steps(frozenset(copier.variables))}
        lines = [
            f"{self._pattern} = inputs",
            *(f"if not {guard}: return None" for guard in self._guards),
            *self.trace.statements(frozenset(copier.variables)),
            *copier.lines,
            f"return {name}",
        ]
        self._guards = []
        namespace = dict(self.trace.namespace)
        exec("\n    ".join(["def traced(inputs):", *lines]), namespace)
        return namespace["traced"]  # type: ignore[no-any-return]

    def last_uses(self, inputs: tuple) -> bool:
        """Whether the function that was made last looks at any of these inputs."""
        wanted = {variable for each in symbols_in(inputs) for variable in each.variables}
        return not wanted.isdisjoint(self._used)


class _Copier:
    """Writes the statements that make a result anew. The parts that hold no symbol are shared with it."""

    def __init__(self, trace: Trace, shared: tuple[type, ...], stand_ins: Mapping[int, object]) -> None:
        self._trace, self._shared, self._stand_ins = trace, shared, stand_ins
        self.lines: list[str] = []
        self.variables: set[int] = set()
        self._made: dict[int, tuple[object, str | None]] = {}
        self._names: dict[str, str] = {}

    def name_of(self, value: Any) -> str:
        if name := self._copy(value):
            return name
        # The copy's owner may change it.
        return self._trace.name_of(value) + ".copy()" * (type(value) in (list, dict, set))

    def _copy(self, value: Any) -> str | None:
        """The name of its copy, if it needs one."""
        value = self._stand_ins.get(id(value), value)
        if isinstance(value, Symbolic):
            return self._number(value)
        if isinstance(value, self._shared):
            return None
        if id(value) not in self._made:
            pattern, parts = self._recipe(value)
            name = None
            if [part for part in parts if self._copy(part)]:
                name = self._assigned(pattern.format(*map(self.name_of, parts)), type(value) is tuple)
            self._made[id(value)] = value, name
        return self._made[id(value)][1]

    def _number(self, number: Symbolic) -> str:
        if number.trace is self._trace:
            self.variables |= number.variables
        return self._assigned(spelt(number, self._trace), is_immutable=True)

    def _assigned(self, formula: str, is_immutable: bool) -> str:
        if not (is_immutable and formula in self._names):
            self._names[formula] = f"made{len(self.lines)}"
            self.lines.append(f"{self._names[formula]} = {formula}")
        return self._names[formula]

    def _recipe(self, value: Any) -> tuple[str, list[Any]]:
        """An expression that makes the object, with a place for each of its parts."""
        kind = type(value)
        if kind in (tuple, list, set, frozenset):
            items = f"({'{}, ' * len(value)})"
            return items if kind is tuple else f"{kind.__name__}({items})", list(value)
        if kind is dict:
            return f"{{{{{'{}: {}, ' * len(value)}}}}}", [part for pair in value.items() for part in pair]
        if isinstance(value, tuple):
            return f"tuple.__new__({{}}, ({'{}, ' * len(value)}))", [kind, *value]
        if kind is MethodType:
            return f"{{}}.{value.__name__}", [value.__self__]
        if kind is FunctionType and not value.__closure__:
            return "", []
        if kind is partial:
            return _call_recipe(partial, [value.func, *value.args], value.keywords)
        if "__dataclass_fields__" in vars(kind):  # a subclass may have more parts
            given = [field for field in dataclasses.fields(value) if field.init]
            keywords = {field.name: getattr(value, field.name) for field in given if field.kw_only}
            return _call_recipe(kind, [getattr(value, f.name) for f in given if not f.kw_only], keywords)
        raise TypeError(f"a {kind.__name__} may hold symbols, and cannot be copied")


def _call_recipe(function: Any, args: list[Any], keywords: Mapping[str, Any]) -> tuple[str, list[Any]]:
    places = ["{}"] * len(args) + [f"{name}={{}}" for name in keywords]
    return f"{{}}({', '.join(places)})", [function, *args, *keywords.values()]
