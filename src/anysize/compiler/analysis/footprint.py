"""For any box of work items: the elements of an array that may be touched, and those certainly written."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from anysize.compiler.analysis.algebra import library_range
from anysize.compiler.analysis.facts import Facts, sum_range
from anysize.compiler.analysis.findings import Findings, Setting, Site
from anysize.compiler.analysis.ranges import NOTHING, Range, operation_range
from anysize.compiler.analysis.terms import TILE_SOURCES, Atom, Term
from anysize.compiler.ir.call import Box, Shape
from anysize.compiler.ir.nodes import Store
from anysize.compiler.ir.types import Type
from anysize.symbolic.numbers import gcd
from anysize.symbolic.trace import OPEN

# Along one axis: half-open ranges of indices, in order and apart.
Pieces: TypeAlias = tuple[tuple[int, int], ...]
# The elements whose index along each axis lies in that axis's pieces.
Region: TypeAlias = tuple[Pieces, ...]

# Each piece costs the generated code a comparison at every access.
MAX_PIECES = 32
_MAX_REMEMBERED = 4096


def lengths(region: Region) -> Shape:
    return tuple([sum([high - low for low, high in pieces]) for pieces in region])


def volume(region: Region) -> int:
    return math.prod(lengths(region))


def whole_region(shape: Shape) -> Region:
    return tuple(((0, n),) for n in shape)


def overlap(a: Region, b: Region) -> bool:
    return all(
        any(low < end and start < high for low, high in ours for start, end in theirs)
        for ours, theirs in zip(a, b, strict=True)
    )


def united(pieces: Iterable[tuple[int, int]]) -> Pieces:
    """Few pieces that cover the given ones, at least one: a gap is closed if it is small, or if there are too many."""
    (start, end), *later = sorted(pieces)
    merged: list[tuple[int, int]] = []
    for low, high in later:
        if low > end and 4 * (low - end) > min(high - low, end - start):
            merged.append((start, end))
            start = low
        if high > end:
            end = high
    merged.append((start, end))
    while len(merged) > MAX_PIECES:
        at = min(range(1, len(merged)), key=lambda k: merged[k][0] - merged[k - 1][1])
        merged[at - 1 : at + 1] = [(merged[at - 1][0], merged[at][1])]
    return tuple(merged)


class Bound:
    """One term, or a run of terms that differ by a constant, on one path."""

    __slots__ = ("answers", "axes", "facts", "restated", "spread", "steps", "term")

    def __init__(self, term: Term, facts: Facts, spread: int = 0) -> None:
        self.term, self.facts, self.spread = term, facts, spread
        self.restated = [
            (rest, by)
            for rest, by in facts.restatements(term)
            if rest.sources or term.sources or (term.parts[1:] and not rest.parts)
        ]
        sources = term.sources
        for rest, _ in self.restated:
            sources |= rest.sources
        self.axes = [axis for axis in range(TILE_SOURCES.bit_length()) if sources >> axis & 1]
        self.answers: dict[tuple, list[tuple[int, int]]] = {}
        # For a term that is linear in the item: each atom's axis (or -1), weight and range, least weight first.
        self.steps = None
        if not self.restated and all(a.op == "item" or not a.sources & TILE_SOURCES for a, _ in term.parts):
            self.steps = [
                ((atom.sources & TILE_SOURCES).bit_length() - 1, weight, *facts.of_atom(atom)[:2])
                for atom, weight in sorted(term.parts, key=lambda part: abs(part[1]))
            ]

    def stretch(self, box: Box) -> tuple[int, int] | None:
        """The indices, where a little arithmetic shows them to be one piece. Most tiles take only this."""
        if self.steps is None:
            return None
        low = high = self.term.const
        for axis, weight, least, most in self.steps:
            if axis >= 0:
                start, stop = box[axis]
                least, most = start if start > least else least, stop - 1 if stop <= most else most
            if _far_apart(weight, high - low) and least < most < least + MAX_PIECES:
                return None
            low += weight * (least if weight > 0 else most)
            high += weight * (most if weight > 0 else least)
        return low, high + 1 + self.spread


def _far_apart(step: int, width: int) -> bool:
    """`k * n + i` for a few k is a few pieces, rather than one that spans them."""
    return abs(step) > 2 * width + 64


class TileRanges:
    """The ranges of terms when the work items are those of one box."""

    def __init__(self, box: Box, slack: float) -> None:
        self._box, self._slack = box, slack
        self._ranges: dict[tuple[Atom, Facts], Range] = {}

    def reaches(self, facts: Facts, axes: int = TILE_SOURCES) -> bool:
        """Whether any item of the box may take this path, judging by the axes in the mask."""
        for atom, (least, most, _) in facts.atoms.items():
            if atom.op == "item" and atom.sources & axes:
                start, stop = self._box[atom.sources.bit_length() - 1]
                if start > most or stop <= least:
                    return False
        return True

    def pieces(self, bound: Bound) -> list[tuple[int, int]]:
        if stretch := bound.stretch(self._box):
            return [stretch]
        if OPEN.get():  # a remembered answer would hold for this one box
            return self._pieces(bound, bound.restated)
        key = tuple([self._box[axis] for axis in bound.axes])
        if key not in bound.answers:
            if len(bound.answers) > _MAX_REMEMBERED:
                bound.answers.clear()
            bound.answers[key] = self._pieces(bound, bound.restated)
        return bound.answers[key]

    def _pieces(self, bound: Bound, restated: Iterable[tuple[Term, Range]]) -> list[tuple[int, int]]:
        limits = Range(-math.inf, math.inf)
        for rest, offset in restated:
            limits = limits.meet(self._sum(rest, bound.facts).plus(offset))
        found = _clipped(self._term_pieces(bound.term, bound.facts), limits)
        return [(low, high + 1 + bound.spread) for low, high, _ in found]

    def _varies(self, atom: Atom) -> bool:
        """Whether the atom's range in a tile may be narrower than its bounds."""
        return bool(atom.sources & TILE_SOURCES)

    def _sum(self, term: Term, facts: Facts) -> Range:
        if not term.parts:
            return facts.range(term)
        if any(self._atom(atom, facts).empty for atom, _ in term.parts):
            return NOTHING
        return sum_range(term, lambda atom: self._atom(atom, facts))

    def _atom(self, atom: Atom, facts: Facts) -> Range:
        known = facts.atoms.get(atom, atom.bounds)
        if not self._varies(atom):
            return known
        if atom.op == "item":
            low, high = self._box[atom.sources.bit_length() - 1]
            return Range(max(low, known.low), min(high - 1, known.high))
        if (atom, facts) not in self._ranges:
            self._ranges[atom, facts] = known.meet(self._computed(atom, facts))
        return self._ranges[atom, facts]

    def _computed(self, atom: Atom, facts: Facts) -> Range:
        if atom.op == "choice":
            result = NOTHING
            for term, path in self._options(atom):
                result = result.hull(self._operand(term, path))
            return result
        if atom.op in ("unknown", "le0", "eq0", "float_lt", "float_le"):
            return atom.bounds
        return self._result(atom.op, atom.type, atom.args, facts)

    def _result(self, name: str, type: Type, operands: Sequence[Term], facts: Facts) -> Range:
        args = [self._operand(term, facts) for term in operands]
        if any(arg.empty for arg in args):
            return NOTHING
        near = library_range(name, type, type, args) if type.kind == "f" else None
        return near or operation_range(name, type, args, self._slack)

    def _operand(self, term: Term, facts: Facts) -> Range:
        return self._sum(term, facts)

    def _options(self, atom: Atom) -> list[tuple[Term, Facts]]:
        # Answers are remembered by the axes that the term follows, so no other axis may affect them.
        options = zip(atom.args, atom.paths, strict=True)
        return [(term, path) for term, path in options if self.reaches(path, atom.sources & TILE_SOURCES)]

    def _term_pieces(self, term: Term, facts: Facts, depth: int = 0) -> list[Range]:
        found = [Range(term.const, term.const)]
        for atom, weight in sorted(term.parts, key=lambda part: abs(part[1])):
            values = self._atom_pieces(atom, facts, depth)
            if not values:
                return []
            far_apart = _far_apart(weight, found[-1].high - found[0].low)
            if far_apart and len(found) * sum(high - low + 1 for low, high, _ in values) <= MAX_PIECES:
                values = [Range(k, k) for low, high, _ in values for k in range(low, high + 1)]
            found = [piece.plus(value.times(weight)) for piece in found for value in values]
            if len(found) > 1:
                found = [Range(low, end - 1) for low, end in united((r.low, r.high + 1) for r in found)]
        return found

    def _atom_pieces(self, atom: Atom, facts: Facts, depth: int) -> list[Range]:
        values = self._atom(atom, facts)
        if values.empty:
            return []
        if not self._varies(atom) or depth > 3:
            return [values]
        if atom.op == "choice":
            options = [
                p for term, path in self._options(atom) for p in self._term_pieces(term, path, depth + 1)
            ]
            return _clipped(options, values)
        if atom.op == "mod" and not atom.args[1].parts and (size := atom.args[1].const) > 0:
            # Wrapping splits a range: rows -1..3 of 100 are rows 0..3 and row 99.
            dividends = self._term_pieces(atom.args[0], facts, depth + 1)
            return _clipped([part for piece in dividends for part in _wrapped(piece, size)], values)
        if atom.op in ("reflect", "mirror") and any(inner.op == "mod" for inner, _ in atom.args[0].parts):
            length, indices = (
                self._sum(atom.args[1], facts),
                self._term_pieces(atom.args[0], facts, depth + 1),
            )
            return _clipped(
                [operation_range(atom.op, atom.type, [piece, length]) for piece in indices], values
            )
        return [values]


