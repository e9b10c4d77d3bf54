"""Telling the launches that go to Dask from the others, without importing it."""

import sys
from types import ModuleType
from typing import Any


def holds_dask(args: tuple, kwargs: dict[str, Any]) -> bool:
    return "dask.array" in sys.modules and any(map(_is_lazy, (*args, *kwargs.values())))


def _is_lazy(value: Any) -> bool:
    # An xarray object has the method whatever it holds.
    has_graph = hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None
    return has_graph or hasattr(type(value), "_is_deferred")


def cluster() -> ModuleType:
    try:
        from anysize.distribute import cluster
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != "dask":
            raise
        message = ".lazy needs Dask. In anysize's checkout, run: pip install '.[dask]'"
        raise ModuleNotFoundError(message, name="dask") from None
    return cluster
