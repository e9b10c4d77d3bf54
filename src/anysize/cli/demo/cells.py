"""Single cells of a table of options. A ValueError says what is wrong with the text."""

import re
from collections.abc import Iterable

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# A thousand and a bit, or one and a bit.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MOST_STEPS = 2**30
_KINDS = {"call": "call", "c": "call", "put": "put", "p": "put"}
_STYLES = dict.fromkeys(("american", "true", "yes", "y", "1"), True)
_STYLES |= dict.fromkeys(("european", "false", "no", "n", "0"), False)


def decimal_mark(texts: Iterable[str]) -> str:
    """The mark of most of the numbers that can be read only one way."""
    numbers = (_digits(text) for text in texts)
    clear = "".join(text for text in numbers if _NUMBER.fullmatch(text) and not _AMBIGUOUS.fullmatch(text))
    return "," if clear.count(",") > clear.count(".") else "."


def number(text: str, mark: str, percent: bool) -> float:
    digits = _digits(text)
    if text.endswith("%") and not percent:
        raise ValueError("cannot be a percentage")
    if not _NUMBER.fullmatch(digits) or ("," if mark == "." else ".") in digits:
        raise ValueError(f"is not a number such as 1234{mark}5, with no unit or thousands separator")
    return float(digits.replace(",", ".")) / (100 if text.endswith("%") else 1)


def _digits(text: str) -> str:
    return text.strip().removesuffix("%").rstrip().replace("−", "-")


def steps(text: str) -> int:
    whole = re.fullmatch(r"(\d+)([.,]00?)?", text)
    if not whole or not 1 <= int(whole[1]) <= _MOST_STEPS:
        raise ValueError(f"is not a whole number from 1 to {_MOST_STEPS}, with no thousands separator")
    return int(whole[1])


def kind(text: str) -> str:
    if text.lower() not in _KINDS:
        raise ValueError("is neither call nor put")
    return _KINDS[text.lower()]


def is_american(text: str) -> bool:
    if text.lower() not in _STYLES:
        raise ValueError("is not one of american, european, true, false, yes, no, 1, 0")
    return _STYLES[text.lower()]


def inert(text: str) -> str:
    """The cell, with an apostrophe before text that a spreadsheet would run as a formula."""
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(_digits(text))
    return f"'{text}" if is_formula else text
