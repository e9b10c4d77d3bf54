"""The spelling of Python's operators, and what to say about syntax that a kernel cannot have."""

import ast

from anysize.compiler.frontend.python.emitter import Emitter

SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.MatMult: "@", ast.LShift: "<<", ast.RShift: ">>", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^",
    ast.UAdd: "+", ast.USub: "-", ast.Invert: "~",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in",
}  # fmt: skip
# By which a named tuple or a dataclass may define an operator: "add" stands for __add__ and __radd__.
METHODS = {
    "+": "add", "-": "sub", "*": "mul", "/": "truediv", "//": "floordiv", "%": "mod", "**": "pow", "@": "matmul",
    "<<": "lshift", ">>": "rshift", "&": "and", "|": "or", "^": "xor",
}  # fmt: skip

FIXED_SIZE = "Use a tuple, or an array of a fixed size, such as np.zeros(9)."
_OUTSIDE = "Define it outside the kernel; the kernel can call it."
_OUTPUT = "Write results to an array argument."

_REFUSALS: dict[tuple[type[ast.AST], ...], tuple[str, str]] = {
    (ast.List, ast.ListComp): (
        "build a list",
        "Write np.array() around it. For a list that would grow, fill an np.zeros(9).",
    ),
    (ast.Dict, ast.DictComp): ("build a dict", FIXED_SIZE),
    (ast.Set, ast.SetComp): ("build a set", FIXED_SIZE),
    (ast.GeneratorExp,): (
        "keep a generator",
        "Pass it straight to tuple(), sum(), min(), max(), any() or all().",
    ),
    (ast.FunctionDef, ast.AsyncFunctionDef): ("define such a function", _OUTSIDE),
    (ast.ClassDef,): ("define a class", "Define a NamedTuple outside the kernel."),
    (ast.NamedExpr,): ("use :=", "Assign the variable in a statement of its own."),
    (ast.JoinedStr,): ("build a string", "An f-string works only in print(), assert and raise."),
    (ast.Starred,): ("use * here", "Unpack into a tuple or into the arguments of a call."),
    (ast.Yield, ast.YieldFrom, ast.Await): ("yield or await", _OUTPUT),
    (ast.Global, ast.Nonlocal): ("rebind an outer variable", _OUTPUT),
    (ast.Import, ast.ImportFrom): ("import", "Import at the top of the file."),
    (ast.Try, ast.TryStar): ("catch exceptions", "Test the condition with an if statement first."),
    (ast.With,): ("use `with`", "Put it around the launch."),
    (ast.Match,): ("use `match`", "Write if and elif."),
    (ast.Delete,): ("use `del`", "Leave the statement out."),
}


def unsupported(emit: Emitter, node: ast.AST) -> Exception:
    for kinds, (what, cure) in _REFUSALS.items():
        if isinstance(node, kinds):
            return emit.refuse(f"a kernel cannot {what}", cure)
    return emit.refuse("a kernel cannot use this syntax", "Write it with assignments, if, for and while.")
