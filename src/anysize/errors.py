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
    """The base of every error that is particular to anysize.

    A mistake that Python has a name for, such as an index past the end of an array, raises Python's own error.

    Examples
    --------
    ```python
    try:
        az.device("no such device")
    except az.Error as error:
        print(error)
    ```
    """


class KernelError(Error):
    """The kernel cannot be run as written, or not with these arguments.

    The message shows the line of the kernel, and says what to write instead.

    Examples
    --------
    ```python
    @az.kernel
    def listing(out):
        window = []

    try:
        listing[1](np.zeros(1))
    except az.KernelError as error:
        print(error)
    ```
    """


class DeviceError(Error):
    """The device is absent, lacks something that the launch needs, or has failed.

    The command `anysize doctor` tests each device, and says how to cure what it finds.

    Examples
    --------
    ```python
    try:
        device = az.device("gpu")
    except az.DeviceError:
        device = az.device("cpu")
    ```
    """


class TooLargeError(Error):
    """No way of cutting the launch fits the device, or the disk. No output has been touched.

    The message names what does not fit, and the limit.

    Examples
    --------
    ```python
    @az.kernel
    def sum_all(a, out):
        out[0] = sum(a)

    tiny = az.device("cpu").limited(max_alloc=4096, memory=4096, staged=True)
    try:
        with az.using(tiny):
            sum_all[1](np.ones(100_000), np.zeros(1))
    except az.TooLargeError as error:
        print(error)
    ```
    """


def refusal(at: Location, problem: str, cure: str = "") -> KernelError:
    return KernelError(at.describe(problem, cure))
