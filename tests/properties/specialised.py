"""Checks of the analysis that need no device: the interpreter runs what a device would be given."""

import random
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from properties.cases import Memory
from properties.reference import address, bind, error_of, expected_of

import anysize as az
from anysize.compiler.analysis.footprint import Footprint, volume
from anysize.compiler.ir import build, walk
from anysize.compiler.ir.call import Call
from anysize.compiler.ir.interpret import interpret
from anysize.compiler.ir.nodes import Check, Grid, If, Load, Op, Store, Update
from anysize.compiler.ir.types import I64
from anysize.compiler.passes.outline import outline_of
from anysize.job.arrange import arrange
from anysize.job.compile import _interior, schedule_for
from anysize.job.specialise import specialise
from anysize.job.views import realise
from anysize.plan.problem import Limits
from anysize.runtime.storage import ShortRows

_BOXES = 8
_MAX_BUFFERS = 126


def check_analysis(case):
    """Gives the labels that describe the case."""
    try:
        subject = _Subject(case)
    except az.KernelError:
        return {"refused"}
    expected, accesses = expected_of(case), []
    program = subject.binding.program
    expected.check(*subject.run(program.body, lambda *access: accesses.append(access)), "the bound program")
    expected.check(*subject.run(subject.findings.body), "the specialised body")
    subject.check_atomics(accesses)
    rng = random.Random(case.seed)
    boxes = _random_boxes(rng, subject.binding.setting.units)
    labels = subject.check_footprints(accesses, boxes + subject.tiles[:_BOXES], finished=not expected.error)
    for box in {boxes[0], subject.interior} - {subject.binding.setting.whole}:
        subject.check_body_for(box)
    return labels | subject.labels | {"raised" if expected.error else "finished"}


def is_refused(case):
    try:
        _Subject(case)
    except az.KernelError:
        return True
    return False


def _random_boxes(rng, units):
    """They share their ranges along some axes, as tiles do, and footprints remember answers by those."""
    choices = [[_random_range(rng, n) for _ in range(2 if len(units) > 1 else _BOXES)] for n in units]
    return [tuple(map(rng.choice, choices)) for _ in range(_BOXES)]


def _random_range(rng, length):
    low = rng.choice([0, length - 1, rng.randrange(length), rng.randrange(length)])
    return low, rng.choice([low + 1, rng.randint(low + 1, length)])


