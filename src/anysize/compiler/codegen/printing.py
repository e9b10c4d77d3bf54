"""A `print` as calls of `printf`."""

from collections.abc import Sequence

from anysize.compiler.codegen.expressions import Expressions
from anysize.compiler.ir.nodes import Expr, Print
from anysize.compiler.ir.types import BOOL, F32, F64, is_integer

# `%s` takes only a literal, so each truth value doubles the calls to choose from. More go on in a further call.
_MOST_WORDS = 5

# Some of the format, and the argument that it takes, if any. A truth value has no format.
_Piece = tuple[str | None, str | None]


def print_statements(stmt: Print, emit: Expressions) -> list[str]:
    calls: list[list[_Piece]] = [[]]
    formats = iter(stmt.formats)
    for part in stmt.parts:
        if isinstance(part, str):
            calls[-1].append((part.replace("%", "%%"), None))
        elif conversion := next(formats, None):
            calls[-1].append((_widened(conversion, part), emit(part)))
        elif part.type != BOOL:
            calls[-1].append((_conversion(part), emit(part)))
        else:
            if sum(text is None for text, _ in calls[-1]) == _MOST_WORDS:
                calls.append([])
            calls[-1].append((None, emit(part)))
    return [_call(pieces) for pieces in calls]


def _call(pieces: Sequence[_Piece]) -> str:
    for k, (text, value) in enumerate(pieces):
        if text is None:
            yes, no = (_call([*pieces[:k], (word, None), *pieces[k + 1 :]]) for word in ("True", "False"))
            return f"if ({value}) {{ {yes} }} else {{ {no} }}"
    format = _literal("".join(text or "" for text, _ in pieces))
    return f"printf({', '.join([format, *(value for _, value in pieces if value)])});"


def _literal(text: str) -> str:
    """Escaping every byte but letters keeps the user's text out of the code, trigraphs included."""
    escaped = "".join(
        chr(byte) if chr(byte).isascii() and (chr(byte).isalnum() or chr(byte) in " %.") else f"\\{byte:03o}"
        for byte in text.encode(errors="replace").replace(b"\0", b"")
    )
    return f'"{escaped}"'


def _widened(conversion: str, value: Expr) -> str:
    """With the length modifier that a 64-bit integer needs."""
    is_long = is_integer(value.type) and value.type.itemsize == 8 and conversion[-2] != "l"
    return f"{conversion[:-1]}l{conversion[-1]}" if is_long else conversion


def _conversion(value: Expr) -> str:
    if value.type.kind == "f":
        return {F32: "%.9g", F64: "%.17g"}[value.type]
    return f"%{'l' if value.type.itemsize == 8 else ''}{'d' if value.type.kind == 'i' else 'u'}"