def _wrapped(piece: Range, size: int) -> list[Range]:
    if piece.high - piece.low >= size - 1:
        return [Range(0, size - 1)]
    low, high = piece.low % size, piece.high % size
    return [Range(low, high)] if low <= high else [Range(0, high), Range(low, size - 1)]


def _clipped(pieces: Iterable[Range], limits: Range) -> list[Range]:
    return [part for piece in pieces if not (part := piece.meet(limits)).empty]


@dataclass(frozen=True, slots=True)
class _Path:
    """The indices, axis by axis, of the accesses that are made under the same facts."""

    facts: Facts
    bounds: list[list[Bound]]


def _paths(sites: Sequence[Site]) -> list[_Path]:
    by_facts: dict[Facts, list[Site]] = {}
    for site in sites:
        by_facts.setdefault(site.facts, []).append(site)
    return [
        _Path(facts, [_runs(terms, facts) for terms in zip(*(site.index for site in group), strict=True)])
        for facts, group in by_facts.items()
    ]


def _runs(terms: Iterable[Term], facts: Facts) -> list[Bound]:
    """A stencil's `y - 1`, `y` and `y + 1` become one bound, so that a tile costs one evaluation."""
    constants: dict[tuple, set[int]] = {}
    for term in terms:
        constants.setdefault(term.parts, set()).add(term.const)
    return [
        Bound(Term(parts, low), facts, end - 1 - low)
        for parts, values in constants.items()
        for low, end in united((value, value + 1) for value in values)
    ]


