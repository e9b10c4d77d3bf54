"""Random NumPy programs, each line of which runs on NumPy's arrays and on ours. As a script, it is the soak."""

import argparse
import contextlib
import sys
import tempfile
import time
import traceback
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anysize as az
from anysize.expression import binding, folds, node

DTYPES = [np.dtype(code) for code in "?bBhHiIlLefdFD"]
ERRORS = (TypeError, IndexError, OverflowError, ValueError)
# Those whose results are exact, or rounded alike by every implementation.
UNARY = "negative abs sign invert logical_not floor ceil trunc rint square isnan isinf isfinite conj sqrt"
BINARY = (
    "add subtract multiply true_divide floor_divide remainder fmod less greater_equal equal not_equal bitwise_and "
    "bitwise_or bitwise_xor left_shift right_shift logical_or logical_xor"
)
INEXACT_IF_COMPLEX = {"abs", "sign", "square", "sqrt", "multiply", "true_divide", "less", "greater_equal"}
# With these, small arrays take the ways that are meant for large ones.
AS_IF_LARGE = [
    (node, "_MOST_KEPT_SHARE", 2**62),
    (folds, "LEAST_ELEMENTS", 1),
    (folds, "LEAST_RESULTS", 2),
    (binding, "LEAST_JOINED", 1),
]
NUMBERS = ["3", "-2", "300", "0.25", "True", "np.int16(5)", "np.float32(1.5)", "np.uint64(2)"]


@az.kernel
def _copy_rows(source, target):
    target[az.index()] = source[az.index()]


def by_kernel(source, target):
    """`target[...] = source`, by a launch if the arrays are ours."""
    if isinstance(target, az.Array):
        _copy_rows[target.shape](source, target)
    else:
        target[...] = source


def check_program(seed, longest=5, most_steps=16):
    rng = np.random.default_rng(seed)
    with (
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(action="ignore"),
        pytest.MonkeyPatch.context() as patch,
    ):
        for module, name, value in AS_IF_LARGE if seed % 2 else ():
            patch.setattr(module, name, value)
        program = Program(rng, longest, Path(folder))
        try:
            for _ in range(rng.integers(4, most_steps + 1)):
                program.step()
            for name in list(program.theirs):
                program.compare(name)
        except BaseException as error:
            error.add_note("\n".join([f"The program of seed {seed}:", *program.lines]))
            raise


