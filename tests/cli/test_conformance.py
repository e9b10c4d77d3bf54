"""`anysize conformance images`, and the rules and sizes behind it."""

import json

import pytest
from cli import lying_drivers

from anysize.diagnostics import conformance
from anysize.diagnostics.image_cases import Sampling
from anysize.runtime.opencl.probes.image_queries import QUERIES
from anysize.runtime.opencl.probes.image_rules import DIMENSIONS, Case, Combination, Format, required

RGBA8 = Format("RGBA", "unorm_int8")
ONE = "--kind", "1d", "--format", "RGBA/float", "--access", "read-only", "--host", "none"


@pytest.fixture
def check(anysize, monkeypatch):
    def run(*arguments, driver=None):
        if driver:
            monkeypatch.setattr(conformance, "ImageQueries", driver)
        outcome = anysize("conformance", "images", "--device", "cpu", "--json", *arguments)
        report = json.loads(outcome.out)
        assert outcome.status == (report["status"] == "failed")
        return report

    return run


@pytest.mark.parametrize(
    ("kind", "size", "pitches", "numbers"),
    [
        ("1d", (5,), (0, 0), (20, 0, 5, 0, 0, 0)),
        ("1d_buffer", (5,), (0, 0), (20, 0, 5, 0, 0, 0)),
        ("1d_array", (5, 3), (0, 0), (20, 20, 5, 0, 0, 3)),
        ("1d_array", (5, 3), (28, 56), (28, 56, 5, 0, 0, 3)),
        ("2d", (5, 3), (28, 0), (28, 0, 5, 3, 0, 0)),
        ("2d_array", (5, 3, 2), (28, 0), (28, 84, 5, 3, 0, 2)),
        ("3d", (5, 3, 2), (0, 0), (20, 60, 5, 3, 2, 0)),
        ("3d", (5, 3, 2), (28, 112), (28, 112, 5, 3, 2, 0)),
    ],
)
def test_what_the_specification_requires(kind, size, pitches, numbers):
    answers = required(Case(Combination(kind, RGBA8, "read_only", "copy"), size, *pitches))
    names = "row_pitch", "slice_pitch", "width", "height", "depth", "array_size"
    assert tuple(answers[name] for name in names) == numbers
    assert answers["buffer"] == ("its buffer" if kind == "1d_buffer" else "none")
    assert set(answers) == set(QUERIES)


@pytest.mark.parametrize(
    ("order", "type", "name", "size"),
    [
        (0x10B0, 0x10DD, "R/half_float", 2),
        (0x10B7, 0x10D2, "ARGB/unorm_int8", 4),
        (0x10B4, 0x10D4, "RGB/unorm_short_565", 2),
        (0x10B5, 0x10E0, "RGBA/unorm_int_101010_2", 4),
        (0x10C3, 0x10DE, "ABGR/float", 16),
        (0x4076, 0x10D2, "0x4076/unorm_int8", 0),
    ],
)
def test_formats(order, type, name, size):
    format = Format.of_codes(order, type)
    assert (str(format), format.element_size) == (name, size)


@pytest.mark.parametrize("kind", DIMENSIONS)
def test_the_extremes_reach_each_limit_within_the_memory(kind):
    limits = (2048, 1000, 300)[: len(DIMENSIONS[kind])]
    cases = Sampling("max", True, 0, 1, 2**18).cases(Combination(kind, RGBA8, "read_only", "use"), limits)
    assert tuple(map(max, zip(*(case.size for case in cases), strict=True))) == limits
    assert max(case.nbytes for case in cases) <= 2**18
    for case in cases:
        assert case.row_pitch > 4 * case.size[0] or kind == "1d_buffer"
        assert case.row_pitch % 4 == 0 and case.slice_pitch % (case.row_pitch or 1) == 0


def test_random_sizes_follow_the_seed():
    combination = Combination("3d", RGBA8, "read_only", "none")
    first, again, other = (
        Sampling("random", True, n, 9, 2**30).cases(combination, (99,) * 3) for n in (1, 1, 2)
    )
    assert first == again != other
    assert not any(case.row_pitch for case in first)  # without the host's data a pitch is an error


@pytest.mark.parametrize("sizes", ["small", "max", "random"])
def test_pocl_passes(check, hardware, sizes):
    if not hardware._hardware.is_pocl_cpu:
        pytest.skip("other drivers have faults of their own, which the command is there to find")
    report = check("--sizes", sizes, "--pitch", "--format", "unorm_int8", "--max-alloc", "1MiB")
    assert (report["status"], report["mismatches"], report["unchecked"]) == ("passed", [], 0)
    assert all(report["kinds"][kind]["checked"] >= 15 for kind in DIMENSIONS)


def test_every_query_can_fail(check):
    report = check(*ONE, driver=lying_drivers.WrongAnswers)
    assert [each["query"] for each in report["mismatches"]] == [*QUERIES, "create"]
    assert report["mismatches"][2] == {
        **{"kind": "1d", "format": "RGBA/float", "access": "read_only", "host": "none", "size": [3]},
        **{"pitches": [0, 0], "query": "row_pitch", "expected": 48, "reported": 999},
    }


def test_the_table_gives_expected_beside_reported(anysize, monkeypatch):
    monkeypatch.setattr(conformance, "ImageQueries", lying_drivers.IgnoresPadding)
    outcome = anysize("conformance", "images", "--device", "cpu", "--pitch", *ONE[:-1], "none,use")
    *_, pitch, _, query, expected, reported = next(
        line.split() for line in outcome.out.splitlines() if "row_pitch" in line
    )
    assert (outcome.status, pitch, query, reported) == (1, f"{expected},", "row_pitch", "16")
    assert "and 7 more of row_pitch on 1d images" in outcome.out
    assert outcome.out.endswith("failed: 12 of 24 images had a mismatch\n")


def test_a_crash_names_its_image_and_the_check_goes_on(check):
    report = check(*ONE[:4], "--host", "none,copy", driver=lying_drivers.CrashesOnCopies)
    assert {(each["host"], *each["size"], each["reported"]) for each in report["mismatches"]} == {
        ("copy", 5, "a crash (Killed)")
    }
    assert report["checked"] >= 3 * 12 + 4 + 2
    assert report["checked"] + report["unchecked"] == 3 * 2 * 12
    assert "crashed or hung" in report["notes"][0]


def test_a_hang_is_cut_short(check):
    report = check(*ONE, "--timeout", 2, driver=lying_drivers.Hangs)
    assert [(each["size"], each["reported"]) for each in report["mismatches"]] == [([12], "no answer in 2 s")]
    assert report["checked"] == 12


def test_nothing_checked_is_skipped_and_not_passed(check, monkeypatch):
    assert check("--kind", "2d", driver=lying_drivers.OnlyItsOwnFormat)["status"] == "skipped"
    monkeypatch.setenv("ANYSIZE_LIMITS", "images=0")
    report = check()
    assert (report["status"], report["notes"]) == ("skipped", ["the device has no image support"])


def test_wrong_usage(anysize):
    assert anysize("conformance", "images", "--kind", "4d").status == 2
    assert "no OpenCL driver" in anysize("conformance", "images", "--device", "python").error
    assert "lists no format" in anysize("conformance", "images", "--format", "RGBA/floot").error
