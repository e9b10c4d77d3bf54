"""The low 32 bits of an integer as a weighted sum, which no wrapping and no change of width can upset."""

from anysize.ir.nodes import Const, Expr, Op
from anysize.ir.types import is_integer


def linear_factors(op: Op) -> tuple[int, ...] | None:
    """What multiplies each operand, if the result's low 32 bits are such a sum. A constant factor itself gets 0."""
    if not all(is_integer(each.type) and each.type.itemsize >= 4 for each in (op, *op.args)):
        return None
    match op.name.removesuffix("_exact"), op.args:
        case "cast" | "bitcast", _:
            return (1,)
        case "neg", _:
            return (-1,)
        case "add", _:
            return 1, 1
        case "sub", _:
            return 1, -1
        case "mul", (_, Const(value=factor)):
            return int(factor), 0
        case "mul", (Const(value=factor), _):
            return 0, int(factor)
        case "shl", (_, Const(value=count)) if 0 <= count < 32:
            return 1 << int(count), 0
    return None


def linear_form(expr: Expr) -> dict[Expr | None, int]:
    """The weight of each part that is not linear, and of None, which stands for 1."""
    weights: dict[Expr | None, int] = {}
    pending = [(expr, 1)]
    while pending:
        part, weight = pending.pop()
        if isinstance(part, Const):
            weights[None] = weights.get(None, 0) + weight * int(part.value)
        elif isinstance(part, Op) and (factors := linear_factors(part)):
            pending += [(arg, weight * factor) for arg, factor in zip(part.args, factors, strict=True)]
        else:
            weights[part] = weights.get(part, 0) + weight
    return {part: weight for part, weight in weights.items() if weight}
