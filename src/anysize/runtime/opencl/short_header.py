"""The few of OpenCL C's declarations that a program uses, to take the place of Clang's header under PoCL 3.0.

That PoCL reads a megabyte of declarations twice for each build, which takes longer than the rest of a small one.
"""

import re
from collections.abc import Iterator

OPTION = "-D_OPENCL_H_"  # the header's include guard

_INTEGERS = "char", "uchar", "short", "ushort", "int", "uint", "long", "ulong"
_FLOATS = "float", "double"
_WIDTHS = "", "2", "3", "4", "8", "16"
_FUNCTION = "__attribute__((overloadable, const))"
_BASICS = """\
typedef unsigned char uchar; typedef unsigned short ushort; typedef unsigned int uint; typedef unsigned long ulong;
typedef ulong size_t;
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define INFINITY (__builtin_inff())
#define NAN (__builtin_astype(0x7fffffff, float))
"""
_CALLED = re.compile(r"\b(\w+)\(")
_NOT_IN_HEADER = re.compile(
    r"az_|__|(aligned|ext_vector_type|target|tune|unroll\w*|vectorize\w*|interleave\w*|sizeof|push)$"
)
# The header's other macros and types.
_OTHER_NAME = re.compile(r"\b((CLK|FLT|DBL|FP_I|HUGE|M)_\w+|\w+_(MAX|MIN)|NULL|half\d*|(?!size_t)\w+_t)\b")
_WORK_ITEM = re.compile(r"get_(global_(id|size)|local_(id|size)|group_id|num_groups)")
_VECTOR = re.compile(rf"(as_)?({'|'.join((*_INTEGERS, *_FLOATS))})({'|'.join(_WIDTHS)})")
# Their parameters: `v` is the type that they return, `s` its element's type, and `i` and `n` are those made of `int`.
_OF_NUMBERS = {"min": ("vv", "vs"), "max": ("vv", "vs")}
_OF_FLOATS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("sqrt", "fabs", "floor", "ceil", "trunc", "rint"), ("v",)),
    **dict.fromkeys(("fmin", "fmax"), ("vv", "vs")),
    "copysign": ("vv",),
    "fma": ("vvv",),
    "ldexp": ("vi", "vn"),
}


def header_for(text: str) -> str | None:
    """None if the program may use more. To try would not do, since Clang prints that a build has failed."""
    names = sorted(set(_CALLED.findall(text)))
    if _OTHER_NAME.search(text) or not all(
        _NOT_IN_HEADER.match(name) or any(_declarations(name)) for name in names
    ):
        return None
    vectors = (
        f"typedef {element} {element}{width} __attribute__((ext_vector_type({width})));"
        for element in (*_INTEGERS, *_FLOATS)
        for width in _WIDTHS[1:]
    )
    declarations = (line for name in names for line in _declarations(name))
    return "\n".join([_BASICS, *vectors, *declarations, "#line 1", ""])


def _declarations(name: str) -> Iterator[str]:
    """All of a function's overloads or none, so that a call chooses the one that it otherwise would."""
    if _WORK_ITEM.fullmatch(name):
        yield f"size_t {_FUNCTION} {name}(uint);"
    elif name.startswith("as_") and _VECTOR.fullmatch(name):
        yield f"#define {name}(x) __builtin_astype((x), {name.removeprefix('as_')})"
    for element in (*_INTEGERS, *_FLOATS) if name in _OF_NUMBERS else _FLOATS:
        for width in _WIDTHS:
            types = {"v": element + width, "s": element, "i": f"int{width}", "n": "int"}
            for letters in (_OF_NUMBERS | _OF_FLOATS).get(name, ()):
                yield f"{types['v']} {_FUNCTION} {name}({', '.join(map(types.__getitem__, letters))});"
