"""Fourier-Motzkin elimination, for accesses whose coordinates are swapped, mirrored or clamped.

Under `if y <= x`, the stores `d[y, x]` and `d[x, y]` of two items never meet. No difference between the items
shows that, so each item gets unknowns of its own, and the inequalities on both are solved together.
"""

from collections.abc import Hashable, Iterator, Sequence

from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.findings import Site
from anysize.compiler.analysis.ranges import INF, Range
from anysize.compiler.analysis.terms import Atom, Term
from anysize.symbolic.numbers import gcd

# Weights and a constant, whose sum is at least 0.
_Row = tuple[dict[Hashable, int], int]

# Elimination may square the count of rows at each step. Past this many, the accesses are taken to meet.
_MOST_ROWS = 200
_ZERO = Range(0, 0)
_CLAMPS, _DEEPEST_CLAMP = ("min", "max"), 4


def proven_apart(a: Site, b: Site, items: Sequence[Atom]) -> bool:
    """Whether two items that differ in any of the coordinates `items` never touch one element."""
    # Where the indices differ only by constants, `collisions` has found all that there is to find.
    is_shift = all(ours.parts == theirs.parts for ours, theirs in zip(a.index, b.index, strict=True))
    if (
        is_shift
        and not a.facts.relations
        and all(atom.op not in ("xor", *_CLAMPS) for term in a.index for atom, _ in term.parts)
    ):
        return False
    rows = [*_constraints(a, 0, items), *_constraints(b, 1, items)]
    for ours, theirs in zip(a.index, b.index, strict=True):
        rows += _within(*_difference(ours, theirs), _ZERO)
    return not any(
        _may_hold([*rows, *_within(*_difference(atom.term, atom.term), side)])
        for atom in items
        for side in (Range(1, INF), Range(-INF, -1))
    )


def _weights(term: Term, item: int) -> dict[Hashable, int]:
    return {(item, atom): weight for atom, weight in term.parts}


def _difference(ours: Term, theirs: Term) -> _Row:
    return _weights(ours, 0) | _weights(theirs.times(-1), 1), ours.const - theirs.const


def _within(weights: dict[Hashable, int], const: int, allowed: Range) -> Iterator[_Row]:
    if allowed.low > -INF:
        yield weights, const - allowed.low
    if allowed.high < INF:
        yield {key: -weight for key, weight in weights.items()}, allowed.high - const


def _constraints(site: Site, item: int, items: Sequence[Atom]) -> Iterator[_Row]:
    """What is known of one item at the site: ranges, relations, and what quotients and remainders mean."""
    relations = [(Term(parts, 0), known) for parts, known in site.facts.relations.items()]
    for term, known in relations:
        yield from _within(_weights(term, item), 0, known)
    terms = [*site.index, *(term for term, _ in relations)]
    pending, seen = [*items, *(atom for term in terms for atom, _ in term.parts)], set()
    while pending:
        if (atom := pending.pop()) in seen:
            continue
        seen.add(atom)
        yield from _within({(item, atom): 1}, 0, site.facts.of_atom(atom))
        if rows := list(_definition(atom, item, site.facts)):
            yield from rows
            pending += [inner for inner, _ in atom.args[0].parts]
        for base in dict.fromkeys(_bases(atom)) if atom.depth <= _DEEPEST_CLAMP else ():
            offset = atom.term.minus(base)
            yield from _within(_weights(offset, item), 0, _clamped_range(offset, atom, site.facts))


def _definition(atom: Atom, item: int, facts: Facts) -> Iterator[_Row]:
    """A quotient, a remainder, or a number with its highest bit flipped, as sums with one more unknown."""
    if atom.op not in ("floordiv", "mod", "xor") or atom.args[1].parts or (size := atom.args[1].const) <= 0:
        return
    dividend, quotient = atom.args[0], (item, atom.args)
    if atom.op == "xor" and (size & (size - 1) or not facts.range(dividend).within(Range(0, 2 * size - 1))):
        return
    whole = _weights(dividend, item)
    yield from _within(whole | {quotient: -size}, dividend.const, Range(0, size - 1))
    values: dict[str, _Row] = {
        "floordiv": ({quotient: 1}, 0),
        "mod": (whole | {quotient: -size}, dividend.const),
        "xor": (whole | {quotient: -2 * size}, dividend.const + size),
    }
    weights, const = values[atom.op]
    yield from _within(weights | {(item, atom): -1}, const, _ZERO)


