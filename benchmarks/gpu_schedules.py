"""Reductions, histograms, and users' kernels with long loops or narrow types, on arrays that stay on a GPU.

Each row is beside the faster of CuPy and PyTorch. Where our result is a number on the host, so is theirs.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pipeline_peers as peers
import user_kernels_anysize as user
from harness import Scoreboard, medians, sized
from scipy import ndimage

import anysize as az

_QUEUED = 10  # calls, for each wait
Rivals = Mapping[str, Callable[[], Any]]


@az.kernel
def product(x, y):
    i = az.index()
    return x[i] * y[i]


@az.kernel
def count(keys, hist):
    hist[keys[az.index()]] += 1


@az.kernel
def matrix_by_vector(a, x, y):
    i = az.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * x[k]
    y[i] = total


@az.kernel
def softmax(a, out):
    i = az.index()
    most = -math.inf
    for k in range(a.shape[1]):
        most = max(most, a[i, k])
    total = 0.0
    for k in range(a.shape[1]):
        total += math.exp(a[i, k] - most)
    for k in range(a.shape[1]):
        out[i, k] = math.exp(a[i, k] - most) / total


@az.kernel(fastmath=True)
def fast_matmul(a, b, out):
    i, j = az.index()
    total = 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


@az.kernel
def life(cells, out):
    y, x = az.index()
    height, width = cells.shape
    around = 0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            if dy or dx:
                around += cells[(y + dy) % height, (x + dx) % width]
    out[y, x] = around == 3 or (around == 2 and cells[y, x] == 1)


def gpu_rows(board: Scoreboard) -> None:
    for rows in (_reductions, _dots, _histograms, _row_loops, _matrix_products, _stencils):
        rows(board)


def _random(*shape: int) -> np.ndarray:
    import cupy

    return cupy.random.default_rng(sum(shape)).random(shape, np.float32).get()


def _everywhere(data: np.ndarray) -> tuple[Any, Any, Any]:
    """As ours, CuPy's and PyTorch's."""
    import cupy
    import torch

    array = cupy.asarray(data)
    return az.asarray(data), array, torch.as_tensor(array, device="cuda")


def _times(ours: Callable[[], Any], rivals: Rivals) -> dict[str, float]:
    def queued(run: Callable[[], Any], wait: Callable[[], None]) -> None:
        for _ in range(_QUEUED):
            run()
        wait()

    runs = {name: partial(queued, run, peers.wait_for_cuda) for name, run in rivals.items()}
    times = medians({"ours": partial(queued, ours, az.synchronize), **runs}, 7)
    return {name: seconds / _QUEUED for name, seconds in times.items()}


def _race(
    board: Scoreboard,
    work: str,
    ours: Callable[[], Any],
    rivals: Rivals,
    least: float | None,
    nbytes: int = 0,
) -> None:
    """Each gives its result."""
    expected = np.asarray(ours())
    for run in rivals.values():
        theirs = result if isinstance(result := run(), float) else peers.to_numpy(result)
        np.testing.assert_allclose(expected, theirs, rtol=1e-4)
    times = _times(ours, rivals)
    peer = min(rivals, key=times.__getitem__)
    board.faster(work, times["ours"], peer, times[peer], least, nbytes)


def _filling(launch: Callable[..., Any], *arrays: Any) -> Callable[[], Any]:
    return lambda: (launch(*arrays), arrays[-1])[1]


def _reductions(board: Scoreboard) -> None:
    def along(reduce: Callable[..., Any], axis: int | None) -> Callable[[], Any]:
        return (lambda: reduce().item()) if axis is None else partial(reduce, axis)

    for side, least in ((sized(16384, 1024), 0.9), (sized(8192, 512), None)):
        ours, array, tensor = _everywhere(_random(side, side))
        for name, in_torch in (("sum", tensor.sum), ("min", tensor.amin), ("max", tensor.amax))[
            : 3 if least else 1
        ]:
            for axis in (None, 0, 1):
                rivals = {"CuPy": along(getattr(array, name), axis), "PyTorch": along(in_torch, axis)}
                work = f"{name}, {side}² float32, {'all' if axis is None else f'axis {axis}'}"
                _race(board, work, partial(getattr(az.ops, name), ours, axis), rivals, least, ours.nbytes)


def _dots(board: Scoreboard) -> None:
    for power, least in ((sized(28, 20), 0.9), (sized(26, 18), None)):
        pair = _random(2**power), _random(1, 2**power)[0]
        (x, y), arrays, tensors = zip(*map(_everywhere, pair), strict=True)
        rivals = {
            name: lambda own=own: own[0].dot(own[1]).item()
            for name, own in (("CuPy", arrays), ("PyTorch", tensors))
        }
        ours = partial(product[x.size].reduce, "sum", x, y)
        _race(board, f"a dot product by `.reduce`, 2^{power} float32", ours, rivals, least, 2 * x.nbytes)


def _histograms(board: Scoreboard) -> None:
    import cupy
    import torch

    def counted(kernel: Any, values: Any) -> Any:
        kernel[values.size](values, hist := az.zeros(256, np.int64))
        return hist

    power = sized(26, 20)
    values, array, tensor = _everywhere(data := _random(2**power))
    rivals = {
        "CuPy": lambda: cupy.histogram(array, 256, (0, 1))[0],
        "PyTorch": lambda: torch.histc(tensor, 256, 0, 1),
    }
    work = f"2^{power} float32 into 256 bins"
    _race(
        board, f"histogram, {work}", lambda: az.ops.histogram(values, 256, (0, 1))[0], rivals, 1, data.nbytes
    )
    _race(
        board, f"a user's histogram, {work}", partial(counted, user.histogram, values), rivals, 1, data.nbytes
    )
    keys, array, tensor = _everywhere((data * 256).astype(np.uint8))
    rivals = {"CuPy": lambda: cupy.bincount(array), "PyTorch": tensor.bincount}
    _race(
        board,
        f"a user's `hist[k] += 1`, 2^{power} uint8",
        partial(counted, count, keys),
        rivals,
        1,
        keys.nbytes,
    )


def _row_loops(board: Scoreboard) -> None:
    rows, columns = sized((16384, 4096), (1024, 256))
    (a, x), arrays, tensors = zip(*map(_everywhere, (_random(rows, columns), _random(columns))), strict=True)
    rivals = {"CuPy": lambda: arrays[0] @ arrays[1], "PyTorch": lambda: tensors[0] @ tensors[1]}
    ours = _filling(matrix_by_vector[rows], a, x, az.empty(rows, np.float32))
    _race(board, f"matrix × vector, an item for each row of {rows}×{columns}", ours, rivals, 0.6, a.nbytes)
    ours = _filling(softmax[rows], a, az.empty(a.shape, np.float32))
    rivals = {"PyTorch": lambda: tensors[0].softmax(1)}
    _race(board, f"softmax, an item for each row of {rows}×{columns}", ours, rivals, 0.5, 2 * a.nbytes)


def _matrix_products(board: Scoreboard) -> None:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False
    side = sized(4096, 512)
    (a, b), _, tensors = zip(*map(_everywhere, _random(2, side, side)), strict=True)
    rivals = {"PyTorch, without TF32": lambda: tensors[0] @ tensors[1]}
    for kernel, suffix, least in ((user.matmul, "", 0.35), (fast_matmul, ", `fastmath`", 0.6)):
        ours = _filling(kernel[a.shape], a, b, az.empty(a.shape, np.float32))
        _race(board, f"a plain matrix product, {side}² float32{suffix}", ours, rivals, least)


def _beside_copy(
    board: Scoreboard, work: str, ours: Callable[[], Any], data: np.ndarray, most: float
) -> None:
    times = _times(ours, {"copy": peers.device_copy(data)})
    board.within(work, times["ours"], "a device copy", times["copy"], most, 2 * data.nbytes)


def _stencils(board: Scoreboard) -> None:
    """SciPy checks a corner of the results, with both of its edges."""
    side, corner = sized(16384, 1024), np.s_[:500, :500]
    cells = (_random(side, side) < 0.4).view(np.uint8)
    ours = _filling(life[cells.shape], az.asarray(cells), az.empty(cells.shape, np.uint8))
    near = cells[np.ix_(*[np.arange(-1, 501)] * 2)]
    around = ndimage.correlate(near, np.ones((3, 3)))[1:-1, 1:-1] - cells[corner]
    assert np.array_equal(ours()[corner].numpy(), (around == 3) | ((around == 2) & cells[corner]))
    _beside_copy(board, f"life, {side}² uint8", ours, cells, 1.5)

    image = _random(*sized((12007, 11993), (1207, 1193)))
    resident, out = az.asarray(image), az.empty(image.shape, np.float32)
    near = image[np.ix_(*[np.r_[:501, -1]] * 2)]
    for mode in ("reflect", "constant", "nearest", "mirror", "wrap"):
        ours = partial(az.ops.sobel_magnitude, resident, out, mode)
        expected = np.hypot(*(ndimage.sobel(near, axis, mode=mode) for axis in (0, 1)))
        np.testing.assert_allclose(ours()[corner].numpy(), expected[corner], atol=1e-5)
        _beside_copy(
            board, f"sobel_magnitude, {image.shape[0]}×{image.shape[1]} float32, {mode}", ours, image, 1.25
        )
