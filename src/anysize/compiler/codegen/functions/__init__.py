"""Our own mathematical functions, for a CPU. A call to the driver's stops a loop from vectorising.

Each is straight-line arithmetic, written once for float32 and float64, that gives the same bits in a scalar and
in a vector. It is right on zeros, infinities, NaN and subnormals, and within the bounds that the manual states.
"""

import decimal
from collections.abc import Callable
from functools import cache

from anysize.compiler.codegen.functions import circular, exponential, gamma, remainders
from anysize.compiler.codegen.functions.expansions import Expansion, Value, trace
from anysize.compiler.codegen.functions.fitting import PRECISE
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.types import Type

_FUNCTIONS: dict[str, Callable[..., Value]] = (
    circular.FUNCTIONS | exponential.FUNCTIONS | gamma.FUNCTIONS | remainders.FUNCTIONS
)


@cache
def expansion_for(name: str, type: Type) -> Expansion | None:
    if type.kind != "f" or name not in _FUNCTIONS:
        return None
    with decimal.localcontext(PRECISE):
        return trace(_FUNCTIONS[name], *[type] * BUILTINS[name].arity)
