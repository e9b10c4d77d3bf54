"""Generated kernels in narrow lanes, in flat rows of channels, and with loops in lockstep, equal the interpreter."""

import random
import re

import numpy as np
import pytest
from drivers import is_vectorised
from properties.search import SCALE, SEED
from properties.test_lockstep import compiled

import anysize as az

pytestmark = pytest.mark.usefixtures("eager_compiler")

NARROW = ["bool", "uint8", "uint8", "int8", "uint16", "int16"]
FORMS = [
    *(f"({{}} {operator} {{}})" for operator in "++--*&|^"),
    *(f"{function}({{}}, {{}})" for function in ("min", "max")),
    *(
        "abs({})",
        "(-{})",
        "(~{})",
        "({} >> 3)",
        "({} >> 9)",
        "({} << 7)",
        "({} // 9)",
        "({} % 7)",
        "({} // 300)",
    ),
    *(
        "int({} < {})",
        "int({} == {})",
        "({} if {} > 100 else {})",
        "az.int8({})",
        "az.saturate({}, az.uint8)",
    ),
]


def extremes(rng, shape, dtype):
    """Half of the elements lie at the ends of the type, where a lane that is too narrow would wrap."""
    numbers = np.random.default_rng(rng.randrange(2**32))
    least, most = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    usual = numbers.integers(least, most, shape, endpoint=True)
    return np.where(numbers.random(shape) < 0.5, numbers.choice([least, most], shape), usual).astype(dtype)


def expression(rng, leaves, depth=3):
    if not depth or rng.random() < 0.15:
        return rng.choice([*leaves, *leaves, *leaves, "1", "127", "255", "(-128)", "256"])
    form = rng.choice(FORMS)
    return form.format(*(expression(rng, leaves, depth - 1) for _ in range(form.count("{}"))))


def checked_source(lines, grid, arrays, device, group=None):
    (kernel, text), results = compiled(lines), []
    launch = kernel[grid].with_group(group) if group else kernel[grid]
    for each in ("python", device):
        copies = [array.copy() for array in arrays]
        with az.using(each):
            launch(*copies)
            results.append([array.tolist() for array in copies])
    assert results[0] == results[1], text
    with az.using(device):
        return launch.source(*arrays)


@pytest.mark.parametrize("number", range(2 * SCALE))
def test_narrow_lanes_change_no_result(hardware, number):
    rng, count = random.Random(f"narrow {SEED} {number}"), 24
    arrays = [extremes(rng, 150, dtype) for dtype in ("uint8", rng.choice(NARROW), rng.choice(NARROW))]
    lines = ["def f(a, b, c, small, wide):", " i = az.index()", " u, v, w = int(a[i]), int(b[i]), int(c[i])"]
    lines += [
        " total = u",
        " for k in range(len(a) // 4 + (u & 1)): total = total + v if k else min(total, w)",
    ]
    for k in range(count):
        lines += [f" t = {expression(rng, ['u', 'u', 'v', 'w', 'total' if k < 4 else 'u'])}"]
        lines += [f" if u > {rng.randrange(256)}: t = t - v"] * (k % 8 == 0)
        lines += [f" {'small' if k % 2 else 'wide'}[{k}, i] = t"]
    lines += [" wide[1, i] = total"]
    outputs = np.zeros((count, 150), rng.choice(NARROW)), np.zeros((count, 150), np.int32)
    source = checked_source(lines, 150, [*arrays, *outputs], hardware)
    assert not is_vectorised(hardware) or re.search(r"u?short_lanes", source)


@pytest.mark.parametrize(
    ("channels", "update", "extra", "is_flat"),
    [(3, "=", "0", True), (4, "+=", "a[y, x, c]", True), (3, "=", "c + a[y, x, 0]", False)],
)
def test_flat_channels_change_no_result(hardware, channels, update, extra, is_flat):
    rng, shape = random.Random(f"channels {SEED} {channels}"), (7, 75, channels)
    taps = [f"int(az.at(a, (y + {dy}, x + {dx}, c)))" for dy, dx in ((-1, 2), (0, -3), (1, 0))]
    lines = [
        "def f(a, out):",
        " y, x, c = az.index()",
        f" out[y, x, c] {update} {' - '.join(taps)} + {extra}",
    ]
    arrays = extremes(rng, shape, "uint8"), extremes(rng, shape, rng.choice(["uint8", "int16"]))
    assert ("flat_from" in checked_source(lines, shape, arrays, hardware)) == (
        is_flat and is_vectorised(hardware)
    )


# Each runs for `x` in a range, and is told whether its trips are independent.
LOOPS = [
    ("row[x] = a[y, x] + 3", True),
    ("for k in range(y + 1): row[x] += a[y, x + k] * k", True),
    ("out[y, x] = row[x + 1] if a[y, x] > 9 else row[x]", True),
    ("row[x + 1] = row[x] + a[y, x]", False),
    ("row[x // 2] = a[y, x]", False),
    ("for k in range(y + 1): row[x + k] = a[y, x] - k", True),  # only the inner loop
    ("last = row[x] = int(a[y, x]) ^ last", False),
    ("last = row[x] = int(a[y, x]) // 3", False),
    ("pixels[y, 2 + x // 3, x % 3] = row[x]", True),
    ("row[x] -= pixels[y, x // 3, x % 3]", True),
    ("pixels[y, x // 3 + (x & 1), x % 3] = row[x]", False),
    ("out[y, x] += row[x]", True),
]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_inner_loops_change_no_result(hardware, dtype):
    """The rows are shorter than any block, as long as one, and longer with a remainder."""
    rng = random.Random(f"loops {SEED}")
    lines = [
        "def f(a, out, pixels):",
        " y = az.group_index()",
        " row, last = az.private_array(320, a.dtype), 0",
    ]
    for body, _ in LOOPS:
        lines += [" for x in range(y & 1, min(y * y * 8 + 3 * (y & 1), 300)):", f"  {body}"]
    lines += [" out[y, 319] = last"]
    arrays = [extremes(rng, shape, "uint8").astype(dtype) for shape in ((7, 320), (7, 320), (7, 104, 3))]
    count = checked_source(lines, 7, arrays, hardware, group=(1,)).count("trips_end = ")
    assert count == sum(is_free for _, is_free in LOOPS) * is_vectorised(hardware)
