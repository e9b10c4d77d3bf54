"""Runs the tests that SciPy's wheel has for `scipy.ndimage`, on the functions of `anysize.ndimage`.

    python tests/ndimage/scipy_suite.py [test_filters.py[::NAME] ...] [pytest's arguments]

ANYSIZE_DEVICE and ANYSIZE_LIMITS choose the device and its limits. Each subpackage's folder has a file,
scipy_differences.txt, of the tests that are expected to fail. A comment there gives the reason for the lines below
it, each of which names tests as pytest does, with `*` for any text. A name without `[...]` means all its parameters.

pytest also loads this file as a plugin, so that the workers of `-n` exchange the functions too.
"""

import functools
import os
import re
import sys
from pathlib import Path

import pytest
import scipy.ndimage
from scipy._lib._array_api import xp_capabilities_table

HERE = Path(__file__).resolve().parent
TESTS = Path(scipy.ndimage.__file__).parent / "tests"
# These call only SciPy's private functions, so they would pass whatever we did.
PRIVATE = (
    "test_ni_support.py::*",
    "test_filters.py::test_gaussian_kernel1d",
    "test_filters.py::test_gh_5430",
    "test_measurements.py::Test_measurements_s*",
)


def pytest_configure():
    from anysize import ndimage

    for name in scipy.ndimage.__all__:
        ours = _in_place_of(name, getattr(ndimage, name, None))
        # The tests' decorators look each function up there.
        xp_capabilities_table[ours] = xp_capabilities_table[getattr(scipy.ndimage, name)]
        setattr(scipy.ndimage, name, ours)


def pytest_collection_modifyitems(items):
    private, expected = [_pattern(each) for each in PRIVATE], list(_differences())
    items[:] = [item for item in items if not any(each.fullmatch(_name_of(item)) for each in private)]
    for item in items:
        for pattern, reason in expected:
            if pattern.fullmatch(_name_of(item)):
                item.add_marker(pytest.mark.xfail(reason=reason))


def _in_place_of(name, function):
    """A new function, since the tests' decorators set attributes on it."""

    def call(*args, **kwargs):
        if function is None:
            # No test can take this for the exception that it expects.
            pytest.fail(f"anysize.ndimage has no {name}", pytrace=False)
        return function(*args, **kwargs)

    call.__name__ = name
    return functools.wraps(function)(call) if function else call


def _differences():
    for path in sorted(HERE.glob("*/scipy_differences.txt")):
        for paragraph in path.read_text(encoding="utf-8").split("\n\n"):
            lines = paragraph.strip().splitlines()
            reason = " ".join(line.lstrip("# ") for line in lines if line.startswith("#"))
            for name in (line for line in lines if not line.startswith("#")):
                if not reason:
                    raise pytest.UsageError(f"{path} gives no reason for {name}: put a comment above it")
                yield _pattern(name), reason


def _pattern(name):
    return re.compile(re.escape(name).replace(r"\*", ".*") + r"(\[.*\])?")


def _name_of(item):
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}"


def main(arguments):
    given = [str(TESTS / each) if re.match(r"test_\w+\.py(::|$)", each) else each for each in arguments]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(HERE), os.environ.get("PYTHONPATH")]))
    # SciPy's own conftest.py applies, and none of this project's settings.
    scipy_folder = TESTS.parents[1]
    options = ["-c", os.devnull, f"--rootdir={scipy_folder}", f"--confcutdir={scipy_folder}"]
    options += ["-p", "no:cacheprovider", "-p", Path(__file__).stem]
    return pytest.main([*options, *given, *([str(TESTS)] if given == arguments else [])])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
