"""Footprints that look at the data: a loaded value lies between the least and the greatest that the tile may load.

For `for e in range(start[i], start[i + 1]): s += x[column[e]]` and the rows 10 to 19, the elements 10 to 20 of
`start` bound `e`. That is a stretch of `column`, whose values in turn bound the index of `x`.

Only footprints change. The generated code assumes nothing of the data, so other data needs no other program.
"""

from collections.abc import Iterable, Mapping
from typing import TypeAlias

from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.findings import Findings, Setting, Site
from anysize.compiler.analysis.footprint import Bound, Footprint, TileRanges, Touch, volume
from anysize.compiler.analysis.ranges import NOTHING, Range
from anysize.compiler.analysis.terms import TILE_SOURCES, Atom, Term
from anysize.compiler.ir.call import Box, Extremes
from anysize.compiler.ir.nodes import Store

# For the value of each load from an array that nothing writes: the load, and its array's extremes.
Loads: TypeAlias = Mapping[Atom, tuple[Site, Extremes]]

# A region that is nearly all of what the tile might touch is taken as all of it, which can stay on the device.
_NEARLY_ALL = 7 / 8


def loads_by_value(findings: Findings) -> dict[Atom, Site]:
    """The access that gave each value that comes from memory, updates included."""
    sites = (site for site in findings.notes.sites if not isinstance(site.stmt, Store))
    return {site.value.parts[0][0]: site for site in sites}


def inputs(terms: Iterable[Term], facts: Facts, loads: Mapping[Atom, Site]) -> set[Atom]:
    """The atoms that the terms depend on, through operations, the indices of loads and the bounds of loops."""
    found: set[Atom] = set()
    pending = [(atom, facts) for term in terms for atom, _ in term.parts]
    while pending:
        atom, facts = pending.pop()
        if atom in found:
            continue
        found.add(atom)
        operands = [*atom.args, *atom.quotient]
        if site := loads.get(atom):
            operands, facts = list(site.index), site.facts
        elif atom.op == "trip":
            operands = [rest for rest, _ in facts.restatements(atom.term)]
        pending += [(inner, facts) for term in operands for inner, _ in term.parts]
    return found


class InspectedFootprint(Footprint):
    """`extremes` has those of the arrays that the launch does not write, by name."""

    follows_data = True

    def __init__(
        self, name: str, findings: Findings, setting: Setting, extremes: Mapping[str, Extremes]
    ) -> None:
        super().__init__(name, findings, setting)
        self._plain, self._shapes = Footprint(name, findings, setting), setting.shapes
        sites = loads_by_value(findings)
        self._loads = {
            atom: (site, extremes[site.stmt.array.name])
            for atom, site in sites.items()
            if site.stmt.array.name in extremes
        }
        self._inputs = {atom for site in self.sites for atom in inputs(site.index, site.facts, sites)}
        self._touches: dict[Box, Touch] = {}

    @property
    def axes(self) -> set[int]:
        items = (atom for atom in self._inputs if atom.op == "item" and atom.sources & TILE_SOURCES)
        return super().axes | {atom.sources.bit_length() - 1 for atom in items}

    def touch(self, box: Box) -> Touch:
        if box not in self._touches:
            own, plain = super().touch(box), self._plain.touch(box)
            is_nearly_all = (
                own.region and plain.region and volume(own.region) >= _NEARLY_ALL * volume(plain.region)
            )
            self._touches[box] = plain if is_nearly_all else own
        return self._touches[box]

    def _tile(self, box: Box) -> TileRanges:
        return _InspectedRanges(box, self._slack, self._loads, self._shapes)


class _InspectedRanges(TileRanges):
    def __init__(self, box: Box, slack: float, loads: Loads, shapes: Mapping[str, tuple[int, ...]]) -> None:
        super().__init__(box, slack)
        self._loads, self._shapes = loads, shapes

    def pieces(self, bound: Bound) -> list[tuple[int, int]]:
        return self._pieces(bound, bound.facts.restatements(bound.term))

    def _varies(self, atom: Atom) -> bool:
        return atom.op != "item" or super()._varies(atom)

    def _operand(self, term: Term, facts: Facts) -> Range:
        """A loop's counter is `start + trip`, which only the relation `start + trip < stop` bounds from above."""
        values = self._sum(term, facts)
        for rest, offset in facts.restatements(term) if not values.empty else ():
            if (other := self._sum(rest, facts)).empty:
                return NOTHING
            values = values.meet(other.plus(offset))
        return NOTHING if values.empty else values

    def _computed(self, atom: Atom, facts: Facts) -> Range:
        # A relation may lead back to this atom, which then counts with its bounds.
        self._ranges[atom, facts] = facts.of_atom(atom)
        if atom in self._loads:
            return self._loaded(*self._loads[atom])
        if atom.op == "trip":
            return self._operand(atom.term, facts)
        if atom.quotient:
            return self._result("div", atom.type, atom.quotient, facts)
        return super()._computed(atom, facts)

    def _loaded(self, site: Site, extremes: Extremes) -> Range:
        if not self.reaches(site.facts):
            return NOTHING
        ranges = [self._operand(term, site.facts) for term in site.index]
        shape = self._shapes[site.stmt.array.name]
        box = tuple((max(r.low, 0), min(r.high + 1, n)) for r, n in zip(ranges, shape, strict=True))
        if any(low >= high for low, high in box):
            return NOTHING
        low, high = extremes(box)
        return Range(low, high) if low <= high else site.value.parts[0][0].bounds  # or there is a NaN
