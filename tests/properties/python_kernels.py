"""Random Python kernels, aimed at what the analysis must get right.

The coordinates are x0, x1, ... of a shape n0, n1, ..., and `i` is their flat position. Values are summed into
`acc` and `total`, which reach the outputs but never an index. Every loop ends, whatever the data.
"""

import itertools

from properties.launches import INTEGERS, Generated, used_names
from properties.templates import Templates, indented

NEAR = [
    "@x", "@x + $signed", "@x + $signed", "@x - $small", "@x + $offset", "@x + $offset", "@x - $offset",
    "@n - 1 - @x", "@n - @x + $offset", "@x * 2 + $signed", "@x // $small", "@x * step", "-@x", "-1 - @x",
    "@x ^ 1", "@x & ~3", "(@x + $signed) >> 1", "@x + $coordinate", "@x - $coordinate", "@x + $integer % 3",
    "@x + $condition", "@x + $signed if $condition else @x + $signed", "abs(@x - $small)", "@x + @n // 2",
    "@x if $coordinate $compare $small else @n - 1 - @x",
    "int(@x * ratio)", "int($real)", "@x - @x % $small", "$variable", "$integer",
]  # fmt: skip
ARITHMETIC = [
    "$integer + $integer", "$integer - $integer", "$integer * $signed", "$integer * $offset", "-$integer",
    "$integer // $divisor", "$integer % $divisor", "min($integer, $integer)", "max($integer, $integer)",
    "abs($integer)", "$integer & $integer", "$integer | $integer", "$integer ^ $integer", "~$integer",
    "$integer & $mask", "$integer >> $small", "$integer << $small", "$integer >> ($integer & 7)",
    "$integer if $condition else $integer", "int($condition)", "int($real)", "($integer % 4) ** 2",
]  # fmt: skip
WRAPPING = [
    "$integer + $edge", "$edge - $integer", "$integer * $edge", "$integer * $integer", "$cast($integer)",
    "$cast($integer + $edge)", "$cast($integer - $small)", "$cast($integer * $edge) >> $shift",
    "$integer << $shift", "$integer >> $shift", "$integer << ($integer & 127)", "$edge >> ($integer & 127)",
    "($integer + @edge) - @edge", "($integer + $edge) // $divisor", "($integer + $edge) % $divisor",
    "az.int64(az.uint64($integer) $unsigned az.uint64($integer | 1))", "abs($edge + $integer)",
    "min($integer + $edge, $edge)", "$cast($real)", "az.saturate($real, $cast)", "$integer ** 3",
    "int(az.uint64($integer) $compare $integer)", "$edge // ($integer | 1)", "$edge % ($integer | 1)",
]  # fmt: skip
EDGES = [
    "big",
    "big",
    "2**31",
    "(2**31 - 9)",
    "(-2**31)",
    "2**32",
    "(2**32 - 5)",
    "(2**63 - 7)",
    "(-2**63)",
    "2**62",
]
REALS = [
    "$real + $real", "$real - $real", "$real * ratio", "$real * 0.37", "-$real", "abs($real)",
    "min($real, $real)", "max($real, $real)", "min(max($real, 0.0), 9.5)", "$real if $condition else 2.5",
]  # fmt: skip
ODD_REALS = ["$real / $real", "$real * $real", "math.sqrt($real)", "$real * 1e30", "math.floor($real) * 0.5"]
CONDITIONS = [
    "$integer $compare $integer", "$coordinate $compare $small", "$coordinate $compare $coordinate",
    "@x $compare @n - $small", "0 < @x < @n - 1", "@x == 0 or @x == @n - 1", "$variable $compare $integer",
    "($coordinate + $coordinate) % 2 == 0", "$integer % $small $compare 1", "$real $compare $real",
    "$condition and $condition", "$condition or $condition", "not $condition", "$condition & $condition",
    "$condition | $condition", "$condition != $condition", "$flag",
]  # fmt: skip
# Each keeps @e within an axis of length @n.
CONFINED = [
    "min(max(@e, 0), @n - 1)", "max(0, min(@n - 1, @e))", "@e % @n", "@e % @n", "@e % @n - @n",
    "min(abs(@e % (2 * @n)), @n - 1)", "max(min(@e, @n - 1), -@n)", "@e if 0 <= @e < @n else 0",
    "0 if @e < 0 else @n - 1 if @e >= @n else @e",
]  # fmt: skip
INSIDE = [
    "0 <= @e < @n",
    "@e >= 0 and @e <= @n - 1",
    "-@n <= @e < @n",
    "not (@e < 0 or @e >= @n)",
    "0 < @e < @n",
]
RANGES = [
    "$small", "-1, 2", "few", "-few, few + 1", "few, -1, -1", "$signed, $signed * 2, step", "0, 7, few + 1",
    "@x % 5", "min(@x, 6)", "@x, min(@x + 3, @n)", "max(@x - 2, 0), @x + 1", "@x, max(@x - 4, -1), -1",
    "$integer % 4", "@x - 2 * step, @x + step, step", "min(@n, 9)", "@x, min(@n, @x + 9), $small",
    "0, 5, $integer % 3 + 1", "-3, 3, 2 if $condition else -1", "40",
]  # fmt: skip
WRAPPING_RANGES = [
    "big - 3, big",
    "big - 5, big, few + 1",
    "2**31 - 4, 2**31 - 1, 2",
    "2**63 - 4, 2**63 - 1, 2",
]
ADVANCES = [
    "@v += $small", "@v -= $small", "@v += step", "@v += int($condition)", "@v = $integer % 50", "@v //= 2",
    "@v = min(@v + 1, $integer)", "@v = (@v + $small) % $length", "@v = -@v", "@v += $offset % 4",
]  # fmt: skip
UPDATES = ["@a[@e] += @v", "@a[@e] -= @v", "@a[@e] |= @v", "@a[@e] ^= @v", "@a[@e] &= ~(1 << (@v & 7))"]
ATOMICS = [f"az.atomic_{name}(@a, @e, @v)" for name in ("add", "min", "max", "xor")]
MODES = ["nearest", "reflect", "mirror", "wrap", "constant"]


