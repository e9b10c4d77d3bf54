"""Byte counts as people write and read them, and lengths that suit a cache."""

import math
import re
from numbers import Integral

CACHE_LINE = 64

_PREFIXES = "kmgtp"
_SIZE = re.compile(rf"(\d+\.?\d*|\.\d+)\s*(?:([{_PREFIXES}])(i?)(b?)|b?)", re.IGNORECASE)


def parse_size(size: int | str) -> int:
    """Bytes from an int or a string. "MiB" and a bare "M" are powers of 1024, "MB" a power of 1000."""
    count = 0
    if isinstance(size, Integral) and not isinstance(size, bool):
        count = int(size)
    elif isinstance(size, str) and (match := _SIZE.fullmatch(size.strip())):
        number, prefix, binary, unit = match.groups()
        base = 1000 if unit and not binary else 1024
        scaled = float(number) * (base ** (_PREFIXES.index(prefix.lower()) + 1) if prefix else 1)
        count = int(scaled) if math.isfinite(scaled) else 0
    if count <= 0:
        raise ValueError(f"{size!r} is not a size: give a positive number of bytes, or such as '256MiB'")
    return count


def format_size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024:
            return f"{count:.4g} {unit}"
        count /= 1024
    return f"{count:.4g} PiB"


def in_odd_lines(length: int, per_line: int) -> int:
    """`length` padded to an odd number of cache lines. Rows that far apart spread over the cache's sets."""
    return (-(-length // per_line) | 1) * per_line
