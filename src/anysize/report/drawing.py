"""A plan as an SVG picture: the grid's tiles, and what they touch of each array."""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from anysize.compiler.analysis.footprint import Region
from anysize.compiler.ir.call import Box, Shape
from anysize.plan.problem import shape_of
from anysize.plan.tiles import Tile
from anysize.report.arrangement import Arrangement

_SIDE, _THINNEST, _MARGIN, _LINE, _COLUMNS = 200, 28, 16, 15, 4
_LONGEST_CAPTION = 34
# With more tiles than the first, the picture closes in on the second number of them.
_MOST_TILES, _NEAR_TILES = 256, 25
# A halo of one row in twelve thousand would not show.
_LEAST_HALO = 3
_OUTLINE = 'fill="none" stroke="#888" stroke-width="0.6"'
_TILE, _HALO, _READ = 'fill="#3b82c4"', 'fill="#f0a030"', 'fill="#55a868"'
_LEGEND = ((_TILE, "one tile, and what it writes"), (_READ, "what it reads"), (_HALO, "halos, not to scale"))


@dataclass(frozen=True, slots=True)
class _View:
    """Two axes of a grid or an array, scaled to a panel. With fewer, it is a strip."""

    shape: Shape
    window: Box  # the part that the panel shows
    axes: Shape

    @classmethod
    def of(cls, shape: Shape, boxes: Sequence[Box], is_close: bool) -> "_View":
        """The axes that are cut most, and then the longest."""
        ranked = sorted(range(len(shape)), key=lambda k: (len({box[k] for box in boxes}), shape[k], k))
        window = tuple((0, n) for n in shape)
        if is_close and boxes:
            window = tuple(
                (min(spans)[0], max(high for _, high in spans)) for spans in zip(*boxes, strict=True)
            )
        return cls(shape, window, tuple(sorted(ranked[-2:])))

    def rectangle(self, box: Box, style: str, around: Box | None = None) -> str:
        """`around` is a box inside this one. Where the two differ, they are drawn far enough apart to see."""
        spans = [self._pixels(axis, box[axis], around[axis] if around else None) for axis in self.axes]
        (top, bottom), (left, right) = [(0, _THINNEST), (0, _THINNEST), *spans][-2:]
        if min(top, left) < -_MARGIN or max(bottom, right) > _SIDE + _MARGIN:
            return ""
        width, height = max(right - left, 1), max(bottom - top, 1)
        return f'<rect x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}" {style}/>'

    def _pixels(self, axis: int, span: tuple[int, int], inner: tuple[int, int] | None) -> tuple[float, float]:
        lengths, origin = [max(n, 1) for n in shape_of(self.window)], self.window[axis][0]
        side = _SIDE * lengths[axis] / max(lengths[k] for k in self.axes)
        scale = max(side, _SIDE / 2) / lengths[axis]
        low, high = (span[0] - origin) * scale, (span[1] - origin) * scale
        if inner and span[0] < inner[0]:
            low = min(low, (inner[0] - origin) * scale - _LEAST_HALO)
        if inner and span[1] > inner[1]:
            high = max(high, (inner[1] - origin) * scale + _LEAST_HALO)
        return low, high

    def frame(self) -> str:
        return self.rectangle(self.window, 'fill="#888" fill-opacity="0.12"')

    def caption(self, name: str) -> str:
        part = ", ".join(f"{low}:{high}" for low, high in self.window)
        title = f"{name}:" if shape_of(self.window) == self.shape else f"{name}[{part}] of"
        shown = f", axes {self.axes[0]} and {self.axes[1]}" if len(self.shape) > 2 else ""
        return f"{title} {' × '.join(map(str, self.shape)) or 'one element'}{shown}"


_Panel = tuple[list[str], list[str]]  # its captions and its shapes


