"""Vector loads, stores, gathers and scatters. Positions are 32-bit, and an inactive lane touches nothing new."""

from dataclasses import dataclass

from anysize.compiler.codegen.simd.expressions import Vectors
from anysize.compiler.codegen.symbols import stored_type
from anysize.compiler.ir.nodes import Array
from anysize.compiler.ir.types import BOOL, I32, U8, Type

# Elements up to this far apart are loaded as whole vectors, and shuffled.
MOST_SHUFFLED_STEP = 4
_NON_TEMPORAL_PART = 16  # bytes


@dataclass(frozen=True, slots=True)
class Addresses:
    """Where the lanes of one access are, as C."""

    pointer: str
    last: str  # the last position that may be read
    positions: str  # a vector of ints
    step: int | None  # from one lane's position to the next
    first: str  # the first lane's position, if there is a step
    mask: str | None  # None if every lane is running


class Memory:
    """For one array, whose truth values are bytes."""

    def __init__(self, vectors: Vectors, array: Array) -> None:
        self._vectors, self._space, self._is_bool = vectors, array.space, array.type == BOOL
        self._type: Type = U8 if self._is_bool else array.type
        self._vector, self._ints = vectors.type(self._type), vectors.type(I32)
        self._element = f"__{array.space} {stored_type(array.type)}"

    def load(self, addresses: Addresses) -> str:
        value = self._load(addresses)
        return self._vectors.converted(f"{value} != (uchar)0", BOOL) if self._is_bool else value

    def _load(self, addresses: Addresses) -> str:
        step, width = addresses.step, self._vectors.width
        if not step or abs(step) > MOST_SHUFFLED_STEP:
            positions = f"{addresses.positions} & {addresses.mask}" if addresses.mask else addresses.positions
            return f"{self._gather()}({addresses.pointer}, {positions})"
        span = abs(step) * (width - 1)
        low = addresses.first if step > 0 else f"((long){addresses.first} - {span})"
        whole = f"{self._spaced(step)}({addresses.pointer} + {low})"
        if not addresses.mask:
            return whole
        is_inside = f"{low} >= 0 && {low} <= {addresses.last} - {span}"
        some = f"{self._load_some()}({addresses.pointer}, {addresses.positions}, {addresses.mask})"
        return f"(__builtin_expect({is_inside}, 1) ? {whole} : {some})"

    def store(self, addresses: Addresses, value: str) -> list[str]:
        value = self.stored(value)
        if addresses.step != 1:
            return [
                f"{self._scatter()}({addresses.pointer}, {addresses.positions}, {value}, {addresses.mask or -1});"
            ]
        whole = f"*(__{self._space} {self._vector}_in_memory *)({addresses.pointer} + {addresses.first})"
        if not addresses.mask:
            return [f"{whole} = {value};"]
        some = f"{self._store_some()}({addresses.pointer}, {addresses.first}, {value}, {addresses.mask});"
        return [f"if ({self._vectors.any(f'~{addresses.mask}')}) {some}", f"else {whole} = {value};"]

    def stored(self, value: str) -> str:
        return self._vectors.converted(f"-{value}", U8) if self._is_bool else value

    def store_non_temporal(self, to: str, value: str) -> str:
        """Past the cache, to whole lines. On an Intel core, parts of lines take three times as long as plain stores."""
        count = self._vectors.width * self._type.itemsize // _NON_TEMPORAL_PART
        lines = [
            f"union {{ {self._vector} whole; uint4 parts[{count}]; }} value = {{a}};",
            *(
                f"__builtin_nontemporal_store(value.parts[{k}], (__global uint4 *)to + {k});"
                for k in range(count)
            ),
        ]
        parameters = [f"{self._element} *to", f"{self._vector} a"]
        return f"{self._define('stream', 'void', parameters, lines)}({to}, {self.stored(value)});"

    def _define(
        self, what: str, result: str, parameters: list[str], lines: list[str], inline: bool = True
    ) -> str:
        return self._vectors.define(
            f"az_{what}_{self._space}_{self._vector}", result, parameters, lines, inline
        )

    def _gather(self) -> str:
        lines = [
            f"{self._vector} r = 0;",
            *self._vectors.over_lanes("r[k] = from[(uint)at[k]];"),
            "return r;",
        ]
        return self._define(
            "gather", self._vector, [f"const {self._element} *from", f"{self._ints} at"], lines
        )

    def _load_some(self) -> str:
        each = self._vectors.over_lanes("if (mask[k]) r[k] = from[(uint)at[k]];", unrolled=False)
        parameters = [f"const {self._element} *from", f"{self._ints} at", f"{self._ints} mask"]
        lines = [f"{self._vector} r = 0;", *each, "return r;"]
        return self._define("load_some", self._vector, parameters, lines, inline=False)

    def _spaced(self, step: int) -> str:
        """Reads from the lowest lane's element to the highest's, and no further."""
        width = self._vectors.width
        wanted = [abs(step) * k for k in range(width)][:: 1 if step > 0 else -1]
        lines = [f"{self._vector} r = 0;"]
        for start in (min(k * width, max(wanted) + 1 - width) for k in range(abs(step))):
            part = f"*(const __{self._space} {self._vector}_in_memory *)(from + {start})"
            picks = (width + at - start if 0 <= at - start < width else k for k, at in enumerate(wanted))
            lines.append(f"r = __builtin_shufflevector(r, {part}, {', '.join(map(str, picks))});")
        what = f"load{abs(step)}{'' if step > 0 else '_backwards'}"
        return self._define(what, self._vector, [f"const {self._element} *from"], [*lines, "return r;"])

    def _scatter(self) -> str:
        parameters = [
            f"{self._element} *to",
            f"{self._ints} at",
            f"{self._vector} value",
            f"{self._ints} mask",
        ]
        lines = self._vectors.over_lanes("if (mask[k]) to[(uint)at[k]] = value[k];")
        return self._define("scatter", "void", parameters, lines)

    def _store_some(self) -> str:
        """LLVM makes this loop a masked store, where the CPU has one."""
        parameters = [
            f"{self._element} *restrict to",
            "long first",
            f"{self._vector} value",
            f"{self._ints} mask",
        ]
        lines = [
            "#pragma clang loop unroll(disable) vectorize(assume_safety)",
            f"for (int k = 0; k < {self._vectors.width}; k++)",
            f"    if (((int *)&mask)[k]) to[first + k] = (({stored_type(self._type)} *)&value)[k];",
        ]
        return self._define("store_some", "void", parameters, lines, inline=False)
