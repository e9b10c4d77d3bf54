"""The errors that users see, and the place in their source that an error points at."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Location:
    """A stretch of one line of the user's source. Lines count from 1, columns from 0."""

    file: str
    line: int
    text: str = ""
    column: int = 0
    width: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def describe(self, problem: str, cure: str = "") -> str:
        """The problem, the line with a caret under the stretch, and what to do instead."""
        lines = [f"{self}: {problem}"]
        if code := self.text.strip():
            indent = len(self.text) - len(self.text.lstrip())
            start = min(max(self.column - indent, 0), len(code) - 1)
            width = min(self.width or len(code), len(code) - start)
            lines += [f"    {code}", f"    {' ' * start}{'^' * width}"]
        return "\n".join([*lines, cure] if cure else lines)


class Error(Exception):
    """The base of every error that is particular to anysize."""


class KernelError(Error):
    """The kernel cannot be run as written, or not with these arguments."""


class DeviceError(Error):
    """The device is absent, lacks something that the launch needs, or failed."""


class TooLargeError(Error):
    """No way of cutting the launch fits the device. No output has been touched."""


def refusal(at: Location, problem: str, cure: str = "") -> KernelError:
    return KernelError(at.describe(problem, cure))
