"""OpenCL C's built-in functions, in terms of the IR."""

from anysize.errors import KernelError, Location, refusal
from anysize.frontend.c import syntax
from anysize.frontend.c.ctype import Opaque
from anysize.frontend.c.library import atomics, conversions, maths, printing, transfers, vectors, work_items
from anysize.frontend.c.library.site import Handler, Site
from anysize.frontend.c.memory import Memory
from anysize.frontend.c.storage import Value

_FAMILIES = (work_items, maths, vectors, conversions, transfers, atomics, printing)


def require_known(node: syntax.Call) -> None:
    if _handler(node.name):
        return
    if "image" in node.name:
        raise _no_images(node.at, f"{node.name}()")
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
    if "image" in type.name or "sampler" in type.name:
        return _no_images(at, type.name)
    return refusal(at, f"the type {type.name} is not supported", "Write the kernel in OpenCL C 1.2.")


def _no_images(at: Location, what: str) -> KernelError:
    return refusal(at, f"{what} is not supported: images are not", "Pass the pixels as a __global array.")


def _handler(name: str) -> Handler | None:
    return next(filter(None, (family.find(name) for family in _FAMILIES)), None)
