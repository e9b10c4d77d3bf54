"""Generated kernels whose indices come from data, under tiny limits: the calls that they become give the same bits.

The interpreter runs each of those calls, so nothing is built, and sees that every access lies in its tile's window.
"""

import os
import random
import runpy
from collections import Counter
from dataclasses import replace

import numpy as np
from properties.search import SCALE, SEED

import anysize as az
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.passes.outline import outline_of
from anysize.indirect.sequence import Sequencer
from anysize.job.arrange import arrange
from anysize.job.prepare import limits_of
from anysize.job.specialise import specialise
from anysize.job.views import realise

ITEMS, SIZE = 24, 400
PARAMETERS = "starts, columns, keys, near, order, link, table, counts, owned, state, out, flag"


def draw_index(rng, loops):
    """It may be negative, and so count from the end."""
    choices = ["keys[i]", "keys[i]", "near[i]", "k", *[f"columns[{name}]" for name in loops] * 3]
    index = rng.choice(choices)
    return f"link[{index}]" if rng.random() < 0.15 else index


def draw_lines(rng, loops, depth, effects):
    lines = []
    for _ in range(rng.randint(1, 2)):
        index, kind = draw_index(rng, loops), rng.choice(["plain"] * 3 + ["if", "for", "while"] * (depth < 2))
        test = rng.choice([f"table[{index}] > 0.4", "s < 0.7", "i % 3", f"{index} % 2"])
        if kind == "plain":
            lines.append(rng.choice(effects).format(index))
        elif kind == "if":
            jump = [rng.choice(["break", "continue", "return"] if loops else ["return"])] * (
                rng.random() < 0.3
            )
            lines += [f"if {test}:", *indented(draw_lines(rng, loops, depth + 1, effects) + jump)]
        else:
            name = f"e{depth}"
            body = draw_lines(rng, [*loops, name], depth + 1, effects)
            if kind == "for":
                stop = rng.choice(["starts[i + 1]"] * 3 + ["starts[i] + k % 3"])
                lines += [f"for {name} in range(starts[i], {stop}):", *indented(body)]
            else:
                lines += [f"{name} = starts[i]", f"while {name} < starts[i + 1]:"]
                lines += indented([f"{name} += 1", *body])
    return lines


def indented(lines):
    return [f"    {line}" for line in lines]


def draw_kernel(rng, folder):
    effects = [
        "s = s * 0.7 + table[{}]",
        "k = link[{}]",
        "for _ in range(1 + {} % 2): k = link[k]",
        "counts[{}] += 1 + i",
        "counts[{}] += k",
        "owned[order[i]] = s + table[{}]",
        "owned[order[i]] += s",
        "out[i] += table[{}]",
        "out[i] = s",
        "flag[0] = 1",
        "own[k % 2] += table[{}]",
        "s += state[{}]",
    ]
    body = draw_lines(rng, [], 0, rng.sample(effects, rng.randint(1, 3)))
    opening = [
        "i = az.index()",
        "s = az.float32(0)",
        "k = az.int32(i)",
        "own = az.private_array(2, az.float32)",
    ]
    closing = rng.sample(
        ["out[i] += s + k", "state[i] = s", "out[i] -= own[0] - own[1] + s"], rng.randint(1, 3)
    )
    path = folder / f"kernel_{len(os.listdir(folder))}.py"
    lines = [
        "import anysize as az",
        "@az.kernel",
        f"def f({PARAMETERS}):",
        *indented(opening + body + closing),
    ]
    path.write_text("\n".join(lines) + "\n")
    return runpy.run_path(str(path))["f"], path


def draw_arrays(seed):
    rng = np.random.default_rng(seed)
    starts = np.concatenate([[0], np.cumsum(rng.integers(0, 5, ITEMS))]).astype(np.int32)
    columns, keys, link = (rng.integers(-SIZE, SIZE, n, np.int32) for n in (SIZE, ITEMS, SIZE))
    near, order = np.arange(ITEMS) * 16 + rng.integers(0, 9, ITEMS), rng.permutation(SIZE)[:ITEMS]
    table, owned, state, out = (rng.random(n, np.float32) for n in (SIZE, SIZE, SIZE, ITEMS))
    counts, flag = np.zeros(SIZE, np.int32), np.zeros(1, np.int32)
    return [starts, columns, keys, near, order, link, table, counts, owned, state, out, flag]


def run_within_windows(call, device):
    outline = outline_of(call.program)
    values = outline.all_scalars(call)
    binding, findings = specialise(call, values, None)
    limits = limits_of(device, device._budget.limits, call.arrays, [findings], True)
    arranged = arrange(call, binding, findings, limits, call.boxes or [binding.setting.whole])
    binding, tiling = arranged.binding, arranged.tiling
    assert tiling.peak_bytes <= device.memory
    windows = {i: tile.windows for tile in tiling.tiles for i in range(*tile.box[0])}
    positions = {array: k for k, array in enumerate(binding.program.arrays)}

    def check(stmt, item, index):
        if stmt.array in positions and item[0] in windows:  # or else it has finished, and only finds that out
            region = windows[item[0]][positions[stmt.array]].region
            assert all(
                any(low <= i < high for low, high in pieces) for i, pieces in zip(index, region, strict=True)
            )

    scalars = dict(zip(outline.names, values, strict=True)) | dict(binding.added)
    arrays = [realise(view, call.arrays, {}) for view in binding.views]
    program = replace(binding.program, isolated=False)  # reads see memory, as on a device
    interpret(
        Call(program, binding.grid, arrays, [scalars[var.name] for var in program.scalars]), None, check
    )


def test_the_calls_that_a_launch_becomes_give_its_result(hardware, tmp_path):
    ways = Counter()
    for number in range(24 * SCALE):
        rng = random.Random(f"indirect {SEED} {number}")
        kernel, path = draw_kernel(rng, tmp_path)
        expected, arrays = draw_arrays(number), draw_arrays(number)
        try:
            with az.using("python"):
                kernel[ITEMS](*expected)
        except az.KernelError:
            continue
        device = hardware.limited(memory=rng.choice([1200, 1500]), staged=rng.random() < 0.5)
        sequencer = Sequencer(device, None)
        try:
            for call, _ in sequencer.passes(kernel[ITEMS]._call(arrays, {}, device)):
                run_within_windows(call, device)
            for ours, theirs in zip(arrays, expected, strict=True):
                np.testing.assert_array_equal(ours, theirs)
        except Exception as error:
            error.add_note(f"{path.read_text()}\n{list(sequencer.notes)}")
            raise
        ways.update(
            way for way in ("data bounds", "each hold", "made first", "wait") if way in str(sequencer.notes)
        )
    assert len(ways) == 4, ways
