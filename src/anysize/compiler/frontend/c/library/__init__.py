"""OpenCL C's built-in functions, in terms of the IR."""

from anysize.compiler.frontend.c import syntax
from anysize.compiler.frontend.c.ctype import Opaque
from anysize.compiler.frontend.c.library import (
    atomics,
    conversions,
    images,
    maths,
    printing,
    transfers,
    vectors,
    work_items,
)
from anysize.compiler.frontend.c.library.site import Handler, Site
from anysize.compiler.frontend.c.memory import Memory
from anysize.compiler.frontend.c.storage import Value
from anysize.errors import KernelError, Location, refusal

_FAMILIES = (work_items, maths, vectors, conversions, transfers, atomics, printing, images)


def require_known(node: syntax.Call) -> None:
    if _handler(node.name):
        return
    raise refusal(
        node.at,
        f"'{node.name}' has no body here, and is not a built-in function that anysize supports",
        "Define it in the same source, or in a header that the source includes.",
    )


def call(memory: Memory, node: syntax.Call, arguments: list[Value]) -> Value:
    handler = _handler(node.name)
    assert handler is not None, node.name
    return tuple(handler(Site(memory, node, arguments)))


def unsupported_type(at: Location, type: Opaque) -> KernelError:
    if type.is_half:
        return refusal(
            at, "arithmetic in half is not supported", "Use vload_half and vstore_half, and float."
        )
    return refusal(at, f"the type {type.name} is not supported", "Write the kernel in OpenCL C 1.2.")


def _handler(name: str) -> Handler | None:
    return next(filter(None, (family.find(name) for family in _FAMILIES)), None)
