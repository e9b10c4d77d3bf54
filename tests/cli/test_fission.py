import json
import re
from pathlib import Path

import pytest

import anysize as az
from anysize.cli.demo import fission

DEMO = ("demo", "fission", "--device", "cpu", "--size", 20011, "--steps", 301)


@pytest.fixture(autouse=True)
def several_cores():
    if az.device("cpu").compute_units < 2:
        pytest.skip("one core cannot be split")


def test_the_demo_shows_each_share_and_writes_the_timeline(anysize):
    outcome = anysize(*DEMO, "-o", "run.json")
    assert outcome.status == 0 and "all 20,011 states match" in outcome.out
    assert len(re.findall(r"\(units? [\d-]+\): .* of the work", outcome.out)) >= 2
    assert "compute" in {event["name"] for event in json.loads(Path("run.json").read_text())["traceEvents"]}


def test_its_check_can_fail(anysize, monkeypatch):
    by_jumping = fission._by_jumping
    monkeypatch.setattr(fission, "_by_jumping", lambda seeds, steps: by_jumping(seeds, steps + 1))
    assert "differ from the closed form" in anysize(*DEMO).error


def test_a_device_that_cannot_be_split(anysize):
    assert "cannot be split" in anysize("demo", "fission", "--device", "python").error
