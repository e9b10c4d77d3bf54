"""Writing docs/scoreboard.md and its charts from the results."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import geometric_mean

import results
from harness import Row

DOCS = Path(__file__).parent.parent / "docs"
_AHEAD, _BEHIND = "#2a78b5", "#c8452d"

_INTRODUCTION = """\
# Scoreboard

`python benchmarks/scoreboard.py` writes this page; `--help` tells how to run a part of it, or on a GPU. It runs each
workload beside its peers, each in its best ordinary form (`pip install '.[bench]'`, and CuPy and PyTorch for a GPU),
and checks that the answers agree.

Times are medians after a warm-up, with the contenders taking turns. They move from run to run, so trust the ratios.
*Of a copy* is the least that the work must read and write, over its time, as a share of what a plain copy moves in
the device's memory. Losses and missed targets are in bold. In the charts, each dot is a workload beside its
fastest rival, and the number is the family's geometric mean.
"""


def write(titles: Mapping[str, str]) -> None:
    lines = [_INTRODUCTION]
    for kind in "cpu", "gpu":
        families = results.read(kind, titles)
        rows = [row for family in families.values() for row in family.rows]
        targets = [row.met for row in rows if row.target]
        lines += [f"## On a {kind.upper()}\n", f"{sum(targets)} of {len(targets)} targets are met.\n"]
        rivals = {titles[name]: _over_closest_rivals(family.rows) for name, family in families.items()}
        if rivals := {title: ratios for title, ratios in rivals.items() if ratios}:
            _draw(rivals, DOCS / "charts" / f"{kind}.svg")
            lines.append(f"![Speed over the fastest rival, for each workload](charts/{kind}.svg)\n")
        for name, family in families.items():
            lines += [f"### {titles[name]}\n", *_table(family), ""]
    (DOCS / "scoreboard.md").write_text("\n".join(lines), encoding="utf-8")


def _table(family: results.Result) -> Iterator[str]:
    copy, last = family.copy_bandwidth, None
    yield f"Measured on {family.date}, on {family.device} with driver {family.driver} and {family.cores} host cores."
    stopped = "" if family.is_complete else " **The run stopped early, so rows are missing.**"
    yield f"A copy moved {copy / 1e9:,.1f} GB/s.{stopped}\n"
    yield "| Work | anysize | Of a copy | Beside | Its figure | Result | Target |"
    yield "|---|--:|--:|---|--:|---|---|"
    for row in family.rows:
        ours = row.work, row.ours, f"{row.bandwidth / copy:.0%}" if row.bandwidth else ""
        is_loss = not row.met or row.result.endswith("slower")
        result = f"**{row.result}**" if is_loss and row.result else row.result
        target = row.target if row.met else f"**{row.target}: missed**"
        cells = *(("",) * 3 if ours[:2] == last else ours), row.peer, row.theirs, result, target
        yield f"| {' | '.join(cells)} |"
        last = ours[:2]


def _over_closest_rivals(rows: list[Row]) -> list[float]:
    by_work: dict[str, list[float]] = {}
    for row in rows:
        if row.speedup:
            by_work.setdefault(row.work, []).append(row.speedup)
    return list(map(min, by_work.values()))


def _draw(families: Mapping[str, list[float]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 0.8 + 0.28 * len(families)), layout="constrained")
    axes = figure.subplots()
    for title, ratios in families.items():
        name = f"{title.replace('`', '')}  ·  {geometric_mean(ratios):.1f}×"
        colours = [_AHEAD if ratio >= 1 else _BEHIND for ratio in ratios]
        axes.scatter(ratios, [name] * len(ratios), s=22, c=colours, alpha=0.6, linewidths=0)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log", base=4)
    axes.set(ylim=(len(families) - 0.4, -0.6), xlabel="the fastest rival's time over anysize's")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.grid(axis="y", linewidth=0.3)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(exist_ok=True)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
