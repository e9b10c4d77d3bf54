"""Pictures of the benchmarks' results."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anysize as az
from anysize.files.atomic import replacing
from anysize.files.errors import Unsuitable, failing_to

_COLUMNS = 2
_PANEL_INCHES = 7.0, 4.2


@dataclass(frozen=True, slots=True)
class Panel:
    """A cluster of bars for each label, with one bar from each series."""

    title: str
    unit: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]
    logarithmic: bool

    @classmethod
    def of(
        cls, title: str, unit: str, bars: Sequence[tuple[str, str, float]], logarithmic: bool = True
    ) -> "Panel":
        """Each bar is a label, a series and a height. Every series has every label."""
        heights = {(label, name): height for label, name, height in bars}
        labels = list(dict.fromkeys(label for label, _ in heights))
        series = {name: [heights[label, name] for label in labels] for _, name in heights}
        return cls(title, unit, labels, series, logarithmic)


@contextmanager
def plotting(path: Path | None, title: str) -> Iterator[list[Panel]]:
    """Draws the panels that the block adds. What would stop that is found first, before a minute is spent."""
    panels: list[Panel] = []
    if path is None:
        yield panels
        return
    figure, format = _new_figure(), path.suffix[1:].lower()
    with failing_to("write", path):
        if format not in ("png", "svg", "pdf", "jpg", "jpeg"):
            raise Unsuitable("the name of a plot must end in .png, .svg, .pdf or .jpg")
    with replacing(path) as temporary:
        yield panels
        _draw(figure, title, panels)
        with failing_to("write", path):
            figure.savefig(temporary, format=format)


def _new_figure() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise az.Error("--plot needs matplotlib. In anysize's checkout, run: pip install '.[plot]'") from None
    return Figure(layout="constrained")


def _draw(figure: Any, title: str, panels: Sequence[Panel]) -> None:
    columns = min(len(panels), _COLUMNS)
    rows = math.ceil(len(panels) / columns)
    figure.set_size_inches(_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
    figure.suptitle(title, parse_math=False)
    for number, panel in enumerate(panels, 1):
        _draw_panel(figure.add_subplot(rows, columns, number), panel)


def _draw_panel(axes: Any, panel: Panel) -> None:
    places, width = range(len(panel.labels)), 0.8 / len(panel.series)
    for k, (name, heights) in enumerate(panel.series.items()):
        axes.bar([place - 0.4 + (k + 0.5) * width for place in places], heights, width, label=name)
    axes.set_xticks(places, panel.labels, rotation=30, ha="right")
    axes.set(
        title=panel.title, ylabel=panel.unit, yscale="log" if panel.logarithmic else "linear", axisbelow=True
    )
    axes.grid(axis="y", which="both", alpha=0.3)
    axes.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
