"""Units of length and time. Each has one symbol here, however a format spells it."""

# Each symbol's size in metres or seconds, and its spellings. The first is the one that UDUNITS and OME-Zarr use.
_LENGTHS = {
    "km": (1e3, ("kilometer", "kilometre")),
    "m": (1.0, ("meter", "metre")),
    "cm": (1e-2, ("centimeter", "centimetre")),
    "mm": (1e-3, ("millimeter", "millimetre")),
    "µm": (1e-6, ("micrometer", "micrometre", "micron", "um", "μm", "\\u00b5m")),
    "nm": (1e-9, ("nanometer", "nanometre")),
    "Å": (1e-10, ("angstrom", "ångström", "\\u00c5", "\u212b")),
    "pm": (1e-12, ("picometer", "picometre")),
    "in": (0.0254, ("inch", "inches")),
    "ft": (0.3048, ("foot", "feet")),
}
_TIMES = {
    "h": (3600.0, ("hour", "hr")),
    "min": (60.0, ("minute",)),
    "s": (1.0, ("second", "sec")),
    "ms": (1e-3, ("millisecond", "msec")),
    "µs": (1e-6, ("microsecond", "usec", "us", "μs")),
    "ns": (1e-9, ("nanosecond",)),
}
_UNITS = _LENGTHS | _TIMES
_SYMBOLS = {name.lower(): symbol for symbol, (_, names) in _UNITS.items() for name in names}


def symbol_of(unit: str | None) -> str | None:
    """The symbol of a unit that is known here. Any other is left as it is."""
    if not unit or unit in _UNITS:
        return unit or None
    name = unit.lower()
    return _SYMBOLS.get(name) or _SYMBOLS.get(name.removesuffix("s")) or unit


def name_of(symbol: str) -> str:
    return _UNITS[symbol][1][0] if symbol in _UNITS else symbol


def is_length(symbol: str | None) -> bool:
    return symbol in _LENGTHS


def is_time(symbol: str | None) -> bool:
    return symbol in _TIMES


def converted(value: float | None, unit: str | None, to: str) -> float | None:
    """The value in another unit, or None if the two do not measure the same thing."""
    for units in (_LENGTHS, _TIMES):
        if value is not None and unit in units and to in units:
            return value if unit == to else value * units[unit][0] / units[to][0]
    return None
