"""What libclang's tree leaves out, read from clang's own printing of a declaration.

The tree has neither the letters of a swizzle nor a mark for an empty clause of a `for`, and the user's tokens
are no help inside a macro. The printed text has both, in the order in which the tree is walked.
"""

import codecs
import re
from collections import deque

_STRING = r'"(?:\\.|[^"\\])*"'
_TOKEN = re.compile(rf"{_STRING}|'(?:\\.|[^'\\])*'|\d[\w.]*|[\w$]+|->|\.\.\.|\S")
_SWIZZLE = re.compile(r"[xyzw]+|[rgba]+|[sS][0-9a-fA-F]+|lo|hi|even|odd")


class Spelling:
    def __init__(self, printed: str) -> None:
        tokens = _TOKEN.findall(printed)
        # Struct members such as `.x` are among them.
        self._accessors = deque(
            token
            for i, token in enumerate(tokens[1:])
            if tokens[i] in (".", "->") and _SWIZZLE.fullmatch(token)
        )
        self._loops = deque(_clauses(tokens, i + 2) for i, token in enumerate(tokens) if token == "for")
        self._has_swizzle = False
        self._is_lost = False

    def pass_member(self, name: str) -> None:
        if _SWIZZLE.fullmatch(name):
            self._is_lost |= self._next_accessor() != name

    def next_swizzle(self, lanes: int) -> tuple[int, ...]:
        """The lanes that the next swizzle picks from a vector of this many."""
        self._has_swizzle = True
        letters = self._next_accessor()
        padded = range(4 if lanes == 3 else lanes)
        half = len(padded) // 2
        halves = {"lo": padded[:half], "hi": padded[half:], "even": padded[::2], "odd": padded[1::2]}
        if letters in halves:
            return tuple(halves[letters])
        if letters[0] in "sS":
            return tuple(int(digit, 16) for digit in letters[1:])
        return tuple("xyzwrgba".index(letter) % 4 for letter in letters)

    def next_loop(self) -> list[bool]:
        """Which of its three clauses the next `for` has."""
        return self._loops.popleft()

    def agrees(self) -> bool:
        """Whether, at the end of the walk, each swizzle is known to have been given its own letters."""
        return not self._loops and not (self._has_swizzle and (self._is_lost or self._accessors))

    def _next_accessor(self) -> str:
        self._is_lost |= not self._accessors
        return self._accessors.popleft() if self._accessors else "x"


def _clauses(tokens: list[str], position: int) -> list[bool]:
    present, depth = [False], 0
    while depth or tokens[position] != ")":
        token = tokens[position]
        depth += (token in ("(", "{")) - (token in (")", "}"))
        if token == ";" and not depth:
            present.append(False)
        else:
            present[-1] = True
        position += 1
    return present


def is_kernel(printed: str) -> bool:
    return not {"__kernel", "kernel"}.isdisjoint(_TOKEN.findall(printed.partition("{")[0]))


def required_group(printed: str) -> tuple[int, ...] | None:
    found = re.search(r"reqd_work_group_size\((\d+), (\d+), (\d+)\)", printed.partition("{")[0])
    return tuple(map(int, found.groups())) if found else None


def string_value(literal: str) -> bytes:
    """The bytes of a string literal as clang prints it, which is in ASCII."""
    pieces = re.findall(_STRING, literal)
    return b"".join(codecs.decode(piece[1:-1], "unicode_escape").encode("latin-1") for piece in pieces)
