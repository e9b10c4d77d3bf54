"""Which threads are using a resident array from the host. Any number may read it at once, or one may change it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# It is held only to look at the claims. A thread that must wait lets go of it.
_changed = threading.Condition()


class Claims(list[tuple[int, bool]]):
    """Each is a thread, and whether it must be alone. A thread never waits for its own."""

    @contextmanager
    def held(self, is_exclusive: Callable[[], bool]) -> Iterator[None]:
        me = threading.get_ident()
        with _changed:
            while any(thread != me and (is_alone or is_exclusive()) for thread, is_alone in self):
                _changed.wait()
            self.append(claim := (me, is_exclusive()))
        try:
            yield
        finally:
            with _changed:
                self.remove(claim)
                _changed.notify_all()
