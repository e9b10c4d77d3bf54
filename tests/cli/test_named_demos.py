"""`anysize demo NAME`: each demo passes its check, and each check can fail."""

import os
import re

import numpy as np
import pytest
from PIL import Image

from anysize import ops
from anysize.cli.demo import obstacles

LIMITS = ("--max-alloc", "64KiB", "--memory", "1MiB")
DEMOS = {
    "scan": ("cumsum", "--size", 20011),
    "transpose": ("transpose", "--size", 257),
    "box": ("uniform_filter", "--size", 257),
    "paths": ("floyd_warshall", "--size", 31),
    "eigenvalues": ("eigvalsh_tridiagonal", "--size", 257),
    "options": ("binomial_option", "--size", 61, "--steps", 65),
}


@pytest.mark.parametrize("name", DEMOS)
def test_demo_checks_its_answer_and_prints_its_time(anysize, name):
    outcome = anysize("demo", name, *DEMOS[name][1:], *LIMITS)
    assert outcome.status == 0
    assert re.search(r"peak device memory .*, \d+\.\d\d s\nChecked  all", outcome.out)
    assert not os.listdir()


@pytest.mark.parametrize("name", DEMOS)
def test_one_wrong_element_fails_the_demo(anysize, monkeypatch, name):
    operation, *options = DEMOS[name]
    right = getattr(ops, operation)

    def spoiled(*arguments, **keywords):
        result = right(*arguments, **keywords)
        (result[0] if name == "paths" else result).flat[-1] += 1
        return result

    monkeypatch.setattr(ops, operation, spoiled)
    assert " differ from " in anysize("demo", name, *options, *LIMITS).error


@pytest.mark.parametrize("name", [*DEMOS, "fluid"])
def test_smallest_and_far_too_large(anysize, name):
    steps = ("--steps", 2) if name in ("options", "fluid") else ()
    assert anysize("demo", name, "--size", 1, *steps, "--device", "python").status == 0
    assert "too large" in anysize("demo", name, "--size", 2**40).error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["wake"], "no demo 'wake'"),
        (["scan", "--mask", "a.png"], "only for: fluid"),
        (["--input", "a.csv"], "only for: options"),
        (["options", "--output", "a.csv"], "--input"),
        (["options", "--input", "a.csv", "--size", 3], "--size"),
    ],
)
def test_wrong_usage(anysize, arguments, message):
    outcome = anysize("demo", *arguments)
    assert outcome.status == 2
    assert message in outcome.err


def test_fluid_animates_the_wake_of_a_drawing(anysize):
    drawing = Image.new("L", (192, 96), 255)
    drawing.paste(0, (30, 18, 48, 42))
    drawing.save("mask.png")
    outcome = anysize("demo", "fluid", "--mask", "mask.png", "--size", 64, "--steps", 300, "-o", "wake.GIF")
    assert "64×32 cells of float32, 48 of them solid" in outcome.out
    with Image.open("wake.GIF") as film:
        assert film.n_frames > 50
        film.seek(film.n_frames - 1)
        frame = np.asarray(film.convert("RGB")).astype(int)
    assert np.argwhere(frame.max(axis=2) < 60)[[0, -1]].tolist() == [[6, 10], [13, 15]]
    redness = frame[..., 0] - frame[..., 2]
    assert redness[5, 13] < -50 < 50 < redness[14, 13]  # clockwise above, anticlockwise below


def test_wrong_fluid_leaves_no_animation(anysize, monkeypatch):
    right = ops.LatticeBoltzmann
    monkeypatch.setattr(ops, "LatticeBoltzmann", lambda solid, viscosity, **rest: right(solid, 0.03, **rest))
    assert "cells differ" in anysize("demo", "fluid", "--size", 64).error
    assert not os.listdir()


@pytest.mark.parametrize(
    ("mode", "paper", "ink"),
    [
        ("1", 1, 0),
        ("I;16", 4095, 300),
        ("RGB", "white", "navy"),
        ("RGBA", (0, 0, 0, 0), "black"),
        ("CMYK", 0, (0, 0, 0, 255)),
    ],
)
def test_a_thin_line_in_any_kind_of_picture_is_solid(tmp_path, mode, paper, ink):
    drawing = Image.new(mode, (40, 20), paper)
    drawing.paste(Image.new(mode, (1, 10), ink), (13, 0))
    drawing.save(tmp_path / "mask.tif")
    assert obstacles.from_picture(tmp_path / "mask.tif", 4).tolist() == [[0, 0, 0, 0], [0, 1, 0, 0]]


@pytest.mark.parametrize(
    ("pixels", "arguments", "message"),
    [
        ([[1, 1]], [], "all of one shade"),
        ([[1, 0], [1, 0]], [], "block the flow"),
        ([[1, np.nan]], [], "not finite"),
        ([[1, 0], [1, 1]], ["--output", "wake.mp4"], "must end in .gif"),
        ([[1, 0], [1, 1]], ["--mask", "absent.png"], "cannot read absent.png"),
    ],
)
def test_fluid_refuses_before_it_runs(anysize, pixels, arguments, message):
    np.save("mask.npy", np.array(pixels, float))
    assert message in anysize("demo", "fluid", "--mask", "mask.npy", *arguments).error
    assert os.listdir() == ["mask.npy"]
