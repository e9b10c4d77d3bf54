"""The rules on random draws, and the functions of `scipy.special`."""

import numpy as np
import pytest
from compiler.python.harness import bind, define
from scipy import special

import anysize as az

WALK = """
def noise(seed, i, draw=0):
    return az.random_normal(seed, i, draw)

def kernel(a, n):
    i, x = az.index(), 0.0
{}
    a[i] = x
"""


def translate(body):
    bind(define(WALK.format("".join(f"    {line}\n" for line in body.split("\n")))), 4, np.zeros(4), 3)


@pytest.mark.parametrize(
    "body",
    [
        "for k in range(n):\n  x += az.random_uniform(1, i)",
        "while x < n:\n  if x < 2:\n    x += noise(n, i + 1, 2)",
        "for k in range(n):\n  for j in range(3):\n    x += noise(1, i, k)",
        "for k in range(n):\n  for j in range(3):\n    x += noise(1, i, j)",
        "x = sum(az.random_uniform(n, i) for _ in range(12))",
        "for k in (1, 2):\n  x += k * noise(n, i)",
    ],
)
def test_a_draw_that_cannot_change_in_a_loop_is_refused(body):
    with pytest.raises(az.KernelError, match="same number in every turn"):
        translate(body)


@pytest.mark.parametrize(
    "body",
    [
        "for k in range(n):\n  for j in range(3):\n    x += noise(1, i, 3 * k + j)",
        "d = 0\nwhile x < n:\n  x += noise(1, i, d)\n  d += 1",
        "for k in range(n):\n  x += noise(k, i) + noise(1, (i + 1) * k)",
        "for k in range(n):\n  for j in range(n):\n    x += k * noise(1, j)",
        "for k in range(n):\n  if a[k] > 0:\n    x = noise(1, i)\n    break",
        "for k in range(n):\n  x += noise(1, i, az.atomic_add(np.zeros(1, np.int64), 0, k))",
        "x = sum(noise(n, i, k) for k in range(12)) + noise(n, i) + noise(n, i)",
    ],
)
def test_a_draw_that_changes_or_is_made_once_is_taken(body):
    translate(body)


def test_uniform_and_normal_draws_with_the_same_arguments_are_independent(hardware):
    @az.kernel
    def both(out):
        i = az.index()
        out[i] = az.random_uniform(7, i), az.random_normal(7, i)

    out = np.zeros((100_000, 2))
    with az.using(hardware):
        both[len(out)](out)
    assert abs(np.corrcoef(out[:, 0], [out[:, 1], abs(out[:, 1])])[0, 1:]).max() < 0.01


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-13), (np.float32, 3e-6)])
@pytest.mark.parametrize("where", ["python", None])
def test_special_functions(hardware, where, dtype, tolerance):
    functions = special.erfinv, special.gammaln, special.expit, special.logit, special.ndtr

    @az.kernel
    def tabulate(x, out):
        out[az.index()] = tuple(function(x[az.index()]) for function in functions)

    ends = 1 - np.finfo(dtype).epsneg * 4.0 ** np.arange(12)
    x = np.array(
        [*np.linspace(-0.99, 0.99, 100), *ends[4:], -ends[0], 1e-30, 1e-5, 0, 1, -1, 2, np.nan], dtype
    )
    out = np.zeros((len(x), len(functions)), dtype)
    with az.using(where or hardware):
        tabulate[len(x)](x, out)
    for found, function in zip(out.T, functions, strict=True):
        slack = tolerance * (function is special.gammaln)
        np.testing.assert_allclose(
            found, function(x.astype(float)), tolerance, slack, err_msg=function.__name__
        )
