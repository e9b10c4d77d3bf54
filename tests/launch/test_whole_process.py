"""What only a whole process shows: its exit status, a kernel that never ends, and a home that cannot be written."""

import os
import select
import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and cache folders as on Linux")

KERNELS = """
import numpy as np
import anysize as az

@az.kernel
def collatz(starts, steps):
    n, count = starts[az.index()], 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        count += 1
    steps[az.index()] = count

@az.kernel
def gather(table, keys, out):
    out[az.index()] = table[keys[az.index()]]
"""


def script(tmp_path, text):
    (tmp_path / "script.py").write_text(KERNELS + text)
    return [sys.executable, str(tmp_path / "script.py")]


def test_an_error_that_nothing_waited_for_fails_the_process_and_loses_nothing(tmp_path):
    text = """
import atexit
log = open(__file__ + ".log", "w")
atexit.register(log.write, "kept")
gather[4](az.zeros(4), az.asarray([0, 1, 2, 9]), az.zeros(4))
print("queued")
"""
    result = subprocess.run(script(tmp_path, text), capture_output=True, text=True, timeout=120)
    assert result.returncode > 0 and "IndexError" in result.stderr
    assert (tmp_path / "script.py.log").read_text() == "kept"


def line_of(stream):
    assert select.select([stream], [], [], 60)[0]
    return stream.readline().decode()


@pytest.mark.parametrize(
    "launch",
    [
        "collatz[4](starts, steps)",
        "collatz[4](az.asarray(starts), resident); resident.numpy()",
        "with az.using(az.device().limited(max_alloc=16, staged=True)): collatz[4](starts, steps)",
    ],
)
def test_a_second_ctrl_c_ends_a_kernel_that_never_would(tmp_path, launch):
    text = f"""
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
starts, steps, resident = np.ones(4, int), np.zeros(4, int), az.zeros(4, int)
{launch}
starts[:] = 0
threading.Timer(0.3, print, ["running"], {{"flush": True}}).start()
{launch}
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    # A GPU would go on with the loop until its driver cleans up.
    with subprocess.Popen(
        script(tmp_path, text), env=os.environ | {"ANYSIZE_DEVICE": "cpu"}, **pipes
    ) as child:
        try:
            assert "running" in line_of(child.stdout)
            child.send_signal(signal.SIGINT)
            while "Press Ctrl-C" not in (line := line_of(child.stderr)):
                assert line
            child.send_signal(signal.SIGINT)
            assert child.wait(30) == -signal.SIGINT
        finally:
            child.kill()


@pytest.mark.parametrize("is_taken", [False, True], ids=["free", "made by another"])
def test_a_home_that_cannot_be_written(tmp_path, is_taken):
    (tmp_path / "home").touch()  # under a file, not even root can make a folder
    (temporary := tmp_path / "tmp").mkdir()
    lasting = temporary / f"anysize-{os.getuid()}"
    if is_taken:
        lasting.mkdir()
        lasting.chmod(0o777)
    settings = "XDG_CACHE_HOME", "ANYSIZE_CACHE", "POCL_CACHE_DIR"
    env = {name: value for name, value in os.environ.items() if name not in settings}
    env |= {"HOME": str(tmp_path / "home"), "TMPDIR": str(temporary)}
    text = "steps = np.zeros(2, int); collatz[2](np.array([6, 7]), steps); print(steps)"
    result = subprocess.run(script(tmp_path, text), env=env, capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stdout, result.stderr) == (0, "[ 8 16]\n", "")
    assert list(temporary.iterdir()) == [lasting]
    if is_taken:
        assert not any(lasting.iterdir())
    else:
        assert lasting.stat().st_mode & 0o777 == 0o700 and any((lasting / "programs").iterdir())
