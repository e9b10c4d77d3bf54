"""One kernel for a whole fused job on a CPU: each work item takes a cell through all the launches, one after another.

The cell's temporaries are on the item's stack, which PoCL lets a global pointer reach. The parameters are a buffer
of longs: the fields, each launch's scalars, and then the tables of `plan.cells`.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from anysize.compiler.codegen.program import Source, contraction, with_pragmas
from anysize.compiler.codegen.statements import REPORT_FAULT, braced
from anysize.compiler.ir.stages import dump
from anysize.plan.schedule import Schedule

STACK_BYTES = 2**19


@dataclass(frozen=True, slots=True)
class Part:
    """One launch of the fused job."""

    source: Source
    schedule: Schedule
    arrays: tuple[
        tuple[str, int | None], ...
    ]  # each one's name in the source, and its number in the fused job
    pairs: range  # of a table's row, which hold its box of items


def part_field(number: int, name: str) -> str:
    return f"part{number}_{name}"


def emit_cells(parts: Sequence[Part], count: int, temporaries: Mapping[int, range], rank: int) -> Source:
    """The kernel takes `count` arrays, of which it ignores the temporaries. The grid has `rank` axes."""
    return _Writer(parts, count, temporaries, rank).source()


class _Writer:
    def __init__(
        self, parts: Sequence[Part], count: int, temporaries: Mapping[int, range], rank: int
    ) -> None:
        self._parts, self._count, self._temporaries, self._rank = parts, count, temporaries, rank
        self._fields: dict[str, int] = {}
        # The steps of a loop share their code.
        self._sources = list({part.source.text: part.source for part in parts}.values())
        self._checks = tuple(check for source in self._sources for check in source.checks)
        self._scalar_words = 0

    def source(self) -> Source:
        arrays = [f"array{k}" for k in range(self._count)]
        names = [*arrays, *["fault"] * bool(self._checks), "parameters"]
        declared = ", ".join(f"__global long *{name}" for name in names)
        runs = [line for number, part in enumerate(self._parts) for line in self._run(number, part)]
        stack, bounds = self._stack(), self._bounds()
        body = [
            f"__global const long *scalars = parameters + {len(self._fields)};",
            f"__global const long *table = scalars + {self._scalar_words};",
            *stack,
            *bounds,
            *runs,
        ]
        lines = [
            *([REPORT_FAULT] if self._checks else []),
            *(line for number in range(len(self._sources)) for line in self._definitions(number)),
            *braced(f"static __attribute__((noinline)) void az_cell({declared}, size_t cell)", body),
            *braced(
                f"__kernel void az_cells({declared})", [f"az_cell({', '.join(names)}, get_global_id(0));"]
            ),
        ]
        needs = frozenset[str]().union(*(source.needs for source in self._sources))
        text = with_pragmas("\n".join(lines), needs)
        dump("cells", "opencl.cl", lambda: text)
        return Source(
            text,
            "az_cells",
            fields=tuple(self._fields),
            scalars=(),
            scalar_format=struct.Struct(""),
            checks=self._checks,
            parameters_in_buffer=True,
            needs=needs,
            fastmath=False,
            has_item_state=False,
            textures=(),
        )

    def _field(self, name: str) -> str:
        return f"parameters[{self._fields.setdefault(name, len(self._fields))}]"

    def _definitions(self, number: int) -> list[str]:
        """With a suffix on each name, and with its checks numbered after those of the sources before it."""
        item = self._sources[number].item
        assert item
        earlier = sum(len(source.checks) for source in self._sources[:number])
        return [
            *(f"#define {name} {name}_{number}" for name in item.names),
            f"#define az_fail(fault, check, a, b, c, d) az_fail(fault, {earlier} + check, a, b, c, d)",
            contraction(self._sources[number].fastmath),
            item.definitions,
            *(f"#undef {name}" for name in [*item.names, "az_fail"]),
        ]

    def _stack(self) -> list[str]:
        return [
            f"uchar stack[{STACK_BYTES}] __attribute__((aligned(64)));",
            *(
                f"array{k} = (__global long *)((size_t)stack + {self._field(f'start{k}')});"
                for k in self._temporaries
            ),
        ]

    def _bounds(self) -> list[str]:
        """The greatest of the cell's rows. Cells follow each other down the first axis, where halos are longest."""
        width = 2 * max(pairs.stop for pairs in self._temporaries.values())
        lines = [f"long bounds[{width}];", f"for (int k = 0; k < {width}; k++) bounds[k] = LONG_MIN;"]
        for axis in range(self._rank):
            slabs = self._field(f"slabs{axis}")
            number = f"const long bound = table[cell % {slabs} * {width} + k];"
            lines += braced(
                f"for (int k = 0; k < {width}; k++)", [number, "if (bound > bounds[k]) bounds[k] = bound;"]
            )
            lines += [f"table += {slabs} * {width};", f"cell /= {slabs};"]
        return lines

    def _run(self, number: int, part: Part) -> list[str]:
        source, own = part.source, self._cell_fields(number, part)
        assert source.item
        suffix = [each.text for each in self._sources].index(source.text)
        words = [own.get(name) or self._field(part_field(number, name)) for name in source.fields]
        words += [f"scalars[{self._scalar_words + k}]" for k in range(source.scalar_format.size // 8)]
        self._scalar_words += source.scalar_format.size // 8
        arguments = [
            *("0" if k is None else f"(__global void *)array{k}" for _, k in part.arrays),
            *["fault"] * bool(source.checks),
            "given.p",
            *("plane" if query == "global_id2" else "0" for query in source.item.queries),
        ]
        planes = " * ".join(_length(part.pairs[axis]) for axis in part.schedule.order[:-2]) or "1"
        lines = [
            f"const union {{ long words[{len(words)}]; Parameters_{suffix} p; }} given = {{{{{', '.join(words)}}}}};",
            f"for (long plane = 0; plane < {planes}; plane++) az_item_{suffix}({', '.join(arguments)});",
            # What follows would work on results that were never written.
            *["if (*(volatile __global int *)fault) return;"] * bool(source.checks),
        ]
        return braced(f"if ({' && '.join(f'{_length(pair)} > 0' for pair in part.pairs)})", lines)

    def _cell_fields(self, number: int, part: Part) -> dict[str, str]:
        """Those of a launch's fields that differ from cell to cell. One strip covers a whole plane."""
        lengths = ["1", *(_length(part.pairs[axis]) for axis in part.schedule.order)]
        fields = {"rows": lengths[-2], "strip": lengths[-1]}
        for axis, pair in enumerate(part.pairs):
            fields |= {f"low{axis}": _low(pair), f"high{axis}": _high(pair)}
        for name, k in part.arrays:
            if k is not None and k in self._temporaries:
                terms = (
                    f" - {_low(pair)} * {self._field(part_field(number, f'{name}_stride{axis}'))}"
                    for axis, pair in enumerate(self._temporaries[k])
                )
                fields[f"{name}_offset"] = "0" + "".join(terms)
        return fields


def _low(pair: int) -> str:
    return f"bounds[{2 * pair}]"


def _high(pair: int) -> str:
    return f"-bounds[{2 * pair + 1}]"


def _length(pair: int) -> str:
    return f"({_high(pair)} - {_low(pair)})"
