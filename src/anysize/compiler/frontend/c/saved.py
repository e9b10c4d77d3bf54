"""The file that `anysize compile` writes: a driver's machine code, with all that it was built from.

Version 1 is the line "anysize binary 1", a line with the SHA-256 of the rest in hex, a line of JSON, and the
machine code. The JSON has the fields that `to_bytes` writes; the headers' bytes are in it as Latin-1.
"""

import hashlib
import json
import re
import shlex
from dataclasses import dataclass
from typing import NamedTuple

from anysize.compiler.frontend.c.options import read_options
from anysize.compiler.frontend.c.source import Source
from anysize.errors import KernelError

FORMAT_VERSION = 1
MAGIC = b"anysize binary "
_LAYOUT = re.compile(re.escape(MAGIC) + rb"(\d{1,9})\n(?:([0-9a-f]{64})\n)?")
_CURE = "Run `anysize compile` on its source again."


class Target(NamedTuple):
    """What machine code is good for."""

    device: str
    platform: str
    driver: str

    def __str__(self) -> str:
        return f"{self.device} ({self.platform}, driver {self.driver})"


@dataclass(frozen=True, slots=True)
class Saved:
    source: Source
    kernels: tuple[str, ...]
    target: Target
    machine_code: bytes

    def to_bytes(self) -> bytes:
        source = self.source
        fields = {
            **self.target._asdict(),
            "kernels": self.kernels,
            "file": source.file,
            "text": source.text,
            "options": source.options.words,
            "directories": source.directories,
            "headers": {name: contents.decode("latin-1") for name, contents in source.headers},
        }
        rest = json.dumps(fields).encode() + b"\n" + self.machine_code
        return b"%s%d\n%s\n%s" % (MAGIC, FORMAT_VERSION, _digest(rest), rest)


def read_saved(contents: bytes, file: str) -> Saved:
    start = _LAYOUT.match(contents)
    if start and int(start[1]) != FORMAT_VERSION:
        raise KernelError(
            f"{file} is in version {int(start[1])} of anysize's binary format, and this release reads version "
            f"{FORMAT_VERSION}.\nUpgrade anysize, or run `anysize compile` on its source again."
        )
    if not start or start[2] != _digest(rest := contents[start.end() :]):
        raise KernelError(f"{file} is damaged or cut short: its checksum does not match.\n{_CURE}")
    description, _, machine_code = rest.partition(b"\n")
    fields = json.loads(description)
    headers = tuple((name, text.encode("latin-1")) for name, text in fields["headers"].items())
    options = read_options(shlex.join(fields["options"]))
    return Saved(
        Source(fields["file"], fields["text"], options, tuple(fields["directories"]), headers),
        tuple(fields["kernels"]),
        Target(*(fields[name] for name in Target._fields)),
        machine_code,
    )


def _digest(contents: bytes) -> bytes:
    return hashlib.sha256(contents).hexdigest().encode()