def draw_python_kernel(rng, pieces=3, plain=False, reducing=False):
    """With `plain`, it does only what Python does alike: no value wraps, and there are no groups."""
    return Writer(rng, plain, reducing).kernel(pieces)


class _Expressions(Templates):
    def __init__(self, rng, plain):
        super().__init__(rng)
        self.plain, self.rank = plain, rng.choice([1, 1, 2, 2, 2, 2, 3, 3, 4, 5])
        self.wraps = not plain and self.chance(0.5)
        # One kind of error at most, since which of two a launch raises is open.
        self.risk = rng.choice([None] * 6 + ["index", "zero"])
        self.variables, self.counters, self.flags = [], [], []

    def on_axis(self, options, depth, axis=None):
        axis = self.rng.randrange(self.rank) if axis is None else axis
        return self.fill(options, depth, x=f"x{axis}", n=f"n{axis}")

    def coordinate(self, depth):
        return f"x{self.rng.randrange(self.rank)}"

    def length(self, depth):
        return f"n{self.rng.randrange(self.rank)}"

    def variable(self, depth):
        return self.rng.choice(self.variables + self.counters or ["i"])

    def offset(self, depth):
        return self.rng.choice(self.counters * 4 + self.variables + ["few", "step", "1"])

    def flag(self, depth):
        return self.rng.choice(self.flags or ["few > 1"])

    def integer(self, depth):
        if depth <= 0 or self.chance(0.25):
            leaves = (
                ["$coordinate"] * 4 + ["$variable"] * 3 + ["($signed)", "$length", "$offset", "i", "keys[i]"]
            )
            return self.fill(leaves)
        return f"({self.fill(WRAPPING if self.wraps and self.chance(0.5) else ARITHMETIC, depth)})"

    def real(self, depth):
        if depth <= 0:
            return self.fill(["reals[i]", "($coordinate * 0.5)", "($coordinate * ratio)", "($variable / 3)"])
        return f"({self.fill(REALS + ODD_REALS * (not self.plain), depth)})"

    def condition(self, depth):
        return f"({self.on_axis(CONDITIONS if depth > 0 else CONDITIONS[1:8], depth)})"

    def divisor(self, depth):
        if self.risk == "zero" and self.chance(0.5):
            return self.fill(["few", "($coordinate - $small)", "keys[i]"])
        return self.fill(["$small", "$small", "$length", "step", "-$small", "($integer | 1)", "16"], depth)

    def mask(self, depth):
        return self.rng.choice(["1", "3", "15", "255", "-4", "6"])

    def edge(self, depth):
        return self.rng.choice(EDGES)

    def shift(self, depth):
        return str(self.rng.choice([0, 7, 24, 28, 31, 32, 33, 60, 63, 64, 70]))

    def cast(self, depth):
        return f"az.{self.rng.choice(['int8', 'uint8', 'int16', 'uint16', 'int32', 'int32', 'uint32', 'uint32'])}"

    def unsigned(self, depth):
        return self.rng.choice(["+", "-", "*", "//", "%", "^"])

    def near(self, axis):
        """An index that mostly follows one coordinate, and may lie outside its axis."""
        if self.chance(0.1):
            axis = self.rng.randrange(self.rank)
        return f"({self.on_axis(NEAR, 3, axis)})"

    def confined(self, index, length):
        if self.risk == "index" and self.chance(0.6):
            return index
        return f"({self.fill(CONFINED, e=index, n=length)})"

    def flattened(self, indices):
        position = indices[0]
        for axis, index in enumerate(indices[1:], 1):
            position = f"({position} * n{axis} + {index})"
        return position


