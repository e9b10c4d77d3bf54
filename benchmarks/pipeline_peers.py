"""The peers of pipelines.py. Those on a GPU keep their data there, and allocate their results, as we do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

Rivals = dict[str, Callable[[], Any]]

_AXPY = """extern "C" __global__ void axpy(const float *x, float *y, float a) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] += a * x[i];
}"""


def halide_edges(src: np.ndarray, dst: np.ndarray, sigma: float, level: float) -> Callable[[], object]:
    """Strips of rows in parallel, each sliding over its rows with the blurred ones kept in a small ring."""
    import halide as hl

    radius = int(4 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    weights = [hl.f32(float(weight)) for weight in (weights / weights.sum())[radius:]]

    def blurred(at: Callable[[int], Any]) -> Any:
        return sum(((at(-d) + at(d)) * weights[d] for d in range(1, radius + 1)), at(0) * weights[0])

    x, y, strip, row = (hl.Var(name) for name in ("x", "y", "strip", "row"))
    image = hl.BoundaryConditions.repeat_edge(hl.Buffer(src))
    down, smooth, mask = (hl.Func(name) for name in ("down", "smooth", "mask"))
    down[x, y] = blurred(lambda d: image[x, y + d])
    smooth[x, y] = blurred(lambda d: down[x + d, y])
    slopes = (
        [smooth[x + 1, y + d] - smooth[x - 1, y + d] for d in (-1, 0, 1)],
        [smooth[x + d, y + 1] - smooth[x + d, y - 1] for d in (-1, 0, 1)],
    )
    gx, gy = (a + 2 * b + c for a, b, c in slopes)
    mask[x, y] = hl.select(hl.sqrt(gx * gx + gy * gy) > hl.f32(level), hl.u8(255), hl.u8(0))
    lanes = hl.get_jit_target_from_environment().natural_vector_size(hl.Float(32))
    mask.split(y, strip, row, 64).parallel(strip).vectorize(x, 2 * lanes)
    smooth.store_at(mask, strip).compute_at(mask, row).vectorize(x, lanes)
    down.compute_at(smooth, y).vectorize(x, lanes)
    mask.compile_jit()
    out = hl.Buffer(dst)
    return lambda: mask.realize(out)


def wait_for_cuda() -> None:
    import cupy

    cupy.cuda.Device().synchronize()


def to_numpy(array: Any) -> np.ndarray:
    return array.get() if hasattr(array, "get") else array.cpu().numpy()


def device_copy(data: np.ndarray) -> Callable[[], object]:
    import cupy

    src, dst = cupy.asarray(data), cupy.empty(data.shape, data.dtype)
    return lambda: cupy.copyto(dst, src)


def _on_gpu(data: np.ndarray) -> tuple[Any, Any]:
    import cupy
    import torch

    return cupy.asarray(data), torch.as_tensor(data, device="cuda")


def sobels(data: np.ndarray) -> Rivals:
    import cupy
    from main_job_peers import cupy_sobels

    array = cupy.asarray(data)
    return {name: partial(sobel, array) for name, sobel in cupy_sobels().items()}


def boxes(data: np.ndarray) -> Rivals:
    from cupyx.scipy import ndimage
    from torch import cat
    from torch.nn.functional import avg_pool2d

    array, tensor = _on_gpu(data)

    def by_torch() -> Any:
        # Its own "reflect" is SciPy's "mirror".
        rows = cat([tensor[:7].flip(0), tensor, tensor[-7:].flip(0)])
        rows = avg_pool2d(rows[None], (15, 1), 1)[0]
        return avg_pool2d(cat([rows[:, :7].flip(1), rows, rows[:, -7:].flip(1)], 1)[None], (1, 15), 1)[0]

    return {"CuPy": lambda: ndimage.uniform_filter(array, 15), "PyTorch": by_torch}


def transposes(data: np.ndarray) -> Rivals:
    import cupy

    array, tensor = _on_gpu(data)
    return {"CuPy": lambda: cupy.ascontiguousarray(array.T), "PyTorch": lambda: tensor.T.contiguous()}


def cumsums(data: np.ndarray) -> Rivals:
    array, tensor = _on_gpu(data)
    return {"CuPy": array.cumsum, "PyTorch": lambda: tensor.cumsum(0)}


def raw_axpy(values: np.ndarray) -> tuple[Callable[[], object], Any]:
    import cupy

    kernel, x, y, a = (
        cupy.RawKernel(_AXPY, "axpy"),
        cupy.asarray(values),
        cupy.zeros_like(cupy.asarray(values)),
        np.float32(2),
    )
    return lambda: kernel((values.size // 256,), (256,), (x, y, a)), y
