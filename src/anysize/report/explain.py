"""The lines with which a plan explains itself."""

from collections.abc import Collection, Sequence

from anysize.compiler.analysis.findings import Findings
from anysize.compiler.analysis.footprint import Region
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Body, Update
from anysize.compiler.ir.printer import statement_text
from anysize.compiler.ir.textures import sampled_arrays
from anysize.compiler.ir.types import FLOATS
from anysize.plan.problem import shape_of
from anysize.plan.schedule import Schedule
from anysize.plan.windows import total_bytes
from anysize.report.arrangement import Arrangement
from anysize.runtime.devices import Device
from anysize.sizes import format_size

_MOST_PIECES_SHOWN = 3


def explain(arrangement: Arrangement, unlisted: Collection[int] = ()) -> list[str]:
    """The arrays whose numbers are `unlisted` get no line."""
    binding, problem, tiling = arrangement.binding, arrangement.problem, arrangement.tiling
    limits = problem.limits
    whole = problem.windows(binding.setting.whole)
    total, largest = total_bytes(problem.layouts, whole), max((window.nbytes for window in whole), default=0)
    needed = f"{format_size(total)} in all, {format_size(largest)} in one array"
    allowed = f"{format_size(limits.memory)} and {format_size(limits.max_alloc)}"
    lines = [f"the launch touches {needed}; the device allows {allowed}"]
    if binding.program.serial:
        lines += ["the work items run one after another, because of", *binding.program.serial.splitlines()]
    if tiling.streams:
        lines.append(f"tiles go through {tiling.streams} streams, so that copying and computing overlap")
    tile = tiling.tiles[len(tiling.tiles) // 2]
    if len(tiling.tiles) > 1:
        size = " × ".join(map(str, shape_of(tile.box)))
        items = _region(tuple((span,) for span in tile.box))
        lines.append(
            f"a tile of {size} {'groups' if binding.group else 'items'}, at {items} of {binding.setting.units}:"
        )
    atomic = {
        s.array.name for s in walk.accesses(arrangement.findings.body) if isinstance(s, Update) and s.atomic
    }
    sampled = {array.name for array in sampled_arrays(arrangement.findings.body)}
    arrays = zip(
        problem.footprints, problem.layouts, arrangement.views, tile.windows, tiling.segments, strict=True
    )
    for k, (footprint, layout, view, window, segments) in enumerate(arrays):
        if k in unlisted:
            continue
        if window.region is None:
            lines.append(f"{footprint.name}: not touched")
            continue
        uses = [f"reads {_region(window.region)}"] if footprint.is_read else []
        uses += [f"writes {_region(window.written)}"] if window.written is not None else []
        how = "in place" if window.direct else "copied"
        how += f", in {segments} buffers" * (segments > 1) + ", from a snapshot" * (view.copied is not None)
        how += ", updated atomically" * (footprint.name in atomic)
        if footprint.name in sampled:
            how += ", through the device's sampler" if layout.texture else ", with the sampler emulated"
        lines.append(
            f"{footprint.name}: {' and '.join(uses)} of {view.shape}, {format_size(window.nbytes)}, {how}"
        )
    return lines


def footprints_text(arrangement: Arrangement) -> str:
    """For ANYSIZE_DUMP: what the whole grid may touch of each array, and the accesses that touch it."""
    whole, lines = arrangement.binding.setting.whole, []
    for footprint in arrangement.problem.footprints:
        touch = footprint.touch(whole)
        touched, written = (
            _region(part) if part is not None else "nothing" for part in (touch.region, touch.written)
        )
        needs = ", needs its contents" * touch.needs_contents
        lines.append(f"{footprint.name} {footprint.shape}: touches {touched}, writes {written}{needs}")
        sites = (site for site in arrangement.findings.notes.sites if site.stmt.array.name == footprint.name)
        lines += dict.fromkeys(f"    {statement_text(site.stmt)}  # {site.stmt.at}" for site in sites)
    return "\n".join([*lines, ""])


def tiles_text(arrangement: Arrangement, schedule: Schedule) -> str:
    """For ANYSIZE_DUMP: the plan's explanation, the schedule, and every tile with its windows."""
    lines = [*explain(arrangement), str(schedule)]
    names = [footprint.name for footprint in arrangement.problem.footprints]
    for tile in arrangement.tiling.tiles:
        windows = zip(names, tile.windows, strict=True)
        held = (f"{name}{_region(window.region)}" for name, window in windows if window.region is not None)
        lines.append(f"tile {_region(tuple((span,) for span in tile.box))}: {', '.join(held)}")
    return "\n".join([*lines, ""])


def precision_on(device: Device, launches: Sequence[Findings]) -> str:
    narrowed = [each.narrowed(device._capabilities.dialect.exact_division) for each in launches]
    return precision([each.body for each in launches], narrowed)


def precision(written: Sequence[Body], run: Sequence[Body]) -> str:
    """The line that names the floats in which kernels compute, from their bodies before and after narrowing."""
    asked, used = _float_types(written), _float_types(run)
    proof = ", which is proven to give the results of float64" * ("float64" in asked and used == ["float32"])
    return f"precision: {' and '.join(used) or 'integers only'}{proof}"


def _float_types(bodies: Sequence[Body]) -> list[str]:
    types = {expr.type for body in bodies for expr in walk.expressions(body)}
    return [str(type) for type in FLOATS if type in types]


def _region(region: Region) -> str:
    axes = (
        " + ".join(f"{low}:{high}" for low, high in pieces[:_MOST_PIECES_SHOWN])
        + " + ..." * (len(pieces) > _MOST_PIECES_SHOWN)
        for pieces in region
    )
    return f"[{', '.join(axes)}]"
