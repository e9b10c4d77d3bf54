"""Running a block's launches one after another, in no more of the host's time than they would take outside it."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

from anysize.compiler.ir.call import Call
from anysize.launch.deferral import Recorded
from anysize.launch.dispatch import is_recording, launch, record
from anysize.launch.repeats import Repeat
from anysize.report.reports import Report
from anysize.runtime.replay import Replay

_MOST_REPEATS = 512
# The launches that are enqueued under one lock. The device starts on the first while the next are being made.
_FIRST_BATCH, _BATCH = 16, 256

# The launches that were only enqueued, and so can be again, in this block or a later one.
_repeats: dict[Hashable, Repeat] = {}


def run_in_order(launches: Iterable[Recorded]) -> list[Report]:
    runner, reports, rest = _Runner(), list[Report](), iter(launches)
    while batch := list(islice(rest, _BATCH if reports else _FIRST_BATCH)):
        reports += (done := runner.enqueue_together(batch))
        reports += map(runner.run, batch[len(done) :])
    return reports


class _Runner:
    def __init__(self) -> None:
        self._keys: dict[int, tuple[Hashable, Call]] = {}  # by the call's identity, which it so keeps

    def enqueue_together(self, launches: Sequence[Recorded]) -> list[Report]:
        """Gives a report for each that was enqueued. None is, unless each has a replay with its arguments set."""
        distinct = dict(zip(map(id, launches), launches, strict=True))
        if is_recording() or len({id(each.call) for each in distinct.values()}) < len(distinct):
            return []
        replays, reports, given = {}, {}, {}
        for key, each in distinct.items():
            if not (repeat := self._repeat(each)) or repeat.known.replay in given:
                return []
            replays[key], reports[key] = repeat.known.replay, Report._of(repeat.plan, 0)
            given[repeat.known.replay] = each.call.allocations.values(), repeat.packed, repeat.variation
        count = Replay.enqueue_in_turn([replays[id(each)] for each in launches], given)
        return [reports[id(each)] for each in launches[:count]]

    def run(self, each: Recorded) -> Report:
        allocations, repeat = each.call.allocations.values(), self._repeat(each)
        if repeat and repeat.known.replay.enqueue(allocations, repeat.packed, repeat.variation):
            return record(Report._of(repeat.plan, 0))
        report = each.context.run(launch, request := each.request())
        if request.queued and (key := self._keys[id(each.call)][0]):
            if len(_repeats) >= _MOST_REPEATS:
                _repeats.clear()
            _repeats[key] = Repeat.of(request, *request.queued, each.scalars)
        return report

    def _repeat(self, each: Recorded) -> Repeat | None:
        if id(each.call) not in self._keys:
            self._keys[id(each.call)] = _key(each), each.call
        last = _repeats.get(key := self._keys[id(each.call)][0])
        if not last or last.numbers is each.scalars:
            return last
        if repeat := last.changed_to(last.grid, each.scalars, each.scalars):
            # The replay sets no argument anew if it is given the very same bytes.
            repeat.packed = last.packed if repeat.packed == last.packed else repeat.packed
            _repeats[key] = repeat
        return repeat


def _key(each: Recorded) -> Hashable:
    """Equal for the launches that one replay may serve. None if the host has a part in it."""
    call = each.call
    if each.progress or len(call.allocations) < len(call.arrays):
        return None
    arrays = [
        (call.allocations[k].serial, array.ctypes.data, array.shape, array.strides, array.flags.writeable)
        for k, array in enumerate(call.arrays)
    ]
    return call.program, each.device, call.grid, call.groups, *arrays
