"""Finding the writes with which work items that run at once could give what no order of them gives.

That takes an element that several items write, and one of two things:

- A lost update. An item reads the element and then writes it, as in `if x[i] > o[0]: o[0] = x[i]`.
- Mixed winners. An item makes two such writes, as in `a[k] = i; b[k] = i`, and wins only one of them.

Sums, stores of one value, and a test that only the first item passes are the usual cases that need no care.
"""

import itertools
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from anysize.compiler.analysis.dependence import dependences
from anysize.compiler.analysis.findings import Findings, Site
from anysize.compiler.analysis.ranges import Range
from anysize.compiler.analysis.terms import Atom, Term
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import Body, Expr, Op, Stmt, Store, Update
from anysize.compiler.ir.types import is_integer

# Updates of one family give the same in any order, but for the rounding of floats.
_FAMILIES = {"sub": "add", "div": "mul"}
_ORDERED = ("mod", "select", "exchange")
# These give one of their operands as it is, for indices within the array.
_KEEPS_OPERAND = ("choice", "from_end", "mod", "min", "max", "reflect", "mirror")
_MOST_READINGS = 32

_SECOND_ARRAY = "To move or swap elements, read from one array and write to another."
_CHOOSE_WINNER = (
    "Choose one item for each element with az.atomic_max(owner, k, i), and store in a second launch, "
    "under `if owner[k] == i`. Or give each work item one store."
)


@dataclass(frozen=True, slots=True)
class Conflict:
    write: Site
    problem: str
    cure: str
    # For `if parent[v] < 0: parent[v] = u`: the values that pass the test. Storing any other ends the contest.
    passing: Range | None = None
    # Set where the kernel is a step of a cellular automaton, whose reads must keep to the snapshot.
    is_synchronous: bool = False
    # Set where no harm is done if the items store the same value.
    may_agree: bool = False


@dataclass(slots=True)
class Conflicts:
    found: list[Conflict] = field(default_factory=list)
    # The loads of elements that the item goes on to write. When items take turns, these read the array itself.
    live: set[Stmt] = field(default_factory=set)


