"""Generated kernels whose items work along rows of their own, share rows, or have channels, equal the interpreter."""

import random

import numpy as np
import pytest
from properties.search import SCALE, SEED
from properties.test_lockstep import compiled

import anysize as az

ROWS, COLUMNS = 17, 37
TYPES = ["uint8", "int16", "int32", "int64", "float32", "float32", "float64"]


def along_own_row(rng, length):
    first = rng.randrange(4)
    last, back = rng.randint(first + 12, length - 1), rng.choice([0, 0, 1])
    trip = [
        f"v = v * 0.5 + a[y, x, k + {rng.randrange(2)}]",
        rng.choice(["out[y, x, k] = v", "out[y, x, k] += 1", "v += out[y, x, k]"]),
        rng.choice(["pass", "v -= out[y, x, k]", "v -= out[y, x, k + 1]", "if v > 9: out[y, x, k] = 3"]),
    ]
    bounds = f"n + {last}, n + {first - 1}, -1" if back else f"n + {first}, n + {last + 1}"
    return [
        f"for k in range({bounds.replace(f'n + {length}', f'n + {length - 1}')}):",
        *(f" {s}" for s in trip),
    ]


def straight(rng, length):
    lines = []
    for _ in range(rng.randint(1, 3)):
        form = rng.choice(["v = v * 0.5 + a[y, x, {}]", "out[y, x, {}] = v = v + 1", "v -= out[y, x, {}]"])
        places = list(range(rng.choice([0, 0, 1]), rng.choice([length + 1, rng.randint(2, length + 1)])))
        lines += [form.format(k) for k in rng.sample(places, len(places)) + places[:1]]
    return lines


def shared_rows(rng, _length):
    total = rng.choice(["v", "flat[y, x]"])
    return [f"for k in range(n, {rng.choice([3, 17])}):", f" {total} += b[k, x] * b[y, k]"]


def crossed(rng, _length):
    return [f"v += turned[y + {dy}, x] * {dy + 1}" for dy in range(rng.randint(1, 3))]


def draw(rng, kind):
    length, numbers = (
        40 if kind is along_own_row else rng.choice([2, 3, 8, 22]),
        np.random.default_rng(rng.randrange(2**32)),
    )
    body = [*kind(rng, length), *(rng.choice([straight, crossed])(rng, length) if rng.random() < 0.3 else [])]
    head = ["def f(a, b, turned, out, flat, n):", " y, x = az.index()", " v = az.float32(1)"]
    kernel, source = compiled([*head, *(f" {line}" for line in body), " flat[y, x] += v"])

    def array(*shape):
        return numbers.integers(0, 9, shape).astype(rng.choice(TYPES))

    a, out = (array(ROWS, COLUMNS, length + 1)[:, :: rng.choice([1, 1, -1])] for _ in "ao")
    b = array(ROWS, COLUMNS) if rng.random() < 0.5 else array(COLUMNS, ROWS).T
    arrays = a, b, array(COLUMNS, ROWS + 2).T, out, np.ones((ROWS, COLUMNS), np.float32)
    return kernel[ROWS, COLUMNS], [*arrays, 0], source


def with_channels(rng):
    tail = rng.choice([(3,), (6,), (2, 2), (4, 4), (3, 3)])
    value = rng.choice(
        ["a[at] * 2", "a[at] / (1 + a[y, x, *[0] * RANK])", "a[y, x, *rest[::-1]] // (1 + a[at])"]
    )
    value = value.replace("*[0] * RANK", ", ".join("0" * len(tail)))
    kernel, source = compiled(["def f(a, out):", " y, x, *rest = at = az.index()", f" out[at] = {value}"])
    a = np.random.default_rng(0).integers(0, 9, (3, COLUMNS, *tail)).astype(rng.choice(TYPES))
    return kernel[a.shape], [a, np.zeros(a.shape, rng.choice(TYPES))], source


def copy_of(array):
    """With the same strides."""
    if not isinstance(array, np.ndarray):
        return array
    is_reversed = array.strides[1] < 0
    return array[:, ::-1].copy()[:, ::-1] if is_reversed else array.copy("K")


@pytest.mark.usefixtures("eager_compiler")
@pytest.mark.parametrize("kind", [along_own_row, straight, shared_rows, crossed, with_channels])
def test_no_result_changes(hardware, kind):
    for number in range(2 * SCALE):
        rng = random.Random(f"{kind.__name__} {SEED} {number}")
        launch, arguments, source = with_channels(rng) if kind is with_channels else draw(rng, kind)
        results = []
        for device in ("python", hardware.limited(max_alloc="16KiB") if number % 4 == 3 else hardware):
            results.append(list(map(copy_of, arguments)))
            with az.using(device):
                launch(*results[-1])
        np.testing.assert_equal(*results, err_msg=source)
