"""How large a kernel may be. The limits keep the translation quick, and its recursion shallow."""

from anysize.errors import KernelError, Location, refusal

MAX_NESTING = 120  # statements, operators and calls inside one another
# Once helpers are inlined. It bounds the nodes of the syntax tree, and then the statements of the IR.
MAX_OPERATIONS = 200_000
MAX_CHAIN = 10_000  # operators in a row, as in a + b + c
MAX_VARIABLE_BYTES = 4 << 20


class Unrunnable(KernelError):
    """A refusal that the driver's own build would not cure: it would fail too, hang or crash."""


def unrunnable(at: Location, problem: str, cure: str) -> Unrunnable:
    return Unrunnable(at.describe(problem, cure))


def too_deep(at: Location) -> KernelError:
    return refusal(
        at,
        f"statements, operators and calls are nested more than {MAX_NESTING} deep",
        "Keep parts of the expression in variables, or turn a long chain of `else if` into a `switch`.",
    )


def too_long(at: Location) -> KernelError:
    return unrunnable(
        at,
        f"with its helpers inlined, the kernel has more than {MAX_OPERATIONS:,} operations",
        "Call the helpers from a loop, or split the kernel in two.",
    )
