"""A reduction along a short axis or a row joins the kernel around it, and has the bits that the op gives."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import anysize as az
from anysize import ops
from anysize.expression import binding, folds
from anysize.launch.dispatch import recording


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


PROGRAMS = {
    "softmax": softmax,
    "standardised": lambda x: (x - x.mean(-1)[..., None]) / x.std(-1, keepdims=True),
    "variance": lambda x: x.var(-1, keepdims=True),
    "position": lambda x: (x * x).argmin(-1),
    "sliced": lambda x: x.sum(-1)[::-2] * 2 + x.min(-1)[::2],
    "of a strided view": lambda x: x[..., ::2] - x[..., ::2].sum(-1, keepdims=True),
    "down the columns": lambda x: x - x.max(0) + x.sum(-1, keepdims=True),
    "nested": lambda x: np.sqrt(((x[:, None] - x[:3]) ** 2).sum(-1)).min(1),
    "under the op": lambda x: (x > 0.5).sum(-1).max() + (x + 1).prod(-1).min(),
    "truth": lambda x: np.where((x > 0.9).any(-1, keepdims=True), x, 0),
    "into narrower rows": lambda x: x[..., :2] * x.sum(-1, keepdims=True),
}


@pytest.fixture
def at_any_size(monkeypatch):
    monkeypatch.setattr(folds, "LEAST_ELEMENTS", 1)
    monkeypatch.setattr(folds, "LEAST_RESULTS", 2)
    monkeypatch.setattr(binding, "LEAST_JOINED", 1)


@pytest.mark.parametrize("shape", [(5, 3), (4, 1), (3, 2, 17), (4, 45), (3, 301)])
@pytest.mark.parametrize("name", PROGRAMS)
def test_against_numpy(name, shape, interpreter, at_any_size):
    values = np.random.default_rng(0).random(shape) + 0.01
    with np.errstate(invalid="ignore"):
        assert_allclose(PROGRAMS[name](az.asarray(values)), PROGRAMS[name](values), 1e-10, 1e-12)


@pytest.mark.parametrize("length", [7, 200, 1000, 4100])
def test_the_bits_are_the_op_s(length, hardware):
    values = np.random.default_rng(0).normal(size=(2**16 // length + 17, length)).astype(np.float32)
    values[1, 5], values[2] = np.nan, -0.0
    with az.using(hardware), recording() as reports:
        x = az.asarray(values)
        fused = (
            x * x.max(1, keepdims=True) / (x * x).sum(1, keepdims=True) * x.sum(1, keepdims=True)
        ).numpy()
        assert len(reports) == 1 or (hardware.staged and length > folds.SHORT)
        largest, squares, total = ops.max(values, 1), ops.sum(values * values, 1), ops.sum(values, 1)
    with np.errstate(invalid="ignore"):
        assert_array_equal(fused, values * largest[:, None] / squares[:, None] * total[:, None])


def test_in_tiles_and_as_a_gpu_would(hardware):
    values = np.random.default_rng(0).random((220, 300), np.float32)
    results = []
    for device in (hardware.limited(max_alloc="64KiB"), hardware.limited(staged=True)):
        with az.using(device):
            results.append(softmax(az.asarray(values)).numpy())
    assert_array_equal(*results)
    assert_allclose(results[0], softmax(values), 1e-5)


def test_equal_reductions_are_arrays_of_their_own(interpreter, at_any_size):
    x = az.asarray(np.ones((4, 3)))
    first, second = x.sum(1), x.sum(1)
    first[0] = 9
    x[1] = 5
    assert [each.tolist() for each in (first, second, x.sum(1))] == [[9, 3, 3, 3], [3] * 4, [3, 15, 3, 3]]


def test_a_list_of_reductions_keeps_few_of_their_operands(interpreter, at_any_size):
    means, operands = [], []
    for step in range(30):
        x = az.asarray(np.full((4, 3), step))
        operands.append(weakref.ref(x._allocation))
        means.append(x.mean(1))
    gc.collect()
    assert sum(each() is not None for each in operands) <= 4
    assert_array_equal(np.stack(means)[:, 0], range(30))


def test_the_plan_of_one_runs_nothing(hardware):
    with az.using(hardware.limited(staged=True)), recording() as reports:
        plan = az.explain(softmax(az.zeros((220, 300), np.float32)))
    assert "it takes 7 kernels" in str(plan) and not reports
