"""Rows, slices and small matrices as values. The answer is what NumPy gives for the very same text."""

import numpy as np
import pytest
from compiler.python.harness import define

import anysize as az
from anysize.compiler.ir import walk
from anysize.compiler.ir.nodes import For
from anysize.compiler.passes.outline import outline_of

ROWS = 4

# Each is the body of a function of `i`, which may use the rows of `a`, `b` and `k`, the matrices `m`, and `n`.
EXPRESSIONS = [
    "a[i] - b[i] * 2", "-a[i] / (abs(b[i]) + 1)", "a[i] ** 2", "(a[i] > 0) & ~(b[i] > 0)",
    "k[i] // 3 + k[0] % 2", "np.where(a[i] > b[i], a[i], 0)", "np.clip(a[i], -0.5, b[0] ** 2)",
    "np.sqrt(np.abs(a[i]))", "np.sign(a[i])", "np.maximum(a[i], b[i])", "np.floor(a[i] * 3).astype(np.int32)",
    "np.float32(k[i])", "np.round(a[i], 1)", "a[i, 1:] - a[i, :-1]", "a[i, ::-1]", "a[i, -2::-2]",
    "a[i, 1:3].sum()", "a[i, i:].sum()", "a[i, i - 1 : i + 2].sum()", "a[:, 1] * i",
    "a[i, None, :] * b[i, :, None]", "a[..., i % n]", "a[i][1:][::2]", "(a[i] + 1)[1:][-1]",
    "(a[i] + 1)[i % n]", "a[i].sum()", "k[i].sum()", "(a[i] > 0).sum()", "a[i].prod()",
    "a[i].max() - a[i].min()", "np.ptp(k[i])", "np.mean(a[i])", "k[i].mean()", "np.std(a[i])",
    "a[i].var(ddof=1)", "np.average(a[i], weights=k[i] + 1)", "np.median(a[i])", "np.median(k[i])",
    "np.median(a[i, 1:])", "np.median(a[i, : i + 1])", "np.percentile(a[i], 30)", "np.quantile(k[i], i / 3)",
    "np.argmin(a[i])", "k[i].argmax()", "np.argmax(m[i])", "(k[i] > 3).any()", "np.all(k[i])",
    "np.count_nonzero(k[i])", "np.sort(a[i])", "np.argsort(k[i], kind='stable')", "np.cumsum(k[i])",
    "np.diff(a[i])", "np.searchsorted(np.sort(k[i]), 3)",
    "np.searchsorted(np.sort(k[i]), k[i, 0], side='right')", "np.interp(a[i, 0], np.sort(b[i]), a[0])",
    "3 in k[i]", "np.array_equal(k[i], k[1])", "np.dot(a[i], b[i])", "a[i] @ k[i]",
    "np.linalg.norm(a[i] - b[i])", "np.linalg.norm(k[i], 1)", "np.linalg.norm(a[i], np.inf)",
    "np.linalg.norm(m[i])", "np.outer(a[i], b[i])", "m[i] @ a[i]", "a[i] @ m[i].T", "m[i] @ m[0] @ a[i]",
    "np.trace(m[i])", "np.diag(a[i])", "np.diag(m[i])", "m[i] + np.eye(n)", "m[i].sum(axis=0)",
    "m[i].max(axis=-1)", "m[i].mean(axis=(-2, -1))", "m[i] - m[i].mean(axis=1, keepdims=True)",
    "m[i].std(axis=0)", "np.argmin(((b - a[i]) ** 2).sum(axis=1))", "np.linalg.det(m[i])",
    "np.linalg.inv(m[i])", "np.linalg.solve(m[i], a[i])", "np.linalg.solve(m[i], m[0])", "m[i].ravel()",
    "m[i].reshape(-1, 1)", "np.flip(m[i], 1)", "a[i][k[i] % n]", "a[k[i] % 4].sum(axis=0)",
    "a[i][a[i] > -1].mean()", "a[i, [0, -1]]", "np.arange(n) * i", "np.full(n, i) + np.ones_like(a[i])",
    "np.array([a[i, 0], i, 2])", "np.array([[1, i], [2.5, 0]])", "a[i, :2] + (1, 2)",
    "sum(a[j] for j in range(i + 1))", "max(a[i] * 2)", "sum(a[i] * b[i])", "np.sum(a[i] * 1j + b[i])",
    "abs(a[i] + 1j)", "(a[i] * 1j).conj().imag", "(a[i] * 2).size + (m[i] + 1).shape[1]",
    "np.nanmean(holes[i])", "np.nansum(holes[i])", "np.nanstd(holes[i])", "np.nanmin(holes[i])",
    "np.nanmax(holes[i])", "np.nanmedian(holes[i])", "np.median(holes[i])", "holes[i].max()",
    "holes[i].argmin()", "np.sort(holes[i])",
    "np.cumprod(a[i])", "np.linspace(i, 2, n)", "np.polyval(a[i], b[i, 0])", "np.polyval([1, i], a[i])",
    "np.flatnonzero(k[i] > 2).sum()", "np.vdot(a[i] * 1j, b[i])", "np.inner(m[i], a[i])", "np.nan_to_num(holes[i])",
    "np.isclose(a[i], a[1] + 1e-9)", "np.allclose(a[i], a[1])", "np.mean(k[i], dtype=np.float64) + np.shape(a)[1]",
    "sum(m[i][p] for p in np.ndindex(2, n))", "np.partition(a[i], 1)[1]", "np.multiply(a[i], 2, np.zeros([n]))",
    "len(np.unique(k[i])) + np.unique(k[i])[-1] + np.unique(holes[i]).size", "sorted(a[i])[1]",
    "np.roll(m[i], i)", "a[i, 1 :: 2 * i - 3].sum()", "(a[i] + 1)[:: i + 1][::-1][0]",
]  # fmt: skip
SHORT_EXPRESSIONS = [
    "np.cross(a[i, :3], b[i, :3])", "a[i] if i % 2 else -b[i]", "(a[0], b[1] + 1, a[2] * 2)[i % 3]",
    "np.concatenate((a[i], k[i]))", "np.column_stack((a[i], b[i]))", "np.array(tuple(a[i])[::-1])",
    "math.dist(a[i], b[i])",
]  # fmt: skip
PROGRAMS = [
    "v = a[i]\nfor _ in range(i):\n  v = v * 0.5 + b[i]\nreturn v",
    "v = a[i]\nif i % 2:\n  v = -v\nreturn v",
    "v = a[i] if False else b[i]\nif i > 1:\n  v = a[i]\nreturn v + 1",
    "v = np.zeros(n)\nfor j in range(i):\n  v += a[j]\n  v[j % n] = j\nv /= 2\nreturn v",
    "v = 0.0\nfor j in range(i + 1):\n  v += a[j]\nreturn v",
    "v = k[i] + 0\nfor j in range(i):\n  v = v / 2\nv[0] = 7\nreturn v",
    "v = a[i] + 0\nw = v\nw[0] = 9\nreturn v",
    "v = w = np.ones(n)\nw[1:] *= 3\nreturn v",
    "v = a[i] * 2\nold = v\nv = v + 1\nreturn v * old",
    "v = a[i] * 2\nfor j in range(i):\n  old = v\n  v = v + old * j\n  v[0] -= old[1]\nreturn v",
    "u, v = np.zeros(n), np.ones(n)\nfor j in range(i):\n  u[j % n] += v.sum()\n  u, v = v, u\nreturn u - 2 * v",
    "u, v = a[i] + 0, b[i] + 0\nu, v = u + v, u\nreturn u * v",
    "v = a[i].copy()\nd = v * 2\nv[0] = 5\nreturn d + v",
    "v = a[i].copy()\nv[1:] = v[:-1]\nreturn v",
    "v = a[i].copy()\nv[:-1] += v[1:]\nreturn v",
    "v = a[i].copy()\nv[1:-1] = v[2:] + v[:-2]\nreturn v",
    "v = a[i].copy()\nv[:] = v[::-1]\nreturn v",
    "v = a[i].copy()\nv[1 : i + 1] = v[: min(i, n - 1)] * 2\nreturn v",
    "v = a[i].copy()\nv -= v[0]\nv /= v.max() + 9\nreturn v",
    "v = a[i].copy()\nv[v < 0] = 0\nv[v > 1] *= 2\nreturn v",
    "v = np.zeros(n)\nv[k[i] % n] += 1\nreturn v",
    "v = a[i].copy()\nv[1:].sort()\nreturn v",
    "v = m[i].copy()\nv[:] = v.T\nv[0] = 1\nv[:, -1] = a[i]\nv[1:, :1].fill(i)\nreturn v",
    "v = m[i].copy()\nv -= v[0]\nreturn v",
    "v = a[i] + 0\ndouble(v)\ndouble(v[:1])\nreturn v",
    "v = a[i] + 0\nwhile v.sum() < i:\n  v = v + 1\ndouble(v)\nreturn v",
    "return signed(a[i], i) + signed(b[i] * 2, i + 1)",
    "p = (a[i] * 1, 0)\nfor j in range(i):\n  p = (p[0] + b[j], p[1] + j)\nreturn p[0] * p[1]",
    "t = 0.0\nfor j, x in enumerate(a[i] * 2):\n  t += j * x\nfor r in m[i] + 1:\n  t += r[0]\nreturn t",
    "x, y = a[i, :2] * 2\nreturn x - y",
    "part = a[i, :1]\nif i > 1:\n  part = a[i, 1:i]\nelse:\n  part = a[i, i:]\nreturn part.sum()",
    "part = a[i, i:] - 1\nreturn (part * part).sum()",
    "w = m[i, max(i - 1, 0) : i + 2, i : i + 2].flatten()\nw.sort()\nreturn w[len(w) // 2] if len(w) else 0",
    "w = m[0, max(i - 1, 0) : i + 2, :2]\nreturn np.median(abs(w - np.median(w))) + np.percentile(m[i], 10)",
    "u, v = np.zeros(i + 1), a[i, : i + 1] * 2\nu[: len(v)] = v\nv[0] = 1\nu, v = v, u\nreturn u.sum() - v.max()",
    "v = a[i].copy()\nd = v[: i + 1] * 2\nv[:] = 0\nreturn d.sum() + d[d > 0].sum()",
    "def scaled(v):\n  return v * i\nreturn scaled(a[i]) + (lambda v: v[0])(b[i])",
]
HELPERS = """
def double(v):
    v *= 2

def signed(v, j):
    if j % 2:
        return -v
    return v
"""
PARAMETERS = "a, b, k, m, holes"


