"""Counter-based random numbers: Philox4x32-10, of Salmon, Moraes, Dror and Shaw (SC11)."""

import math
from collections.abc import Sequence

from anysize import language
from anysize.compiler.frontend.python import draws
from anysize.compiler.frontend.python.conversions import element_type, integer
from anysize.compiler.frontend.python.emitter import Emitter
from anysize.compiler.frontend.python.intrinsics.registry import meaning_of
from anysize.compiler.frontend.python.values import NONE, Kind, Scalar, Tuple, Value, number
from anysize.compiler.ir import build
from anysize.compiler.ir.nodes import Expr, Grid
from anysize.compiler.ir.types import F32, FLOATS, U32, U64, Type

_ROUNDS = 10
_MULTIPLIERS = build.const(0xD2511F53, U32), build.const(0xCD9E8D57, U32)
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_FIRST = number(0)


def philox(emit: Emitter, counter: Sequence[Expr], key: Sequence[Expr]) -> list[Expr]:
    """Four random uint32 from a counter of four and a key of two."""
    words = [emit.pin(word) for word in counter]
    for turn in range(_ROUNDS):
        mixed = []
        for half, source in enumerate((2, 0)):
            multiplier = _MULTIPLIERS[source // 2]
            round_key = build.op("add", key[half], build.const(turn * _KEY_STEPS[half], U32))
            high = build.op("mul_hi", multiplier, words[source])
            mixed.append(emit.copy(build.op("xor", build.op("xor", high, words[source ^ 3]), round_key)))
            mixed.append(emit.copy(build.op("mul", multiplier, words[source])))
        words = list(mixed)
    return words


def _halves(emit: Emitter, value: Value, role: str) -> list[Expr]:
    if isinstance(value, Tuple) and len(value.items) == emit.rank and role == "the index":
        flat: Expr = build.const(0)
        for axis, item in enumerate(value.items):
            span = emit.op(
                "mul", Grid("shape", axis), build.const(abs(emit.origin[axis][1]) if emit.origin else 1)
            )
            flat = emit.op("add", emit.op("mul", flat, span), integer(emit, item, role))
        value = Scalar(flat)
    wide = value.expr if isinstance(value, Scalar) and value.type == U64 else integer(emit, value, role)
    bits = emit.pin(build.cast(wide, U64))
    return [build.cast(bits, U32), build.cast(build.op("shr", bits, build.const(32, U64)), U32)]


def _words(emit: Emitter, seed: Value, index: Value, draw: Value, stream: int = 0) -> list[Expr]:
    """`stream` is the top bit of the counter, which keeps the two distributions from sharing their bits."""
    key = [emit.pin(half) for half in _halves(emit, seed, "the seed")]
    *counter, top = _halves(emit, index, "the index") + _halves(emit, draw, "the draw")
    words = philox(emit, [*counter, build.op("xor", top, build.const(stream << 31, U32))], key)
    draws.note(emit, place=(*key, *counter[:2]), number=counter[2], given=(seed, index, draw))
    return words


def _float_kind(emit: Emitter, dtype: Value) -> Kind:
    if dtype == NONE:
        return emit.default_kind
    type = element_type(emit, dtype)
    if type not in FLOATS:
        raise emit.refuse(f"random numbers are floats, not {type}", "Use az.float32 or az.float64.")
    return Kind(type)


def _fraction(high: Expr, low: Expr, type: Type) -> Expr:
    """The leading bits, as many as `type` holds, as a number in [0, 1)."""

    def scaled(word: Expr, dropped: int, count: int) -> Expr:
        bits = build.op("shr", word, build.const(dropped, U32))
        return build.op("mul", build.cast(bits, type), build.const(2.0**-count, type))

    # Word by word, since vector units convert only 32-bit integers. The sum is exact.
    return scaled(high, 8, 24) if type == F32 else build.op("add", scaled(high, 0, 32), scaled(low, 11, 53))


@meaning_of(language.random_uniform)
def _uniform(emit: Emitter, seed: Value, index: Value, draw: Value = _FIRST, dtype: Value = NONE) -> Value:
    words, kind = _words(emit, seed, index, draw), _float_kind(emit, dtype)
    return Scalar(_fraction(words[0], words[1], kind.type), kind.weak)


@meaning_of(language.random_normal)
def _normal(emit: Emitter, seed: Value, index: Value, draw: Value = _FIRST, dtype: Value = NONE) -> Value:
    """The Box-Muller transform."""
    words, kind = _words(emit, seed, index, draw, stream=1), _float_kind(emit, dtype)
    type = kind.type
    never_zero = build.op("sub", build.const(1, type), _fraction(words[0], words[1], type))
    radius = build.op("sqrt", build.op("mul", build.const(-2, type), build.op("log", never_zero)))
    angle = build.op("mul", build.const(math.tau, type), _fraction(words[2], words[3], type))
    return Scalar(emit.copy(build.op("mul", radius, build.op("cos", angle))), kind.weak)
