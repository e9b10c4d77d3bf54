"""Dividing integers in float64, since vector units divide nothing else.

Below 2**51, a quotient that is not whole lies further from the next whole number than rounding can move it.
"""

from functools import cache, partial

from anysize.compiler.codegen.functions.expansions import Expansion, Value, trace, where
from anysize.compiler.ir.types import F64, I64, Type

DIVISIONS = {"div": "trunc", "rem": "trunc", "floordiv": "floor", "mod": "floor"}  # and how each rounds

_BOUND = 2**51
# Added to a whole number within the bound, this leaves that number in the low bits. AVX2 cannot convert longs.
_SHIFT, _SHIFT_BITS = 1.5 * 2.0**52, 0x4338000000000000


@cache
def division_expansion(name: str, type: Type) -> Expansion:
    return trace(partial(_divided, name), type, type)


def _divided(name: str, a: Value, b: Value) -> Value:
    quotient = _from_double((_to_double(a) / _to_double(b)).op(DIVISIONS[name]), a.type)
    result = where(b.equals(0), 0, quotient if name.endswith("div") else a - quotient * b)
    return result.only_if(_is_small(a) & _is_small(b)) if a.type.itemsize == 8 else result


def _is_small(a: Value) -> Value:
    return (a < _BOUND) & (a > -_BOUND) if a.type.kind == "i" else a < _BOUND


def _to_double(a: Value) -> Value:
    if a.type.itemsize < 8:
        return a.op("cast", type=F64)
    return (a + _SHIFT_BITS).op("bitcast", type=F64) - _SHIFT


def _from_double(whole: Value, type: Type) -> Value:
    return ((whole + _SHIFT).op("bitcast", type=I64) - _SHIFT_BITS).op("cast", type=type)