def _bases(atom: Atom) -> Iterator[Term]:
    """The sums of coordinates from which a clamp's operands are measured: `top`, in `min(y, top + 8)`."""
    for arg in atom.args if atom.op in _CLAMPS else ():
        if parts := tuple(part for part in arg.parts if part[0].op == "item"):
            yield Term(parts, 0)
        for inner, _ in arg.parts:
            yield from _bases(inner)


def _clamped_range(term: Term, clamp: Atom, facts: Facts) -> Range:
    """The range of a term that holds the clamp, from its range with each operand in the clamp's place."""
    ranges = []
    for arg in clamp.args:
        option = term.replacing(clamp, arg)
        inner = next((atom for atom, _ in option.parts if atom.op in _CLAMPS), None)
        ranges.append(_clamped_range(option, inner, facts) if inner else facts.range(option))
    pick = min if (clamp.op == "min") == (term.weight(clamp) > 0) else max
    return Range(pick(each.low for each in ranges), pick(each.high for each in ranges))


def _may_hold(rows: list[_Row]) -> bool:
    while (rows := _tightened(rows)) and len(rows) <= _MOST_ROWS:
        if any(not weights for weights, _ in rows):
            return False
        if solved := _solved_unknown(rows):
            key, low, high = solved
            rows = [_substituted(row, key, low, high) for row in rows]
            continue
        key = _cheapest(rows)
        below = [row for row in rows if row[0].get(key, 0) > 0]
        above = [row for row in rows if row[0].get(key, 0) < 0]
        rows = [row for row in rows if key not in row[0]]
        rows += [_without(key, low, high) for low in below for high in above]
    return True


def _solved_unknown(rows: list[_Row]) -> tuple[Hashable, _Row, _Row] | None:
    """An unknown that an equation gives exactly, with the equation's two halves: its lower and upper bound."""
    consts = {frozenset(weights.items()): const for weights, const in rows}
    for weights, const in rows:
        opposite = {key: -weight for key, weight in weights.items()}
        if consts.get(frozenset(opposite.items())) == -const:
            for key, weight in weights.items():
                if weight == 1:
                    return key, (weights, const), (opposite, -const)
    return None


def _substituted(row: _Row, key: Hashable, low: _Row, high: _Row) -> _Row:
    if key not in row[0]:
        return row
    return _without(key, row, high) if row[0][key] > 0 else _without(key, low, row)


def _cheapest(rows: list[_Row]) -> Hashable:
    """Nothing is lost by eliminating an unknown whose weights are all 1 or -1, so those go first."""
    found: dict[Hashable, list[int]] = {}
    for weights, _ in rows:
        for key, weight in weights.items():
            found.setdefault(key, []).append(weight)
    return min(found, key=lambda key: (max(map(abs, found[key])), len(found[key])))


def _without(key: Hashable, low: _Row, high: _Row) -> _Row:
    up, down = -high[0][key], low[0][key]
    weights = {k: up * low[0].get(k, 0) + down * high[0].get(k, 0) for k in low[0] | high[0]}
    return {k: weight for k, weight in weights.items() if weight}, up * low[1] + down * high[1]


def _tightened(rows: list[_Row]) -> list[_Row]:
    """In integers, `4 * k + 3 >= 0` says that `k >= 0`. Rows that say nothing new are dropped."""
    best: dict[Hashable, _Row] = {}
    for weights, const in rows:
        if weights or const < 0:
            factor = gcd(*weights.values()) or 1
            row = {key: weight // factor for key, weight in weights.items()}, const // factor
            form = frozenset(row[0].items())
            if form not in best or row[1] < best[form][1]:
                best[form] = row
    return list(best.values())