class Program:
    def __init__(self, rng, longest, folder):
        self.rng, self.lines, self.theirs, self.ours = rng, [], {}, {}
        rank = self.pick([0, 1, 1, 1, 1, 2, 2, 2, 2, 2, 2, 3, 3, 3, 3, 4, 5])
        shape = rng.integers(self.one_in(12) == 0, (longest if rank < 4 else 3) + 1, rank)
        for name in "abc":
            values = self.values(tuple(shape), self.pick(DTYPES))
            kind = self.pick(["resident"] * 4 + ["borrowed", "expression", "fortran", "npy", "zarr"])
            self.theirs[name], self.ours[name] = both_of(values, kind, folder / name)
            self.lines.append(f"{name} = {kind} {values.dtype} {values.shape}")

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def one_in(self, n):
        return self.rng.integers(n) == 0

    def values(self, shape, dtype):
        values = np.array(self.rng.normal(size=shape) * 9).astype(int).astype(dtype)
        if dtype.kind in "iuf" and self.one_in(3):
            ends = (
                [np.iinfo(dtype).min, np.iinfo(dtype).max]
                if dtype.kind != "f"
                else [np.nan, np.inf, -np.inf, 0.1]
            )
            np.putmask(values, self.rng.random(shape) < 0.3, np.array(ends, dtype))
        return values + 1j * np.flip(values.real) if dtype.kind == "c" and shape else values

    def step(self):
        shape = self.theirs[first := self.pick(list(self.theirs))].shape
        fitting = [name for name, each in self.theirs.items() if fits(each.shape, shape) or self.one_in(20)]
        names = [first, self.pick(fitting), self.pick(fitting)]
        line = self.pick(STEPS)(self, *(self.theirs[name] for name in names))
        self.run(
            line.format(**dict(zip("abc", names, strict=True)), new=f"x{len(self.lines)}"),
            line.startswith("{new}"),
        )
        if self.one_in(8):
            self.compare(names[0])
        if len(self.theirs) > 3 and self.one_in(3):
            self.run(f"del {names[1]}")

    def run(self, line, is_new=False):
        self.lines.append(line)
        code, expected = compile(line, "<program>", "exec"), ()
        common = {"np": np, "by_kernel": by_kernel, "fuse": contextlib.nullcontext}
        try:
            exec(code, common, self.theirs)
        except ERRORS as error:
            self.lines[-1] += f"  # {error!r}"
            expected = tuple(kind for kind in ERRORS if isinstance(error, kind))
        if expected:
            # A write may be wrong in two ways, and either may be named first.
            with pytest.raises(expected if is_new else (*ERRORS, az.Error)):
                exec(code, common, self.ours)
            return
        exec(code, common | {"fuse": az.fuse}, self.ours)
        for name in [name for name, value in self.theirs.items() if type(value) is not np.ndarray]:
            self.compare(name)
            del self.theirs[name], self.ours[name]

    def compare(self, name):
        self.lines.append(f"check({name})")
        assert_array_equal(np.asarray(self.ours[name]), self.theirs[name], strict=True)

    def function(self, names, *arrays):
        is_complex = any(each.dtype.kind == "c" for each in arrays)
        return self.pick([name for name in names.split() if not (is_complex and name in INEXACT_IF_COMPLEX)])

    def axis(self, array):
        return int(self.rng.integers(-array.ndim, array.ndim + self.one_in(20))) if array.ndim else None

    def slice(self, length):
        step, (start, stop) = self.pick([1, 1, 1, 2, -1, -2]), sorted(self.rng.integers(0, length + 1, 2))
        return f"{start}:{stop + 1}:{step}" if step > 0 else f"{stop}::{step}"

    def position(self, length):
        return str(self.rng.integers(-length, length)) if length else ":"

    def positions(self, length, shape):
        """As NumPy's array, or as ours."""
        values = self.rng.integers(-length, length, shape).tolist() if length else []
        return self.pick([f"{values}", f"np.array({values}, int, like={{a}})"])

    def basic_index(self, shape):
        items = [self.pick([":", self.slice(n), self.position(n)]) for n in shape]
        items.insert(self.rng.integers(len(items) + 1), "None") if self.one_in(6) else None
        return ", ".join([*items, "..."])

    def fancy_index(self, shape):
        count = int(self.rng.integers(1, 4))
        forms = [(count,), (count,), (2, 1)]
        items = [
            self.pick([":", self.slice(n), self.position(n), *[self.positions(n, self.pick(forms))] * 2])
            for n in shape
        ]
        return ", ".join([*items, "..."])


def fits(shape, other):
    return all(m in (n, 1) or n == 1 for m, n in zip(shape[::-1], other[::-1], strict=False))


def both_of(values, kind, path):
    theirs = np.array(values, order="F" if kind == "fortran" else "C")
    if kind in ("npy", "zarr") and values.ndim and values.size:
        az.save(path := path.with_suffix(f".{kind}"), values, **({"chunks": 3} if kind == "zarr" else {}))
        theirs.flags.writeable = False
        return theirs, az.open(path)
    if kind == "fortran":
        return theirs, az.asarray(theirs.T).T
    ours = az.asarray(theirs.copy(), copy=kind != "borrowed")
    return theirs, ours.astype(ours.dtype) if kind == "expression" else ours


# Each of these looks at NumPy's arrays, and gives a line in which they are {a}, {b} and {c}.


def unary(p, a, *_):
    return f"{{new}} = np.{p.function(UNARY, a)}({{a}})"


def binary(p, a, b, _):
    # The sign of the greater of two zeros depends on NumPy's build.
    extreme = f"{{new}} = np.{p.pick(['maximum', 'minimum'])}({{a}}, {{b}}) + False"
    return extreme if p.one_in(8) else f"{{new}} = np.{p.function(BINARY, a, b)}({{a}}, {{b}})"


def with_number(p, a, *_):
    operands = p.pick(["{{a}}, {}", "{}, {{a}}"]).format(p.pick(NUMBERS))
    return f"{{new}} = np.{p.function(BINARY, a)}({operands})"


def choice(p, *_):
    return "{new} = " + p.pick(
        ["np.where({a}, {b}, {c})", "np.where({a} != {b}, {c}, 2)", "np.clip({a}.real, 1, 4)"]
    )