class ConflictFinder:
    def __init__(self, body: Body, findings: Findings, rivals: Mapping[Site, Sequence[Site]]) -> None:
        """`rivals` has each write that may meet another item's write, with those writes."""
        self._rivals = rivals
        self._numbers: dict[Hashable, int] = {}  # of atoms, and of their outlines
        self._depends, self._carried = dependences(body)
        self._loaded = {site.value.atom: site for site in findings.notes.sites if not site.writes}

    def conflicts(self, loads: Sequence[Site]) -> Conflicts:
        """`loads` are those whose elements other items may write."""
        result = Conflicts()
        pairs = [(load, write) for load in loads for write in self.overwriting(load)]
        after_reads = {write for _, write in pairs}
        pairs = [(load, write) for load, write in pairs if not self._is_flux(load, write, after_reads)]
        synchronous = self._synchronous_arrays(pairs)
        for load, write in pairs:
            if write.stmt.array.name in synchronous:
                lost = self.lost_update(load, write)
                for each in dict.fromkeys([write, *self._rivals[write]]):
                    result.found.append(Conflict(each, lost.problem, _SECOND_ARRAY, is_synchronous=True))
                continue
            result.live.add(load.stmt)
            if not (self._is_pretest(load, write) or self._is_claim(load, write)):
                result.found.append(self.lost_update(load, write))
        result.found += self._mixed_winners({conflict.write for conflict in result.found}, synchronous)
        return result

    def first_lost_update(self, loads: Sequence[Site]) -> Conflict | None:
        """For loads that see memory as it is, as C's do."""
        pairs = ((load, write) for load in loads for write in self.overwriting(load))
        lost = (pair for pair in pairs if not (self._is_pretest(*pair) or self._is_claim(*pair)))
        return next((self.lost_update(*pair) for pair in lost), None)

    def overwriting(self, load: Site) -> list[Site]:
        """The contested writes of the same item, after the load, to the element that it read."""
        return [
            write
            for write in self._rivals
            if load.order < write.order and self._same_element(load, write) and _may_both_run(load, write)
        ]

    def lost_update(self, load: Site, write: Site) -> Conflict:
        name = write.stmt.array.name
        problem = (
            f"several work items may read (line {load.stmt.at.line}) and then write one element of '{name}'"
        )
        is_claim = self._only_tests(load, write) and is_integer(write.stmt.array.type)
        passing = write.facts.range(load.value) if is_claim and isinstance(write.stmt, Store) else None
        return Conflict(write, problem, self._cure(load, write), passing)

    def _cure(self, load: Site, write: Site) -> str:
        name, depends = write.stmt.array.name, self._depends[write.stmt]
        others = [stmt for stmt in self._influenced(load) if stmt is not write.stmt]
        if isinstance(write.stmt, Update) or load.stmt in depends.value:
            if others or load.stmt in depends.control.sources:
                return (
                    f"Write old = az.atomic_add({name}, k, value), which reads and updates the element in one "
                    "step, and use old. az.atomic_max, az.atomic_min and az.atomic_cas work alike."
                )
            return (
                f"Write {name}[k] += value (or -=, *=, |=, ...), which is atomic, or use az.atomic_add, "
                "az.atomic_min, az.atomic_max or .reduce()."
            )
        if load.stmt in depends.control.sources:
            return (
                f"To keep an extreme, write az.atomic_max({name}, k, value) or az.atomic_min, and store what goes "
                f"with it in a second launch. To let one item in, test az.atomic_cas({name}, k, unset, value)."
            )
        return f"Write old = az.atomic_exchange({name}, k, value). {_SECOND_ARRAY}"

    def _is_flux(self, load: Site, write: Site, after_reads: set[Site]) -> bool:
        """`f = a[u] - a[v]; a[u] -= f; a[v] += f` loses nothing, and each read is a neighbour's snapshot."""
        if _is_explicit(write) or not (isinstance(write.stmt, Update) and self._commutes(write)):
            return False
        if any(load.stmt in depends.index for depends in self._depends.values()):
            return False
        rivals, influenced = self._rivals[write], self._influenced(load)
        fed = [site for site in rivals if site.stmt in influenced]
        feeds_neighbour = not all(self._same_element(load, site) for site in fed)
        if write in rivals:
            return feeds_neighbour and len(fed) == len(influenced)
        return feeds_neighbour or after_reads.isdisjoint(rivals)

    def _synchronous_arrays(self, pairs: Sequence[tuple[Site, Site]]) -> set[str]:
        """`if a[i] and not a[i + 1]: a[i] = 0; a[i + 1] = 1` would move a grain many cells, if run in turn."""
        states = (write for _, write in pairs if _uniform_value(write) and not self._commutes(write))
        return {write.stmt.array.name for write in states if write not in self._rivals[write]}

    def _is_pretest(self, load: Site, write: Site) -> bool:
        """`if d < dist[v]: az.atomic_min(dist, v, d)`: the load only saves an atomic, which has the last word."""
        if not _is_explicit(write) or (family := _family(write.stmt)) in ("add", "xor"):
            return False
        if family != "select" and (
            load.stmt in self._depends[write.stmt].value or self._picks_element(load, write)
        ):
            return False
        others = [stmt for stmt in self._influenced(load) if write.stmt not in self._depends[stmt].sources]
        return all(stmt is write.stmt or self._goes_with(stmt, write, commuting=True) for stmt in others)

    def _only_tests(self, load: Site, write: Site) -> bool:
        """Whether the load decides only the store, and stores that go with it."""
        if load.stmt in self._depends[write.stmt].value or self._picks_element(load, write):
            return False
        return all(
            stmt is write.stmt or self._goes_with(stmt, write, commuting=False)
            for stmt in self._influenced(load)
        )

    def _picks_element(self, load: Site, write: Site) -> bool:
        """As in a search for a free slot, where an item that fails the test goes on to another."""
        return load.stmt in self._depends[write.stmt].index | self._carried

    def _is_claim(self, load: Site, write: Site) -> bool:
        """`if parent[v] < 0: parent[v] = i` is as if the winner ran first, since the rest then fail the test."""
        if not (isinstance(write.stmt, Store) and self._only_tests(load, write)):
            return False
        stores = [site for site in self._rivals if site is write or site.stmt in self._influenced(load)]
        if all(map(self._commutes, stores)):
            return True
        ends_contest = write.facts.range(write.value).meet(write.facts.range(load.value)).empty
        return ends_contest and all(list(self._rivals[site]) == [site] for site in stores)

    def _goes_with(self, stmt: Stmt, write: Site, commuting: bool) -> bool:
        """Whether whichever item wins `write` also makes this store, to the element that the losers store to."""
        site = next((site for site in self._rivals if site.stmt is stmt), None)
        if site is None or not isinstance(stmt, Store):
            return False
        if not self._depends[stmt].control.path <= self._depends[write.stmt].control.path:
            return False
        ours, theirs = ([self._outline(term) for term in each.index] for each in (site, write))
        if not self._commutes(site):
            return not commuting and ours == theirs
        return all(_is_uniform(term) or axis in theirs for term, axis in zip(site.index, ours, strict=True))

    def _influenced(self, load: Site) -> list[Stmt]:
        return [stmt for stmt, depends in self._depends.items() if load.stmt in depends.sources]

    def _mixed_winners(self, known: set[Site], synchronous: set[str]) -> Iterator[Conflict]:
        contests = [s for s in self._rivals if s.stmt.array.name not in synchronous and self._has_winner(s)]
        for a, b in itertools.combinations_with_replacement(contests, 2):
            if {a, b} <= known or (_is_explicit(a) and _is_explicit(b)) or not _are_two_contests(a, b):
                continue
            for site, other in ((a, b), (b, a)):
                if site not in known and not _is_explicit(site):
                    known.add(site)
                    yield Conflict(site, _mixing(site, other), _CHOOSE_WINNER, may_agree=True)

    def _has_winner(self, write: Site) -> bool:
        """Whether the order in which items make this write shows, and no atomic has dealt the element out."""
        if self._commutes(write):
            is_extreme = _is_explicit(write) and _family(write.stmt) in ("min", "max")
            return is_extreme and any(write.stmt in depends.sources for depends in self._depends.values())
        depends = self._depends[write.stmt]
        has_ticket = any(_is_atomic(stmt, ("add",)) for stmt in depends.index)
        has_won = any(_is_atomic(stmt, ("add", "or", *_ORDERED)) for stmt in depends.control.sources)
        # `k = az.atomic_add(n, 0, 1); if k < room: last[0] = i` shares its element with all who passed.
        return not (has_ticket or (has_won and self._follows_atomic(write)))

    def _follows_atomic(self, write: Site) -> bool:
        """Whether the element is picked by what picks that of an atomic which lets the item in."""
        gates = (site for site in self._rivals if site.stmt in self._depends[write.stmt].control.sources)
        ours = [self._outline(term) for term in write.index]
        return any(all(self._outline(term) in ours for term in gate.index) for gate in gates)

    def _commutes(self, write: Site) -> bool:
        kind = _kind(write)
        return kind is not None and all(_kind(rival) == kind for rival in self._rivals[write])

    def _same_element(self, a: Site, b: Site) -> bool:
        return a.stmt.array == b.stmt.array and all(
            b.facts.range(ours.minus(theirs)) == Range(0, 0) or self._outlines(ours) & self._outlines(theirs)
            for ours, theirs in zip(a.index, b.index, strict=True)
        )

    def _outlines(self, index: Term) -> set[Hashable]:
        return {self._outline(each) for each in itertools.islice(_readings(index), _MOST_READINGS)}

    def _outline(self, term: Term) -> Hashable:
        """Equal for terms that are computed alike: two loads of `keys[i]` are different atoms."""
        return term.const, frozenset((self._atom_outline(atom), weight) for atom, weight in term.parts)

    def _atom_outline(self, atom: Atom) -> int:
        """A number, since the outline of a hash function would double in size at each step."""
        if atom not in self._numbers:
            form: Hashable
            if site := self._loaded.get(atom):
                form = site.stmt.array.name, *map(self._outline, site.index)
            elif atom.pure and not atom.args:
                form = "itself", atom
            else:  # nothing is known of a quotient of floats or of a loop's variable, so any two may be the same
                form = atom.op, *map(self._outline, atom.args)
            self._numbers[atom] = self._numbers.setdefault(form, len(self._numbers))
        return self._numbers[atom]


