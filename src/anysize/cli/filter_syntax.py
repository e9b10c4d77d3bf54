"""How a chain of filters is written: `gaussian:sigma=1x2x2:mode=nearest,threshold:otsu,label`."""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import typer

# A separator, or else a stretch in which none counts.
_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|[][(),:]""")
_ASSIGNMENT = re.compile(r"\s*([A-Za-z_]\w*)\s*=(.*)", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None}
_NEIGHBOURHOOD = re.compile(r"(box|disk|ball)(\d{1,3})")


@dataclass(frozen=True, slots=True)
class Written:
    """One filter. Each argument is a name, or None if it goes by its position, and the text of its value."""

    name: str
    arguments: list[tuple[str | None, str]]


@dataclass(frozen=True, slots=True)
class Neighbourhood:
    """A footprint or a structuring element, for any number of axes."""

    is_round: bool
    size: int  # a ball's radius, or a box's side

    def of_rank(self, rank: int) -> np.ndarray:
        if not self.is_round:
            return np.ones((self.size,) * rank, bool)
        steps = np.ix_(*[np.arange(-self.size, self.size + 1)] * rank)
        return np.asarray(sum(step**2 for step in steps) <= self.size**2)


def split_chain(text: str) -> list[Written]:
    """An assignment after a comma still belongs to the filter before it, as in `gaussian:sigma=2,truncate=3`."""
    filters: list[Written] = []
    for part in _split(text, ","):
        pieces = _split(part, ":")
        if not (filters and _ASSIGNMENT.fullmatch(pieces[0])):
            filters.append(Written(pieces.pop(0).strip().lower().replace("-", "_"), []))
        for piece in pieces:
            named = _ASSIGNMENT.fullmatch(piece)
            filters[-1].arguments.append((named[1], named[2].strip()) if named else (None, piece.strip()))
    return filters


def _split(text: str, separator: str) -> list[str]:
    """Except between quotes or brackets."""
    parts, start, depth = [], 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "([") - (token[0] in ")]")
        if token[0] == separator and not depth:
            parts.append(text[start : token.start()])
            start = token.end()
    if depth:
        raise typer.BadParameter(f"the brackets in {text!r} do not pair off")
    return [*parts, text[start:]]


def parse_value(text: str) -> Any:
    """A number, numbers such as `1x2x2`, a neighbourhood, a Python literal, a file's `Path`, or else a word."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if shape := _NEIGHBOURHOOD.fullmatch(text.lower()):
        return Neighbourhood(shape[1] != "box", int(shape[2]))
    try:
        numbers = tuple(map(_number, re.split("[xX×]", text)))
        return numbers if numbers[1:] else numbers[0]
    except ValueError:
        pass
    if text.startswith(("(", "[")):
        try:
            return ast.literal_eval(text)
        except (ValueError, SyntaxError, TypeError):
            raise typer.BadParameter(f"{text} is not a list of numbers, such as [1,2,2]") from None
    word = text.strip("'\"")
    return Path(word) if re.search(r"[./\\]", word) else word


def _number(text: str) -> int | float:
    try:
        return int(text)
    except ValueError:
        return float(text)
