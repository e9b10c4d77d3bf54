"""Indices that come from data, on arrays of four times the device's memory, beside the same with no limit."""

from collections.abc import Callable

import numpy as np
import scipy.sparse
from harness import Scoreboard, medians, sized

import anysize as az
from anysize.sizes import format_size


@az.kernel
def sparse_product(starts, columns, values, x, y):
    row = az.index()
    total = az.float32(0)
    for entry in range(starts[row], starts[row + 1]):
        total += values[entry] * x[columns[entry]]
    y[row] = total


@az.kernel
def gather(table, keys, out):
    i = az.index()
    out[i] = table[keys[i]]


@az.kernel
def count(keys, counts):
    counts[keys[az.index()]] += 1


def limited_beside_unlimited(
    launch: Callable, inputs: tuple, out: np.ndarray, memory: int
) -> dict[str, float]:
    """The seconds of each. Both must leave the same bits, which `out` then has."""
    devices = {"unlimited": az.device(), "limited": az.device().limited(memory=memory)}
    results = {"unlimited": out.copy(), "limited": out}

    def run(name: str) -> None:
        with az.using(devices[name]):
            launch(*inputs, results[name])

    times = medians({name: lambda name=name: run(name) for name in devices})
    assert np.array_equal(*results.values())
    return times


def sparse_matrix(board: Scoreboard) -> None:
    random, rows = np.random.default_rng(0), sized(2**21, 2**14)
    starts = np.concatenate([[0], np.cumsum(random.integers(0, 65, rows))]).astype(np.int32)
    columns, values = random.integers(0, rows, starts[-1], np.int32), random.random(starts[-1], np.float32)
    inputs, y = (starts, columns, values, random.random(rows, np.float32)), np.zeros(rows, np.float32)
    work, memory = f"CSR matrix × vector, {format_size(values.nbytes)} of values", values.nbytes // 4
    times = limited_beside_unlimited(sparse_product[rows], inputs, y, memory)
    expected = scipy.sparse.csr_array((values, columns, starts), (rows, rows)) @ inputs[-1]
    assert np.allclose(y, expected, rtol=1e-4)
    if az.device().kind == "cpu":
        board.within(work, times["limited"], "no limit", times["unlimited"], 1.3)

    staged = np.zeros_like(y)
    with az.using(az.device().limited(memory=memory, staged=True)):
        report = sparse_product[rows](*inputs, staged)
    assert np.array_equal(staged, y)
    moved, least = report.bytes_in + report.bytes_out, sum(array.nbytes for array in (*inputs, y))
    figures = format_size(moved), "the arrays", format_size(least), f"{moved / least:.2f}×"
    board.row(f"{work}: bytes moved", *figures, "≤ 1.3×", moved <= 1.3 * least)


def random_accesses(board: Scoreboard) -> None:
    random, size = np.random.default_rng(0), sized(2**26, 2**18)
    table, keys = random.random(size, np.float32), random.integers(0, size, size // 2, np.int32)
    out, memory = np.zeros(keys.size, np.float32), table.nbytes // 4
    times = limited_beside_unlimited(gather[keys.size], (table, keys), out, memory)
    assert np.array_equal(out, table[keys])
    board.within(
        f"random gather from {format_size(table.nbytes)}", times["limited"], "no limit", times["unlimited"], 8
    )

    counts = np.zeros(size, np.int32)
    times = limited_beside_unlimited(count[keys.size], (keys,), counts, memory)
    once = np.bincount(keys, minlength=size)
    assert np.array_equal(counts, once * (counts.sum() // keys.size)) and counts.any()
    board.within(
        f"random += into {format_size(counts.nbytes)}", times["limited"], "no limit", times["unlimited"], 8
    )


def cpu_rows(board: Scoreboard) -> None:
    sparse_matrix(board)
    random_accesses(board)


gpu_rows = cpu_rows
