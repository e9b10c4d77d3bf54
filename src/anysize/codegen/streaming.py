"""Writing a large output past a CPU's caches.

An ordinary store first reads its cache line, so a filter moves three arrays' worth of bytes where a copy
moves two. Where every item of a strip stores the next element of an array that is never read, the strip
gathers results in a small buffer and writes whole lines with non-temporal stores.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from anysize.analysis.findings import Findings
from anysize.analysis.terms import Atom, Term
from anysize.codegen.addressing import AddressMap
from anysize.ir import walk
from anysize.ir.nodes import Check, Store
from anysize.ir.simplify import unrolled_size
from anysize.plan.windows import Window

# A smaller output may still be in the cache when it is next read.
LEAST_STREAMED_BYTES = 24 * 2**20
# A longer body is bound by arithmetic, and a second copy of it would only slow the build.
_MOST_STATEMENTS = 160
_MOST_ACCESSES = 20


@dataclass(frozen=True, slots=True)
class StreamedStore:
    store: Store
    index: tuple[Term, ...]
    items: tuple[Atom, ...]

    def fields(self, window: Window) -> dict[str, int]:
        """The element's address as `stream_base + sum(stream_step * index)`."""
        address = Term((), window.offset)
        for term, stride in zip(self.index, window.strides, strict=True):
            address = address.plus(term, stride)
        steps = {f"stream_step{axis}": address.weight(atom) for axis, atom in enumerate(self.items)}
        return {"stream_base": address.const, **steps}


def find_streamed_store(
    interior: Findings, maps: Mapping[str, AddressMap], axis: int
) -> StreamedStore | None:
    body = interior.body
    if unrolled_size(body) > _MOST_STATEMENTS or any(isinstance(s, Check) for s in walk.statements(body)):
        return None
    if len(interior.notes.sites) > _MOST_ACCESSES:
        return None
    for store in body:
        if not (isinstance(store, Store) and store.array.space == "global"):
            continue
        name = store.array.name
        sites = [site for site in interior.notes.sites if site.stmt.array.name == name]
        index, where = sites[0].index, maps[name]
        if len(sites) > 1 or (name, index) not in interior.stored or max((where.segments, *where.pieces)) > 1:
            continue
        steps = [(term.weight(interior.items[axis]), s) for term, s in zip(index, where.strides, strict=True)]
        is_affine = all(atom.op == "item" for term in index for atom, _ in term.parts)
        if is_affine and [step for step in steps if step[0]] in ([(1, 1)], [(-1, -1)]):
            return StreamedStore(store, index, interior.items)
    return None
