"""`anysize demo overlay` passes its check, and the check can fail."""

import re

from anysize import ops

SMALL = ("--size", 257, "--max-alloc", "64KiB", "--memory", "1MiB")


def test_it_fills_two_images_and_checks_the_blend(anysize):
    outcome = anysize("demo", "overlay", *SMALL)
    assert outcome.status == 0
    assert re.search(r"Fill .*\nBlend .* \d+\.\d\d s\nChecked  all 66,049 pixels", outcome.out)


def test_one_wrong_pixel_fails_it(anysize, monkeypatch):
    right = ops.overlay

    def spoiled(*arguments):
        image = right(*arguments)
        image.fill(0, (-1, -1))
        return image

    monkeypatch.setattr(ops, "overlay", spoiled)
    assert "1 of 9 pixels differ" in anysize("demo", "overlay", "--size", 3, "--device", "python").error


def test_smallest_and_far_too_large(anysize):
    assert anysize("demo", "overlay", "--size", 1, "--device", "python").status == 0
    assert "too large" in anysize("demo", "overlay", "--size", 2**40).error
