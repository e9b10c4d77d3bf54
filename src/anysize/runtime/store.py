"""The store: what holds an array's elements, which are read and written a box at a time.

The host's memory, a device's, a file and another library's array are all stores. A new kind needs `read`, and
`write` if it can be written. All else has a default that is right for an array that nothing else shares.
"""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from anysize.compiler.ir.call import Call, Shape

# A box: a range along each axis. None of them is empty, and all ascend.
Ranges = tuple[range, ...]


def slices_of(box: Ranges) -> tuple[slice, ...]:
    return tuple([slice(each.start, each.stop, each.step) for each in box])


def all_of(shape: Shape) -> Ranges:
    return tuple(map(range, shape))


class Journal(Protocol):
    """A record of the boxes that have reached a file, from which a later run can carry on."""

    def note(self, box: Ranges) -> None: ...

    def covers(self, box: Ranges) -> bool: ...

    def pause(self) -> None: ...


class Store:
    """Unless a kind says otherwise, many threads may read and write one at once."""

    shape: Shape
    dtype: np.dtype  # in native byte order
    name = Path("an array")  # for messages
    writable = False

    # How it is laid out.
    chunks: Shape | None = None  # the blocks that are encoded as one
    is_in_strips = False  # its chunks are a few whole rows, which another file has no reason to follow
    order: Shape | None = (
        None  # its axes from the slowest to the fastest, in which tiles are packed; by default C's
    )
    is_partial = False  # it holds only the parts that a launch touches, so it is copied by `copied`
    is_lossy = False  # what is read back may differ from what was written, as in a packed variable
    has_views = False  # it gives NumPy's views itself, by `viewed`
    is_read_once = False  # whoever took this view of an expression will load each element about once
    is_pending = False  # it is an expression, whose elements have yet to be computed

    # Where it lives.
    origin: Any = None  # for a file: its path and member, by which another process opens it
    base: "Store | None" = None  # for a store that is worked out from another, what it reads
    keeps_bytes = False  # it has all the bytes of its base in the same order, in another shape or dtype
    is_remote = False  # it is a Dask array, or stands for one
    journal: Journal | None = None

    def __init__(self, name: Path, shape: Shape, dtype: np.dtype, writable: bool = False) -> None:
        self.name, self.shape, self.writable = name, shape, writable
        self.dtype = dtype if dtype.isnative else dtype.newbyteorder("=")

    def read(self, box: Ranges, out: np.ndarray) -> None:
        """Fill `out`, which has the box's shape and any strides."""
        raise NotImplementedError

    def write(self, box: Ranges, values: np.ndarray) -> None:
        raise NotImplementedError

    def copied(self) -> "Store":
        raise NotImplementedError

    def viewed(self, change: Callable[[Any], Any]) -> "Store":
        """What `change`, which takes a view of a NumPy array, takes of this."""
        raise NotImplementedError

    def placement(self, call: Call) -> Any:
        """The `Placement` of a call that uses it, if its elements lie where another process computes."""

    @property
    def location(self) -> int | None:
        """The address of its first element, if a CPU may compute in it where it lies."""
        return None

    @property
    def strides(self) -> Shape | None:
        """In bytes, if it has a `location`."""
        return None

    @property
    def grain(self) -> Shape | None:
        """The blocks of which a part costs as much to move as the whole. Tiles line up with them."""
        return self.chunks

    @property
    def grain_origin(self) -> Shape:
        """How far its first element lies into such a block. Empty for a corner."""
        return ()

    @property
    def identity(self) -> Hashable:
        """Equal for two stores that certainly have the same elements in the same order."""
        return self.origin or id(self)

    @property
    def root(self) -> "Store":
        """The store that holds the elements from which this one's are worked out."""
        return self.base.root if self.base else self

    @property
    def unviewed(self) -> "Store":
        """The store of which this is the whole in another shape or dtype, or else itself."""
        return self.base.unviewed if self.base and self.keeps_bytes else self

    def overlaps(self, other: "Store") -> bool:
        """Whether a write to one may change the other."""
        return self.root.identity == other.root.identity

    def allow_memory(self, limit: int) -> int:
        """Note how much all stores together may hold. Returns how much of that this one uses for reading."""
        return self.base.allow_memory(limit) if self.base else 0

    def is_finished(self, box: Ranges) -> bool:
        """Whether an earlier run has written all of the box."""
        return self.journal is not None and self.journal.covers(box)

    def share(self) -> None:
        """From now on other processes may write too, so hold nothing back and rewrite no neighbours."""

    def shared_zarr(self) -> Any:
        """For Dask's workers to write: the `zarr.Array` that this is the whole of, or None."""

    def forget(self) -> None:
        """Drop what has been decoded, since a launch is changing the file through another handle."""

    def flush(self) -> None:
        """Write what has been held back."""

    def sync(self, boxes: Sequence[Ranges]) -> None:
        """Make these boxes, which have been written, outlast a power cut."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the elements. What has been held back is lost."""


class Stored:
    """An array that has a store of its own, as `az.Array` does."""

    __slots__ = ()

    def _part(self) -> Store:
        """The store of just the elements that it shows, in its own shape."""
        raise NotImplementedError


def own_store(array: Any) -> Store | None:
    """That of an `az.Array`, or the store itself. None for any other array."""
    return array._part() if isinstance(array, Stored) else array if isinstance(array, Store) else None


def is_lossy(array: Any) -> bool:
    return (store := own_store(array)) is not None and store.root.is_lossy
