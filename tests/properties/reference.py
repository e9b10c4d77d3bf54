"""What a case must give, according to the interpreter, and the comparison with what it gave."""

from dataclasses import dataclass

import numpy as np
from properties.cases import Memory
from properties.launches import OUTPUTS

import anysize as az
from anysize.compiler.analysis.guards import has_guards
from anysize.compiler.ir import walk
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.ir.nodes import Load, Store, Update
from anysize.compiler.passes.outline import outline_of
from anysize.job.interpreted import with_conflicts_resolved
from anysize.job.specialise import specialise

RUN_TIME_ERRORS = (IndexError, ZeroDivisionError)


def bind(case, memory):
    launch = case.launch
    return launch._call((), memory.arguments, az.device("python"), reducing=bool(case.reduction))


def error_of(action):
    """The type of the run-time error that the action raises, or None."""
    try:
        action()
    except RUN_TIME_ERRORS as error:
        return next(kind for kind in RUN_TIME_ERRORS if isinstance(error, kind))
    return None


def address(array, index):
    return array.ctypes.data + sum(k * stride for k, stride in zip(index, array.strides, strict=True))


@dataclass(frozen=True)
class Expected:
    error: type | None
    bytes: np.ndarray
    unspecified: np.ndarray  # for each byte

    def check(self, error, memory, where):
        assert error is self.error, f"{where} raised {error}, and the interpreter {self.error}"
        actual = memory.settled()
        wrong = (actual != self.bytes) & ~self.unspecified
        assert not wrong.any(), f"{where} differs {self._first_difference(memory, actual, wrong)}"

    def _first_difference(self, memory, actual, wrong):
        found, wanted = memory.views(actual), memory.views(self.bytes)
        for name, flags in memory.views(wrong.view(np.uint8) * 0x3F).items():
            if len(indices := np.argwhere(flags)):
                index = tuple(indices[0].tolist())
                return f"in {name}{list(index)}: {found[name][index]} for {wanted[name][index]}"
        return f"outside every array, at byte {np.flatnonzero(wrong)[0]}"


def is_checked(case):
    """Whether the launch checks for conflicts between items. If it finds one depends on their order."""
    call = bind(case, Memory(case))
    try:
        resolved = with_conflicts_resolved(call, call.groups[0] if call.groups else None)
    except az.KernelError:
        return False
    return call.program.isolated and has_guards(resolved.program.body)


def expected_of(case):
    memory = Memory(case)
    call = bind(case, memory)
    group = call.groups[0] if call.groups else None
    binding, _ = specialise(call, outline_of(call.program).all_scalars(call), group)
    atomic = {s.array.name for s in walk.accesses(binding.program.body) if isinstance(s, Update) and s.atomic}
    call = with_conflicts_resolved(call, group)
    arrays = {array.name: data for array, data in zip(call.program.arrays, call.arrays, strict=True)}
    writers, exposed, read = {}, {}, set()

    def observe(stmt, item, index):
        name = stmt.array.name
        if stmt.array.space == "global" and isinstance(stmt, Load) and call.program.serial:
            read.add(address(arrays[name], index) - memory.bytes.ctypes.data)
        if stmt.array.space == "global" and not isinstance(stmt, Load) and name != "marks":
            start = address(arrays[name], index) - memory.bytes.ctypes.data
            own = writers.setdefault(start, set())
            # A private copy groups the additions to a float anew, even those of one item.
            own.add(len(own) if name in atomic and stmt.array.type.kind == "f" else item)
            if isinstance(stmt, Store) or stmt.array.type.kind == "f":
                exposed[start] = stmt.array.type.itemsize

    error = error_of(lambda: interpret(call, group, observe))
    unspecified = np.zeros(memory.bytes.shape, np.uint8)
    # Of plain stores that collide any may win, and float atomics add in any order.
    for start, size in exposed.items():
        unspecified[start : start + size] |= len(writers[start]) > 1
    # Items that take turns see one another's writes, and each tiling has its own order. See `test_orders`.
    depends_on_order = any(len(writers.get(start, ())) > 1 for start in read)
    for name, view in memory.views(unspecified).items():
        if (error or depends_on_order) and name in OUTPUTS:
            view[...] = np.full(view.itemsize, 1, np.uint8).view(view.dtype)[0]
    return Expected(error, memory.settled(), unspecified.astype(bool))
