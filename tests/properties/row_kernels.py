"""Random Python kernels that also take slices, keep vectors and structures, and compute in float16."""

from dataclasses import replace

from properties.python_kernels import Writer

BOUNDS = [
    "@x : @x + $small", "@x - 1 : @x + 2", "max(@x - few, 0) : @x + few + 1", "@x + $signed :", ": @x", ":",
    "$signed : $small", "@x :: 2", "@x + 3 : @x - 3 : -1", ":: -$small", "$integer : $integer", "1 : few",
]  # fmt: skip
REDUCTIONS = [
    "@w.sum()", "(@w * 2 - 1).sum()", "(@w > 3).sum()", "@w.size", "np.count_nonzero(@w)", "@w[@w > 2].sum()",
    "(@w.max() - @w.min() if @w.size else 0)", "(@w.argmax() if @w.size else 0)", "np.sum(@w.copy()[::-1] * @w)",
    "(np.median(@w) if 0 < @w.size < 30 else 0)", "(np.sort(@w.ravel())[0] if 0 < @w.size < 30 else 0)",
]  # fmt: skip
STORES = [
    "out[3 * i : 3 * i + 3] = @v", "out[3 * i : 3 * i + min(few, 3)] += 1", "out[i :: count] = acc + np.arange(3)",
    "out[3 * i + 1 : 3 * i + 3] = out[3 * i : 3 * i + 2]", "out[3 * i : 3 * i + 3].sort()",
    "out[3 * i : 3 * i + 3] = np.sort(pair[0] % 50)", "out[3 * i + np.array((2, 0))] = pair[1] % 50",
]  # fmt: skip
VECTORS = [
    "pair = pair[0] + $integer % 7, pair[1] + 1", "pair = pair[0][::-1] * 2 % 11, pair[0][$integer % 3]",
    "pair[0][$integer % 3] += 1", "pair = np.cross(pair[0], (1, $coordinate, 2)) % 13, pair[1]",
    "acc += pair[0] @ (1, 3, 5)", "total += np.linalg.norm(pair[0]) + np.float16(reals[i])",
    "total += np.linalg.det(np.outer(pair[0], pair[0]) + np.eye(3))",
]  # fmt: skip


def draw_row_kernel(rng, reducing=False):
    kernel = _RowWriter(rng, plain=False, reducing=reducing).kernel(4)
    return replace(kernel, reduction=rng.choice(["sum", "argmin", "argmax"])) if reducing else kernel


class _RowWriter(Writer):
    def _coordinates(self, is_flat):
        return [*super()._coordinates(is_flat), "pair = np.array((1, x0, 2)), 0"]

    def _load(self, depth):
        array = self.rng.choice(["src", "src", "flat", "dst"])
        if array == "flat":
            window = self.fill(BOUNDS, x="i")
        else:
            cuts = (self.on_axis(BOUNDS, 2, axis) for axis in range(self.rank))
            window = ", ".join(cut if self.chance(1.4 / self.rank) else f"x{k}" for k, cut in enumerate(cuts))
            window += ", None" * (":" not in window)
        name = f"w{next(self.names)}"
        return [f"{name} = {array}[{window}]", f"total += {self.fill(REDUCTIONS, w=name)}"]

    def _fill(self, depth):
        return [self.fill(STORES, v=self._value_for("out"))]

    _store = _fill

    def _sum(self, depth):
        return [self.fill(VECTORS)]

    _mark = _sum
