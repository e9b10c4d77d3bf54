"""Draws the tutorial's pictures from the arrays that its own code makes: python docs/pictures/make.py"""

import contextlib
import re
import runpy
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

HERE = Path(__file__).resolve().parent
FIGURES = {"blur": ("picture", "smooth"), "edges": ("slopes", "edges"), "loop": ("result",)}


def run_tutorial() -> dict:
    page = (HERE.parent / "tutorial.md").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        script = Path(folder, "tutorial.py")
        script.write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), encoding="utf-8")
        return runpy.run_path(str(script))


def draw(arrays: dict, path: Path) -> None:
    figure = Figure(figsize=(3.2 * len(arrays), 2.6), dpi=100, layout="constrained")
    for axes, (name, array) in zip(
        figure.subplots(1, len(arrays), squeeze=False)[0], arrays.items(), strict=True
    ):
        axes.imshow(array, cmap="gray")
        axes.set_title(name, family="monospace", fontsize=10)
        axes.set_axis_off()
    figure.savefig(path, pil_kwargs={"quality": 70, "optimize": True})


if __name__ == "__main__":
    variables = run_tutorial()
    for title, names in FIGURES.items():
        draw({name: variables[name] for name in names}, HERE / f"{title}.jpg")
    # An image cannot follow the page's colours, so it gets a background that suits its black text.
    drawing = variables["plan"]._repr_svg_().replace("<svg ", '<svg style="background: white" ', 1)
    (HERE / "plan.svg").write_text(drawing + "\n", encoding="utf-8")
