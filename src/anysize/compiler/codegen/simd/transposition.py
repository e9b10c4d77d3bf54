"""Moving runs between memory, where each lane's lies by itself, and vectors, each with one element of every run."""

from collections.abc import Sequence

from anysize.compiler.codegen.simd.expressions import Vectors
from anysize.compiler.codegen.simd.memory import MOST_SHUFFLED_STEP, Addresses, Memory
from anysize.compiler.codegen.symbols import stored_type
from anysize.compiler.ir.nodes import Array
from anysize.compiler.ir.types import I32
from anysize.sizes import CACHE_LINE

_AHEAD = 1024  # bytes


class Transposer:
    """For the runs of one array that start near `addresses`."""

    def __init__(self, vectors: Vectors, array: Array, addresses: Addresses) -> None:
        self._vectors, self._width, self._addresses, self._step = (
            vectors,
            vectors.width,
            addresses,
            addresses.step,
        )
        self._element, self._vector = stored_type(array.type), vectors.type(array.type)
        self._array = array

    def move(self, stores: bool, length: int, offset: int, held: str) -> list[str]:
        """Between the runs that start `offset` after the addresses, and the array of vectors `held`."""
        addresses, memory = self._addresses, Memory(self._vectors, self._array)
        if length == 1:
            return (
                memory.store(addresses, f"{held}[0]")
                if stores
                else [f"{held}[0] = {memory.load(addresses)};"]
            )
        piece = min(1 << length.bit_length() - 1, self._width)
        if stores and piece != length == self._step and length <= MOST_SHUFFLED_STEP:
            piece, function = length, self._define("woven", length, stores, self._woven(length))
        else:
            function = self._define(
                "runs", piece, stores, self._store(piece) if stores else self._load(piece)
            )
        starts = (min(start, length - piece) for start in range(0, length, piece))
        at = addresses.first if self._step else addresses.positions
        if (
            addresses.mask
        ):  # a lane that is not running reads the window's first run. Some lane is, so one exists.
            at, offset = f"({at} + {offset}) & {addresses.mask}", 0
        return [f"{function}({addresses.pointer} + {offset + k}, {at}, {held} + {k});" for k in starts]

    def add(self, length: int, held: str) -> list[str]:
        """To a private copy, lane after lane. `length` is a power of two, and the addresses have no step."""
        piece, addresses = min(length, self._width), self._addresses
        function = self._define("sums", piece, True, self._store(piece, "+="))
        return [
            f"{function}({addresses.pointer} + {k}, {addresses.positions}, {held} + {k});"
            for k in range(0, length, piece)
        ]

    def _define(self, what: str, length: int, stores: bool, lines: list[str]) -> str:
        step = str(self._step).replace("-", "back")
        name = f"az_{'store' if stores else 'load'}_{what}{length}_by{step}_{self._vector}"
        pointer = f"__{self._array.space} {'' if stores else 'const '}{self._element} *memory"
        at = f"{'long' if self._step else self._vectors.type(I32)} at"
        return self._vectors.define(name, "void", [pointer, at, f"{self._vector} *held"], lines)

    def _run(self, lane: int, length: int) -> str:
        place = f"at + {lane * self._step}" if self._step else f"(uint)at[{lane}]"
        return f"*(__{self._array.space} run{length} *)(memory + {place})"

    def _run_type(self, length: int) -> str:
        attributes = f"ext_vector_type({length}), aligned({self._array.type.itemsize}), may_alias"
        return f"typedef {self._element} run{length} __attribute__(({attributes}));"

    def _load(self, length: int) -> list[str]:
        """The runs are joined end to end. Each round then parts the even elements from the odd."""
        width, lines = self._width, [self._run_type(length)]
        if (
            self._step == length
        ):  # a CPU's prefetcher falls behind when a block reads so much of each row at once
            ahead = range(_AHEAD, _AHEAD + width * length * self._array.type.itemsize, CACHE_LINE)
            lines += [f"__builtin_prefetch((const void *)((size_t)(memory + at) + {k}));" for k in ahead]
        parts, size = [self._run(lane, length) for lane in range(width)], length
        while size < width:
            size *= 2
            parts = [_shuffled(a, b, range(size)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        for number in range(length.bit_length() - 1):
            parts = self._named(parts, number, lines)
            pairs = list(zip(parts[::2], parts[1::2], strict=True))
            parts = [_shuffled(a, b, range(odd, 2 * width, 2)) for odd in (0, 1) for a, b in pairs]
        return lines + [f"held[{k}] = {part};" for k, part in enumerate(parts)]

    def _store(self, length: int, operator: str = "=") -> list[str]:
        """The same backwards."""
        width, lines = self._width, [self._run_type(length)]
        parts = [f"held[{k}]" for k in range(length)]
        halves = [[(start + k // 2) + k % 2 * width for k in range(width)] for start in (0, width // 2)]
        for number in range(length.bit_length() - 1):
            pairs = zip(parts[: length // 2], parts[length // 2 :], strict=True)
            parts = self._named([_shuffled(a, b, half) for a, b in pairs for half in halves], number, lines)
        for lane in range(width):
            part, start = divmod(lane * length, width)
            run = _shuffled(parts[part], parts[part], range(start, start + length))
            lines.append(f"{self._run(lane, length)} {operator} {run};")
        return lines

    def _woven(self, length: int) -> list[str]:
        """Runs without gaps between them, such as pixels, are stored as whole vectors."""
        width, lines = self._width, []
        for number in range(length):
            wanted = [divmod(number * width + k, length) for k in range(width)]
            value = "held[0]"
            for member in range(length):
                picks = [width + lane if own == member else k for k, (lane, own) in enumerate(wanted)]
                value = _shuffled(value, f"held[{member}]", picks)
            lines.append(f"((__global {self._vector}_in_memory *)(memory + at))[{number}] = {value};")
        return lines

    def _named(self, values: list[str], number: int, lines: list[str]) -> list[str]:
        names = [f"v{number}_{k}" for k in range(len(values))]
        lines += [
            f"const {self._vector} {name} = {value};" for name, value in zip(names, values, strict=True)
        ]
        return names


def _shuffled(a: str, b: str, picks: Sequence[int]) -> str:
    return f"__builtin_shufflevector({a}, {b}, {', '.join(map(str, picks))})"
