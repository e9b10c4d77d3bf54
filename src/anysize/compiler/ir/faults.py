"""The error that a failed `Check` raises, on a device or in the interpreter."""

import string
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Check, Expr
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


def _word_sizes(rank: int) -> list[int]:
    """How many of the item's indices each word holds. A check has two words to spare."""
    return [count for count in (-(-rank // 2), rank // 2) if count]


def with_item(check: Check, index: Sequence[Expr]) -> Check:
    """Its message also names the work item. Indices that share a word have 32 bits each, or 21."""
    words, given = [], iter(index)
    for count in _word_sizes(len(index)):
        word = next(given)
        for own in islice(given, count - 1):
            word = build.op("add", build.op("mul", word, build.const(2 ** (64 // count))), own)
        words.append(word)
    return replace(check, values=(*check.values, *words), item_rank=len(index))


def without_item(check: Check) -> Check:
    return replace(check, values=check.values[: -len(_word_sizes(check.item_rank))], item_rank=0)


def _item_in(words: Sequence[Number], rank: int) -> tuple[int, ...]:
    index: list[int] = []
    for word, count in zip(map(int, words), _word_sizes(rank), strict=True):
        base, own = 2 ** (64 // count), list[int]()
        for _ in range(count - 1):
            word, rest = divmod(word + base // 2, base)  # an index of a grid with an origin may be negative
            own.insert(0, rest - base // 2)
        index += word, *own
    return tuple(index)


def error_of(check: Check, values: Sequence[Number]) -> Exception:
    problem = _Formatter().format(check.message, *values)
    if rank := check.item_rank:
        item = _item_in(values[-len(_word_sizes(rank)) :], rank)
        problem += f", in work item {item if rank > 1 else item[0]}"
    return check.error(check.at.describe(problem))