def cast(p, a, *_):
    # A float that an integer cannot hold has no defined result.
    kinds = {"f": "bfc", "c": "bc"}.get(a.dtype.kind, "biufc")
    return f"{{new}} = {{a}}.astype('{p.pick([each for each in DTYPES if each.kind in kinds])}')"


def view(p, a, *_):
    views = [
        *[f"{{a}}[{p.basic_index(a.shape)}]"] * 4,
        f"{{a}}.transpose({p.rng.permutation(a.ndim).tolist()})",
        "{a}.real",
        "{a}.flatten()",
        "{a}.copy()",
        # Whether a reshape copies depends on the layout, so its result is not written.
        f"np.broadcast_to({{a}}.reshape({a.shape[::-1]}).copy(), {(2, *a.shape[::-1])})[1, ...]",
        f"{{a}}.reshape(-1)[::-1].reshape({a.shape}).astype({{a}}.dtype)",
        f"np.broadcast_to({{a}}, {(2, *a.shape)})",
    ]
    return "{new} = " + p.pick(views)


def stencil(p, a, *_):
    mode = p.pick(["constant", "edge", "wrap", "reflect", "symmetric"])
    forms = [
        "{a}[1:] + {a}[:-1]",
        "{a}[::-1] + {a}",
        f"np.roll({{a}}, {p.pick([2, -1])}, {p.axis(a)}) + {{a}}",
        f"np.diff({{a}}, 1, {p.axis(a) or 0})",
        *[f"np.pad({{a}}, (1, 2), '{mode}')"] * (a.ndim < 3),
    ]
    return "{new} = " + p.pick(forms)


def gather(p, a, b, _):
    forms = [*[f"{{a}}[{p.fancy_index(a.shape)}]"] * 2, "{a}[{a} != 0]", "np.flatnonzero({a})"]
    return "{new} = " + p.pick(forms + ["{a}[{b} != 0]"] * (0 not in b.shape))


def joined(p, a, *_):
    forms = [
        f"np.concatenate([{{a}}, {{b}}], {p.axis(a)})",
        "np.stack([{a}, {b}], -1)",
        f"np.repeat({{a}}, 2, {p.axis(a)})",
    ]
    return "{new} = " + (p.pick(forms) if a.size < 200 else "{a}[:1]")


def reduction(p, a, *_):
    """Sums of floats are added in another order than NumPy's."""
    names = {"c": "any all", "f": "any count_nonzero max min argmax argmin"}
    name = p.pick(names.get(a.dtype.kind, "sum sum prod max min argmin all").split())
    line = f"np.{name}({{a}}, {p.pick([p.axis(a), p.axis(a), None])}, keepdims={p.one_in(2)})"
    line += " + 0" * (a.dtype.kind == "f")  # for the sign of zero
    return "{new} = " + p.pick([line, line, f"{{a}} * 1 + {line}"] if a.dtype.kind != "c" else [line])


def scan_or_product(p, a, b, _):
    if (
        a.dtype.kind not in "biu"
        or b.dtype.kind not in "biu"
        or np.result_type(a, b).kind == "f"
        or not a.ndim
    ):
        return "{new} = {a} == {b}"
    forms = [
        f"np.cumsum({{a}}, {p.axis(a)})",
        f"np.maximum.accumulate({{a}}, {p.axis(a)})",
        "{a} @ {b}.mT",
        "np.vdot({a}, {a})",
    ]
    return "{new} = " + p.pick(forms[: 4 if b.ndim > 1 else 2])


def ordering(p, a, *_):
    if a.dtype.kind == "c" or not a.ndim:
        return "{new} = {a}.imag + 0"
    forms = [f"np.{name}({{a}}, {p.axis(a)}, 'stable')" for name in ("sort", "argsort")]
    return "{new} = " + p.pick([*forms, "np.unique({a}) + 0", "np.searchsorted(np.sort({a}, None), {a})"])


