"""Generated kernels: a job that is made from a trace is the very one that analysing and planning anew would give."""

import random
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from properties.c_kernels import draw_c_kernel
from properties.cases import Memory
from properties.launches import draw_case
from properties.python_kernels import draw_python_kernel
from properties.search import SCALE, SEED

import anysize as az
from anysize.job import cache, templates
from anysize.runtime.opencl.programs import Built


@pytest.fixture
def no_builds(monkeypatch):
    """Nothing runs here, and the driver would take nearly all the time."""
    built = object.__new__(Built)
    built.key, built.max_group = "never built", 256
    monkeypatch.setattr("anysize.runtime.opencl.programs.build", lambda *_: built)
    monkeypatch.setattr("anysize.job.compile._TINY_VARIANTS", 1000)
    monkeypatch.setattr("anysize.job.templates._FIRST_CREDIT", 1000)
    yield
    cache.forget_jobs()


def nearby_launches(rng, kernel, count):
    """Each differs from the one before in a length or a scalar, so that they cross guards one at a time."""
    case = draw_case(rng, kernel)
    while case.grid[0] < 2:
        case = draw_case(rng, kernel)
    shape, scalars = [rng.randrange(9, 40) for _ in range(kernel.rank)], dict(case.scalars)
    for _ in range(count):
        if rng.random() < 0.7:
            axis = rng.randrange(kernel.rank)
            shape[axis] = max(shape[axis] + rng.choice([-2, -1, 1, 2, 3]), 1)
        else:
            name = rng.choice(["step", "few", "big", "ratio"])
            other = draw_case(rng, kernel).scalars
            scalars |= {name: other[name]} if name in other else {}
        size = int(np.prod(shape))
        lengths = {f"n{axis}": n for axis, n in enumerate(shape)} | {"count": size}
        shapes = dict.fromkeys(("src", "dst", "result"), shape) | {"turned": shape[::-1], "out": 3 * size}
        arrays = {name: np.empty(shapes.get(name, size), each.dtype) for name, each in case.arrays.items()}
        grid = (size,) if kernel.is_flat else tuple(shape[::-1] if kernel.is_c else shape)
        yield (
            replace(case, grid=grid).launch,
            arrays | {name: lengths.get(name, v) for name, v in scalars.items()},
        )


def what_runs(job):
    tiling, stage = job.arrangement.tiling, job.step.stage
    commands = [stage.command(tile, tile.box) for tile in tiling.tiles]
    return (
        stage.source.text,
        list(tiling.tiles),
        commands,
        job.step.scalars[0].sources,
        job.plan,
        job.warnings,
    )


@pytest.mark.parametrize(("draw_kernel", "kernels"), [(draw_python_kernel, 4), (draw_c_kernel, 1)])
def test_a_template_gives_the_job_of_a_new_analysis(hardware, no_builds, monkeypatch, draw_kernel, kernels):
    counts, job_for = Counter(), templates.Templates.job_for

    def counted(*args):
        counts["served"] += (job := job_for(*args)) is not None
        return job

    monkeypatch.setattr(templates.Templates, "job_for", counted)
    for number in range(kernels * SCALE):
        rng = random.Random(f"templates {SEED} {number}")
        kernel, device = draw_kernel(rng), hardware.limited(staged=rng.random() < 0.4)
        for launch, arguments in nearby_launches(rng, kernel, 12):
            with az.using(device):
                request, served = launch._request((), arguments), counts["served"]
            try:
                job = cache.find_job(request, device)
            except az.Error:
                continue
            counts["launches"] += 1
            if counts["served"] > served:
                assert what_runs(job) == what_runs(request.prepare(device, job.budget)), kernel.source
    print(counts)
    assert counts["served"] > counts["launches"] / 10


def test_like_tiles_are_the_tiles_of_planning_one_by_one(hardware, no_builds, monkeypatch):
    monkeypatch.setattr("anysize.plan.like_tiles._TILES_PER_KIND", 2)
    monkeypatch.setattr("anysize.plan.like_tiles._BATCH", 16)
    compared = 0
    for number in range(5 * SCALE):
        rng = random.Random(f"like tiles {SEED} {number}")
        case = draw_case(rng, draw_python_kernel(rng))
        for limits in case.limits:
            device, outcomes = hardware.limited(**limits), []
            with az.using(device), suppress(az.Error):
                request = case.launch._request((), Memory(case).arguments)
                for most in (2**30, 1):
                    monkeypatch.setattr("anysize.plan.tiles._MOST_LISTED", most)
                    job = request.prepare(device, device._budget.limits)
                    tiling = job.arrangement.tiling
                    tiles = [tiling.tiles[k] for k in range(len(tiling.tiles))]
                    plan = replace(job.plan, bytes_in=0, bytes_out=0)  # which may count a split tile twice
                    outcomes.append(
                        (
                            what_runs(replace(job, plan=plan)),
                            replace(tiling, tiles=tiles, bytes_in=0, bytes_out=0),
                        )
                    )
                assert outcomes[0] == outcomes[1], case
                compared += len(tiles) > 4
    assert compared >= 2 * SCALE
