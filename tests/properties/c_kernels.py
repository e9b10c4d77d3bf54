"""Random OpenCL C kernels. Signed arithmetic stays small, since C leaves its overflow undefined."""

import itertools

from properties.launches import Generated, used_names
from properties.templates import Templates, indented

PARAMETERS = {
    "flat": "__global const uint *flat", "keys": "__global const int *keys", "out": "__global uint *out",
    "hist": "__global uint *hist", "result": "__global uint *result", "big": "uint big",
}  # fmt: skip
DTYPES = {"flat": "u4", "keys": "i4", "out": "u4", "hist": "u4", "result": "u4"}
SIGNED = [
    "$integer + $integer", "$integer - $integer", "$integer * $signed", "$integer / $divisor", "-$integer",
    "$integer % $divisor", "min($integer, $integer)", "clamp($integer, 0, n0 - 1)", "$integer >> $small",
    "$condition ? $integer : $integer", "$integer & 7", "(int)($unsigned % 9u)", "(int)$condition",
    "(int)(short)$unsigned % 50", "(int)(uchar)$integer", "mad24($integer % 9, n0, x0)",
]  # fmt: skip
UNSIGNED = [
    "(uint)$integer", "(uint)$integer - (uint)$small", "$unsigned + big", "big - $unsigned", "$unsigned * 2654435761u",
    "$unsigned >> $integer", "$unsigned << $integer", "$unsigned / (uint)$small", "$unsigned % (uint)n0",
    "min($unsigned, $unsigned)", "$unsigned ^ $unsigned", "(uint)((size_t)$integer - 1)",
]  # fmt: skip
CONDITIONS = [
    "$integer $compare $integer", "$unsigned $compare $unsigned", "$integer $compare $unsigned",
    "x0 > 0 && x0 < n0 - 1", "$condition && $condition", "$condition || $condition", "!$condition",
]  # fmt: skip
POSITIONS = [
    "i + $signed", "i + $signed * $length", "i + $counter", "$counter * $length + $coordinate", "count - 1 - i",
    "i / $small", "$integer", "keys[i] % 64",
]  # fmt: skip
LOADS = [
    "if (@e >= 0 && @e < count) acc = acc * 3 + flat[@e];", "if ((uint)@e < (uint)count) acc += flat[@e];",
    "if ((size_t)@e < (size_t)count) acc ^= flat[@e];", "acc += flat[clamp(@e, 0, count - 1)];",
    "acc ^= flat[(@e % count + count) % count];", "acc += flat[(uint)@e % (uint)count];",
    "acc += flat[min((uint)@e, (uint)count - 1u)];", "acc += @e < 0 || @e >= count ? 7u : *(flat + @e);",
    "{ __global const uint *p = flat + i; for (int c = 0; c < few && i + c < count; c++) acc = acc * 5 + *p++; }",
    "for (__global const uint *p = flat + i, *end = flat + min(i + 4, count); p < end; p += $small) acc += *p;",
]  # fmt: skip
# Each element of `out` belongs to one position, so no item reads what another writes.
STORES = [
    "out[3 * i + $small % 3] = acc;", "out[3 * i + $unsigned % 3u] += acc;", "acc += out[3 * i + 1];",
    "{ __global uint *p = out + 3 * i; for (int c = 0; c < min(few, 3); c++) *p++ = acc + c; }",
    "atomic_add(hist, $unsigned);", "acc = acc * 3 + $unsigned;",
]  # fmt: skip
LOOPS = [
    "for (int @k = -1; @k <= 1; @k++)", "for (int @k = few; @k >= 0; @k -= $small)",
    "for (int @k = x0; @k < min(x0 + 3, n0); ++@k)", "for (int @k = 0; @k != 2 * step; @k += step)",
    "for (int @k = 1; @k < min(n0, 20); @k <<= 1)",
]  # fmt: skip


def draw_c_kernel(rng, pieces=4):
    return _Writer(rng).kernel(pieces)


class _Writer(Templates):
    def __init__(self, rng):
        super().__init__(rng)
        self.rank, self.counters, self.names = rng.choice([1, 2, 2, 3]), [], itertools.count()

    def kernel(self, pieces):
        is_flat, strides = self.rank == 1 or self.chance(0.5), self.chance(0.3)
        lines = ["uint acc = 0;", *self._block(2, self.rng.randint(1, pieces)), "result[i] = acc;"]
        if not is_flat:
            lines = self._from_ids() + lines
        elif strides:
            head = "for (int i = get_global_id(0); i < count; i += get_global_size(0)) {"
            lines = [head, *indented(self._from_position() + lines), "}"]
        else:
            lines = ["int i = get_global_id(0);", *self._from_position(), *lines]
        body = "\n".join(indented(lines))
        parameters = ", ".join(PARAMETERS.get(name, f"int {name}") for name in used_names(body, self.rank))
        source = f"__kernel void generated({parameters}) {{\n{body}\n}}\n"
        return Generated(source, self.rank, DTYPES, is_flat, is_c=True)

    def _from_ids(self):
        lines = [f"int x{axis} = get_global_id({self.rank - 1 - axis});" for axis in range(self.rank)]
        position = "x0"
        for axis in range(1, self.rank):
            width = self.rng.choice([f"n{axis}", f"get_global_size({self.rank - 1 - axis})"])
            position = f"({position} * {width} + x{axis})"
        return [*lines, f"int i = {position};"]

    def _from_position(self):
        divisors = [
            " * ".join(f"n{k}" for k in range(axis + 1, self.rank)) or "1" for axis in range(self.rank)
        ]
        return [f"int x{axis} = i / ({by}){f' % n{axis}' * (axis > 0)};" for axis, by in enumerate(divisors)]

    def _block(self, depth, count):
        kinds = [self._load, self._load, self._store] + [self._branch, self._loop] * (depth > 0)
        return [line for _ in range(count) for line in self.rng.choice(kinds)(depth - 1)]

    def _braced(self, head, depth):
        return [f"{head} {{", *indented(self._block(depth, self.rng.randint(1, 2))), "}"]

    def _load(self, depth):
        return [self.fill(LOADS, e=f"({self.fill(POSITIONS, 3)})")]

    def _store(self, depth):
        return [
            self.fill(
                STORES + ["if ($condition) break;", "if ($condition) continue;"] * bool(self.counters), 3
            )
        ]

    def _branch(self, depth):
        return self._braced(f"if ({self.condition(2)})", depth)

    def _loop(self, depth):
        self.counters.append(f"k{next(self.names)}")
        lines = self._braced(self.fill(LOOPS, k=self.counters[-1]), depth)
        self.counters.pop()
        return lines

    def coordinate(self, depth):
        return f"x{self.rng.randrange(self.rank)}"

    def length(self, depth):
        return f"n{self.rng.randrange(self.rank)}"

    def counter(self, depth):
        return self.rng.choice(self.counters or ["few", "step"])

    def divisor(self, depth):
        return self.fill(["$small", "$length", "step"])

    def integer(self, depth):
        return f"({self.fill(SIGNED if depth > 0 else ['$coordinate', '$counter', '$signed', 'i'], depth)})"

    def unsigned(self, depth):
        return (
            f"({self.fill(UNSIGNED if depth > 0 else ['(uint)$coordinate', '(uint)keys[i]', 'big'], depth)})"
        )

    def condition(self, depth):
        return f"({self.fill(CONDITIONS if depth > 0 else CONDITIONS[:4], depth)})"
