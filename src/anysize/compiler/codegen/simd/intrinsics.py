"""The functions that are one instruction on a whole register, for which Clang 14 has no general built-in."""

from anysize.compiler.codegen.expressions import C_TYPES
from anysize.compiler.ir.types import F32, Type

# Clang's built-ins for AVX-512. The mask of -1 takes all lanes, and the last 4 asks for the current rounding.
INTRINSICS = {
    "sqrt": "sqrt{kind}512(a, 4)",
    "fma": "vfmadd{kind}512_mask(a, b, c, -1, 4)",
    "rint": "rndscale{kind}_mask(a, 8, a, -1, 4)",
    "floor": "rndscale{kind}_mask(a, 9, a, -1, 4)",
    "ceil": "rndscale{kind}_mask(a, 10, a, -1, 4)",
    "trunc": "rndscale{kind}_mask(a, 11, a, -1, 4)",
}
# For a register of this many ints.
SIGN_BITS = {
    8: "__builtin_ia32_movmskps256(__builtin_astype({}, float8))",
    16: "__builtin_ia32_cvtd2mask512({})",
}


def intrinsic(function: str, name: str, type: Type, count: int, parameters: str) -> str:
    """Declares `function` for vectors of `count` elements.

    LLVM's own can be named, but only where the driver's CPU passes such a vector in a register.
    """
    vector = f"{C_TYPES[type]}{count}"
    head = f"{vector} {function}({', '.join(f'{vector} {each}' for each in parameters)})"
    named = f'{head} __asm("llvm.{name}.v{count}f{8 * type.itemsize}");'
    if count * type.itemsize < 64:
        return named
    call = "__builtin_ia32_" + INTRINSICS[name].format(kind="ps" if type == F32 else "pd")
    defined = f"static inline __attribute__((always_inline)) {head} {{ return {call}; }}"
    return "\n".join(
        ["#if defined(__AVX512F__) || defined(__SPIR__)", named, "#elif defined(__AVX__)", defined, "#endif"]
    )