def assignment(p, a, b, _):
    basic, fancy, number = p.basic_index(a.shape), p.fancy_index(a.shape), p.rng.integers(9)
    is_safe = np.can_cast(b.dtype, a.dtype, "same_kind")
    forms = [
        f"{{a}}[{basic}] = " + (f"{{b}}[{basic}]" if is_safe and a.shape == b.shape else f"{number}"),
        "{a}[...] = " + ("{b}" if is_safe else "{a}.T"),
        "{a}[1:] = {a}[:-1] + {a}[1:]",
        "{a}[::-1] = {a}",
        f"{{a}}[{{c}} != 0] = {number}",
        "{a}[{a} != 0] = {a}[{a} != 0][::-1]",
        f"{{a}}[{fancy}] = np.flip({{a}}[{fancy}])",
        f"{{a}}[{fancy}] += True",
        *[f"np.{p.pick(['add', 'maximum'])}.at({{a}}, np.s_[{fancy}], True)"]
        * (a.dtype.kind in "iu" and a.flags.writeable),
    ]
    return p.pick(forms)


def in_place(p, a, b, _):
    sign = p.pick(["+", "-", "^", "//", *["*"] * ("c" not in (a.dtype.kind, b.dtype.kind))])
    forms = [
        f"{{a}} {sign}= {{b}}",
        f"{{a}} {sign}= {p.pick(NUMBERS)}",
        f"{{a}}[1:] {sign}= {{a}}[:-1]",
        "np.add({b}, {c}, out={a})",
        "np.subtract({a}, {b}, out={a}, where={c} != 0)",
        "{new} = {a}.any(); {new}_2 = {new}; {new} += 1",  # a scalar is replaced, not changed
    ]
    return p.pick(forms)


def loop(p, a, *_):
    """Its later trips reuse what the first has worked out, with other numbers or in other places."""
    if a.dtype.kind in "bc" or not (a.flags.writeable and a.ndim and a.size):
        return "{new} = {a}.copy()"
    inner, later = (", ".join([each] * a.ndim) for each in ("1:-1", "2:"))
    bodies = [
        f"{{a}}[{inner}] = {{a}}[{later}] + {{a}}[{inner}] + k",
        "{new} = {a} * 1; {a}[1:] = {a}[:-1] - k",
        "{a}[k % len({a}), ...] += {a}[-1, ...]",
        "{a}[...] = {a} - {a}.max(-1, keepdims=True) + k",
        "{new} = ({new} if k else {a})[::-1] + {a}; {a} += k",
    ]
    return f"for k in range(3): {p.pick(bodies)}"


def launch(p, a, b, _):
    """A kernel reads an expression, and writes what others read, perhaps in a fused block."""
    if not (a.flags.writeable and 0 < a.ndim <= 4 and a.dtype.char not in "eFD"):
        return "{new} = {a}.copy()"
    line = "{new} = {a} + {a}; by_kernel({a}[::-1] + {new}, {a}); {new}_2 = {a} + {new}"
    return f"with fuse(): {line}" if p.one_in(2) else line


STEPS = [
    *[
        unary,
        with_number,
        choice,
        cast,
        stencil,
        gather,
        joined,
        reduction,
        scan_or_product,
        ordering,
        launch,
    ],
    *[binary, assignment, in_place, loop] * 2,
    *[view] * 3,
]


def soak(options, worker):
    """How many programs ran, and how many of them differed."""
    device = az.device(options.device)
    device = device.limited(max_alloc=options.max_alloc) if options.max_alloc else device
    deadline, ran, differed = time.monotonic() + options.seconds, 0, 0
    with az.using(device):
        for seed in range(options.first + worker, options.first + options.count, options.jobs):
            if time.monotonic() > deadline:
                break
            try:
                check_program(seed, longest=14 if options.max_alloc else 5)
            except (Exception, pytest.fail.Exception):
                differed += 1
                print(traceback.format_exc(limit=-3, chain=False), flush=True)
            ran += 1
    return ran, differed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many programs to run")
    parser.add_argument("--first", type=int, default=0, help="the first one's seed")
    parser.add_argument(
        "--device", default="", help="as for az.device: cpu, gpu, or python for the interpreter"
    )
    parser.add_argument(
        "--max-alloc", help="a limit on the device's buffers, such as 1KiB, so that it takes tiles"
    )
    parser.add_argument("--jobs", type=int, default=1, help="the number of processes")
    parser.add_argument("--seconds", type=float, default=np.inf, help="stop after this long")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.jobs, get_context("spawn")) as pool:
        ran, differed = np.sum(list(pool.map(partial(soak, given), range(given.jobs))), 0)
    print(f"{ran} programs ran, and {differed} differed")
    sys.exit(bool(differed))