def arrays(n):
    random = np.random.default_rng(n)
    a, b, holes = random.normal(size=(3, ROWS, n))
    holes[1:, 1 % n] = holes[2, 0] = np.nan
    return a, b, random.integers(0, 7, (ROWS, n), np.int32), random.normal(size=(ROWS, n, n)), holes


def functions(bodies):
    """Plain functions, and a kernel that stores what each returns in an output of its own."""
    text = HELPERS
    for number, body in enumerate(bodies):
        lines = ["n = a.shape[1]", *(body if "return" in body else f"return {body}").split("\n")]
        text += f"\ndef case{number}(i, {PARAMETERS}):\n" + "".join(f"  {line}\n" for line in lines)
    text += f"\ndef kernel(outputs, {PARAMETERS}):\n  i = az.index()\n"
    text += "".join(
        f"  outputs[{number}][i] = case{number}(i, {PARAMETERS})\n" for number in range(len(bodies))
    )
    kernel = define(text)
    return [kernel.__globals__[f"case{number}"] for number in range(len(bodies))], az.kernel(kernel)


def assert_as_numpy(bodies, n):
    (plain, kernel), given = functions(bodies), arrays(n)
    expected = [np.array(np.broadcast_arrays(*(case(i, *given) for i in range(ROWS)))) for case in plain]
    outputs = tuple(np.zeros(each.shape, np.result_type(each, float)) for each in expected)
    kernel[ROWS](outputs, *given)
    for body, found, wanted in zip(bodies, outputs, expected, strict=True):
        np.testing.assert_allclose(found, wanted, 1e-9, 1e-12, err_msg=body)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize("body", EXPRESSIONS + PROGRAMS, ids=str)
