"""The disk cache. An entry is written under a temporary name and renamed, so processes need no locks.

Each file holds a line that names its format and version, the SHA-256 of the rest, and the rest. A file that
is damaged, or of a version that this release does not know, counts as absent.
"""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from anysize.runtime.opencl.cache_folders import own_folder, usual_folder

FORMAT_VERSION = 1
_DIGEST_BYTES = 32


def entry_name(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


def read(kind: str, name: str) -> bytes | None:
    """A cache that cannot be written, as in a container's image, still serves."""
    folders = dict.fromkeys([folder(kind), usual_folder() / kind])
    return next(filter(None, (_read(each / name, kind) for each in folders)), None)


def _read(path: Path, kind: str) -> bytes | None:
    try:
        header, _, rest = path.read_bytes().partition(b"\n")
    except OSError:
        return None
    digest, payload = rest[:_DIGEST_BYTES], rest[_DIGEST_BYTES:]
    return payload if header == _header(kind) and digest == hashlib.sha256(payload).digest() else None


def write(into: Path, name: str, payload: bytes) -> bool:
    """Returns whether it was kept: a cache that cannot be written only costs time."""
    temporary = None
    try:
        into.mkdir(parents=True, exist_ok=True)
        handle, temporary = tempfile.mkstemp(dir=into, suffix=".tmp")
        with os.fdopen(handle, "wb") as file:
            file.write(_header(into.name) + b"\n" + hashlib.sha256(payload).digest() + payload)
        os.replace(temporary, into / name)
    except OSError:
        if temporary:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
        return False
    return True


def _header(kind: str) -> bytes:
    return f"anysize {kind} {FORMAT_VERSION}".encode()


def folder(kind: str) -> Path:
    return own_folder() / kind
