"""Making a failing case short enough to read, by dropping the lines that the failure does not need."""

import time
from dataclasses import replace


def shrink(case, still_fails, seconds=20):
    deadline, before = time.monotonic() + seconds, None
    while case.source != before:
        before, position = case.source, len(case.source.splitlines()) - 1
        while position > 0 and time.monotonic() < deadline:
            for lines in _without(case.source.splitlines(), position):
                if still_fails(shorter := replace(case, source="\n".join(lines) + "\n")):
                    case = shorter
                    break
            position -= 1
    return case


def _without(lines, position):
    """The lines without one statement; then with its body, if it has one, in its place."""
    depth, end = _depth(lines[position]), position + 1
    while end < len(lines) and _depth(lines[end]) > depth:
        end += 1
    # Without the line that steps it, a `while` loop would never end.
    if not lines[position - 1].lstrip().startswith("while") and "break" not in "".join(
        lines[position:end][:2]
    ):
        yield lines[:position] + lines[end:]
    if end > position + 1 and "break" not in lines[position + 1]:
        yield lines[:position] + [line[4:] for line in lines[position + 1 : end]] + lines[end:]


def _depth(line):
    return len(line) - len(line.lstrip())