class _Subject:
    def __init__(self, case):
        self._case = case
        call = bind(case, Memory(case))
        outline = outline_of(call.program)
        self._scalars = dict(zip(outline.names, outline.all_scalars(call), strict=True))
        group = call.groups[0] if outline.group_user else None
        self.binding, self.findings = specialise(call, list(self._scalars.values()), group)
        self.tiles, self.interior, self.labels = [], self.binding.setting.whole, set()
        try:
            self._arrange(call)
        except az.TooLargeError:
            self.labels.add("too large")

    def _arrange(self, call):
        """Planning may view the arrays in another way, and it is that program which must be right."""
        limits = self._case.limits[-1]
        limits = Limits(limits["max_alloc"], limits["memory"], _MAX_BUFFERS, 2, limits["staged"])
        arranged = arrange(call, self.binding, self.findings, limits, [self.binding.setting.whole])
        self.binding, self.findings = arranged.binding, arranged.findings
        self.tiles = [tile.box for tile in arranged.tiling.tiles]
        self.interior, _ = _interior(self.binding, self.findings, schedule_for(arranged, strips=True))
        self.labels.add(arranged.tiling.strategy)
        if self.interior != self.binding.setting.whole:
            self.labels.add("interior")

    def _arrays(self, memory):
        arguments, snapshots = bind(self._case, memory).arrays, {}
        return [realise(view, arguments, snapshots) for view in self.binding.views]

    def run(self, body, observer=None):
        """The error and the memory that the body leaves when reads see memory, as they do on a device."""
        binding, memory = self.binding, Memory(self._case)
        scalars = (*binding.program.scalars, *(var for var, _ in binding.program.derived))
        # In groups, the interpreter would otherwise take colliding stores for a race.
        program = replace(
            binding.program,
            body=_with_overflow_checks(body),
            scalars=scalars,
            derived=(),
            isolated=bool(binding.group),
        )
        values = self._scalars | dict(binding.added)
        with _filled_out(self._arrays(memory), binding.views) as arrays:
            call = Call(program, binding.grid, arrays, [values[var.name] for var in scalars])
            return error_of(lambda: interpret(call, binding.group, observer)), memory

    def check_body_for(self, box):
        at, what = self.binding.program.at, "group_index" if self.binding.group else "index"
        inside = build.all_of(
            *(
                build.op(name, Grid(what, axis), build.const(bound))
                for axis, bounds in enumerate(box)
                for name, bound in zip(("ge", "lt"), bounds, strict=True)
            )
        )
        bodies = self.binding.program.body, self.binding.analyse(box).body
        (wanted, general), (error, special) = (self.run((If(inside, body, (), at),)) for body in bodies)
        assert error is wanted, f"the body for {box} raised {error} for {wanted}"
        assert error or (general.settled() == special.settled()).all(), f"the body for {box} differs"

    def check_atomics(self, accesses):
        arrays = dict(zip(self.binding.program.arrays, self._arrays(Memory(self._case)), strict=True))
        writers, plain = defaultdict(set), {}
        for stmt, item, index in accesses:
            if stmt.array.space == "global" and not isinstance(stmt, Load):
                array = arrays[stmt.array]
                place = (array, index) if isinstance(array, ShortRows) else address(array, index)
                writers[place].add(item)
                if isinstance(stmt, Update) and not stmt.atomic:
                    plain[place] = stmt
        if self.binding.program.isolated and not self.binding.program.serial:
            shared = [stmt.at.line for place, stmt in plain.items() if len(writers[place]) > 1]
            assert not shared, f"items collide in the update on line {shared[0]}, which is not atomic"

    def check_footprints(self, accesses, boxes, finished):
        setting, labels = self.binding.setting, set()
        group, by_unit = setting.group or (1,) * len(setting.grid), defaultdict(set)
        # A load that nothing uses is never made.
        loaded = {stmt.array for stmt in walk.accesses(self.findings.body)}
        for stmt, item, index in accesses:
            if stmt.array.space == "global" and stmt.array in loaded:
                by_unit[tuple(k // g for k, g in zip(item, group, strict=True))].add((stmt, index))
        footprints = [Footprint(array.name, self.findings, setting) for array in self.binding.program.arrays]
        for box in [*boxes, setting.whole]:
            made = set().union(*(made for unit, made in by_unit.items() if _holds([[r] for r in box], unit)))
            for footprint in footprints:
                own = [(stmt, index) for stmt, index in made if stmt.array.name == footprint.name]
                labels |= _check_touch(footprint, box, own, finished)
        return labels


def _holds(region, index):
    return region is not None and all(
        any(low <= k < high for low, high in pieces) for pieces, k in zip(region, index, strict=True)
    )


def _check_touch(footprint, box, accesses, finished):
    touch = footprint.touch(box)
    for stmt, index in accesses:
        regions = [touch.region] if isinstance(stmt, Load) else [touch.region, touch.written]
        assert all(_holds(region, index) for region in regions), (
            f"in {box}, line {stmt.at.line} touches {footprint.name}{list(index)}, outside {touch}"
        )
    if touch.needs_contents or not finished:
        return set()
    stored = {index for stmt, index in accesses if isinstance(stmt, Store)}
    assert len(stored) == volume(touch.written), f"{box} leaves gaps in {footprint.name}, against {touch}"
    return {"overwritten"}


def _with_overflow_checks(body):
    """The interpreter wraps where C's bare operators are undefined, which would hide a false proof."""

    def checks(expr, stmt):
        if not isinstance(expr, Op):
            return []
        found = [check for arg in expr.args for check in checks(arg, stmt)]
        if expr.name in ("add_exact", "sub_exact", "mul_exact") and expr.type.itemsize < 8:
            wide = build.op(expr.name, *(build.cast(arg, I64) for arg in expr.args))
            same = build.op("eq", wide, build.cast(expr, I64))
            found.append(Check(same, AssertionError, "a bare operator overflows", (), stmt.at))
        return found

    def change(stmt):
        operands = stmt.index if isinstance(stmt, Update) else walk.operands(stmt)
        return [*(check for expr in operands for check in checks(expr, stmt)), stmt]

    return walk.rewrite(body, change)


@contextmanager
def _filled_out(arrays, views):
    """The interpreter needs whole arrays, so one with a short last row is copied, and any change copied back."""
    whole, copies = list(arrays), []
    for k, (array, view) in enumerate(zip(arrays, views, strict=True)):
        if isinstance(array, ShortRows):
            box, whole[k] = tuple(slice(0, n) for n in view.shape), np.zeros(view.shape, array.dtype)
            array.read(box, whole[k])
            copies.append((array, box, whole[k], whole[k].tobytes()))
    yield whole
    for array, box, copy, before in copies:
        if copy.tobytes() != before:
            array.write(box, copy)
