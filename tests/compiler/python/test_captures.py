"""A launch never runs code made from a value that has since changed, and never translates needlessly."""

import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from compiler.python.harness import bind, define, run

from anysize.compiler.frontend.python.binder import Binder

SOURCE = """
    def helper(x, bonus=0):
        return x + INNER + bonus

    def other(x, bonus=0):
        return x + 7

    def kernel(out):
        total = helper(NUMBER) + LIST[0] + NESTED[0][0] + ARRAY[az.index()]
        out[0] = total + config.gain + DICT["k"] + abs(0)
"""

CHANGES = {
    "a global": lambda names: names.update(NUMBER=7),
    "a helper's global": lambda names: names.update(INNER=7),
    "a list": lambda names: names["LIST"].insert(0, 7),
    "a list in a tuple": lambda names: names["NESTED"][0].insert(0, 7),
    "an array": lambda names: names["ARRAY"].fill(7),
    "an attribute": lambda names: setattr(names["config"], "gain", 7),
    "a dict": lambda names: names["DICT"].update(k=7),
    "a helper": lambda names: names.update(helper=names["other"]),
    "a helper's code": lambda names: setattr(names["helper"], "__code__", names["other"].__code__),
    "a helper's default": lambda names: setattr(names["helper"], "__defaults__", (7,)),
    "a built-in": lambda names: names.update(abs=names["other"]),
}


def fresh():
    config = types.SimpleNamespace(gain=0)
    function = define(
        SOURCE, NUMBER=0, INNER=0, LIST=[0], NESTED=([0],), ARRAY=np.zeros(2), config=config, DICT={"k": 0}
    )
    return Binder(function), function.__globals__, np.ones(1)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_seen(change):
    binder, names, out = fresh()
    run(binder, 1, out)
    assert out[0] == 0
    change(names)
    run(binder, 1, out)
    assert out[0] == 7


def test_equal_values_keep_the_program_and_earlier_programs_are_kept():
    binder, names, out = fresh()
    programs = []
    for value in (0.0, -0.0, 0, False, float("nan"), 0.0, -0.0, 0, False, float("nan")):
        names.update(NUMBER=value, LIST=[0], ARRAY=np.zeros(2))
        programs.append(bind(binder, 1, out).program)
    assert len(set(programs)) == 5
    assert programs[:5] == programs[5:]


def test_threads_share_one_translation():
    binder, _, out = fresh()
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: bind(binder, 1, out).program, range(16)))) == 1
