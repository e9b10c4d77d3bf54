"""Laying patches over a tile. They cover its core, and the indices of the frame around it go one to a work item.

An item that ran all of an edge's patch in turn would keep its whole group waiting, long after the rest were done.
"""

from collections.abc import Callable
from dataclasses import replace

from anysize.compiler.codegen.patches import Patched, patch_code
from anysize.compiler.codegen.statements import Context, braced, item_code
from anysize.compiler.codegen.symbols import Symbols
from anysize.compiler.ir.nodes import Body
from anysize.plan.patches import Patch
from anysize.plan.schedule import Schedule


def core_and_frame(schedule: Schedule, general: Body, patched: Patched, context: Context) -> list[str]:
    context, field, fast = replace(context, narrow=True), context.symbols.field, schedule.order[-1]
    query = context.symbols.query
    number, count = query("global_id", 0), query("global_size", 0)
    for dimension in range(1, len(schedule.dimensions)):
        number, count = (
            f"{number} + {count} * {query('global_id', dimension)}",
            f"{count} * {query('global_size', dimension)}",
        )
    inside = " && ".join(
        f"index{axis} >= (int){field(f'core_low{axis}')} && index{axis} < (int){field(f'core_high{axis}')}"
        for axis in schedule.order
    )
    core = [
        *_first_index(schedule, patched.patch, context.symbols),
        *braced(f"if ({inside})", patch_code(patched, context)),
    ]
    frame = [*_frame_index(schedule, field), *item_code(general, context)]
    return [
        f"if ({field(f'low{fast}')} == {field(f'high{fast}')}) return;",
        *braced("", core),
        "#pragma nounroll",
        *braced(f"for (ulong number = {number}; number < {field('frame')}; number += {count})", frame),
    ]


def _first_index(schedule: Schedule, patch: Patch, symbols: Symbols) -> list[str]:
    lines, field, query = [], symbols.field, symbols.query
    for dimension, axes in enumerate(schedule.dimensions):
        rest = f"rest{dimension}"
        lines.append(f"{'uint' if len(axes) == 1 else 'ulong'} {rest} = {query('global_id', dimension)};")
        for axis in reversed(axes[1:]):  # a patch has one index along each of these
            length = f"({field(f'high{axis}')} - {field(f'low{axis}')})"
            lines += [
                f"const int index{axis} = {field(f'low{axis}')} + {rest} % {length};",
                f"{rest} /= {length};",
            ]
        spacing, period = patch.spacings[axes[0]], patch.periods[axes[0]]
        place = f"{rest} / {spacing} * {period} + ({rest} & {spacing - 1})"
        lines.append(f"const int index{axes[0]} = (uint){field(f'origin{axes[0]}')} + {place};")
    return lines


def _frame_index(schedule: Schedule, field: Callable[[str], str]) -> list[str]:
    """An axis's slab is outside the core along that axis, inside it along the slower ones, and whole along the rest."""
    lines = ["ulong rest = number;", "int slab = 0;"]
    for k, axis in enumerate(schedule.order[:-1]):
        size = field(f"slab{axis}")
        lines.append(f"if (slab == {k} && rest >= {size}) {{ rest -= {size}; slab++; }}")
    for k, axis in reversed(list(enumerate(schedule.order))):
        low, high, core_low, core_high = (
            f"(int){field(f'{end}{axis}')}" for end in ("low", "high", "core_low", "core_high")
        )
        lines += [
            f"const int gap{axis} = slab == {k} ? {core_high} - {core_low} : 0;",
            f"const uint length{axis} = slab > {k} ? {core_high} - {core_low} : {high} - {low} - gap{axis};",
            f"const ulong beyond{axis} = {f'rest / length{axis}' if k else 0};",
            f"const int place{axis} = (slab > {k} ? {core_low} : {low}) + (int)(rest - beyond{axis} * length{axis});",
            f"const int index{axis} = place{axis} < {core_low} ? place{axis} : place{axis} + gap{axis};",
            f"rest = beyond{axis};",
        ]
    return lines
