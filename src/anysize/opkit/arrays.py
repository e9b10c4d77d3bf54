"""The kinds of array that operations take, and the one place where they allocate another.

Inside an op, an array is NumPy's or an `az.Array`. The latter is resident, or is streamed from a file or from another
library, or is a placeholder for a Dask array that its launches describe.
"""

import math
import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

import anysize.public as az
from anysize.array.foreign import is_read_only, without_tensor
from anysize.array.strided import StridedView
from anysize.expression.inlining import prepare_for_loops
from anysize.job.overlap import may_overlap
from anysize.launch.deferral import has_temporaries, is_fusing, lock_views, run_recorded, run_writers_of
from anysize.opkit import hardware
from anysize.runtime.allocator import SMALL_BYTES, require_scratch, working_memory
from anysize.runtime.foreign import Sliceable, can_be_sliced, is_instance, library_of, refuse_query_planning
from anysize.runtime.storage import HostArray, store_of

__all__ = [
    "has_temporaries",
    "is_fusing",
    "is_read_only",
    "lock_views",
    "may_overlap",
    "run_recorded",
    "run_writers_of",
    "without_tensor",
]

Allocator = Callable[[Any, Sequence[int], Any], Any]  # (like, shape, dtype) -> array


def is_array(value: Any) -> bool:
    """Whether a launch would read it a tile at a time."""
    return can_be_sliced(value)


def is_off_host(value: Any) -> bool:
    """Whether it has NumPy's views, and elements that only kernels should touch."""
    return isinstance(value, az.Array) and (value._is_resident or value._is_pending or is_placeholder(value))


def is_ours(value: Any) -> bool:
    """Whether the caller gave it as an `az.Array`. One that stands for another library's array was not."""
    if not isinstance(value, az.Array):
        return False
    store = value._store
    return not (
        isinstance(store.root, Sliceable) or (isinstance(store.root, HostArray) and store is not store.root)
    )


def is_placeholder(value: Any) -> bool:
    return isinstance(value, az.Array) and hasattr(value._store, "contents")


def is_streamed(value: Any) -> bool:
    """Whether it is what `with_views` makes of an array that is not in memory, or an expression of one."""
    return isinstance(value, az.Array) and (
        isinstance(value._store, StridedView) or bool(getattr(value._store, "guide", None))
    )


def is_dask(value: Any) -> bool:
    if found := is_instance(value, "dask.array", "Array"):
        refuse_query_planning()
    return found


def is_labelled(value: Any) -> bool:
    return is_instance(value, "xarray", "DataArray")


def has_views(value: Any) -> bool:
    """Whether it is an `az.Array` whose views have the strides that NumPy's would."""
    return isinstance(value, az.Array) and (value._is_resident or value._store.has_views)


def is_bare(value: Any) -> bool:
    """The same, with no names for its axes and no missing elements. A resident copy of a file has the file's."""
    return has_views(value) and value._shown is None


def with_views(value: Any) -> Any:
    """Any array, as one that has NumPy's views. Nothing is read of one that is not in memory."""
    if type(value) is np.ndarray or has_views(value):
        return value
    refuse_masked_chunk(value)
    value = without_tensor(value)
    is_in_memory = hasattr(type(value), "__array_interface__") or library_of(value) == "pandas"
    is_whole = not is_array(value) or is_in_memory or is_dask(value) or value.dtype.hasobject
    return np.asarray(value) if is_whole else streamed(value)


def streamed(array: Any, dtype: Any = None) -> az.Array:
    """With a `dtype`, the host converts each tile to that as it reads it."""
    return az.Array(StridedView.of(store_of(array), dtype))