@dataclass(frozen=True, slots=True)
class Touch:
    """What the items of one box do to one array. None is no element."""

    region: Region | None
    written: Region | None
    # Whether the items need what the array held: they read it, or may leave a part of `written` alone.
    needs_contents: bool


UNTOUCHED = Touch(None, None, False)


class Footprint:
    """One array's footprint, as a function of the box."""

    # If so, a few tiles say little about the others, and no other launch may have the plan.
    follows_data = False

    def __init__(
        self, name: str, findings: Findings, setting: Setting, stated: Callable[[Box], Region] | None = None
    ) -> None:
        self.name, self.shape = name, setting.shapes[name]
        self.sites = [site for site in findings.notes.sites if site.stmt.array.name == name]
        self.is_written = any(site.writes for site in self.sites)
        self.is_read = any(not isinstance(site.stmt, Store) for site in self.sites)
        self._stated, self._slack = stated, findings.slack
        self._all = _paths(self.sites)
        self._writes = _paths([site for site in self.sites if site.writes]) if self.is_read else self._all
        self._stores_per_unit = _certain_stores(name, findings)

    @property
    def is_traceable(self) -> bool:
        """Whether `touch` may be given a box of symbols: it remembers nothing, and calls none of the user's code."""
        return type(self) is Footprint and not self._stated

    @property
    def axes(self) -> set[int]:
        """The axes of the grid along which cutting may shrink the footprint."""
        if self._stated:
            return set(range(TILE_SOURCES.bit_length()))
        return {axis for path in self._all for bounds in path.bounds for b in bounds for axis in b.axes}

    def touch(self, box: Box) -> Touch:
        if self._stated and self.sites:
            region = self._stated(box) if volume(self._stated(box)) else None
            return Touch(region, region if self.is_written else None, True)
        tile = self._tile(box)
        region = self._region(self._all, tile)
        written = region if self._writes is self._all else self._region(self._writes, tile)
        if self.is_read or written is None:
            return Touch(region, written, True)
        stores = self._stores_per_unit * math.prod([high - low for low, high in box])
        return Touch(region, written, stores != volume(written))

    def widest_site(self, box: Box) -> Site:
        """The access that touches most: the one to show when the array does not fit."""
        tile = self._tile(box)
        return max(self.sites, key=lambda site: volume(self._region(_paths([site]), tile) or ((),)))

    def _tile(self, box: Box) -> TileRanges:
        return TileRanges(box, self._slack)

    def _region(self, paths: list[_Path], tile: TileRanges) -> Region | None:
        found: list[list[tuple[int, int]]] | None = None
        for path in paths:
            if not tile.reaches(path.facts):
                continue
            axes = [
                [
                    (0 if a < 0 else a, n if b > n else b)
                    for bound in bounds
                    for a, b in tile.pieces(bound)
                    if a < n and b > 0 and n
                ]
                for bounds, n in zip(path.bounds, self.shape, strict=True)
            ]
            if all(axes):
                found = axes if found is None else [old + new for old, new in zip(found, axes, strict=True)]
        return None if found is None else tuple([united(pieces) for pieces in found])