def _mixing(site: Site, other: Site) -> str:
    return (
        f"several work items may write one element of '{site.stmt.array.name}' here, and one of "
        f"'{other.stmt.array.name}' (line {other.stmt.at.line}), so that their results could mix"
    )


def _readings(index: Term) -> Iterator[Term]:
    """An index, and what it is along each path, and before it is wrapped or clamped, if it comes from data."""
    yield index
    for atom, _ in index.parts:
        if atom.op in _KEEPS_OPERAND and not atom.pure:
            for arg in atom.args:
                if arg.parts or atom.op == "choice":
                    yield from _readings(index.replacing(atom, arg))


def _may_both_run(a: Site, b: Site) -> bool:
    shares_loop = bool(set(a.trips) & set(b.trips))
    return shares_loop or not any(
        known.meet(b.facts.of_atom(atom)).empty for atom, known in a.facts.atoms.items()
    )


def _are_two_contests(a: Site, b: Site) -> bool:
    """Of an item's stores to one element only the last counts, so those are one contest."""
    if a is b and not a.trips:
        return False
    if isinstance(a.stmt, Store) and isinstance(b.stmt, Store) and a.stmt.array == b.stmt.array:
        # An atom that is older than the loops around the stores is the same on every trip.
        start = min((trip.serial for trip in (*a.trips, *b.trips)), default=None)
        atoms = (atom for term in a.index for atom, _ in term.parts)
        if a.index == b.index and all(start is None or atom.pure or atom.serial < start for atom in atoms):
            return False
    return _may_both_run(a, b)


