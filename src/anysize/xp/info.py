"""The namespace's types, and what it says of itself."""

import sys
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.expression.elementwise import as_array

VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"


def namespace(version: str | None) -> ModuleType:
    if version not in (None, *VERSIONS):
        raise ValueError(f"the Array API has no version {version!r}: give one of {', '.join(VERSIONS)}")
    return sys.modules["anysize.xp"]


def dtype_of(value: Any) -> Any:
    """A Python number or a type stays as it is."""
    return value.dtype if isinstance(value, az.Array) else value


def astype(x: Any, dtype: Any, /, *, copy: bool = True, device: Any = None) -> Any:
    return as_array(x).astype(dtype, copy=copy).to_device(device)


def can_cast(from_: Any, to: Any, /, casting: Any = "safe") -> bool:
    return bool(np.can_cast(dtype_of(from_), to, casting))


def result_type(*arrays_and_dtypes: Any) -> np.dtype:
    return np.result_type(*map(dtype_of, arrays_and_dtypes))


class FloatInfo(NamedTuple):
    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: np.dtype


def finfo(type: Any, /) -> FloatInfo:
    info = np.finfo(dtype_of(type))
    return FloatInfo(info.bits, *map(float, (info.eps, info.max, info.min, info.smallest_normal)), info.dtype)  # type: ignore[call-arg,arg-type]


def iinfo(type: Any, /) -> Any:
    return np.iinfo(dtype_of(type))


class NamespaceInfo:
    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> az.Device:
        return az.device()

    def devices(self) -> tuple[az.Device, ...]:
        return tuple(dict.fromkeys((az.device(), *az.devices())))

    def default_dtypes(self, *, device: Any = None) -> dict[str, np.dtype]:
        kinds = {"real floating": float, "complex floating": complex, "integral": int, "indexing": int}
        return {kind: np.dtype(type) for kind, type in kinds.items()}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, np.dtype]:
        every = {name: np.dtype(name) for name in _DTYPES.split()}
        return {name: dtype for name, dtype in every.items() if kind is None or np.isdtype(dtype, kind)}
