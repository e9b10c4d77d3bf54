"""The term that each operation gives: linear where that is exact, and otherwise a new atom."""

import itertools
from collections.abc import Sequence

from anysize.compiler.analysis.facts import Facts
from anysize.compiler.analysis.ranges import INF, NOTHING, TRUTH, Range, computed, operation_range, type_range
from anysize.compiler.analysis.terms import ONE, ZERO, Atom, Term, constant
from anysize.compiler.ir.builtins import BUILTINS
from anysize.compiler.ir.types import BOOL, I64, Type
from anysize.errors import Location

# Past these, a term is kept as its range alone. Indices are far simpler; hashes and pixel sums are not.
_MAX_DEPTH = 24
_MAX_PARTS = 10
# With fastmath a multiply and an add may fuse, which moves the result by a rounding of the product.
FASTMATH_SLACK = 1e-6

# OpenCL allows its functions 16 ulps at most, and to flush tiny results. It sets no limit for these others.
_LIBRARY_ERROR, _TINY = 4e-6, 2.0**-126
_UNBOUNDED_ERROR = ("native_", "half_", "lgamma", "sampled", "mix", "smoothstep")
# In each operand, where the first is positive.
_MONOTONIC = {"exp", "exp2", "exp10", "log", "log2", "log10", "pow", "powr", "pown", "cbrt", "rsqrt"}

_MIRRORED = {"gt": "lt", "ge": "le"}


def unknown(bounds: Range, type: Type = I64, sources: int = 0, pure: bool = False) -> Term:
    return Atom("unknown", bounds, type=type, sources=sources, pure=pure).term


def negation(truth: Term) -> Term:
    return ONE.minus(truth)


def choice(options: Sequence[tuple[Term, Facts]], type: Type) -> Term:
    """A value that is one of several, according to the path taken."""
    terms, paths = zip(*options, strict=True)
    if all(term == terms[0] for term in terms):
        return options[0][0]
    bounds = NOTHING
    for term, facts in options:
        bounds = bounds.hull(facts.range(term))
    atom = _new_atom("choice", terms, type, bounds.meet(type_range(type)))
    atom.pure = False
    if atom.args:
        atom.paths = paths
    return atom.term


def _new_atom(op: str, args: Sequence[Term], type: Type, bounds: Range) -> Atom:
    atom = Atom(op, bounds, tuple(args), type, pure=True)
    for arg in args:
        for inner, _ in arg.parts:
            atom.sources |= inner.sources
            atom.pure &= inner.pure
            atom.loose |= inner.loose or inner.bounds.low == -INF or inner.bounds.high == INF
            atom.depth = max(atom.depth, inner.depth + 1)
            if op in ("min", "max", "choice", "div", "floordiv"):
                atom.overflow = atom.overflow or inner.overflow
    if atom.depth > _MAX_DEPTH:
        atom.op, atom.args, atom.depth = "unknown", (), 0
    return atom


def _set_by_launch(atom: Atom) -> bool:
    """Whether the atom really reaches its bounds, as far as we can tell; loaded values seldom do."""
    return (atom.pure and not atom.loose) or (atom.op == "trip" and atom.bounds.high < 2**24)


def library_range(name: str, type: Type, operand: Type, args: Sequence[Range]) -> Range | None:
    """What a device's library may give for known operands, or for a range of them if it is monotonic there."""
    if BUILTINS[name].exact or name.startswith(_UNBOUNDED_ERROR) or any(arg.nan or arg.empty for arg in args):
        return None
    # A term's 0.0 may be -0.0, which atan2 tells apart. Other functions that do give an infinity for both.
    is_known = all(arg.single and (arg.low or not name.startswith("atan2")) for arg in args)
    is_monotonic = name in _MONOTONIC and (args[0].low > 0 or name.startswith("exp"))
    if not (is_known or is_monotonic):
        return None
    values = [
        computed(name, type, operand, corner) for corner in itertools.product(*(arg[:2] for arg in args))
    ]
    if not all(-INF < value < INF for value in values):
        return None
    low, high = min(values), max(values)
    return Range(low - abs(low) * _LIBRARY_ERROR - _TINY, high + abs(high) * _LIBRARY_ERROR + _TINY)


