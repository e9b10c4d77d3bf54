"""The GPU arrays of CuPy, PyTorch and JAX. OpenCL cannot reach their memory, so each box goes through the host."""

import sys
import threading
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

from anysize.errors import KernelError
from anysize.runtime.foreign import is_instance, library_of
from anysize.runtime.store import Ranges, Store, slices_of

_DLPACK_HOSTS = (1, 3)  # kDLCPU, and kDLCUDAHost for a pinned tensor


class BadTensor(KernelError, TypeError):
    pass


class GpuArray(Store):
    """One that NumPy can convert, and nothing can write, as JAX's. The subclasses are the other two libraries'."""

    def __init__(self, source: Any, name: str) -> None:
        self.source, self._lock = source, threading.Lock()
        dtype = self._fetched(source[(slice(0, 0),) * source.ndim]).dtype
        super().__init__(Path(f"a {name} on a GPU"), tuple(source.shape), dtype, self.writable)

    def read(self, box: Ranges, out: np.ndarray) -> None:
        with self._lock:
            values = self._fetched(self.source[(*slices_of(box), ...)])
        out[...] = values

    def write(self, box: Ranges, values: np.ndarray) -> None:
        values = np.array(values, order="C")
        with self._lock:
            self._send(self.source[(*slices_of(box), ...)], values)

    @property
    def identity(self) -> Hashable:
        return self._placing(), self.shape, self.dtype

    def overlaps(self, other: Store) -> bool:
        """By address, since views are objects of their own, and may even be another library's."""
        if not isinstance(other := other.root, GpuArray):
            return False
        (low, high), (other_low, other_high) = self._span(), other._span()
        return low < other_high and other_low < high

    def _span(self) -> tuple[int, int]:
        address, strides = self._placing()
        reaches = [stride * (n - 1) for stride, n in zip(strides, self.shape, strict=False)]
        low = address + sum(min(each, 0) for each in reaches)
        return low, low + sum(map(abs, reaches)) + self.dtype.itemsize

    def _placing(self) -> tuple[int, tuple[int, ...]]:
        """The first element's address, and the strides in bytes."""
        return id(self.source), ()

    def _fetched(self, part: Any) -> np.ndarray:
        return np.asarray(part)

    def _send(self, part: Any, values: np.ndarray) -> None:
        raise NotImplementedError


# Tiles move in threads of their own, which know nothing of the user's CUDA streams. So these wait for the whole GPU.


class _OfCupy(GpuArray):
    writable = True

    def _placing(self) -> tuple[int, tuple[int, ...]]:
        return self.source.data.ptr, self.source.strides

    def _fetched(self, part: Any) -> np.ndarray:
        self.source.device.synchronize()
        return np.asarray(part.get())

    def _send(self, part: Any, values: np.ndarray) -> None:
        with self.source.device as device:
            device.synchronize()
            part[...] = sys.modules["cupy"].asarray(values)
            device.synchronize()


class _OfTorch(GpuArray):
    writable = True

    def _placing(self) -> tuple[int, tuple[int, ...]]:
        return self.source.data_ptr(), tuple(n * self.source.element_size() for n in self.source.stride())

    def _fetched(self, part: Any) -> np.ndarray:
        self._wait()
        return np.asarray(part.cpu().resolve_conj().resolve_neg().numpy())

    def _send(self, part: Any, values: np.ndarray) -> None:
        self._wait()
        with sys.modules["torch"].inference_mode(part.is_inference()):
            part.copy_(sys.modules["torch"].from_numpy(values))
        self._wait()

    def _wait(self) -> None:
        if self.source.is_cuda:
            sys.modules["torch"].cuda.synchronize(self.source.device)


def is_on_gpu(value: Any) -> bool:
    return hasattr(type(value), "__dlpack_device__") and value.__dlpack_device__()[0] not in _DLPACK_HOSTS


def store_on_gpu(array: Any) -> GpuArray:
    name = f"{library_of(array)} {type(array).__name__}"
    try:
        if is_instance(array, "cupy", "ndarray"):
            return _OfCupy(array, name)
        return (_OfTorch if is_instance(array, "torch", "Tensor") else GpuArray)(array, name)
    except (AttributeError, TypeError, RuntimeError) as error:
        raise BadTensor(
            f"this {name} cannot be copied from its GPU: {error}\nMove it to the CPU first."
        ) from None
