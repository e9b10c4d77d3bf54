"""The store of an array in a file, which is what every format comes down to."""

from collections.abc import Callable
from typing import Any

from anysize.files.errors import FileError
from anysize.runtime.store import Ranges, Store


class FileStore(Store):
    """It is pickled as its `origin`, and so is opened again in another process."""

    def __reduce__(self) -> tuple[Callable[[], Store], tuple[Any, ...]]:
        if self.origin is None:
            raise FileError(f"{self.name} cannot be written by another process. Write Zarr instead.")
        if self.origin.writable:
            self.share()
        return self.origin.reopen, ()


def describe(box: Ranges) -> str:
    return f"[{', '.join(f'{each[0]}:{each[-1] + 1}' for each in box)}]"
