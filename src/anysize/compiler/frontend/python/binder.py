"""Matching the arguments of a launch to a translation of the kernel, which is made if there is none."""

import copy
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from anysize.compiler.frontend.python import arguments, source, structures
from anysize.compiler.frontend.python.arguments import (
    FLOAT,
    INT,
    NUMPY_SCALARS,
    PLAIN_ARRAYS,
    ArgumentTypeError,
)
from anysize.compiler.frontend.python.assumptions import Assumptions
from anysize.compiler.frontend.python.captures import Captures
from anysize.compiler.frontend.python.parameters import ArgumentType
from anysize.compiler.frontend.python.translate import Request, Spread, translate
from anysize.compiler.ir import walk
from anysize.compiler.ir.call import MAX_RANK, Call, Shape
from anysize.compiler.ir.nodes import Load, Program
from anysize.compiler.ir.types import Number, Type
from anysize.errors import Location

_OTHER_SCALARS = int, float, complex, np.generic, tuple, list
_MAX_SIGNATURES = 256
_MAX_VERSIONS = 32  # of one signature, which differ in captured values or in short lengths
# One for all kernels, so that a kernel holds no lock and can be pickled. A property that a kernel reads
# may launch another kernel, so it is re-entrant.
_translating = threading.RLock()


@dataclass(frozen=True, slots=True)
class _Version:
    program: Program
    captures: Captures
    # The first write to each array argument that has one.
    writes: dict[str, Location]
    assumed: Assumptions | None

    def serves(self, arrays: Sequence[Any]) -> bool:
        return self.captures.unchanged() and (self.assumed is None or self.assumed.fit(arrays))


class Binder:
    """Makes the `Call` of each launch of one kernel. `bind` is on the path of every launch."""

    def __init__(
        self,
        function: FunctionType,
        floats: Type | None = None,
        fastmath: bool = False,
        groups: tuple[Shape, ...] = (),
        disjoint: tuple[str, ...] = (),
    ) -> None:
        source.remember(function)
        self._function = function
        self._floats = floats
        self._fastmath = fastmath
        self._groups = groups
        self._disjoint = disjoint
        self._spread: Spread | None = None
        self._take(arguments.Parameters(function))
        if unknown := [name for name in disjoint if name.split(".")[0] not in self._parameters.names]:
            raise arguments.ArgumentValueError(
                f"disjoint= names '{unknown[0]}', but {function.__name__}() takes ({', '.join(self._parameters.names)})"
            )

    def _take(self, parameters: arguments.Parameters) -> None:
        self._parameters = parameters
        self._plain_count = len(parameters.names) if len(parameters.names) == parameters.positional else -1
        # The version used last comes first. A tuple is replaced whole, so reading needs no lock.
        self._versions: dict[Hashable, tuple[_Version, ...]] = {}

    def flatten(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[structures.Layout | None, ...], list[Any]]:
        """How the arguments are built, and the numbers and arrays inside them."""
        leaves: list[Any] = []
        layouts = tuple(
            [structures.flatten(value, leaves) for value in self._parameters.converted(args, kwargs)]
        )
        return layouts, leaves

    @property
    def names(self) -> tuple[str, ...]:
        return self._parameters.names

    @property
    def has_structured_defaults(self) -> bool:
        return any(map(structures.is_structure, self._parameters.defaults.values()))

    def spread(self, layouts: tuple[structures.Layout | None, ...], steps: Shape) -> "Binder":
        """One that takes what `flatten` gives, and then the first index along each axis that has a step."""
        other = copy.copy(self)
        other._versions = {}
        other._spread = Spread(dict(zip(self._parameters.names, layouts, strict=True)), steps)
        other._take(self._parameters.flattened(layouts, [f"origin {axis}" for axis in range(len(steps))]))
        return other

    def bind(self, grid: Shape, args: tuple[Any, ...], kwargs: dict[str, Any], reducing: bool) -> Call:
        parameters = self._parameters
        values: Sequence[Any] = args
        if kwargs or len(args) != self._plain_count or parameters.annotated:
            values = parameters.converted(args, kwargs)

        types: list[ArgumentType] = []
        arrays: list[Any] = []
        scalars: list[Number] = []
        unusual: tuple[int, ...] = ()
        for value in values:
            kind = type(value)
            if kind is np.ndarray and (ranks := PLAIN_ARRAYS.get(value.dtype)) and value.ndim <= MAX_RANK:
                arrays.append(value)
                types.append(ranks[value.ndim])
            elif kind is float or (kind is int and -(2**63) <= value < 2**63):
                scalars.append(value)
                types.append(FLOAT if kind is float else INT)
            elif kind in NUMPY_SCALARS:
                scalars.append(value.item())
                types.append(NUMPY_SCALARS[kind])
            else:
                unusual += (len(types),)
                types.append(arguments.add(parameters.label(len(types)), value, arrays, scalars))

        key = (len(grid), reducing, *types)
        versions = self._versions.get(key)
        if versions and versions[0].serves(arrays):
            version = versions[0]
        else:
            version = self._other_version(key, types, arrays, len(grid), reducing)
        for position in unusual:
            self._refuse_lost_writes(version, position, values[position])
        call = Call(version.program, grid, arrays, scalars, self._groups)
        call.is_current, call.captured = version.captures.unchanged, version.captures.values
        call.scalars_of = self.scalars_of
        return call

    def scalars_of(self, args: tuple[Any, ...]) -> list[Number] | None:
        parameters = self._parameters
        values: Sequence[Any] = args
        if len(args) != self._plain_count or parameters.annotated:
            values = parameters.converted(args, {})
        scalars: list[Number] = []
        for value in values:
            kind = type(value)
            if kind is float or kind is bool or (kind is int and -(2**63) <= value < 2**63):
                scalars.append(value)
            elif kind in NUMPY_SCALARS:
                scalars.append(value.item())
            elif isinstance(value, _OTHER_SCALARS):
                return None
        return scalars

    def _other_version(
        self, key: Hashable, types: list[ArgumentType], arrays: list[Any], rank: int, reducing: bool
    ) -> _Version:
        with _translating:
            known = self._versions.get(key, ())
            version = next((v for v in known if v.serves(arrays)), None)
            if version is None:
                parameters = dict(zip(self._parameters.names, types, strict=True))
                request = Request(
                    self._function,
                    parameters,
                    rank,
                    reducing,
                    self._floats,
                    self._fastmath,
                    arrays,
                    self._spread,
                    self._disjoint,
                )
                program, captures, assumed = translate(request)
                writes = [a for a in walk.accesses(program.body) if not isinstance(a, Load)]
                first_writes = {w.array.name: w.at for w in reversed(writes) if w.array.space == "global"}
                version = _Version(program, captures, first_writes, assumed or None)
            self._versions[key] = (version, *(v for v in known if v is not version))[:_MAX_VERSIONS]
            if len(self._versions) > _MAX_SIGNATURES:
                del self._versions[next(iter(self._versions))]
            return version

    def _refuse_lost_writes(self, version: _Version, position: int, value: Any) -> None:
        write = version.writes.get(self._parameters.names[position])
        if write and not arguments.reaches_its_owner(value):
            raise ArgumentTypeError(
                write.describe(
                    f"{self._parameters.label(position)} is written, "
                    f"but a {type(value).__name__} can only be an input",
                    "Pass a NumPy array, and copy the result from it.",
                )
            )