def commute_exactly(writes: Collection[Site]) -> bool:
    """Whether these writes to one array leave the same bits in any order."""
    kinds = {_kind(write) for write in writes}
    if all(isinstance(write.stmt, Store) for write in writes):
        return len(kinds) == 1 and None not in kinds
    exact = all(isinstance(w.stmt, Update) and _is_exact(w.stmt) for w in writes)
    return exact and len(kinds) == 1 and kinds <= {"add", "min", "max", "and", "or", "xor"}


def _is_exact(update: Update) -> bool:
    return all(expr.type.kind != "f" for expr in walk.subexpressions([update.value]))


def _kind(write: Site) -> Hashable:
    """The same for writes whose order does not matter, and None if it always does."""
    if isinstance(write.stmt, Update):
        family = _family(write.stmt)
        return None if family in _ORDERED and not write.stmt.atomic else family
    return (write.value, repr(write.value.const)) if _uniform_value(write) else None


def _uniform_value(write: Site) -> bool:
    return isinstance(write.stmt, Store) and _is_uniform(write.value)


def _is_uniform(term: Term) -> bool:
    return not term.sources and all(atom.pure for atom, _ in term.parts)


def _is_explicit(write: Site) -> bool:
    return isinstance(write.stmt, Update) and write.stmt.atomic


def _is_atomic(stmt: Stmt, families: Sequence[str]) -> bool:
    return isinstance(stmt, Update) and stmt.atomic and _family(stmt) in families


def _family(stmt: Stmt) -> str:
    """The operation that an update applies to the old value, whatever casts lie around it."""
    assert isinstance(stmt, Update)
    value: Expr = stmt.value
    while isinstance(value, Op) and value.name == "cast":
        value = value.args[0]
    if stmt.old.name not in walk.variables(value):
        return "exchange"
    return _FAMILIES.get(value.name, value.name) if isinstance(value, Op) else "add"
