"""What only a real process shows: the entry point, signals, a terminal, and what gets imported."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from importlib import metadata

import numpy as np
import pytest

COMMAND = [sys.executable, "-m", "anysize"]
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and pseudo-terminals")


def test_version():
    printed = subprocess.check_output([*COMMAND, "--version"], text=True)
    assert printed == f"anysize {metadata.version('anysize')}\n"


def test_imaging_libraries_are_not_imported_until_needed():
    code = "import sys, anysize.cli; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pyvips", "tifffile", "imagecodecs", "scipy"} & set(imported)


@posix
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_interruption_leaves_the_old_output(tmp_path, stop):
    np.save(tmp_path / "a.npy", np.zeros((2000, 2000), np.uint8))
    (tmp_path / "b.png").write_text("old")
    slow = [*COMMAND, "filter", "sobel", "a.npy", "b.png", "--overwrite", "--device", "python"]
    # A shell starts a background job, such as this test may be, with SIGINT ignored.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(slow, cwd=tmp_path, stderr=subprocess.PIPE, text=True, preexec_fn=heed) as process:
        try:
            while not list(tmp_path.glob(".*.part")) and process.poll() is None:
                time.sleep(0.02)
            process.send_signal(stop)
            assert process.communicate(timeout=30)[1] == "error: interrupted\n"
        finally:
            process.kill()
    assert process.returncode == 1
    assert sorted(os.listdir(tmp_path)) == ["a.npy", "b.png"]
    assert (tmp_path / "b.png").read_text() == "old"


@posix
def test_terminal_gets_a_bar_and_the_pipe_one_line(tmp_path):
    np.save(tmp_path / "a.npy", np.zeros((20, 30), np.uint8))
    ours, theirs = os.openpty()
    command, terminal = (
        [*COMMAND, "filter", "sobel", "a.npy", "b.png", "--overwrite"],
        {**os.environ, "TERM": "xterm"},
    )
    with subprocess.Popen(
        command, cwd=tmp_path, env=terminal, stdout=subprocess.PIPE, stderr=theirs
    ) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError), open(ours, "rb", buffering=0) as screen:  # Linux ends it with EIO
            while block := screen.read(4096):
                shown += block
        (line,) = process.stdout.read().splitlines()
    assert b"Filtering" in shown
    assert line.startswith(b"Wrote b.png")
