"""What OpenCL C predefines, other than functions: clang declares those, but its wheel has no headers."""

import math
from collections.abc import Iterator
from itertools import product
from typing import TypeAlias

from anysize.compiler.frontend.c import samplers
from anysize.compiler.ir.image_formats import ORDERS, TYPES

Macros: TypeAlias = tuple[tuple[str, object], ...]

# Stands for any device, until a launch names one.
TYPICAL_DEVICE: Macros = (
    ("__OPENCL_VERSION__", 120),
    ("__ENDIAN_LITTLE__", 1),
    ("cl_khr_fp64", 1),
    ("cl_khr_byte_addressable_store", 1),
    *((f"cl_khr_{kind}_atomics", 1) for kind in ("int64_base", "int64_extended")),
    *((f"cl_khr_{s}_int32_{kind}_atomics", 1) for s in ("global", "local") for kind in ("base", "extended")),
)

# One of each kind of expression that libclang does not name. See `libclang.Unit.hidden_kind`.
PROBE = "__anysize_probe"
PROBED_KINDS = ("implicit cast", "swizzle", "as_type", "short conditional")

_FIXED = f"""
#undef __SPIR__
#undef __SPIR64__
#undef __SPIR
#undef __SPIR64
typedef __SIZE_TYPE__ size_t;
typedef __PTRDIFF_TYPE__ ptrdiff_t;
typedef __INTPTR_TYPE__ intptr_t;
typedef __UINTPTR_TYPE__ uintptr_t;
typedef uint cl_mem_fence_flags;
#define NULL ((void*)0)
#define __kernel_exec(X, typen) __kernel
#define kernel_exec(X, typen) __kernel
#if __OPENCL_C_VERSION__ >= 120
int printf(__constant const char* format, ...);
#endif

#if __OPENCL_C_VERSION__ >= 200
typedef enum memory_scope {{
    memory_scope_work_item, memory_scope_work_group, memory_scope_device, memory_scope_all_svm_devices,
    memory_scope_all_devices = memory_scope_all_svm_devices, memory_scope_sub_group
}} memory_scope;
typedef enum memory_order {{
    memory_order_relaxed, memory_order_acquire = 2, memory_order_release, memory_order_acq_rel,
    memory_order_seq_cst
}} memory_order;
#define ATOMIC_VAR_INIT(x) (x)
#define __opencl_c_atomic_order_seq_cst 1
#define __opencl_c_atomic_scope_device 1
#define cl_khr_depth_images 1
#define __opencl_c_work_group_collective_functions 1
#endif
#if __OPENCL_C_VERSION__ == 200
#define __opencl_c_generic_address_space 1
#define __opencl_c_images 1
#define __opencl_c_read_write_images 1
#endif
#ifndef __opencl_c_generic_address_space
#define __opencl_c_named_address_space_builtins 1
#endif

void {PROBE}(int2 v, int i) {{ i; v.x; as_float(1); 1 ?: 2; }}
"""

_CONSTANTS = {
    "CHAR_BIT": "8",
    "SCHAR_MAX": "127",
    "SCHAR_MIN": "(-128)",
    "CHAR_MAX": "SCHAR_MAX",
    "CHAR_MIN": "SCHAR_MIN",
    "UCHAR_MAX": "255",
    "SHRT_MAX": "32767",
    "SHRT_MIN": "(-32768)",
    "USHRT_MAX": "65535",
    "INT_MAX": "2147483647",
    "INT_MIN": "(-2147483647 - 1)",
    "UINT_MAX": "0xffffffff",
    "LONG_MAX": "0x7fffffffffffffffL",
    "LONG_MIN": "(-0x7fffffffffffffffL - 1)",
    "ULONG_MAX": "0xffffffffffffffffUL",
    "MAXFLOAT": "FLT_MAX",
    "HUGE_VALF": "(__builtin_inff())",
    "HUGE_VAL": "(__builtin_inf())",
    "INFINITY": "(__builtin_inff())",
    "NAN": "as_float(INT_MAX)",
    "FP_ILOGB0": "INT_MIN",
    "FP_ILOGBNAN": "INT_MAX",
    "FLT_RADIX": "2",
    "DBL_RADIX": "2",
    "CLK_LOCAL_MEM_FENCE": "1",
    "CLK_GLOBAL_MEM_FENCE": "2",
    "CLK_IMAGE_MEM_FENCE": "4",
}
_FLOAT_LIMITS = "DIG MANT_DIG MAX_10_EXP MAX_EXP MIN_10_EXP MIN_EXP MAX MIN EPSILON"
_MATHS = {
    "E": math.e,
    "LOG2E": 1.4426950408889634,
    "LOG10E": 0.4342944819032518,
    "LN2": 0.6931471805599453,
    "LN10": 2.302585092994046,
    "PI": math.pi,
    "PI_2": math.pi / 2,
    "PI_4": math.pi / 4,
    "1_PI": 0.3183098861837907,
    "2_PI": 0.6366197723675814,
    "2_SQRTPI": 1.1283791670955126,
    "SQRT2": math.sqrt(2),
    "SQRT1_2": math.sqrt(0.5),
}


def prelude(macros: Macros) -> str:
    names = dict(macros)
    lines = ["#undef __IMAGE_SUPPORT__"]
    # The version of the language follows from -cl-std, not from the device.
    lines += [f"#define {name} {value}" for name, value in macros if name != "__OPENCL_C_VERSION__"]
    lines += [f"#define {name} {value}" for name, value in _constants()]
    scalars = ["char", "short", "int", "long"]
    lines += [f"typedef unsigned {name} u{name};" for name in scalars]
    scalars += [f"u{name}" for name in scalars] + ["float"]
    scalars += [name for name, bits in (("double", 64), ("half", 16)) if f"cl_khr_fp{bits}" in names]
    vectors = [(name, lanes) for name in scalars for lanes in (2, 3, 4, 8, 16)]
    lines += [f"typedef {name} {name}{n} __attribute__((ext_vector_type({n})));" for name, n in vectors]
    for name in [*scalars, *(f"{name}{n}" for name, n in vectors), "size_t", "intptr_t", "uintptr_t"]:
        lines.append(f"#define as_{name}(...) __builtin_astype((__VA_ARGS__), {name})")
    return "\n".join([*lines, *_atomics()]) + _FIXED


def _atomics() -> Iterator[str]:
    """The standard keeps atomic_ for 32 bits, but drivers take 64 too. Declaring one hides clang's own."""
    operands = {"inc": 0, "dec": 0, "cmpxchg": 2}
    for name in ("add", "sub", "xchg", "inc", "dec", "cmpxchg", "min", "max", "and", "or", "xor"):
        types = ["int", "uint", "long", "ulong"] + ["float"] * (name == "xchg")
        for prefix, type, space in product(("atomic", "atom"), types, ("__global", "__local")):
            parameters = f"volatile {space} {type} *" + f", {type}" * operands.get(name, 1)
            yield f"{type} __attribute__((overloadable)) {prefix}_{name}({parameters});"


def _constants() -> Iterator[tuple[str, object]]:
    yield from _CONSTANTS.items()
    for name in _FLOAT_LIMITS.split():
        yield f"FLT_{name}", f"__FLT_{name}__"
        yield f"DBL_{name}", f"__DBL_{name}__"
    for name, value in _MATHS.items():
        yield f"M_{name}", repr(value)
        yield f"M_{name}_F", f"{value!r}f"
    yield from samplers.FLAGS.items()
    yield from ((f"CLK_{name}", order.code) for name, order in ORDERS.items())
    yield from ((f"CLK_{name.upper()}", type.code) for name, type in TYPES.items())
