"""Running a kernel's source as ordinary Python, which is what the interpreter itself is checked against."""

import itertools
import operator
import re
from types import SimpleNamespace

import numpy as np
from properties.cases import Memory, define
from properties.reference import error_of, expected_of
from properties.specialised import is_refused

_UPDATES = {"+": operator.add, "-": operator.sub, "|": operator.or_, "^": operator.xor, "&": operator.and_}
_PAD_MODES = {"nearest": "edge", "reflect": "symmetric", "mirror": "reflect", "wrap": "wrap"}


def check_plain(case):
    """Gives the labels that describe the case."""
    if is_refused(case):
        return {"refused"}
    expected, memory = expected_of(case), Memory(case)
    expected.check(error_of(lambda: _run(case, memory)), memory, "Python")
    return {"raised" if expected.error else "finished"}


def _run(case, memory):
    start, language = memory.bytes.copy(), SimpleNamespace(at=_at)
    function = define(_with_shared_updates(case.source), language)
    for index in itertools.product(*map(range, case.grid)):
        language.index = lambda index=index: index if len(index) > 1 else index[0]
        # Each item has a copy of the memory as the launch found it.
        seen = memory.views(start.copy())
        function(**{name: _Array(seen[name], real) for name, real in memory.arrays.items()}, **case.scalars)


def _with_shared_updates(source):
    """`a[k] += v` acts on the shared array, whatever the item has seen there. No other text changes."""
    return re.sub(r"(?m)^( *\w+)\[(.*?)\] ([-+|^&])= (.*)$", r"\1.update((\2), '\3', \4)", source)


class _Array:
    def __init__(self, seen, real):
        self.seen, self._real = seen, real

    def __len__(self):
        return len(self.seen)

    def __getitem__(self, index):
        return self.seen[index].item()

    def __setitem__(self, index, value):
        self.seen[index] = self._real[index] = self._stored(value)

    def update(self, index, operation, value):
        self[index] = _UPDATES[operation](self._real[index].item(), value)

    def _stored(self, value):
        return value if self.seen.dtype.kind == "f" else np.uint64(value % 2**64).astype(self.seen.dtype)


def _at(array, index, mode):
    shape = array.seen.shape
    if mode == "constant":
        return array[index] if all(0 <= k < n for k, n in zip(index, shape, strict=True)) else 0
    return array[tuple(_folded(k, n, mode) for k, n in zip(index, shape, strict=True))]


def _folded(index, length, mode):
    margin = abs(index) + 1
    return np.pad(np.arange(length), margin, _PAD_MODES[mode])[index + margin]
