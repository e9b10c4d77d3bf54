"""Faults that a healthy driver does not show."""

import weakref

import pyopencl as cl


class RefusingDriver:
    """Stands in for `pyopencl.Buffer`, and refuses when `refuses(count so far, size)` says so.

    With `flag`, only the buffers that have that memory flag are counted or refused.
    """

    def __init__(self, monkeypatch, refuses, flag=None):
        self.calls = self.refusals = 0
        self._real, self._refuses, self._flag = cl.Buffer, refuses, flag
        monkeypatch.setattr(cl, "Buffer", self)

    def __call__(self, context, flags, size=0, hostbuf=None):
        if self._flag is None or flags & self._flag:
            self.calls += 1
            if self._refuses(self.calls, size):
                self.refusals += 1
                return self._real(context, cl.mem_flags.READ_WRITE, 2**62)  # the real driver's own refusal
        return self._real(context, flags, size, hostbuf)


class ShortDriver(RefusingDriver):
    """Has only `room` bytes of the device's memory to give, as when another program holds the rest."""

    def __init__(self, monkeypatch, room):
        self._sizes = weakref.WeakKeyDictionary()
        super().__init__(monkeypatch, lambda count, size: sum(self._sizes.values()) + size > room)
        self._real = type(
            "Buffer", (self._real,), {"__hash__": object.__hash__}
        )  # which can be weakly referred to

    def __call__(self, context, flags, size=0, hostbuf=None):
        if flags & (cl.mem_flags.ALLOC_HOST_PTR | cl.mem_flags.USE_HOST_PTR):
            return self._real(context, flags, size, hostbuf)
        buffer = super().__call__(context, flags, size, hostbuf)
        self._sizes[buffer] = size
        return buffer
