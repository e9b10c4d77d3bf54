"""Generated kernels whose items share elements, against plain Python in every order of the items.

Each load in them is of an element that the item may go on to write, so no result is a neighbour's snapshot.
"""

import itertools
import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest
from properties.cases import define
from properties.search import SCALE, SEED

import anysize as az
from anysize.compiler.analysis.guards import has_guards
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.nodes import Assign, Block, Exit, Extent, For, Grid, If, Load, Store, Update
from anysize.job.specialise import specialise

ITEMS, ELEMENTS = 4, 6
PLACES = ["0", "1", "k[i]", "k[i]", "k[i] + 1", "m[i]", "i", "i + 1", "i // 2", "i % 2", "3 - i"]
VALUES = ["i", "i + 1", "x[i]", "x[i]", "1", "-i"]
TESTS = ["{e} < 0", "{e} == -1", "{v} > {e}", "{e} < 2", "{e} != {v}", "{e} % 2"]
EFFECTS = ["{f} = {w}", "{f} = 1", "{f} += {w}", "out[i] = {w}"]
PIECES = [
    "{e} = {v}", "{e} = {v}\n{f} = {w}", "{e} += {v}", "{e} += {v}\n{e} *= 2", "{e} %= {v} + 9\n{f} %= i + 2",
    "if {test}:\n    {e} = {v}", "if {test}:\n    {e} = {v}", "if {test}:\n    {e} = {v}\n    {effect}",
    "if {test}:\n    {e} += 1", "if {test}:\n    {e} = {v}\nelse:\n    {e} = {w}",
    "if not {test}:\n    return\n{e} = {v}\n{effect}", "out[i] = {e}\n{e} = {v}", "out[i] = {e}\n{e} += {v}",
    "t = {e}\n{e} += 1\nb[t % 6] = i", "{e}, {f} = {f}, {e}", "{e} = max({e}, {v})", "{e} *= {e}",
    "{e}, a[{q}] = a[{q}], {e}",
    "for j in range(x[i] % 3):\n    a[({p}) + j // 2] = {v}", "if x[i] > 1:\n    {e} = {v}\nelse:\n    {f} = {w}",
    "out[i] = {e}\naz.atomic_add(a, {p}, 1)", "if {v} > {e}:\n    az.atomic_max(a, {p}, {v})\n    {effect}",
    "j = {p}\nwhile j < 5 and a[j] >= 0:\n    j += 1\na[j] = {v}",
    "t = {e}\nif x[i] > 0:\n    {e} = {v}\n    out[i] = t",
    "for j in range(len(a)):\n    if a[j] < 0:\n        a[j] = {v}\n        break",
    "j = 0 if a[0] < a[1] else 1\na[j] += {v}", "if {test} and {f} < 0:\n    {e} = {v}\n    {f} = {w}",
    "if az.atomic_max(a, {p}, {v}) < {v}:\n    {f} = i",
]  # fmt: skip


def draw(rng):
    p, v, w = rng.choice(PLACES), rng.choice(VALUES), rng.choice(VALUES)
    names = {
        "p": p,
        "q": rng.choice(PLACES),
        "v": v,
        "w": w,
        "e": f"a[{p}]",
        "f": f"b[{rng.choice([p, rng.choice(PLACES)])}]",
    }
    names |= {"test": rng.choice(TESTS).format(**names), "effect": rng.choice(EFFECTS).format(**names)}
    lines = rng.choice(PIECES).format(**names).split("\n")
    lines += [f"c[{rng.choice(PLACES)}] = {rng.choice(VALUES)}"] * (rng.random() < 0.3)
    return "def kernel(a, b, c, out, k, m, x):\n" + "".join(f"    {s}\n" for s in ["i = az.index()", *lines])


def draw_data(rng):
    def numbers(choices, count):
        return [rng.choice(choices) for _ in range(count)]

    data = {name: numbers([-1, -1, 0, 3], ELEMENTS) for name in ("a", "b", "c", "out")}
    return data | {
        "k": numbers([0, 1, 2], ITEMS),
        "m": numbers([1, 4], ITEMS),
        "x": numbers(range(-2, 6), ITEMS),
    }