class Writer(_Expressions):
    def __init__(self, rng, plain, reducing):
        super().__init__(rng, plain)
        self.reducing, self.loop_depth, self.names = reducing, 0, itertools.count()
        self.leave = rng.choice(["return acc", "return total"]) if reducing else "return"
        numbers = INTEGERS + (["f8"] if plain else ["u8", "f4", "f4", "f8"])
        self.dtypes = {name: rng.choice(numbers) for name in ("src", "dst", "flat", "out", "turned", "marks")}
        for source, target in (("src", "dst"), ("flat", "out")):
            self.dtypes[source] = self.dtypes[target] if self.chance(0.7) else rng.choice([*numbers, "?"])
        self.dtypes |= {"keys": rng.choice(INTEGERS), "hist": rng.choice(INTEGERS), "result": "i8"}
        self.dtypes["reals"] = "f8" if plain else rng.choice(["f4", "f8"])
        if self.chance(0.3):
            self.dtypes["turned"] = self.dtypes["dst"]
        if self.dtypes["flat"] in INTEGERS:
            self.dtypes["keys"] = self.dtypes["flat"]
        # Updates commute only with others of their own kind.
        self.update = rng.choice(UPDATES + ATOMICS * (self.dtypes["hist"][1] in "48" and not plain))

    def kernel(self, pieces):
        group = self._group() if not self.plain and self.chance(0.15) else None
        is_flat = not group and 1 < self.rank <= 4 and self.chance(0.35)
        lines = [
            *self._coordinates(is_flat),
            "acc = 0",
            "total = reals[0] * 0" if self.plain else "total = 0.0",
        ]
        lines += self._exchange(group) if group else []
        lines += self.block(2, self.rng.randint(1, pieces))
        own = ", ".join(f"x{axis}" for axis in range(self.rank))
        lines += [f"result[{own}] = acc ^ int(total * 16)", self.leave]
        body = "\n".join(indented(lines))
        source = f"def kernel({', '.join(used_names(body, self.rank))}):\n{body}\n"
        reduction = self.rng.choice(["sum", "sum", "min", "max"]) if self.reducing else None
        return Generated(source, self.rank, self.dtypes, is_flat, group, reduction, not self.plain)

    def _group(self):
        group = [1] * self.rank
        for axis in self.rng.sample(range(self.rank), min(self.rank, 2)):
            group[axis] = self.rng.choice([2, 3, 4])
        return tuple(group)

    def _coordinates(self, is_flat):
        names = [f"x{axis}" for axis in range(self.rank)]
        if not is_flat:
            return [f"{', '.join(names)} = az.index()", f"i = {self.flattened(names)}"]
        lines, peels = ["i = az.index()"], self.chance(0.5)
        for axis in range(self.rank):
            later = [f"n{k}" for k in range(self.rank - 1, axis, -1)]
            quotient = " // ".join(["i", *later]) if peels else f"i // ({' * '.join(later) or 1})"
            lines.append(f"x{axis} = {quotient}" + f" % n{axis}" * (axis > 0))
        return lines

    def _exchange(self, group):
        """Items pass values through local memory. Those past the grid's end leave after the last barrier."""
        axes = range(self.rank)
        own, clamped = ", ".join(f"l{k}" for k in axes), ", ".join(f"min(x{k}, n{k} - 1)" for k in axes)
        other = ", ".join(
            self.fill(["(@l + $small) % @g", "@g - 1 - @l"], l=f"l{k}", g=str(group[k])) for k in axes
        )
        turn = [
            f"shared[{own}] = acc + int(src[{clamped}])",
            "az.barrier()",
            f"acc += shared[{other}]",
            "az.barrier()",
        ]
        if self.chance(0.3):
            turn = self._exchange_in_place(group)
        return [
            f"{own} = az.local_index()",
            f"{', '.join(f'g{k}' for k in axes)} = az.group_index()",
            "shared = az.local_array(az.group_shape(), az.int64)",
            *(turn if self.chance(0.6) else ["for turn in range(few):", *indented(turn)]),
            f"if {' or '.join(f'x{k} >= n{k}' for k in axes)}:",
            f"    {self.leave}",
            self._new_variable(self.fill(["l0", "g0", f"g0 * {group[0]} + $signed"])),
        ]

    def _exchange_in_place(self, group):
        """The same through an argument. The second barrier may be missing, which in a loop is a race."""
        axes = range(self.rank)
        own = [f"x{k}" for k in axes]
        other = [f"g{k} * {group[k]} + {group[k] - 1} - l{k}" for k in axes]
        lines = []
        for index, form in ((own, "turned[{}] = acc + 1"), (other, "acc += az.int64(turned[{}])")):
            inside = " and ".join(f"{index[k]} < n{k}" for k in axes)
            lines += [f"if {inside}:", f"    {form.format(', '.join(index[::-1]))}", "az.barrier()"]
        return lines if self.chance(0.7) else lines[:-1]

    def block(self, depth, count):
        """What a block defines is used only inside it, so that nothing is read before it is set."""
        outer = list(self.variables), list(self.flags)
        kinds = [self._load] * 5 + [self._store] * 3 + [self._assign] * 3
        kinds += [self._update, self._mark, self._leave, self._fill, self._sum]
        kinds += [self._branch, self._branch, self._for, self._for, self._for, self._while] * (depth > 0)
        lines = [line for _ in range(count) for line in self.rng.choice(kinds)(depth - 1)]
        self.variables, self.flags = outer
        return lines

    def _nested(self, depth):
        return indented(self.block(depth, self.rng.randint(1, 3)))

    def _new_variable(self, value):
        self.variables.append(f"v{next(self.names)}")
        return f"{self.variables[-1]} = {value}"

    def _assign(self, depth):
        if self.chance(0.2):
            value = self.condition(2)
            self.flags.append(f"b{next(self.names)}")
            return [f"{self.flags[-1]} = {value}"]
        if self.variables and self.chance(0.6):
            return [self._advance(self.rng.choice(self.variables))]
        return [self._new_variable(self.fill(["$integer", self.near(self.rng.randrange(self.rank))], 3))]

    def _advance(self, name):
        return self.fill(ADVANCES + ["@v *= 3", "@v += $edge", "@v = $cast(@v - 1)"] * self.wraps, v=name)

    def _sum(self, depth):
        return [self.fill(["acc = acc * 3 + $integer", "acc ^= $integer", "total += $real"], 4)]

    def _element(self, array, use):
        """Lines that apply `use` to an element of the array, whose indices are confined or guarded."""
        axes = list(range(self.rank))[:: -1 if array == "turned" else 1]
        is_flat = array in ("flat", "out")
        if is_flat and self.chance(0.4):
            forms = [
                "i + $signed",
                "i * 2 + $offset",
                "i * 3 + $offset",
                "$offset * count + i",
                "count - 1 - i",
            ]
            forms += ["i + $offset * $length", "keys[i]", "$offset * $length + $coordinate"]
            indices, lengths, is_flat = [f"({self.fill(forms)})"], [f"len({array})"], False
        else:
            indices = [f"x{axis}" if self.chance(0.45) else self.near(axis) for axis in axes]
            lengths = [f"n{axis}" for axis in axes]
        lines, guards = [], []
        for k, length in enumerate(lengths):
            if indices[k] != f"x{length[1:]}":
                name = f"j{next(self.names)}"
                lines.append(f"{name} = {indices[k]}")
                indices[k] = name if self.chance(0.4) else self.confined(name, length)
                guards += [self._inside(name, length, is_flat)] * (indices[k] == name)
        statement = use(f"{array}[{self.flattened(indices) if is_flat else ', '.join(indices)}]")
        return lines + self._guarded(guards, statement)

    def _inside(self, index, length, is_flat):
        forms = [form for form in INSIDE if not (is_flat and form.startswith("-"))]
        return f"({self.fill(forms + ['az.uint64(@e) < @n'] * self.wraps, e=index, n=length)})"

    def _guarded(self, guards, statement):
        if not guards:
            return [statement]
        if self.chance(0.25):
            return [
                f"if {' or '.join(f'not {guard}' for guard in guards)}:",
                f"    {self._exit()}",
                statement,
            ]
        if self.chance(0.3):
            name = f"b{next(self.names)}"
            return [f"{name} = {' and '.join(guards)}", f"if {name}:", f"    {statement}"]
        return [f"if {self.rng.choice([' and ', ' & ']).join(guards)}:", f"    {statement}"]

    def _exit(self):
        return self.rng.choice([self.leave] + ["break", "continue"] * 2 * self.loop_depth)

    def _load(self, depth):
        array = self.rng.choice(["src", "src", "src", "flat", "flat", "dst", "out"])
        kind = self.dtypes[array][0]
        form = "total += {}" if kind == "f" else "acc = acc * 3 + " + ("{}" if self.plain else "az.int64({})")
        if array in ("src", "dst") and self.chance(0.3):
            index = "".join(f"{self.near(axis)}, " for axis in range(self.rank))
            return [form.format(f"az.at({array}, ({index}), mode='{self.rng.choice(MODES)}')")]
        return self._element(array, form.format)

    def _value_for(self, array):
        return self.fill(
            ["total + i", "total - $integer"]
            if self.dtypes[array][0] == "f"
            else ["acc + i", "acc ^ $integer"]
        )

    def _store(self, depth):
        array = self.rng.choice(["dst", "dst", "out", "out", "turned"])
        operator = "+=" if self.chance(0.15) else "="
        return self._element(array, lambda element: f"{element} {operator} {self._value_for(array)}")

    def _fill(self, depth):
        """Stores that cover all of a region or nearly all, which decides whether it must be uploaded."""
        value, own = self._value_for("out"), ", ".join(f"x{axis}" for axis in range(self.rank))
        forms = [
            "out[2 * i] = @v\nout[2 * i + $signed % 3] = @v", "out[i] = @v\nout[count + i] = @v",
            "for c in range(@m):\n    out[i * 3 + c] = @v", "for c in range(@m):\n    out[c * count + i] = @v",
            "for c in range(@m):\n    if $condition:\n        @exit\n    out[i * 3 + c] = @v",
            "if $condition:\n    out[i] = @v\nelse:\n    out[i + few // 3] = @v", "out[-1 - i] = @v",
            f"dst[{own}] = {self._value_for('dst')}",
        ]  # fmt: skip
        trips = self.rng.choice(["3", "2", "min(few, 3)", "1 + few % 3", "i % 4", "min(few, 2), -1, -1"])
        return self.fill(forms, v=value, m=trips, exit=self.rng.choice(["break", "continue"])).split("\n")

    def _scattered(self, array):
        index = self.fill(["keys[i]", "$integer", "int($real)", "i // $small", "i + $signed"], 3)
        name = f"j{next(self.names)}"
        return f"{name} = {index}", self.confined(name, f"len({array})")

    def _update(self, depth):
        line, index = self._scattered("hist")
        return [line, self.fill([self.update], a="hist", e=index, v=self.integer(1))]

    def _mark(self, depth):
        line, index = self._scattered("marks")
        return [line, f"marks[{index}] = {index} % len(marks) % 100"]

    def _leave(self, depth):
        return [f"if {self.condition(2)} and {self.condition(1)}:", f"    {self._exit()}"]

    def _branch(self, depth):
        lines = [f"if {self.condition(2)}:", *self._nested(depth)]
        return [*lines, "else:", *self._nested(depth)] if self.chance(0.4) else lines

    def _loop_body(self, depth, counter):
        self.counters.append(counter)
        self.loop_depth += 1
        lines = self._nested(depth)
        self.loop_depth -= 1
        self.counters.pop()
        return lines

    def _for(self, depth):
        lines = [self._new_variable(self.integer(0))] if self.chance(0.5) else []
        carried, counter = self.variables[-1:] if lines else [], f"k{next(self.names)}"
        bounds = self.on_axis(
            RANGES[: -1 if depth or self.loop_depth else None] + WRAPPING_RANGES * self.wraps, 2
        )
        lines += [f"for {counter} in range({bounds}):", *self._loop_body(depth, counter)]
        return lines + indented(self._advance(name) for name in carried)

    def _while(self, depth):
        counter = f"k{next(self.names)}"
        forms = [
            "@k = @x - 1\nwhile @k < min(@x + few, @n):\n    @k += $small",
            "@k = @x + 2\nwhile @k > max(@x - 4, 0):\n    @k -= 1 + $condition",
            "@k = @x + 1\nwhile @k > 0:\n    @k >>= 2", "@k = 1\nwhile @k < min(@n, 20):\n    @k *= 3",
            "@k = 0\nwhile True:\n    @k += 1\n    if @k > few or $condition:\n        break",
            "@k = 0\nwhile @k != 2 * step:\n    @k += step",
        ]  # fmt: skip
        axis = self.rng.randrange(self.rank)
        head = self.fill(forms, k=counter, x=f"x{axis}", n=f"n{axis}").split("\n")
        lines = head + self._loop_body(depth, counter)
        return [*lines, self._new_variable(counter)] if self.chance(0.5) else lines
