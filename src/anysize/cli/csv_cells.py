"""Single cells of a CSV file. A ValueError says what is wrong with the text."""

import re

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
# A thousand and a bit, or one and a bit.
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_MOST_STEPS = 2**30
_KINDS = {"call": "call", "c": "call", "put": "put", "p": "put"}
_STYLES = dict.fromkeys(("american", "true", "yes", "y", "1"), True)
_STYLES |= dict.fromkeys(("european", "false", "no", "n", "0"), False)


def decimal_mark(text: str) -> str | None:
    """The number's point or comma, unless that could be a thousands separator."""
    digits = _digits(text)
    is_clear = _NUMBER.fullmatch(digits) and not _AMBIGUOUS.fullmatch(digits)
    return next((mark for mark in ".," if is_clear and mark in digits), None)


def number(text: str, mark: str | None, percent: bool) -> float:
    """`mark` is the file's decimal mark, if any of its numbers shows it."""
    digits = _digits(text)
    if text.endswith("%") and not percent:
        raise ValueError("cannot be a percentage")
    if _AMBIGUOUS.fullmatch(digits) and (mark is None or mark not in digits):
        units, separator, rest = re.split("([.,])", digits)
        raise ValueError(
            f"could be {units}{rest}, with a thousands separator, or the decimal {float(f'{units}.{rest}'):g}. "
            f"Write {units}{rest} or {units}{mark or separator}{rest}0"
        )
    if not _NUMBER.fullmatch(digits) or ("." if mark == "," else ",") in digits:
        raise ValueError(f"is not a number such as 1234{mark or '.'}5, with no unit or thousands separator")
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