def serial_results(source, data):
    def atomic(combine):
        def update(array, index, value):
            old, array[index] = array[index], combine(array[index], value)
            return old

        return update

    language = SimpleNamespace(atomic_add=atomic(int.__add__), atomic_max=atomic(max))
    function, results = define(source, language), []
    for order in itertools.permutations(range(ITEMS)):
        results.append({name: list(values) for name, values in data.items()})
        for item in order:
            language.index = lambda item=item: item
            function(**results[-1])
    return results


def check(source, data, kernel):
    arrays = {name: np.array(values) for name, values in data.items()}
    try:
        report = kernel[ITEMS](**arrays)
    except az.KernelError as error:
        assert "az.atomic_" in str(error) or "another" in str(error) or "kernel of its own" in str(error)
        return "refused"
    result = {name: array.tolist() for name, array in arrays.items()}
    assert result in serial_results(source, data), f"{source}\n{data}\ngives\n{result}"
    return report.strategy


def outcomes(title, count, launches):
    rng, found = random.Random(f"{title} {SEED}"), Counter()
    for _ in range(count * SCALE):
        source = draw(rng)
        kernel = az.kernel(define(source, az))
        found.update(check(source, draw_data(rng), kernel) for _ in range(launches))
    return {label: times / found.total() for label, times in found.items()}


def test_the_interpreter_gives_what_some_order_gives(interpreter):
    assert outcomes("interpreter", 120, 3)["whole"] > 0.7


@pytest.mark.parametrize("strategy", ["whole", "tiled"])
def test_a_device_gives_what_some_order_gives(hardware, strategy):
    with az.using(hardware.limited(max_alloc=24, staged=True) if strategy == "tiled" else hardware):
        share = outcomes(strategy, 8, 4)
    if hardware.kind == "cpu":  # a GPU refuses most of them, as they run
        assert share.get("refused", 0) < 0.4 and (strategy == "whole") == (share.get("whole", 0) > 0.5)


def test_what_runs_unchecked_is_right_however_its_accesses_interleave():
    """A device seldom shows the worst interleaving, so this tries them on the program that a device is given."""
    rng, unchecked = random.Random(f"interleavings {SEED}"), 0
    for _ in range(150 * SCALE):
        source, data = draw(rng), draw_data(rng)
        arrays = {name: np.array(values) for name, values in data.items()}
        call = az.kernel(define(source, az))[ITEMS]._call((), arrays, az.device("python"), reducing=False)
        try:
            binding, _ = specialise(call, [], None)
        except az.KernelError:
            continue
        if binding.program.serial or has_guards(binding.program.body):
            continue
        unchecked += 1
        allowed = serial_results(source, data)
        for _ in range(12):
            result = interleaved(binding, data, rng)
            assert result in allowed, f"{source}\n{data}\nmay give\n{result}"
    assert unchecked > 25 * SCALE


def interleaved(binding, data, rng):
    memory = {name: list(values) for name, values in data.items()}
    snapshots = {f"{name} (snapshot)": values for name, values in data.items()}
    running = [steps(binding.program.body, item, {}, memory | snapshots) for item in range(ITEMS)]
    while running:
        item = rng.choice(running)
        if next(item, "finished") == "finished":
            running.remove(item)
    return memory


def steps(body, item, variables, memory):
    """Runs one item, pausing before each access. It returns the label of a block that is being left."""

    def leaf(expr):
        if isinstance(expr, Extent):
            return len(memory[expr.array.name])
        return item if isinstance(expr, Grid) else variables.get(expr.name, 0)

    def value(expr):
        return build.evaluate(expr, leaf)

    for stmt in body:
        left = None
        match stmt:
            case Assign():
                variables[stmt.target.name] = value(stmt.value)
            case Load() | Store() | Update():
                yield
                array, index = memory[stmt.array.name], value(stmt.index[0])
                if var := walk.target(stmt):
                    variables[var.name] = array[index]
                if isinstance(stmt, Update) and not stmt.atomic:
                    yield
                if not isinstance(stmt, Load):
                    array[index] = value(stmt.value)
            case If():
                left = yield from steps(
                    stmt.then if value(stmt.condition) else stmt.otherwise, item, variables, memory
                )
            case For():
                for counter in range(*map(value, walk.operands(stmt))):
                    variables[stmt.counter.name] = counter
                    left = left or (yield from steps(stmt.body, item, variables, memory))
            case Block():
                left = yield from steps(stmt.body, item, variables, memory)
                left = None if left == stmt.label else left
            case Exit():
                left = stmt.label
        if left:
            return left
    return None
