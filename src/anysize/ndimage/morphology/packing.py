"""Binary arrays as packed bits.

The bits of a word are neighbours along one axis, which is best a slow one: rows of words then lie as the array's own
rows do, so packing is done in whole vectors, whatever the array's type and strides.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

import anysize.public as az
from anysize.opkit import hardware
from anysize.opkit.arrays import new_working
from anysize.ops.filters.passes import moved

# A shorter row of words does not fill a vector.
_LONG_ROW = 16


class Packing(NamedTuple):
    shape: tuple[int, ...]  # of the array
    axis: int
    word: type
    # On both sides of each axis lie this many words that hold the border's value, so that no read needs a test.
    margins: tuple[int, ...]
    order: tuple[int, ...]  # of the axes of the words in memory, the slowest first

    @property
    def bits(self) -> int:
        return 8 * np.dtype(self.word).itemsize

    def full(self, value: Any) -> Any:
        """A word all of whose bits are the truth of `value`."""
        return self.word((1 << self.bits) - 1 if value else 0)

    def new_words(self, like: Any) -> Any:
        inner = moved(self.shape, self.axis, -(-self.shape[self.axis] // self.bits))
        words = new_working(like, [inner[axis] + 2 * self.margins[axis] for axis in self.order], self.word)
        back = np.argsort(self.order).tolist()
        return words if back == sorted(back) else words.transpose(back)


def word_type() -> type:
    """A CPU's cache follows eight rows at once. A GPU's thread does as much for a wide word as for a byte."""
    return np.uint32 if hardware.is_gpu() else np.uint8


def packing_of(array: Any, reach: tuple[int, ...]) -> Packing:
    """For reads that go up to `reach` elements beyond the array along each axis."""
    shape, word = tuple(array.shape), word_type()
    bits, strides = 8 * np.dtype(word).itemsize, getattr(array, "strides", None) or range(len(shape), 0, -1)
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    axis = max(order, key=lambda axis: min(shape[axis], bits))
    along = max(
        reversed(order), key=lambda each: min(shape[each] // (bits if each == axis else 1), _LONG_ROW)
    )
    order = [*(each for each in order if each != along), along]
    return Packing(shape, axis, word, moved(reach, axis, -(-reach[axis] // bits)), tuple(order))


def packed(array: Any, packing: Packing, border: Any) -> Any:
    """A bit is set where the element is not zero, and beyond the array if `border` is true."""
    words = packing.new_words(array)
    _packer(packing.axis, packing.bits)[words.shape](array, words, bool(border), packing.margins)
    return words


def unpack(words: Any, packing: Packing, output: Any) -> None:
    _unpacker(packing.axis, packing.bits)[packing.shape](words, output, packing.margins)


@cache
def _packer(axis: int, bits: int) -> Any:
    @az.kernel
    def pack(array: Any, words: Any, border: bool, margins: Any) -> None:
        inner = tuple(place - margins[k] for k, place in enumerate(az.index()))
        first, word = inner[axis] * bits, 0
        for bit in tuple(range(bits)):
            position = moved(inner, axis, first + bit)
            if all(0 <= place < array.shape[k] for k, place in enumerate(position)):
                word |= 1 << bit if array[position] != 0 else 0
            else:
                word |= 1 << bit if border else 0
        words[az.index()] = word

    return pack


@cache
def _unpacker(axis: int, bits: int) -> Any:
    @az.kernel
    def unpack(words: Any, output: Any, margins: Any) -> None:
        position = (*az.index(),)
        inner = moved(position, axis, position[axis] // bits)
        word = words[tuple(place + margins[k] for k, place in enumerate(inner))]
        output[position] = word & 1 << position[axis] % bits != 0

    return unpack
