"""A launch as a layer of Dask tasks."""

import itertools
import operator
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import dask.array as da
from dask.array.chunk import getitem
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph

from anysize.compiler.analysis.footprint import Region, volume
from anysize.compiler.ir.call import Box, Call
from anysize.distribute.cluster.accumulation import identity, merged
from anysize.distribute.cluster.chunking import Chunks
from anysize.distribute.cluster.cuts import Cuts, spans_of
from anysize.distribute.cluster.deferred import Deferred
from anysize.distribute.cluster.parts import boxes_of, common, slices_of, working_block
from anysize.distribute.cluster.reach import Reach, union, with_one_group
from anysize.distribute.cluster.staging import is_persisted, task_memory
from anysize.distribute.cluster.tasks import Holding, Recipe, Share, joined
from anysize.distribute.cluster.worker_device import WorkerDevice
from anysize.errors import TooLargeError
from anysize.plan.problem import shape_of
from anysize.runtime.devices import Device
from anysize.sizes import format_size

Key: TypeAlias = Hashable
Items: TypeAlias = tuple[Box, ...]
# An output's number, and a box of it.
Kept: TypeAlias = tuple[int, Box]

_MERGED_AT_ONCE = 8


def add_launch(call: Call, device: Device) -> Any:
    """Give each `Deferred` that the call writes its new contents. The result is a Dask array of the tasks' plans."""
    if 0 in call.grid:
        return da.empty(0)
    call = with_one_group(call, device)
    return _Graph(call, Reach(call, device)).finished()