def _certain_stores(name: str, findings: Findings) -> int:
    """How many elements each unit of the grid certainly stores, all distinct from every other unit's.

    If that many for each unit fill the region that may be written, its old contents are not needed.
    """
    offsets: dict[tuple, set[tuple[int, ...]]] = {}
    for array, index in findings.stored:
        if array == name:
            offsets.setdefault(tuple(t.parts for t in index), set()).add(tuple(t.const for t in index))
    return max((_distinct(parts, sorted(at), findings) for parts, at in offsets.items()), default=0)


def _distinct(axes: tuple, offsets: list[tuple[int, ...]], findings: Findings) -> int:
    """The offsets differ. They were sorted, so that under a trace there are guards to say so."""
    atoms = [atom for parts in axes for atom, _ in parts]
    varying = {atom for atom in findings.items if not atom.bounds.single}
    if len(set(atoms)) < len(atoms) or not varying <= set(atoms) <= {*findings.items, *findings.full_loops}:
        return 0
    for axis, parts in enumerate(axes):
        # As with the digits of a number, each weight must exceed all that the lesser ones can add up to.
        # The constants of an unrolled loop are one more digit.
        least = min(offset[axis] for offset in offsets)
        steps = [offset[axis] - least for offset in offsets]
        digits = [(abs(weight), abs(weight) * (atom.bounds.high - atom.bounds.low)) for atom, weight in parts]
        reach = 0
        for weight, span in sorted([*digits, (gcd(*steps), max(steps))]):
            if span and weight <= reach:
                return 0
            reach += span
    within_unit = [atom for atom in atoms if not atom.sources & TILE_SOURCES]
    return len(offsets) * math.prod(atom.bounds.high + 1 for atom in within_unit)
