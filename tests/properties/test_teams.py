"""Generated kernels, each shared among unlike devices, equal the interpreter's answer. Their plans can be drawn."""

import time
from functools import partial
from xml.etree import ElementTree

import pytest
from properties.c_kernels import draw_c_kernel
from properties.cases import Memory
from properties.python_kernels import draw_python_kernel
from properties.reference import error_of, expected_of
from properties.search import search

import anysize as az
from anysize.distribute.devices.scheduler import Scheduler

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*index above 2")


@pytest.fixture
def check(hardware, monkeypatch, tmp_path):
    monkeypatch.setenv("ANYSIZE_CACHE", str(tmp_path))
    monkeypatch.setattr("anysize.distribute.devices.placement._LEAST_SHARED_WORK", 0)
    next_part = Scheduler.next_part

    def in_turn(scheduler, pace):
        time.sleep(0.001)  # or the first device would have all the parts before the next had woken
        return next_part(scheduler, pace)

    monkeypatch.setattr(Scheduler, "next_part", in_turn)
    monkeypatch.setattr(Scheduler, "_choose", lambda *_: 0)
    return partial(check_team, hardware=hardware)


def check_team(case, hardware):
    try:
        with az.using("python"):
            error_of(lambda: case.launch(**Memory(case).arguments))
    except az.KernelError:
        return {"refused"}
    expected, memory, reports = expected_of(case), Memory(case), []
    team = [*(hardware.limited(**limits) for limits in case.limits[:2]), hardware]
    with az.using(team):
        error = error_of(lambda: reports.append(case.launch(**memory.arguments)))
        ElementTree.fromstring(case.launch.plan(**Memory(case).arguments)._repr_html_())
    expected.check(error, memory, team)
    return {"raised" if error else "shared" if max(reports[0].shares.values()) < 1 else "alone"}


def test_python_kernels_give_one_answer(check):
    assert search("Python on teams", partial(draw_python_kernel, pieces=3), check, kernels=4)["shared"] > 0.2


def test_c_kernels_give_one_answer(check):
    assert search("C on teams", draw_c_kernel, check, kernels=2)["refused"] < 1