class _Graph:
    def __init__(self, call: Call, reach: Reach) -> None:
        self._reach, self._recipe = reach, Recipe(call, WorkerDevice.now())
        self._arrays: Sequence[Deferred] = call.arrays
        self._cuts = Cuts(reach, self._arrays)
        self._wanted = {k: self._cuts.wanted(k) for k in reach.outputs if self._arrays[k].size}
        self._sources = {
            k: array.contents
            for k, array in enumerate(self._arrays)
            if (reach.footprints[k] or reach.takes_all) and (k not in reach.outputs or array.fill is None)
        }
        self._spans = {k: list(map(spans_of, source.chunks)) for k, source in self._sources.items()}
        starts = [self._sources[k].name if k in self._sources else a.fill for k, a in enumerate(self._arrays)]
        self._name = call.program.name.strip("<>_") or "kernel"
        self._token = tokenize(self._recipe.token, starts, self._wanted)
        self._tasks: dict[Key, Any] = {self._key("recipe"): (partial(_first, self._recipe),)}
        # Outputs that are cut alike come from the same items, and so from one task.
        self._shares: dict[Items, tuple[Key, list[Kept]]] = {}
        self._limit = task_memory()

    def finished(self) -> Any:
        chunks = {k: self._cuts.computed(k, wanted) for k, wanted in self._wanted.items()}
        outputs = {
            k: {index: self._chunk(k, box) for index, box in _cells(each)} for k, each in chunks.items()
        }
        if checks := self._unwriting():
            for tasks in outputs.values():
                last = max(tasks)
                tasks[last] = (_first, tasks[last], *checks)
        self._add_shares()
        layer = self._key("launch")
        graph = HighLevelGraph.from_collections(layer, self._tasks, list(self._sources.values()))

        def array(role: str, tasks: dict[Any, Any], chunks: Chunks, dtype: Any) -> Any:
            name = self._key(role)
            layers = {**graph.layers, name: {(name, *index): task for index, task in tasks.items()}}
            return da.Array(
                HighLevelGraph(layers, {**graph.dependencies, name: {layer}}), name, chunks, dtype
            )

        for k, tasks in outputs.items():
            output = self._arrays[k]
            output.contents = array(f"output{k}", tasks, chunks[k], output.dtype).rechunk(self._wanted[k])
        plans = {(k,): (operator.itemgetter(0), key) for k, (key, _) in enumerate(self._shares.values())}
        return array("plans", plans, ((1,) * len(plans),), object) if plans else da.empty(0)

    def _key(self, role: str) -> str:
        return f"{self._name}-{self._token}" if role == "run" else f"{self._name}_{role}-{self._token}"

    def _add(self, task: Any, role: str) -> Key:
        key = self._key(role), len(self._tasks)
        self._tasks[key] = task
        return key

    def _chunk(self, number: int, box: Box) -> tuple[Any, ...]:
        """The task that gives one chunk of an output."""
        items = self._reach.writers(number, box)
        if not items:
            return self._unchanged(number, box)
        if merge := self._reach.merges.get(number):
            partials = [self._kept(each, number, box) for each in self._cuts.divided(number, items)]
            return self._merged(merge, [self._unchanged(number, box), *partials])
        return self._kept(items, number, box)

    def _unwriting(self) -> list[Key]:
        """Tasks for the items that no chunk needs, if they may fail: one that stores past the end, for instance."""
        if not self._reach.has_effects:
            return []
        left = self._cuts.left_out([box for items in self._shares for box in items])
        return [self._share((box,))[0] for box in left]

    def _share(self, items: Items) -> tuple[Key, list[Kept]]:
        return self._shares.setdefault(items, ((self._key("run"), len(self._shares)), []))

    def _kept(self, items: Items, number: int, box: Box) -> tuple[Any, ...]:
        key, kept = self._share(items)
        kept.append((number, box))
        return operator.itemgetter(len(kept)), key

    def _unchanged(self, number: int, box: Box) -> tuple[Any, ...]:
        array = self._arrays[number]
        if array.fill is None:
            return self._joined(number, box)
        return (partial(working_block, shape_of(box), array.dtype, array.fill),)

    def _merged(self, merge: str, tasks: list[tuple[Any, ...]]) -> tuple[Any, ...]:
        function = partial(merged, self._recipe.where, merge)
        while len(tasks) > 1:
            keys = [self._add(task, "partial") for task in tasks]
            tasks = [(function, *keys[k : k + _MERGED_AT_ONCE]) for k in range(0, len(keys), _MERGED_AT_ONCE)]
        return tasks[0]

    def _add_shares(self) -> None:
        numbers = range(len(self._arrays))
        needs = {
            items: [self._needs(k, items, kept) for k in numbers] for items, (_, kept) in self._shares.items()
        }
        staged = {items: self._staged(items, each) for items, each in needs.items()}
        passed = {
            items: [(k, None if k in staged[items] else given) for k, (given, _) in enumerate(each)]
            for items, each in needs.items()
        }
        blocks = {
            (k, given): [] if given is None else list(self._blocks(k, given, is_shared=count > 1))
            for (k, given), count in Counter(itertools.chain(*passed.values())).items()
        }
        for items, (key, kept) in self._shares.items():
            given = [blocks[each] for each in passed[items]]
            holdings = [
                staged[items].get(k) or self._holding(k, given[k], needs[items][k][1]) for k in numbers
            ]
            keys = (key for each in given for _, key in each)
            self._tasks[key] = (Share(items, tuple(holdings), tuple(kept)), self._key("recipe"), *keys)

    def _needs(self, number: int, items: Items, kept: list[Kept]) -> tuple[Region | None, Region | None]:
        """What a task is given of an array, and what it makes of it."""
        reach = self._reach
        touched = reach.touched(number, items)
        if number not in reach.outputs:
            return touched, None
        own = [box for k, box in kept if k == number]
        regions = [tuple((span,) for span in box) for box in own]
        made = union([touched, *regions])
        if number in reach.merges or number not in self._sources:
            return None, made
        if reach.is_read(number):
            return made, made
        return (None if all(reach.fills(number, items, box) for box in own) else union(regions)), made

    def _holding(self, number: int, given: list[tuple[Box, Key]], made: Region | None) -> Holding:
        array, boxes = self._arrays[number], tuple(box for box, _ in given)
        if made is None:
            return Holding(boxes)
        merge = self._reach.merges.get(number)
        fill = identity(merge, array.dtype) if merge else 0 if array.fill is None else array.fill
        return Holding(boxes, boxes_of(made), fill)

    def _blocks(self, number: int, region: Region, is_shared: bool) -> Iterator[tuple[Box, Key]]:
        """A table that many tasks read is put together once, or the graph would grow with the square."""
        for box in boxes_of(region):
            parts = self._parts(number, box)
            if is_shared and len(parts) > 1:
                yield box, self._add(self._joined(number, box), "joined")
            else:
                yield from parts

    def _joined(self, number: int, box: Box) -> tuple[Any, ...]:
        boxes, keys = zip(*self._parts(number, box), strict=True)
        return partial(joined, self._recipe.names[number], self._arrays[number].dtype, box, boxes), *keys

    def _parts(self, number: int, box: Box) -> list[tuple[Box, Key]]:
        """The source's elements in a box. A halo is cut out where its chunk lies, so that only it travels."""
        found = []
        for index, chunk, part in self._chunks_in(number, box):
            key: Key = (self._sources[number].name, *index)
            if part != chunk:
                whole, key = key, (self._key("halo"), number, *itertools.chain(*part))
                self._tasks[key] = (partial(getitem, index=slices_of(part, chunk)), whole)
            found.append((part, key))
        return found

    def _chunks_in(self, number: int, box: Box) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
        """Of each of the source's chunks that meets the box: its index, its own box, and what the two share."""
        spans = self._spans[number]
        for index in itertools.product(*map(_overlapping, spans, box)):
            chunk = tuple(along[k] for along, k in zip(spans, index, strict=True))
            if (part := common(chunk, box)) is not None:
                yield index, chunk, part

    def _staged(self, items: Items, needs: list[tuple[Region | None, Region | None]]) -> dict[int, Holding]:
        """The largest inputs, which a task computes itself until those that it is passed fit its memory."""
        sizes = {
            k: volume(given) * self._arrays[k].itemsize
            for k, (given, _) in enumerate(needs)
            if given is not None
        }
        staged = {}
        while sum(sizes.values()) > self._limit:
            number = max(sizes, key=sizes.__getitem__)
            size, (given, made), source = sizes.pop(number), needs[number], self._sources[number]
            if is_persisted(source):
                raise self._too_large(items, number, size)
            assert given is not None
            parts = tuple(part for box in boxes_of(given) for _, _, part in self._chunks_in(number, box))
            staged[number] = Holding(parts, boxes_of(made or given), source=source)
        return staged

    def _too_large(self, items: Items, number: int, size: int) -> TooLargeError:
        return TooLargeError(
            self._reach.footprints[number][0]
            .widest_site(items[0])
            .stmt.at.describe(
                f"one task would be sent {format_size(size)} of '{self._recipe.names[number]}', "
                f"and the host's memory is {format_size(self._limit)}",
                "Pass it without .persist(), so that the task can compute it a chunk at a time. "
                "If the workers have more memory, state it with az.using(host_memory=...).",
            )
        )


def _first(value: Any, *_awaited: object) -> Any:
    return value


def _cells(chunks: Chunks) -> Iterator[tuple[tuple[int, ...], Box]]:
    indices = itertools.product(*(range(len(sizes)) for sizes in chunks))
    return zip(indices, itertools.product(*map(spans_of, chunks)), strict=True)


def _overlapping(spans: Sequence[tuple[int, int]], span: tuple[int, int]) -> range:
    first = bisect_right(spans, span[0], key=operator.itemgetter(1))
    return range(first, bisect_left(spans, span[1], key=operator.itemgetter(0)))
