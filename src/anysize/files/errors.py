"""One error, with the file's name and the cause, for all the ways in which decoders and encoders fail."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anysize.errors import Error
from anysize.sizes import format_size

_EXTRAS = {
    "affine": "geo",
    "h5py": "hdf5",
    "mrcfile": "mrc",
    "netCDF4": "netcdf",
    "nibabel": "nifti",
    "rasterio": "geo",
    "zarr": "zarr",
}


class FileError(Error):
    """A file cannot be read or written."""


class Unsuitable(Exception):
    """The reason alone, from code that does not know the file's name. `failing_to` adds it."""


def truncated(content: object, nbytes: int) -> Unsuitable:
    claim = f"{content} ({format_size(nbytes)})"
    return Unsuitable(f"it is truncated: its header claims {claim}, and the file ends too soon")


def check_still_open(path: Path, name: Path) -> None:
    """For a process that is handed a file that another is writing, at a hidden `path`."""
    if not path.exists():
        raise FileError(f"cannot write {name}: it has been closed, or this process cannot see its folder")


@contextmanager
def failing_to(verb: str, path: Path) -> Iterator[None]:
    """Turn a failure in the block into "cannot <verb> <path>: <cause>"."""
    try:
        yield
    except Error:
        raise
    # A decoder that meets damaged bytes may raise anything, from struct.error to ZeroDivisionError.
    except Exception as error:
        raise failure(verb, path, error) from error


def failure(verb: str, path: Path, error: Exception, place: str = "") -> Error:
    if isinstance(error, Error):
        return error
    return FileError(f"cannot {verb} {path}: {_cause(error, verb)}{place and ', '}{place}")


def _cause(error: Exception, verb: str) -> str:
    match error:
        case Unsuitable():
            return str(error)
        case OSError(strerror=str(reason)):
            return reason[0].lower() + reason[1:]
        case MemoryError():
            return "out of memory"
        case ImportError(name=str(name)) if (package := name.partition(".")[0]) in _EXTRAS:
            extra = _EXTRAS[package]
            return (
                f"it needs {package}, which comes with the extra anysize[{extra}]. "
                f"In anysize's checkout, run: pip install '.[{extra}]'"
            )
        case ImportError():
            return f"it needs a library that is missing ({error}); install anysize with its dependencies"
    detail = " ".join(str(error).split()) or type(error).__name__
    return f"it is truncated, damaged or of an unsupported kind ({detail})" if verb == "read" else detail
