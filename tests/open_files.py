"""Windows refuses to remove, rename or replace a file that is open. This holds anysize to the same rule on Linux."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

import anysize

_PACKAGE = str(Path(anysize.__file__).parent)
_PLUMBING = str(Path(os.__file__).parent / "pathlib")
# These keep an array open while its file is replaced. On Windows, that is an error which loses nothing.
_HELD_BY_THE_TEST = (
    "test_an_output_may_replace_its_input_and_a_failure_replaces_nothing",
    "test_the_later_of_two_writers_wins_and_the_other_is_told",
)


def open_paths():
    """Those of the process's descriptors and memory maps."""
    paths = {line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text("latin-1").splitlines()}
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            paths.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return paths


def _caller_in_anysize():
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_PLUMBING):
        frame = frame.f_back
    return frame.f_code.co_filename.startswith(_PACKAGE) and f"{frame.f_code.co_filename}:{frame.f_lineno}"


@pytest.fixture(autouse=sys.platform == "linux")
def files_are_closed_first(monkeypatch, request):
    faults = []

    def watched(function, count):
        def call(*args, **options):
            if caller := _caller_in_anysize():
                held = open_paths()
                for path in map(os.path.realpath, args[:count]):
                    inside = [each for each in held if each == path or each.startswith(f"{path}/")]
                    faults.extend(f"{caller}: {function.__name__} with {each} open" for each in inside)
            return function(*args, **options)

        return call

    for module, name, count in [
        (os, "unlink", 1),
        (os, "rename", 2),
        (os, "replace", 2),
        (shutil, "rmtree", 1),
    ]:
        monkeypatch.setattr(module, name, watched(getattr(module, name), count))
    yield
    assert not faults or request.node.originalname in _HELD_BY_THE_TEST, "\n".join(faults)
