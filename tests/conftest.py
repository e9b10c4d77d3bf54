import gc
import os
import signal
from dataclasses import replace
from pathlib import Path

import pytest

import anysize as az

# The IR is verified after every pass, here and in the processes that tests start.
os.environ.setdefault("ANYSIZE_VERIFY", "1")
# The tests of DLPack need tensors in the host's memory, even on a machine with a GPU.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# The compiler's caches come to hold millions of objects, and walking them as often as usual takes a tenth of the time.
gc.set_threshold(50_000, 20, 50)
# ANYSIZE_DEVICE=gpu runs the suite on a GPU.
HARDWARE = os.environ.get("ANYSIZE_DEVICE", "cpu")
TINY = {"max_alloc": 4096, "max_group": 16}


def pytest_collection_modifyitems(items):
    if not az.device(HARDWARE).name.startswith("llvmpipe"):
        return
    for group in Path(__file__).with_name("llvmpipe.txt").read_text(encoding="utf-8").split("\n\n"):
        reason, *tests = group.splitlines()
        for item in items:
            if item.nodeid.startswith(tuple(tests)):
                item.add_marker(pytest.mark.skip(reason.removeprefix("# ")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """A test that needs what the real device lacks, and is refused for that, counts as skipped."""
    report = yield
    if report.failed and call.excinfo and call.excinfo.errisinstance(az.DeviceError):
        device, message = az.device(HARDWARE), str(call.excinfo.value)
        lacking = {
            "has no fp64": not device.fp64,
            "has no cl_khr_int64": not device.atomics64,
            "no way to split": True,
            "where llvmpipe ends them": True,
            "the limit is 32 (the built": device.name.startswith("llvmpipe"),
        }
        if any(is_lacking and words in message for words, is_lacking in lacking.items()):
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, message.splitlines()[0])
    return report


@pytest.fixture
def hardware():
    """The real device, without limits."""
    return az.device(HARDWARE)


@pytest.fixture
def as_gpu(hardware):
    """The real device, described as a GPU, so that ops choose the kernels that they have for one."""
    return replace(hardware, kind="gpu").limited(staged=True)


@pytest.fixture(params=["python", "plain", "staged"])
def device(request):
    """Runs a test on the interpreter, on the real device, and on that device as a very small GPU."""
    if request.param == "python":
        chosen = az.device("python")
    else:
        chosen = az.device(HARDWARE)
        if request.param == "staged":
            chosen = chosen.limited(max_alloc=4096, staged=True)
    with az.using(chosen):
        yield chosen


@pytest.fixture(params=["plain", "tiny", "tiny staged"])
def opencl(request):
    """Runs a test on the real device: without limits, and under tiny ones with and without copies."""
    chosen = az.device(HARDWARE)
    if request.param != "plain":
        chosen = chosen.limited(**TINY, staged=request.param == "tiny staged")
    with az.using(chosen):
        yield chosen


@pytest.fixture
def interpreter():
    """Runs a test on the reference interpreter alone, which builds no programs."""
    with az.using("python"):
        yield


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A job in the background inherits an ignored SIGINT, under which the tests of Ctrl-C would never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
