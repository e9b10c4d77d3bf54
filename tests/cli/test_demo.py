"""`anysize demo`, and that its check can fail."""

import os
import re
import sys

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from anysize import ops
from anysize.cli.demo.scene import draw
from anysize.cli.demo.sobel_check import count_wrong


def test_demo_tiles_checks_and_shows(anysize):
    outcome = anysize("demo", "--size", 700, "--max-alloc", "256KiB", "--memory", "1MiB")
    assert outcome.status == 0
    assert int(re.search(r"(\d+) tiles", outcome.out)[1]) >= 8
    assert "all 490,000 pixels match" in outcome.out
    with Image.open("anysize-demo.png") as image:
        before, after = np.asarray(image)[:, :600], np.asarray(image)[:, -600:]
    assert before.std() > 30
    assert np.median(after) < 20 < 200 < after.max()


def test_smallest_demo_under_another_name(anysize):
    assert anysize("demo", "--size", 1, "--output", "tiny.png").status == 0
    assert os.listdir() == ["tiny.png"]


def test_one_wrong_pixel_fails_the_demo(anysize, monkeypatch):
    def spoiled(picture, right=ops.sobel_magnitude):
        edges = right(picture)
        edges[-1, -1] = np.nan
        return edges

    monkeypatch.setattr(ops, "sobel_magnitude", spoiled)
    assert "1 of 10,000 pixels differ" in anysize("demo", "--size", 100).error
    assert not os.listdir()


def test_without_libvips_only_the_preview_fails(anysize, monkeypatch):
    import anysize.io as files

    for module in ("png", "vips", "vips_write"):
        monkeypatch.delitem(sys.modules, f"anysize.io.{module}", raising=False)
        monkeypatch.delattr(files, module, raising=False)
    monkeypatch.setitem(sys.modules, "pyvips", None)
    outcome = anysize("demo", "--size", 100)
    assert "pixels match" in outcome.out
    assert "pyvips" in outcome.error


@pytest.mark.parametrize("seam", [None, 40])
def test_check_agrees_with_scipy_and_sees_a_seam(seam):
    picture = draw(100)
    parts = np.split(picture, [seam] if seam else 1)
    edges = np.vstack([np.hypot(ndimage.sobel(part, 0), ndimage.sobel(part, 1)) for part in parts])
    wrong = count_wrong(picture, edges, lambda done, total: None)
    assert wrong > 190 if seam else wrong == 0