def draw(arrangement: Arrangement) -> str:
    tiles = arrangement.tiling.tiles
    chosen = tiles[len(tiles) // 2]

    def steps_away(tile: Tile) -> float:
        pairs = zip(tile.box, chosen.box, strict=True)
        return max(abs(start - low) / (high - low) for (start, _), (low, high) in pairs)

    shown = tiles if len(tiles) <= _MOST_TILES else heapq.nsmallest(_NEAR_TILES, tiles, key=steps_away)
    panels = [_grid_panel(arrangement, shown, chosen)]
    panels += [_array_panel(arrangement, k, shown, chosen) for k in range(len(chosen.windows))]
    return _page(panels)


def _grid_panel(arrangement: Arrangement, shown: Sequence[Tile], chosen: Tile) -> _Panel:
    binding, count = arrangement.binding, len(arrangement.tiling.tiles)
    is_close = len(shown) < count
    view = _View.of(binding.setting.units, [tile.box for tile in shown], is_close)
    tiles = f"{count:,} tile{'s' * (count != 1)}" + f", of which {len(shown)} are drawn" * is_close
    outlines = dict.fromkeys(view.rectangle(tile.box, f'class="tile" {_OUTLINE}') for tile in shown)
    captions = [view.caption("groups" if binding.group else "grid"), tiles]
    return captions, [view.frame(), view.rectangle(chosen.box, _TILE), *outlines]


def _array_panel(arrangement: Arrangement, k: int, shown: Sequence[Tile], chosen: Tile) -> _Panel:
    cores = {tile.box: _core(arrangement, k, tile) for tile in shown}
    touched = {tile.box: _boxes(tile.windows[k].region) for tile in shown}
    # What each tile touches, without its halo.
    own = {box: [core] if core else touched[box] for box, core in cores.items()}
    outlines = [box for boxes in own.values() for box in boxes][: 4 * _MOST_TILES]
    view = _View.of(arrangement.views[k].shape, outlines, len(shown) < len(arrangement.tiling.tiles))
    shapes = [view.frame()]
    for box, core in cores.items():
        if core and box != chosen.box:
            shapes += _halo(view, touched[box], core, f'class="halo" {_HALO} fill-opacity="0.4"')
    window, core = chosen.windows[k], cores[chosen.box]
    shapes += [view.rectangle(box, _READ) for box in own[chosen.box]]
    shapes += [view.rectangle(box, _TILE) for box in _boxes(window.written)]
    shapes += _halo(view, touched[chosen.box], core, f'class="halo" {_HALO}') if core else []
    shapes += [view.rectangle(box, _OUTLINE) for box in outlines]
    captions = [view.caption(arrangement.problem.footprints[k].name), _describe(window.region, core)]
    return captions, list(dict.fromkeys(shapes))


def _boxes(region: Region | None) -> list[Box]:
    return [] if region is None else list(itertools.islice(itertools.product(*region), _MOST_TILES))


def _core(arrangement: Arrangement, k: int, tile: Tile) -> Box | None:
    """The part of an array that is the tile's own: what it writes of one of that shape, or its items' indices.

    None unless it lies within what the tile touches, in which case the rest of that is the halo.
    """
    binding = arrangement.binding
    shape, touched = arrangement.views[k].shape, _boxes(tile.windows[k].region)
    alike = sorted(
        (j for j, view in enumerate(arrangement.views) if view.shape == shape), key=lambda j: j != k
    )
    options = [boxes[0] for j in alike if len(boxes := _boxes(tile.windows[j].written)) == 1]
    if len(shape) == len(tile.box):
        group = binding.group or (1,) * len(shape)
        options.append(
            tuple((a * g, min(b * g, n)) for (a, b), g, n in zip(tile.box, group, shape, strict=True))
        )
    # A whole row or table, which every tile reads, is no halo.
    return next(
        (core for core in options for box in touched if _holds(box, core) and _is_near(box, core, shape)),
        None,
    )


def _holds(outer: Box, inner: Box) -> bool:
    return all(a <= low < high <= b for (a, b), (low, high) in zip(outer, inner, strict=True))


def _is_near(outer: Box, inner: Box, shape: Shape) -> bool:
    return not any(
        b - a == n > (high - low) * 3 // 2 for (a, b), (low, high), n in zip(outer, inner, shape, strict=True)
    )


def _halo(view: _View, boxes: Sequence[Box], core: Box, style: str) -> Iterator[str]:
    """A band on each side where the region passes the core, and the pieces that a wrap adds."""
    for box in boxes:
        if not _holds(box, core):
            yield view.rectangle(box, style, tuple(((low + high) // 2,) * 2 for low, high in box))
            continue
        for axis in view.axes:
            (first, last), (low, high) = box[axis], core[axis]
            for band, edge in (((first, low), low), ((high, last), high)):
                if band[0] < band[1]:
                    outer, inner = (
                        (*b[:axis], s, *b[axis + 1 :]) for b, s in ((box, band), (core, (edge, edge)))
                    )
                    yield view.rectangle(outer, style, inner)


def _describe(region: Region | None, core: Box | None) -> str:
    if region is None:
        return "not touched by this tile"
    if core is None:
        return ""
    box = next(box for box in _boxes(region) if _holds(box, core))
    widths = tuple(max(low - a, b - high) for (a, b), (low, high) in zip(box, core, strict=True))
    return f"halo: {', '.join(map(str, widths))}" if any(widths) else ""


def _page(panels: Sequence[_Panel]) -> str:
    across, down = _SIDE + 2 * _MARGIN, _SIDE + 2 * _LINE + 2 * _MARGIN
    width, height = max(min(len(panels), _COLUMNS), len(_LEGEND)) * across, -(-len(panels) // _COLUMNS) * down
    parts = []
    for number, (captions, shapes) in enumerate(panels):
        row, column = divmod(number, _COLUMNS)
        lines = [
            _text(0, (line - 1) * _LINE - 8, caption) for line, caption in enumerate(captions) if caption
        ]
        origin = f"{column * across + _MARGIN} {row * down + _MARGIN + 2 * _LINE}"
        parts.append(f'<g transform="translate({origin})">{"".join(lines + shapes)}</g>')
    for column, (style, meaning) in enumerate(_LEGEND):
        left = column * across + _MARGIN
        parts.append(f'<rect x="{left}" y="{height}" width="10" height="10" {style}/>')
        parts.append(_text(left + 14, height + 9, meaning))
    size = f'width="{width}" height="{height + _MARGIN}" viewBox="0 0 {width} {height + _MARGIN}"'
    font = 'font-family="sans-serif" font-size="11" fill="currentColor"'
    return f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>{"".join(parts)}</svg>'


def _text(x: int, y: int, text: str) -> str:
    fit = f' textLength="{_SIDE}" lengthAdjust="spacingAndGlyphs"' if len(text) > _LONGEST_CAPTION else ""
    return f'<text x="{x}" y="{y}"{fit}>{escape(text)}</text>'
