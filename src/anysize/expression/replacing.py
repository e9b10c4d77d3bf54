"""An assignment that reads the old elements of its own array, such as `u[1:-1] = u[2:] + u[:-2]`, in one pass.

It fills new memory, with the margins copied. The array and all its views then move there.
"""

import itertools
from operator import methodcaller
from threading import get_ident

import numpy as np

from anysize.array.readers import after_moving, before_moving, latest_pending
from anysize.array.resident import Resident
from anysize.compiler.frontend.traced.programs import Margins
from anysize.compiler.ir.call import MAX_RANK, Shape
from anysize.expression import evaluation
from anysize.expression.graph import Graph
from anysize.expression.sharing import source_of
from anysize.launch.deferral import OPEN
from anysize.runtime.resident.allocation import MOVING
from anysize.runtime.resident.tape import TAPE
from anysize.runtime.store import Store

# Margins are compiled in, so each new one costs a build.
_WIDEST_MARGIN = 8


def replaced(target: Resident, source: Store) -> bool:
    """False, with nothing done, if the target is better written where it is."""
    allocation = target.allocation
    # Recorded launches and tapes know an array by the memory that it has now.
    if OPEN or TAPE.get() or allocation.is_shared or allocation.is_temporary or not allocation.has_readers:
        return False
    order = sorted(range(len(target.shape)), key=lambda axis: -target.strides[axis])
    if order != sorted(order):
        change = methodcaller("transpose", order)
        target, source = target.viewed(change), source.viewed(change)
    if not (found := _whole_around(target)):
        return False
    (shape, margins), graph = found, Graph(source)
    own = [each for each in graph.leaves if type(each) is Resident and each.allocation is allocation]
    spared = {id(node) for node in graph.nodes}
    held = {id(each._store) for each in latest_pending()}
    is_held = any(source_of(target) in node.sources for node in graph.nodes if id(node) in held)
    if not own or not (is_held or any(each.identity != target.identity for each in own)):
        return False
    with MOVING:
        if allocation.thread != get_ident():  # another may be about to launch on the old memory
            return False
        before_moving(allocation, spared)
        old = Resident(allocation, np.ndarray(shape, target.dtype, allocation.host))
        new = Resident.new(shape, target.dtype, "any")
        evaluation.store(source, new, old=old if margins else None, margins=margins)
        new.allocation.whole = Resident(allocation, allocation.whole).view_in(new.allocation)
        allocation.exchange_memory(new.allocation)
        after_moving(allocation, new.allocation)
    return True


def _whole_around(target: Resident) -> tuple[Shape, Margins] | None:
    """The shape of its allocation, if it is a box of that with thin margins. They are empty if it is all of it."""
    nbytes, strides, rest = target.allocation.whole.nbytes, target.strides, target.place[1]
    if not 0 < len(strides) <= MAX_RANK or strides[-1] != target.dtype.itemsize or 0 in target.shape:
        return None
    shape, margins = [], []
    for (outer, inner), length in zip(itertools.pairwise((nbytes, *strides)), target.shape, strict=True):
        low, rest = divmod(rest, inner)
        shape.append(outer // inner)
        margins.append((low, shape[-1] - low - length))
        if outer % inner or not 0 <= min(margins[-1]) <= max(margins[-1]) <= min(_WIDEST_MARGIN, length // 2):
            return None
    return None if rest else (tuple(shape), tuple(margins) if any(map(any, margins)) else ())
