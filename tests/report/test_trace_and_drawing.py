import itertools
import json
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from kernels import double, edges, matmul, numbers

import anysize as az

N = 9001


def traced(report, path):
    report.trace(path)
    events = json.loads(path.read_text())["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    return [event for event in events if event["ph"] == "X" and event["name"] != "launch"], names


def assert_timeline(report, spans):
    assert Counter(span["name"] for span in spans) == dict.fromkeys(
        ("upload", "compute", "download"), report.tiles
    )
    by_tile, by_stream = {}, {}
    for span in sorted(spans, key=lambda span: span["ts"]):
        assert 0 <= span["ts"] <= span["ts"] + span["dur"] <= report.seconds * 1e6 + 1
        by_tile.setdefault(span["args"]["box"], []).append(span["name"])
        by_stream.setdefault((span["pid"], span["tid"]), []).append(span)
    assert list(by_tile.values()) == [["upload", "compute", "download"]] * report.tiles
    for stream in by_stream.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(stream))
    assert all(span["dur"] > 0 for span in spans if span["name"] == "compute")


@pytest.mark.parametrize("staged", [False, True])
def test_a_trace_has_each_tiles_three_steps(hardware, tmp_path, staged):
    with az.using(hardware.limited(max_alloc=4096, memory=2**14, staged=staged)):
        report = double[N](numbers(N), np.zeros(N, np.int32))
    spans, names = traced(report, tmp_path / "run.json")
    assert report.tiles > 8 and {names[span["pid"]] for span in spans} == {hardware.name}
    assert_timeline(report, spans)


def test_a_trace_has_a_process_for_each_device(hardware, tmp_path):
    small = hardware.limited(max_alloc=4096)
    with az.using([small, small.limited(max_alloc=4000, staged=True)]):
        report = double[N](numbers(N), np.zeros(N, np.int32))
    spans, names = traced(report, tmp_path / "run.json")
    assert list(report.shares) == [f"{hardware.name} #1", f"{hardware.name} #2"]
    assert {names[span["pid"]] for span in spans} == {name for name, share in report.shares.items() if share}
    assert_timeline(report, spans)


def test_a_small_or_empty_launch_has_a_trace_too(device, tmp_path):
    for n in (0, 10):
        spans, _ = traced(double[n](numbers(n), np.zeros(n, np.int32)), tmp_path / "run.json")
        assert [span["name"] for span in spans].count("compute") == (n > 0)


def test_a_trace_that_cannot_be_written_says_why(interpreter, tmp_path):
    with pytest.raises(az.Error, match="there is no folder"):
        double[1](numbers(1), np.zeros(1, np.int32)).trace(str(tmp_path / "absent" / "run.json"))
    assert not list(tmp_path.iterdir())


def picture(plan):
    root = ElementTree.fromstring(plan._repr_html_())
    kinds = Counter(element.get("class") for element in root.iter())
    assert root.find("pre").text == str(plan)
    return kinds, [element.text for element in root.iter() if element.tag.endswith("text")]


def test_a_plan_draws_its_tiles_and_halos(hardware):
    w, h = 61, 203
    with az.using(hardware.limited(max_alloc=4096)):
        plan = edges[w * h].plan(numbers(w * h), np.zeros(w * h, np.int32), w, h)
    kinds, texts = picture(plan)
    assert kinds["tile"] == plan.tiles > 10 and kinds["halo"] >= 2 * (plan.tiles - 1)
    assert f"grid: {h} × {w}" in texts and f"halo: {w + 1}" in texts


def test_operands_that_are_read_whole_have_no_halo(hardware):
    a, b = numbers((60, 50)), numbers((50, 70))
    with az.using(hardware.limited(max_alloc=4096)):
        kinds, _ = picture(matmul[60, 70].plan(a, b, np.zeros((60, 70), np.int32)))
    assert kinds["tile"] > 1 and not kinds["halo"]


def test_a_drawing_stays_small_and_its_text_stays_text(hardware):
    with az.using(hardware.limited(max_alloc=64)):
        plan = double[N].plan(numbers(N), np.zeros(N, np.int32))
    plan.device = "<script>&"
    kinds, texts = picture(plan)
    assert kinds["tile"] == 25 < plan.tiles and any("are drawn" in text for text in texts)
    with az.using("python"):
        assert not picture(double[N].plan(numbers(N), np.zeros(N, np.int32)))[0]["tile"]