class Algebra:
    """Makes terms for one analysis. The same operation on the same terms gives the same atom."""

    def __init__(self, fastmath: bool) -> None:
        self.slack = FASTMATH_SLACK if fastmath else 0.0
        self._atoms: dict[tuple, Atom] = {}

    def apply(self, name: str, type: Type, operand: Type, args: Sequence[Term], facts: Facts) -> Term:
        """The mathematical result, which `wrap` then brings into an integer type's range."""
        if name in _MIRRORED:
            name, args = _MIRRORED[name], args[::-1]
        if name == "select":
            return self._select(type, args, facts)
        if operand.kind == "f" or type.kind == "f":
            return self._floating(name, type, operand, args, facts)
        if name in ("add", "sub", "mul", "neg", "not", "cast", "bitcast") and type != BOOL:
            return self._linear(name, type, args, facts)
        if name in ("lt", "le", "eq", "ne", "cast", "not"):
            return self._comparison(name, args, facts)
        if name == "from_end" and not any(arg.parts for arg in args):  # as a sum, which a trace can simplify
            return args[0] if args[0].const >= 0 else args[0].plus(args[1])
        if not any(arg.parts for arg in args):
            return constant(computed(name, type, operand, [arg.const for arg in args]))
        return self._simplified(name, type, args, facts) or self._generic(name, type, args, facts)

    def wrap(self, term: Term, type: Type, facts: Facts, overflow: Location | None) -> Term:
        """The term modulo the type's size. `overflow` marks the result if it may really wrap."""
        limits = type_range(type)
        size = limits.high - limits.low + 1
        # Wrapping twice is wrapping once: `(y - 1u) * w` is in range again under `if (y > 0)`.
        for atom, _ in term.parts:
            if atom.op == "mod" and not atom.args[1].parts and not atom.args[1].const % size:
                term = term.replacing(atom, atom.args[0])
        parts = ((atom, (weight + size // 2) % size - size // 2) for atom, weight in term.parts)
        term = Term(tuple(part for part in parts if part[1]), term.const)
        result = self.divide(term.shifted(-limits.low), size, facts)[1].shifted(limits.low)
        if overflow and term.sources and all(_set_by_launch(atom) for atom, _ in term.parts):
            for atom, _ in result.parts:
                if atom.op == "mod" and atom.args[1].const == size:
                    atom.overflow = overflow
        return result

    def bounded(self, term: Term, values: Range) -> Term:
        """The term, or just its range if it has grown too long to be an index."""
        if len(term.parts) <= _MAX_PARTS:
            return term
        return unknown(values, sources=term.sources, pure=all(atom.pure for atom, _ in term.parts))

    def divide(self, term: Term, size: int, facts: Facts) -> tuple[Term, Term]:
        """Python's divmod by a positive constant. With 0 <= x < w, `y * w + x` gives y and x."""
        whole = Term(tuple((atom, weight // size) for atom, weight in term.parts if not weight % size), 0)
        rest = term.plus(whole, -size)
        low, high, _ = facts.range(rest)
        if (period := low // size) == high // size:
            return whole.shifted(period), rest.shifted(-period * size)
        args = rest, constant(size)
        quotient = self._atom("floordiv", args, I64, Range(period, high // size))
        return whole.plus(quotient), self._atom("mod", args, I64, Range(0, size - 1))

    def _atom(self, op: str, args: Sequence[Term], type: Type, bounds: Range) -> Term:
        key = (op, *args, type, bounds)
        if key not in self._atoms:
            self._atoms[key] = _new_atom(op, args, type, bounds)
        return self._atoms[key].term

    def _generic(self, name: str, type: Type, args: Sequence[Term], facts: Facts) -> Term:
        bounds = operation_range(name, type, [facts.range(arg) for arg in args], self.slack)
        return self._atom(name, args, type, bounds)

    def _select(self, type: Type, args: Sequence[Term], facts: Facts) -> Term:
        paths = facts.assume(args[0], True), facts.assume(args[0], False)
        options = [(term, path) for term, path in zip(args[1:], paths, strict=True) if path]
        return choice(options, type) if options else args[1]

    def _floating(self, name: str, type: Type, operand: Type, args: Sequence[Term], facts: Facts) -> Term:
        reproducible = BUILTINS[name].exact and not self.slack and name not in ("div", "floordiv", "sqrt")
        # Terms take 0.0 and -0.0 for one value, so an operation that tells them apart is left unknown.
        if name in ("bitcast", "copysign"):
            return unknown(type_range(type), type)
        if reproducible and not any(arg.parts for arg in args):
            return constant(computed(name, type, operand, [arg.const for arg in args]))
        if name in ("lt", "le"):
            return self._float_order(name, args, facts)
        if type == BOOL:
            return unknown(TRUTH)
        if near := library_range(name, type, operand, [facts.range(arg) for arg in args]):
            return self._atom(name, args, type, near)
        if name in ("div", "atan2", "pow", "tgamma") and not all(facts.range(a).low > 0 for a in args[-1:]):
            bounds = operation_range(name, type, [facts.range(arg) for arg in args])
            return Atom("unknown", bounds, type=type, quotient=tuple(args) if name == "div" else ()).term
        return self._generic(name, type, args, facts)

    def _float_order(self, name: str, args: Sequence[Term], facts: Facts) -> Term:
        a, b = map(facts.range, args)
        if a.high < b.low and not (a.nan or b.nan):
            return ONE
        return ZERO if a.low > b.high else self._atom(f"float_{name}", args, I64, TRUTH)

    def _linear(self, name: str, type: Type, args: Sequence[Term], facts: Facts) -> Term:
        a, b = args[0], args[-1]
        match name:
            case "add":
                return a.plus(b)
            case "sub":
                return a.minus(b)
            case "neg":
                return a.times(-1)
            case "not":
                return a.times(-1).shifted(-1)
            case "mul" if a.parts and b.parts:
                return self._generic(name, type, args, facts)
            case "mul":
                return a.times(b.const) if a.parts else b.times(a.const)
        return a

    def _comparison(self, name: str, args: Sequence[Term], facts: Facts) -> Term:
        if name == "not":
            return negation(args[0])
        difference = args[0] if name == "cast" else args[0].minus(args[1]).shifted(name == "lt")
        low, high, _ = facts.range(difference)
        if name in ("lt", "le"):
            return ONE if high <= 0 else ZERO if low > 0 else self._atom("le0", [difference], I64, TRUTH)
        if low > 0 or high < 0 or low == high:
            equal = constant(int(low == high == 0))
        else:
            equal = self._atom("eq0", [difference], I64, TRUTH)
        return equal if name == "eq" else negation(equal)

    def _simplified(self, name: str, type: Type, args: Sequence[Term], facts: Facts) -> Term | None:
        """A linear form of an integer operation, where the ranges allow one."""
        a, b = args[0], args[-1]
        left, right = facts.range(a), facts.range(b)
        size = 0 if b.parts else b.const
        match name:
            case "min" | "max":
                gap = facts.range(a.minus(b))
                if gap.high <= 0 or gap.low >= 0:
                    return a if (gap.high <= 0) == (name == "min") else b
            case "abs" if left.low >= 0 or left.high <= 0:
                return a if left.low >= 0 else a.times(-1)
            case "floordiv" | "mod" | "div" | "rem" if size > 0:
                if left.low >= 0 or name in ("floordiv", "mod"):
                    return self.divide(a, size, facts)[name in ("mod", "rem")]
            case "shl" | "shr" if not right.within(Range(0, 8 * type.itemsize - 1)):
                return unknown(type_range(type), type)
            case "ipow" if not right.within(Range(0, 64)):
                return unknown(type_range(type), type)
            case "shl" if not b.parts:
                return a.times(1 << size)
            case "shr" if not b.parts:
                return self.divide(a, 1 << size, facts)[0]
            case "and" | "or" if left.within(TRUTH) and right.within(TRUTH):
                for known, other in ((left, b), (right, a)):
                    if known.single:
                        return other if known.low == (name == "and") else constant(known.low)
            case "and" if size > 0 and not size & (size + 1):
                return self.divide(a, size + 1, facts)[1]
            case "and" if size < 0 and not ~size & -size:
                return self.divide(a, -size, facts)[0].times(-size)
            case "or" | "xor":
                return self._in_low_bits(name, a, b, facts) or self._in_low_bits(name, b, a, facts)
            case "from_end" if left.low >= 0 or left.high < 0:
                return a if left.low >= 0 else a.plus(b)
            case "from_end" if left.within(Range(-size, size - 1)):
                return self.divide(a, size, facts)[1]
            case "reflect" | "mirror" if left.low >= 0 and left.high < right.low:
                return a
        return None

    def _in_low_bits(self, name: str, index: Term, bits: Term, facts: Facts) -> Term | None:
        """`y << 8 | x` is a sum, and `i ^ 4` stays within the eight indices around `i`."""
        low, high, _ = facts.range(bits)
        size = 1 << high.bit_length()
        if low < 0 or not index.sources or facts.range(index).within(Range(0, size - 1)):
            return None
        above, below = self.divide(index, size, facts)
        if facts.range(below) == Range(0, 0):
            return index.plus(bits)
        return above.times(size).plus(self._generic(name, I64, [below, bits], facts))
