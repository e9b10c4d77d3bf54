"""Calling a filter's function, and learning beforehand what it will give."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

import anysize as az
from anysize.array.array import Array
from anysize.array.axes import Role
from anysize.cli.filter_names import Filter
from anysize.cli.filter_syntax import Neighbourhood
from anysize.cli.mistakes import naming_mistakes
from anysize.compiler.ir.call import Shape
from anysize.launch.dispatch import recording
from anysize.opkit import labels

# The parameters whose array goes with the image, element by element.
_PAIRED = ("mask", "markers")


@dataclass(frozen=True)
class Call:
    """A filter whose arguments are as its function takes them, for pages with so many axes."""

    filter: Filter
    arguments: dict[str, Any]
    rank: int

    @classmethod
    def of(cls, filter: Filter, roles: Sequence[Role], files: dict[Path, Array]) -> Self:
        def value_of(key: str, value: Any) -> Any:
            if isinstance(value, Neighbourhood):
                return value.of_rank(len(roles))
            if key == "axis" and isinstance(value, str):
                if value.lower() not in (letters := [role.value for role in roles]):
                    raise az.Error(f"{filter.name}: the axis {value!r} is not among those of --axes")
                return letters.index(value.lower())
            return files[value] if isinstance(value, Path) else value

        return cls(filter, {key: value_of(key, value) for key, value in filter.arguments.items()}, len(roles))

    @property
    def paired(self) -> dict[str, Array]:
        return {
            key: each for key, each in self.arguments.items() if key in _PAIRED and isinstance(each, Array)
        }

    def __call__(self, image: Any, **more: Any) -> Any:
        """Of several results, the first is the image."""
        with naming_mistakes(self.filter.name):
            result = self.filter.function(image, **self.arguments | more)
        return result[0] if isinstance(result, tuple) else result

    def shape(self, page: Shape) -> Shape:
        if not (shape_of := self.filter.shape_of):
            return page
        with naming_mistakes(self.filter.name):
            bound = inspect.signature(self.filter.function).bind(np.broadcast_to(0, page), **self.arguments)
            bound.apply_defaults()
            return shape_of(bound.arguments)

    def dtype(self, given: np.dtype) -> Any:
        """The function is tried on an empty array, which also finds most mistakes before any work is done."""
        if self.filter.shape_of:  # its result need not be empty
            with naming_mistakes(self.filter.name):
                return np.dtype(self.arguments.get("output", given))
        nothing = (0,) * self.rank
        others = {key: np.empty(nothing, each.dtype) for key, each in self.paired.items()}
        declaration = self.filter.declaration
        result: Any = None
        if not declaration or declaration.result.label is labels.same:
            with az.using("python"), recording():  # which keeps the trial out of the summary
                result = self(np.empty(nothing, given), **others)
        if getattr(result, "shape", None) != nothing or result.dtype.kind not in "biuf":
            raise az.Error(
                f"{self.filter.name} gives no real image on the same axes. For a table, use `anysize measure`"
            )
        return np.dtype(result.dtype)

    @cached_property
    def keeps_units(self) -> bool:
        """Whether its results are values of the same kind as the image's, as neither labels nor a mask are."""
        by_default = replace(
            self, arguments={key: each for key, each in self.arguments.items() if key != "output"}
        )
        try:
            return bool(by_default.dtype(np.dtype(np.float32)) == np.float32)
        except az.Error:
            return False

    def gain(self) -> float:
        """What it makes of a flat picture of ones. That is 0 for a derivative."""
        with recording():
            edges = {"mode": "nearest"} if "mode" in self.arguments else {}
            return float(self(np.ones((1,) * self.rank), **edges).item())