def refuse_masked_chunk(value: Any) -> None:
    """An op is given every mask apart, unless it turns up only when a task runs."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise TypeError(
            "a chunk has masked elements, and its Dask array does not say so: "
            "give that a masked meta, as in .map_blocks(f, meta=np.ma.empty(0, dtype))"
        )


def with_an_axis(array: Any) -> Any:
    """No grid is without one."""
    return array if array.shape else array[np.newaxis]


def viewed(array: Any, view: Callable[[Any], Any]) -> Any:
    """The view that a NumPy function would give, of any array that has views."""
    return array._viewed(view) if isinstance(array, az.Array) else view(array)


def read_once(array: Any, keeps: bool = True) -> Any:
    """A view for kernels that load each element about once, and so may as well compute it where they do.

    If it `keeps`, the parts of an expression that an earlier kernel has computed are stored first.
    """
    if type(array) is not az.Array or not array._is_pending or array._settle() or array._store.is_read_once:
        return array
    view = array[...]
    prepare_for_loops(view._store, keeps)
    view._store.is_read_once = True
    return view


def broadcast(array: Any, shape: Sequence[int]) -> Any:
    return viewed(array, lambda each: np.broadcast_to(each, shape))


def new_result(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """An array for the caller, of the kind that it gave."""
    return new_working(like, shape, dtype) if is_ours(like) else np.empty(shape, dtype)


def new_working(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """An array that only kernels touch. It stays on the device, or lies in a scratch file if memory is short."""
    return _new(az.empty, like, shape, dtype)


def new_zeros(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """A working array that starts cleared."""
    return _new(az.zeros, like, shape, dtype)


def require_room(like: Any, *sizes: int) -> None:
    """Raise `az.TooLargeError` unless working arrays of these sizes in bytes will all find room at once.

    An op that makes several large ones calls this first, so that a small disk does not end it halfway.
    """
    if not is_placeholder(like) and sum(sizes) >= SMALL_BYTES:
        device = az.device()
        require_scratch(sizes, device._budget.stated[1] if device.staged else 0)


def chunks_of(array: Any) -> tuple[tuple[int, ...], ...] | None:
    """Those of the Dask array that a placeholder stands for."""
    return array._store.contents.chunks if is_placeholder(array) else None


def in_chunks(array: Any, chunk: Sequence[int]) -> Any:
    """Have Dask compute a new placeholder in chunks of this shape. Any other array is returned as it is."""
    if is_placeholder(array):
        sizes = zip(array.shape, chunk, strict=True)
        array._store.required_chunks = tuple(
            tuple(min(side, length - start) for start in range(0, length, side)) for length, side in sizes
        )
    return array


def kept(array: Any, chunks: Any = None) -> Any:
    """For an op that looks at its data between launches: have Dask compute a placeholder now, and only once.

    Its own contents are replaced, unless it is to have other `chunks`. Any other array is returned as it is.
    """
    if chunks is not None and is_placeholder(array):
        contents = array._store.contents.rechunk(chunks)
        array = new_working(array, array.shape, array.dtype)
        array._store.contents = contents
    keep_together(array)
    return array


def keep_together(*arrays: Any) -> None:
    """The same for several, which may come from the same tasks."""
    if stores := [array._store for array in arrays if is_placeholder(array)]:
        persisted = sys.modules["dask"].persist(*(store.contents for store in stores))
        for store, contents in zip(stores, persisted, strict=True):
            store.contents = contents


def new_on_host(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """For a result that must be NumPy's, of any size: it lies in a scratch file if memory is short."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    return working_memory(nbytes).view(dtype).reshape(shape) if nbytes else np.empty(shape, dtype)


def chain(source: Any) -> AbstractContextManager[Any]:
    """A fused block, for launches that start from this array and pass results on in temporaries.

    On a GPU that holds the array there is none, since the host would take longer over it than the launches do.
    """
    is_held = isinstance(source, az.Array) and source._is_resident and hardware.is_gpu()
    return nullcontext() if is_held and hardware.has_room_for(source.nbytes) else az.fuse()


def new_temporary(like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """An array that a fused block never holds whole. Outside one, it is a working array."""
    return _new(az.temporary if is_fusing() else az.empty, like, shape, dtype)


def _new(allocate: Callable[..., az.Array], like: Any, shape: Sequence[int], dtype: Any) -> az.Array:
    return az.Array(like._store.new(shape, dtype)) if is_placeholder(like) else allocate(tuple(shape), dtype)


def laid_out_like(allocate: Allocator, like: Any, shape: Sequence[int], dtype: Any) -> Any:
    """A new array whose axes lie in memory in the order of those of `like`."""
    strides = getattr(like, "strides", None) or [0] * len(shape)
    long = [axis for axis, length in enumerate(shape) if length > 1]
    order = sorted(long, key=lambda axis: -abs(strides[axis]))
    if order == long:
        return allocate(like, shape, dtype)
    order += [axis for axis in range(len(shape)) if axis not in long]
    return allocate(like, [shape[axis] for axis in order], dtype).transpose(*map(int, np.argsort(order)))


def on_host(array: Any) -> np.ndarray:
    """The elements, for the host to read. This waits for the device, and in a fused block runs the launches so far."""
    run_recorded()
    return np.asarray(array._store.contents if is_placeholder(array) else array)


def handed_back(array: Any, like: Any) -> Any:
    """A working array as a result, in memory unless `like` is an `az.Array`."""
    return on_host(array) if is_off_host(array) and not is_ours(like) else array


def scalar_or_array(result: Any) -> Any:
    """As NumPy's functions do, give a scalar for a result with no axes."""
    return result if result.shape or is_placeholder(result) else on_host(result)[()]