def test_short_and_long_rows_give_what_numpy_gives(body):
    for n in (3, 17) if "m[" in body else (3, 67):
        assert_as_numpy([body], n)


@pytest.mark.usefixtures("interpreter")
@pytest.mark.parametrize("n", [1, 2, 4])
def test_matrices_of_each_small_size(n):
    assert_as_numpy([body for body in EXPRESSIONS if "linalg" in body], n)


@pytest.mark.usefixtures("interpreter")
def test_what_only_short_rows_can_do():
    assert_as_numpy(SHORT_EXPRESSIONS, 4)


@pytest.mark.usefixtures("hardware")
@pytest.mark.parametrize("n", [3, 17])
def test_a_sample_on_the_device(hardware, n):
    with az.using(hardware):
        assert_as_numpy(EXPRESSIONS[::9] + PROGRAMS[::5], n)


def test_short_rows_become_scalars_and_each_length_gets_its_own_program():
    @az.kernel
    def pull(pos, force):
        i = az.index()
        total = np.zeros(pos.shape[1])
        for j in range(len(pos)):
            d = pos[j] - pos[i]
            for axis in range(len(d)):
                total[axis] += d[axis] / (1 + np.linalg.norm(d))
        force[i] = total

    for n in (3, 2, 20, 3):
        pos = np.random.default_rng(0).normal(size=(20, n))
        force, d = np.zeros_like(pos), pos[None] - pos[:, None]
        with az.using("python"):
            pull[20](pos, force)
        np.testing.assert_allclose(force, (d / (1 + np.linalg.norm(d, axis=2, keepdims=True))).sum(1))
    body = outline_of(pull[20]._call((pos, force), {}, None).program).simplified.body
    assert {stmt.array.space for stmt in walk.accesses(body)} == {"global"}
    assert sum(isinstance(stmt, For) for stmt in walk.statements(body)) == 1


def test_an_array_may_be_used_only_for_the_length_of_a_slice(hardware):
    @az.kernel
    def measure(source, result):
        result[az.index()] = int(source[-3:8].size * 16.0)

    for n in (2, 9):
        result = np.zeros(130, np.int64)
        with az.using(hardware):
            measure[130](np.zeros(n), result)
        assert (result == 16 * np.zeros(n)[-3:8].size).all()
