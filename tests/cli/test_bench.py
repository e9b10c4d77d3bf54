"""`anysize bench`: what it reports and verifies, never how fast anything is."""

import json
import sys
from dataclasses import replace
from decimal import Decimal, localcontext
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from anysize.runtime.opencl.probes import bandwidth, capacity, functions, maths
from anysize.runtime.opencl.probes.bench import Bench

SMALL = "bench", "bandwidth", "--size", "1MiB", "--width", "3"
ONE_FUNCTION = "bench", "math", "--function", "sqrt", "--type", "float32", "--width", "3"


def test_bandwidth(anysize):
    report = json.loads(anysize(*SMALL, "--json", "--plot", "rates.png").out)
    moved = {each["pattern"]: each["nbytes"] for each in report["global"]}
    three_quarters, one_for_each_stride = 3 * 2**18, 12 * 2**20 // 256
    assert moved == {
        **dict.fromkeys(bandwidth.PATTERNS, three_quarters),
        **dict.fromkeys(("read_strided", "read_random"), one_for_each_stride),
        "copy": 2 * three_quarters,
    }
    assert len({(each["direction"], each["memory"]) for each in report["transfers"]}) == 4
    for each in report["global"] + report["transfers"]:
        assert each["gb_per_second"] == pytest.approx(each["nbytes"] / each["seconds"] / 1e9)
    assert report["latency_seconds"]["round_trip"] > 0
    assert report["allocatable"] is None
    assert Image.open("rates.png").format == "PNG"


def test_a_kernel_that_reads_the_wrong_place_is_caught(anysize, monkeypatch):
    lazy = replace(bandwidth.READS["read_linear"], index="at & 255")
    monkeypatch.setitem(bandwidth.READS, "read_linear", lazy)
    error = anysize(*SMALL, "--pattern", "read_linear", "--plot", "rates.svg").error
    assert "wrong result for read_linear of float3" in error
    assert not list(Path().iterdir())


def test_the_probe_stops_at_the_devices_memory(anysize):
    limits = "--memory", "32MiB", "--max-alloc", "4MiB"
    table = anysize(*SMALL, "--pattern", "copy", "--allocatable", *limits).out
    assert "4 MiB in one buffer, of 4 MiB reported; 32 MiB in all" in table


def test_the_probe_leaves_the_host_half_of_its_memory(hardware, monkeypatch):
    sizes, allocate = [], Bench.buffer
    monkeypatch.setattr(Bench, "buffer", lambda self, n: sizes.append(n) or allocate(self, n))
    monkeypatch.setattr(capacity, "available_memory", lambda: 2**24 - sum(sizes[1:]))
    found = capacity.capacity(Bench(hardware.limited(max_alloc="1GiB")))
    assert (found.total, found.stopped_by) == (2**23, "host")
    assert found.largest_buffer <= 2**23 or hardware.kind != "cpu"


def test_the_probe_finds_a_driver_that_overstates(hardware, monkeypatch):
    sizes, allocate = [], Bench.buffer

    def stingy(self, nbytes):
        if nbytes > 2**21 or sum(sizes[1:]) + nbytes > 5 * 2**20:
            raise MemoryError
        sizes.append(nbytes)
        return allocate(self, nbytes)

    monkeypatch.setattr(Bench, "buffer", stingy)
    found = capacity.capacity(Bench(hardware.limited(max_alloc="4MiB", memory="16MiB")))
    assert found == capacity.Capacity(2**21, 5 * 2**20, "driver")


def test_math(anysize):
    arguments = "--function", "pow,asinpi", "--width", "3", "--json", "--plot", "math.svg"
    results = json.loads(anysize("bench", "math", *arguments).out)["results"]
    assert [(each["function"], each["type"]) for each in results] == [
        (name, type) for type in ("float32", "float64") for name in ("asinpi", "pow")
    ]
    for each in results:
        # No function's worst error can be far below the half ulp of rounding.
        assert 0.49 < each["ulps"] <= each["allowed_ulps"]
        assert min(each["independent"], each["dependent"]) > 0
    assert "<svg" in Path("math.svg").read_text()


def altered(monkeypatch, old, new):
    kernel = maths._kernel
    monkeypatch.setattr(maths, "_kernel", lambda *key: kernel(*key).replace(old, new))


def test_an_inaccurate_function_is_pointed_out(anysize, monkeypatch):
    altered(monkeypatch, "(sqrt(", "(1.00001f * sqrt(")
    assert "note: sqrt of float3 is off by 1" in anysize(*ONE_FUNCTION).out


def test_a_loop_that_skips_calls_is_caught(anysize, monkeypatch):
    altered(monkeypatch, "k++", "k += 2")
    assert "wrong result for a loop over sqrt" in anysize(*ONE_FUNCTION).error


def test_ulps():
    one = np.float32(1)
    found = np.array([np.nextafter(one, 2), np.nextafter(one, 0), 3, np.nan, np.inf, 0], np.float32)
    errors = functions.ulp_errors(found, np.array([1, 1 - 2**-26, 3 + 2**-23, 1, 1e39, 1e-40], np.longdouble))
    assert errors.tolist() == [1, 0.75, 0.5, sys.float_info.max, 0, 0]


def test_the_reference_for_float64_is_far_finer_than_an_ulp():
    function = functions.FUNCTIONS["log"]
    arguments = functions.samples(function, np.dtype(np.float64), 64)
    if (true := functions.true_values(function, arguments)) is None:
        pytest.skip("NumPy has no wider type here")
    with localcontext(prec=40):
        exact = np.array([np.longdouble(str(Decimal(x).ln())) for x in arguments[0]])
    assert np.abs(true / exact - 1).max() < 2.0**-61


@pytest.mark.parametrize("name", functions.FUNCTIONS)
def test_most_samples_have_a_normal_result(name):
    function = functions.FUNCTIONS[name]
    true = np.abs(functions.true_values(function, functions.samples(function, np.dtype(np.float32), 512)))
    is_normal = (true > 1e-37) & (true < 1e38)
    assert is_normal[:256].all() and is_normal[256:].mean() > 0.5


def test_what_cannot_work_is_refused_before_measuring(anysize, monkeypatch):
    monkeypatch.setattr(Bench, "kernels", None)
    assert "must end in .png" in anysize("bench", "math", "--plot", "math.txt").error
    assert "no folder" in anysize("bench", "math", "--plot", "absent/math.png").error
    assert "room for two of 4 KiB" in anysize("bench", "bandwidth", "--max-alloc", "4096").error
    assert "room for two of 4 KiB" in anysize("bench", "math", "--max-alloc", "4096").error
    assert anysize("bench", "bandwidth", "--size", "3MiB").status == 2
    assert anysize("bench", "math", "--width", "5").status == 2
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    assert "pip install '.[plot]'" in anysize("bench", "bandwidth", "--plot", "rates.png").error
    monkeypatch.setenv("ANYSIZE_LIMITS", "fp64=0")
    assert "has no float64" in anysize("bench", "math", "--type", "float64").error
