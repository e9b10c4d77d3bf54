"""The error that a failed `Check` raises, on a device or in the interpreter."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from anysize.compiler.ir.nodes import Check
from anysize.compiler.ir.types import Number


class _Formatter(string.Formatter):
    """A device reports only integers. `{!f}`, `{!d}`, `{!u}` and `{!b}` take one for the bits of another type."""

    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if conversion is None:
            return value
        bits = np.array(int(value) % 2**64, np.uint64)
        if conversion == "f":
            return bits.astype(np.uint32).view(np.float32)[()]
        return (
            bits.view(np.float64).item()
            if conversion == "d"
            else bool(bits)
            if conversion == "b"
            else int(bits)
        )

    def format_field(self, value: Any, format_spec: str) -> Any:
        return format(value, format_spec) if format_spec else str(value)


def error_of(check: Check, values: Sequence[Number]) -> Exception:
    return check.error(check.at.describe(_Formatter().format(check.message, *values)))
