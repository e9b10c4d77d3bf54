"""Draws the tutorials' pictures from the arrays that their own code makes: python docs/pictures/make.py"""

import contextlib
import re
import runpy
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure

HERE = Path(__file__).resolve().parent
FIGURES = {"blur": ("picture", "smooth"), "edges": ("slopes", "edges"), "loop": ("result",)}
CELLS = {
    "cells": ("volume", "depth", "labels"),  # for the README
    "cells-raw": ("volume", "smooth"),
    "cells-mask": ("bright", "mask"),
    "cells-labels": ("clumps", "depth", "labels"),
}
PLANE = 20


@contextlib.contextmanager
def run_tutorial(name: str) -> Iterator[dict]:
    """Its variables, while the files that it wrote are still there."""
    page = (HERE.parent / name).read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(?!# Not run)(.*?)```", page, re.DOTALL)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        script = Path(folder, "tutorial.py")
        script.write_text("\n".join(blocks), encoding="utf-8")
        yield runpy.run_path(str(script))


def _coloured(labels: np.ndarray) -> np.ndarray:
    return hsv_to_rgb(np.dstack([labels * 0.618 % 1, np.full(labels.shape, 0.65), labels > 0]))


def draw(arrays: dict, path: Path) -> None:
    figure = Figure(figsize=(3.2 * len(arrays), 2.6), dpi=100, layout="constrained")
    for axes, (name, array) in zip(
        figure.subplots(1, len(arrays), squeeze=False)[0], arrays.items(), strict=True
    ):
        axes.imshow(_coloured(array) if array.dtype == np.int32 else array, cmap="gray")
        axes.set_title(name, family="monospace", fontsize=10)
        axes.set_axis_off()
    figure.savefig(path, pil_kwargs={"quality": 70, "optimize": True})


def draw_first_tutorial() -> None:
    with run_tutorial("tutorial.md") as variables:
        for title, names in FIGURES.items():
            draw({name: variables[name] for name in names}, HERE / f"{title}.jpg")
        # An image cannot follow the page's colours, so it gets a background that suits its black text.
        drawing = variables["plan"]._repr_svg_().replace("<svg ", '<svg style="background: white" ', 1)
    (HERE / "plan.svg").write_text(drawing + "\n", encoding="utf-8")


def draw_cells() -> None:
    with run_tutorial("tutorial-cells.md") as variables:
        for title, names in CELLS.items():
            draw({name: np.asarray(variables[name][PLANE]) for name in names}, HERE / f"{title}.jpg")


if __name__ == "__main__":
    draw_first_tutorial()
    draw_cells()
